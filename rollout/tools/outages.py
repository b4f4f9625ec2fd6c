"""Retries what fails through no fault of the planner."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from plangrad.console import say
from plangrad.retries import LONGEST_WAIT_S, MAX_QUOTED_CHARS, OUTAGES_WHEN_DOWN, pause
from plangrad.rollout.tools.base import ToolOutage
from plangrad.secrets import redact

T = TypeVar("T")


class Retrier:
    """For one service. It reports the first outage, which a fallback would otherwise hide."""

    def __init__(self, name: str, retries: int) -> None:
        self._name = name
        self._retries = retries
        self._outages_in_a_row = 0
        self._reported = False

    def __call__(self, attempt: Callable[[], T]) -> T:
        retries = self._retries if self._outages_in_a_row < OUTAGES_WHEN_DOWN else 0
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(1 + retries),
            wait=pause,
            reraise=True,
        )
        try:
            result = retrying(attempt)
        except ToolOutage as outage:
            self._outages_in_a_row += 1
            cause = " ".join(redact(str(outage)).split())[:MAX_QUOTED_CHARS]
            if not self._reported:
                self._reported = True
                say(f"{self._name} had an outage: {cause}")
            raise ToolOutage(f"{self._name}: {cause}") from None
        self._outages_in_a_row = 0
        return result


def _may_pass(error: BaseException) -> bool:
    """A service that asks for a longer wait than ours is left in peace."""
    return (
        isinstance(error, ToolOutage) and error.retry and not (error.wait_s or 0) > LONGEST_WAIT_S
    )
