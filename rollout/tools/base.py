"""What a tool is, and the two ways in which it can fail."""

from typing import Protocol

TIMED_OUT = "ran past the time limit"
"""Shared by the executor and tools with their own clock: either may fire first."""

MAX_CONCURRENT_CALLS = 8
"""How many calls an executor runs at once. A tool that pools workers needs at least this many."""


class Tool(Protocol):
    """Text in, text out, from any thread. The executor calls its `close()`, if it has one."""

    name: str
    description: str
    """Goes into every prompt, so a few words at most."""

    def __call__(self, text: str) -> str: ...


class ToolError(Exception):
    """The planner's fault. It reads the message, which should be short and help it recover."""


class ToolOutage(Exception):
    """The infrastructure's fault, for which the planner must not be blamed."""
