"""The one asyncio loop, on which episodes, clients and users' async code all run.

It has a thread of its own, so it works where the caller is inside another loop, as in a notebook.
It lasts as long as the process, because an async client is bound to the first loop that it meets.
Every thread here is a daemon, so no hung call delays an exit.
"""

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Errands = SimpleQueue[Callable[[], None] | None]
"""Work for one thread. None ends it."""

THREAD_NAME = "plangrad-loop"

_starting = threading.Lock()
_for_caller = ContextVar[Errands]("for_caller")


class Overdue(Exception):
    """Not `TimeoutError`, which the work itself may raise."""


def run(work: Coroutine[Any, Any, T]) -> T:
    """Wait for `work` from plain code. Ctrl-C cancels it, and waits while it cleans up."""
    if threading.current_thread().name == THREAD_NAME:
        work.close()
        raise RuntimeError("an async tool must reach plangrad through asyncio.to_thread")
    with _starting:
        loop = _loop_of(os.getpid(), THREAD_NAME)
    errands, started, ended = Errands(), Future[asyncio.Task[T]](), threading.Event()

    def start() -> None:
        _for_caller.set(errands)
        task = loop.create_task(work)
        task.add_done_callback(lambda _: ended.set())
        task.add_done_callback(lambda _: errands.put(None))
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    try:
        _work_off(errands)
    except BaseException:
        loop.call_soon_threadsafe(started.result().cancel)
        ended.wait()
        raise
    return started.result().result()


async def on_calling_thread(work: Callable[[], T]) -> T:
    """On the thread that waits in `run`, which has the device and gets Ctrl-C. For models."""
    return await _delegate(work, _for_caller.get(), Exception)


async def aside(work: Awaitable[T]) -> T:
    """On a second loop. For code that calls our own server, which it could block on this one."""

    async def awaited() -> T:
        return await work

    with _starting:
        loop = _loop_of(os.getpid(), f"{THREAD_NAME}-aside")
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(awaited(), loop))


class Thread:
    """Runs plain functions one after another, so they can share what is bound to a thread."""

    def __init__(self) -> None:
        self._errands = Errands()
        threading.Thread(target=_work_off, args=[self._errands], daemon=True).start()

    async def call(self, function: Callable[[], Any]) -> Any:
        """What an async function returns is awaited here, on the loop."""
        value = await _delegate(function, self._errands, BaseException)
        return await value if inspect.isawaitable(value) else value

    def close(self) -> None:
        """It ends after what it was given. A thread cannot be killed, so a hung one is left."""
        self._errands.put(None)


async def call(function: Callable[[], Any]) -> Any:
    """A plain or async function, without holding up the loop."""
    thread = Thread()
    try:
        return await thread.call(function)
    finally:
        thread.close()


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Raises `Overdue`. Async work is cancelled, and work in a thread is abandoned."""
    try:
        async with asyncio.timeout(seconds) as limit:
            yield
    except TimeoutError:
        if limit.expired():
            raise Overdue from None
        raise


def is_interruption(error: BaseException) -> bool:
    """Ctrl-C, or the cancelling of this task. A user's code can leak that of one of its own."""
    task = asyncio.current_task()
    if isinstance(error, asyncio.CancelledError):
        return task is not None and task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt)


async def _delegate(work: Callable[[], T], errands: Errands, caught: type[BaseException]) -> T:
    # An asyncio future cannot hold every exception, so it only says when `outcome` is there.
    outcome, ready = Future[T](), Future[None]()

    def errand() -> None:
        if not ready.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(work())
        except caught as error:
            outcome.set_exception(error)
        ready.set_result(None)

    errands.put(errand)
    await asyncio.wrap_future(ready)
    return outcome.result()


def _work_off(errands: Errands) -> None:
    while errand := errands.get():
        errand()


@cache
def _loop_of(process: int, name: str) -> asyncio.AbstractEventLoop:
    """A forked process has not inherited the thread, and so starts its own."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # A task that raises one of these passes it to whoever awaits it, and stops the loop.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop
