"""A JSON API. A request ends in a reply that could be read, or in an outage."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import httpx

from plangrad.retries import LOOPBACK
from plangrad.rollout.tools.base import MAX_CONCURRENT_CALLS, ToolOutage
from plangrad.rollout.tools.live.transport import Reply, Transport
from plangrad.rollout.tools.outages import Retrier

T = TypeVar("T")
Json = dict[str, Any]

EXHAUSTED = "run out"
"""How SerpAPI's 429 for an empty account differs from its 429 for the hourly limit."""


class Service:
    def __init__(
        self,
        name: str,
        url: str,
        *,
        timeout_s: float,
        retries: int,
        at_once: int = MAX_CONCURRENT_CALLS,
    ) -> None:
        self._url = httpx.URL(url)
        self._transport = Transport(timeout_s, proxy=_proxy(self._url))
        self._retrier = Retrier(name, retries)
        self._slots = threading.Semaphore(at_once)
        self.close = self._transport.close

    def get(self, query: Mapping[str, str | float], read: Callable[[Json], T]) -> T:
        """A reply that `read` raises on is broken, and is asked for again."""
        url = self._url.copy_with(params=query)
        with self._slots:  # Held while waiting to retry, so that a rate limit slows every call.
            return self._retrier(lambda: self._attempt(url, read))

    def _attempt(self, url: httpx.URL, read: Callable[[Json], T]) -> T:
        reply = self._transport.attempt(self._transport.get(url))
        if reply.status != 200:
            cause = _cause(reply)
            if reply.status == 429 and EXHAUSTED in cause:
                raise ToolOutage(f"HTTP 429: {cause}", retry=False)
            raise reply.outage(cause)
        try:
            return read(json.loads(reply.body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ToolOutage("its reply cannot be read") from None
        except ToolOutage as outage:
            outage.wait_s = reply.outage().wait_s
            raise


def _cause(reply: Reply) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        body = json.loads(reply.body)
        return str(body.get("reason") or body.get("error") or "")
    return ""


def _proxy(url: httpx.URL) -> str | None:
    if url.host in LOOPBACK or proxy_bypass(url.host):
        return None
    proxy = getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
