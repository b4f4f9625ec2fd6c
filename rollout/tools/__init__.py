"""The tools that a planner can call. The names here are all that your own tools need."""

from plangrad.rollout.tools.base import ToolError, ToolOutage, tool

__all__ = ["ToolError", "ToolOutage", "tool"]
