"""The planner behind OpenAI's chat API: for `plangrad serve`, and for `agent.program`."""
