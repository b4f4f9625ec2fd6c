"""Hands the tool calls of many episodes to the executor."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from plangrad.records import Action, ToolCall, ToolResult
from plangrad.rollout.executor import Executor
from plangrad.rollout.scheduler import Batch, Pending
from plangrad.rollout.tools.base import MAX_CONCURRENT_CALLS, Call


class Dispatcher:
    """Local tools run in one batch between model passes. Live ones run in the background."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._local = Batch(self._run_together)
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_CALLS)
        self._live: dict[Any, Future[list[ToolResult]]] = {}

    async def run(
        self, actions: Sequence[Action], allowed: Collection[str], episode: str
    ) -> tuple[ToolCall, ...]:
        """A turn with no calls waits for the batch too, so that episodes keep their order."""
        own = self._executor.only(name for name in self._executor.tools if name in allowed)
        calls = [Call(action.tool, action.input, episode) for action in actions]
        known = [call for call in calls if call.tool in own.tools]
        is_live = any(own.tools[call.tool].live for call in known)
        found = iter(await (self._in_background(known) if is_live else self._local.ask(known)))
        results = [next(found) if call.tool in own.tools else own.run(*call) for call in calls]
        return tuple(
            ToolCall(tool=call.tool, input=call.input, result=result)
            for call, result in zip(calls, results, strict=True)
        )

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _run_together(self, turns: list[list[Call]]) -> list[list[ToolResult]]:
        results = iter(self._executor.run_all([call for turn in turns for call in turn]))
        return [[next(results) for _ in turn] for turn in turns]

    def _in_background(self, calls: list[Call]) -> Pending[list[ToolResult]]:
        """Episodes that ask the same while it is on its way share the one request."""
        tools = self._executor.tools
        key = tuple(call if tools[call.tool].side_effects else call[:2] for call in calls)
        self._live = {asked: future for asked, future in self._live.items() if not future.done()}
        if key not in self._live:
            self._live[key] = self._threads.submit(self._executor.run_all, calls)
        return Pending(self._live[key])
