"""Offline RL for the planner of a tool-using LLM agent."""
