"""Runs tool calls under limits, and turns whatever happens into a result that can be stored."""

import logging
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from plangrad.records import ToolResult
from plangrad.rollout.tools.base import (
    MAX_CONCURRENT_CALLS,
    TIMED_OUT,
    Tool,
    ToolError,
    ToolOutage,
)

MAX_INPUT_CHARS = 4000
MAX_ERROR_CHARS = 200
CUT_MARK = " [cut]"

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

logger = logging.getLogger(__name__)


class Executor:
    def __init__(self, tools: Sequence[Tool], *, timeout_s: float, max_output_chars: int) -> None:
        self.tools: dict[str, Tool] = {tool.name: tool for tool in tools}
        if len(self.tools) < len(tools):
            raise ValueError(f"tool names must differ: {[tool.name for tool in tools]}")
        self.timeout_s = timeout_s
        self.max_output_chars = max_output_chars

    def run(self, name: str, text: str) -> ToolResult:
        """Call one tool. Every failure comes back as a result."""
        if name not in self.tools:
            return _failure(f"unknown tool; use one of: {', '.join(self.tools)}")
        if not text.strip():
            return _failure(f"{name} needs an input")
        if len(text) > MAX_INPUT_CHARS:
            return _failure(f"input is over the limit of {MAX_INPUT_CHARS} characters")

        # A thread cannot be killed, so a hung call is abandoned. It gets a daemon thread of its
        # own because a pool would lose a worker to it, and would wait for it at exit.
        tool, result = self.tools[name], Future[ToolResult]()
        threading.Thread(
            target=lambda: result.set_result(self._call(tool, text)), daemon=True
        ).start()
        try:
            return result.result(self.timeout_s)
        except TimeoutError:
            return _failure(TIMED_OUT)

    def run_all(self, calls: Sequence[tuple[str, str]]) -> list[ToolResult]:
        """Run (name, input) pairs concurrently, in order. A call's clock starts when it does."""
        with ThreadPoolExecutor(MAX_CONCURRENT_CALLS) as pool:
            return list(pool.map(lambda call: self.run(*call), calls))

    def close(self) -> None:
        for tool in self.tools.values():
            if hasattr(tool, "close"):
                tool.close()

    def _call(self, tool: Tool, text: str) -> ToolResult:
        try:
            output = tool(_storable(text, MAX_INPUT_CHARS))
            return ToolResult(ok=True, output=_storable(output, self.max_output_chars))
        except ToolError as error:
            return _failure(str(error))
        except ToolOutage as error:
            return _failure(str(error), outage=True)
        except BaseException as error:  # Also sys.exit() and a Rust extension's panic.
            logger.debug("%s failed on %r", tool.name, text, exc_info=True)
            # An address would make equal episodes differ from run to run.
            return _failure(_ADDRESS.sub("", f"{type(error).__name__}: {error}"))


def _failure(message: str, *, outage: bool = False) -> ToolResult:
    return ToolResult(ok=False, error=_storable(message, MAX_ERROR_CHARS), outage=outage)


def _storable(text: str, limit: int) -> str:
    """At most `limit` characters, mark included, all of which UTF-8 can encode."""
    if len(text) > limit:
        text = (text[: max(limit - len(CUT_MARK), 0)] + CUT_MARK)[:limit]
    return _SURROGATE.sub("\ufffd", text)
