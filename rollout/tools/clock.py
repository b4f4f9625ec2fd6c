"""Concurrency and time limits. Every thread here is a daemon, so no hung call delays an exit."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    """Not `TimeoutError`, which the work itself may raise."""


def within(seconds: float, work: Callable[[], T]) -> T:
    """A thread cannot be killed, so work that is overdue is abandoned."""
    return _result(_start(work), seconds)


def side_by_side(work: Callable[[T], None], items: Iterable[T], at_once: int) -> None:
    waiting = deque(items)

    def work_off() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            work(item)

    try:
        for worker in [_start(work_off) for _ in range(min(at_once, len(waiting)))]:
            worker.result()
    finally:
        waiting.clear()  # After Ctrl-C, nothing new starts.


class EventLoop:
    """One loop for all of a tool's calls, since an async client is bound to its first loop."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        _start(self._serve)

    def within(self, seconds: float, work: Awaitable[T]) -> T:
        """Work that is overdue is cancelled."""

        async def run() -> T:
            try:
                return await work
            except SystemExit as error:  # It would stop the loop, and so every later call.
                raise RuntimeError(f"exited with {error.code}") from error

        outcome = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return _result(outcome, seconds)
        finally:
            outcome.cancel()

    def close(self) -> None:
        with suppress(RuntimeError):  # Already closed.
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # It winds up what is left.
            runner.get_loop().run_forever()


def _start(work: Callable[[], T]) -> Future[T]:
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _result(outcome: Future[T], seconds: float) -> T:
    if not wait([outcome], seconds).done:
        raise Overdue
    return outcome.result()
