"""Runs tool calls under limits, and turns whatever happens into a result that can be stored."""

import copy
import logging
import traceback
from collections.abc import Iterable, Sequence
from typing import Self

from plangrad.records import ToolResult
from plangrad.rollout.tools.arguments import from_text_tool
from plangrad.rollout.tools.base import (
    MAX_CONCURRENT_CALLS,
    TIMED_OUT,
    UNKNOWN_TOOL,
    Call,
    TextTool,
    Tool,
    ToolError,
    ToolOutage,
    described,
)
from plangrad.rollout.tools.clock import Overdue, side_by_side, within
from plangrad.secrets import redact
from plangrad.textfile import storable

MAX_INPUT_CHARS = 4000
MAX_ERROR_CHARS = 200
CUT_MARK = " [cut]"


logger = logging.getLogger(__name__)


class Executor:
    def __init__(
        self, tools: Sequence[Tool | TextTool], *, timeout_s: float, max_output_chars: int
    ) -> None:
        self.tools = {t.name: t if isinstance(t, Tool) else from_text_tool(t) for t in tools}
        if len(self.tools) < len(tools):
            raise ValueError(f"tool names must differ: {[tool.name for tool in tools]}")
        self.timeout_s = timeout_s
        self.max_output_chars = max_output_chars

    def only(self, names: Iterable[str]) -> Self:
        """A view with some of the tools. Close the whole, and not the view."""
        view = copy.copy(self)
        view.tools = {name: self.tools[name] for name in names}
        return view

    def run(self, name: str, text: str, episode: str = "") -> ToolResult:
        """Call one tool. Every failure comes back as a result."""
        if name not in self.tools:
            return _failure(f"{UNKNOWN_TOOL}; use one of: {', '.join(self.tools)}")
        tool = self.tools[name]
        if not text.strip() and tool.schema.get("required"):
            return _failure(f"{name} needs an input")
        if len(text) > MAX_INPUT_CHARS:
            return _failure(f"input is over the limit of {MAX_INPUT_CHARS} characters")
        try:
            output = self._output(tool, Call(name, _fitted(text, MAX_INPUT_CHARS), episode))
        except Overdue:
            return _failure(TIMED_OUT)
        except ToolError as error:
            return _failure(str(error))
        except ToolOutage as error:
            return _failure(str(error), outage=True)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Also sys.exit() and a Rust extension's panic.
            logger.debug("%s", redact(f"{name} failed on {text!r}\n{traceback.format_exc()}"))
            return _failure(described(error))
        return ToolResult(ok=True, output=output)

    def run_all(self, calls: Sequence[Call | tuple[str, str]]) -> list[ToolResult]:
        """Run calls concurrently, and return a result for each, in order.

        Equal calls run once, unless they have side effects: those all run, each episode's in the
        order given. A call's clock starts when it does.
        """
        wanted = [Call(*call) for call in calls]
        queues: dict[object, list[int]] = {}
        for place, call in enumerate(wanted):
            key = call.episode if self._has_side_effects(call) else (call.tool, call.input)
            queues.setdefault(key, []).append(place)
        results: dict[int, ToolResult] = {}

        def work_off(places: list[int]) -> None:
            for place in places:
                is_copy = place != places[0] and not self._has_side_effects(wanted[place])
                results[place] = results[places[0]] if is_copy else self.run(*wanted[place])

        side_by_side(work_off, queues.values(), MAX_CONCURRENT_CALLS)
        return [results[place] for place in range(len(wanted))]

    def close(self) -> None:
        for tool in self.tools.values():
            tool.close()

    def _has_side_effects(self, call: Call) -> bool:
        return call.tool in self.tools and self.tools[call.tool].side_effects

    def _output(self, tool: Tool, call: Call) -> str:
        output = (
            tool.run(call) if tool.own_clock else within(self.timeout_s, lambda: tool.run(call))
        )
        return _fitted(redact(output), self.max_output_chars)


def _failure(message: str, *, outage: bool = False) -> ToolResult:
    error = _fitted(redact(message), MAX_ERROR_CHARS)
    return ToolResult(ok=False, error=error, outage=outage)


def _fitted(text: str, limit: int) -> str:
    """At most `limit` characters, mark included, all of which UTF-8 can encode."""
    if len(text) > limit:
        text = (text[: max(limit - len(CUT_MARK), 0)] + CUT_MARK)[:limit]
    return storable(text)
