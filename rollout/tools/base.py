"""What a tool is, and the ways in which it can fail."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from plangrad.records import ToolResult

TIMED_OUT = "ran past the time limit"
"""Shared by the executor and tools with their own clock: either may fire first."""

INVALID = "invalid arguments: "

MAX_CONCURRENT_CALLS = 8
"""How many calls an executor runs at once. A tool that pools workers needs at least this many."""


class Call(NamedTuple):
    tool: str
    input: str
    """Bare text, or a JSON object of arguments."""
    episode: str = ""
    """The id of the episode that makes the call."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    """Goes into every prompt, so the shorter the better."""
    schema: dict[str, Any]
    """The JSON schema of its object of arguments."""
    run: Callable[[Call], str]
    """Called from any thread."""
    typed: bool = False
    """Its input is more than a piece of text, so the planner needs to see the schema."""
    side_effects: bool = False
    """Every call must really happen, once: none is merged with another, cached or retried."""
    own_clock: bool = False
    """It enforces the time limit itself, on each of its attempts."""
    settings: Any = None
    """All but the input that its results depend on. None where they are not worth caching."""
    close: Callable[[], None] = lambda: None

    @property
    def line(self) -> str:
        """How a prompt lists it."""
        if not self.typed:
            return f"{self.name}: {self.description}"
        schema = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return f"{self.name}: {self.description} (input schema: {schema})"


class TextTool(Protocol):
    """The simplest kind: text in, text out. It may also have a `parameter` name and `close()`."""

    name: str
    description: str

    def __call__(self, text: str) -> str: ...


class ToolError(Exception):
    """The planner's fault. It reads the message, which should be short and help it recover."""


class InvalidArguments(ToolError):
    """The input does not fit the tool's schema, so the tool was never called."""

    def __init__(self, problem: str) -> None:
        super().__init__(INVALID + problem)


class ToolOutage(Exception):
    """The infrastructure's fault, for which the planner must not be blamed."""


def failed_validation(result: ToolResult) -> bool:
    return (result.error or "").startswith(INVALID)
