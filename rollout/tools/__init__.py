"""The tools that a planner can call."""
