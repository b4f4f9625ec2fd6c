"""Time limits for calls that are made from many threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    """Not `TimeoutError`, which the work itself may raise."""


def within(seconds: float, work: Callable[[], T]) -> T:
    """A thread cannot be killed, so work that is overdue is abandoned.

    It gets a daemon thread of its own: a pool would lose a worker to it, and wait for it at exit.
    """
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise Overdue
    return outcome.result()
