"""The agent and what it acts on: tasks, tools and memory."""
