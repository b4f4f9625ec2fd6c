"""A user's typed Python function as a tool."""

import inspect
import logging
import re
import socket
import traceback
from functools import partial
from typing import Any

import httpx
from pydantic_core import to_json

from plangrad.errors import UserError, first_line
from plangrad.imports import code_identity, import_function
from plangrad.records import ANSWER, ESCALATE
from plangrad.rollout.tools.base import TIMED_OUT, Tool, ToolError, ToolOutage, Traits, described
from plangrad.rollout.tools.cache import Cache, Fetch
from plangrad.rollout.tools.clock import EventLoop, Overdue, within
from plangrad.rollout.tools.outages import Retrier
from plangrad.rollout.tools.signature import Signature
from plangrad.secrets import redact

KEY = "tools.functions"
NETWORK_FAILURES = (ConnectionError, TimeoutError, socket.gaierror, httpx.TransportError)

logger = logging.getLogger(__name__)


def function_tool(
    path: str, loop: EventLoop, *, timeout_s: float, retries: int, cache: Cache | None
) -> Tool:
    function = import_function(path, KEY)
    name = path.partition(":")[2].lower()
    if name in (ANSWER, ESCALATE) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise UserError(f"{KEY}: {path}: a tool cannot be named {name}")
    if not (description := " ".join((inspect.getdoc(function) or "").split())):
        raise UserError(f"{KEY}: {path} needs a docstring, which tells the planner what it is for")
    try:
        signature = Signature(function)
    except Exception as error:  # Evaluating its annotations can raise anything.
        raise UserError(f"{KEY}: {path}: {first_line(error)}") from error
    traits: Traits = getattr(function, "tool_traits", Traits())
    retrier = Retrier(name, 0 if traits.side_effects else retries)

    def attempt(arguments: str) -> str:
        work = partial(function, **signature.arguments(arguments))
        try:
            value = within(timeout_s, work)
            value = loop.within(timeout_s, value) if inspect.isawaitable(value) else value
            return ("Done." if traits.side_effects else "") if value is None else _as_text(value)
        except Overdue:
            raise (ToolOutage if traits.live else ToolError)(TIMED_OUT) from None
        except (ToolError, ToolOutage):
            raise
        except Exception as error:
            logger.debug("%s", redact(f"{name} failed on {arguments}\n{traceback.format_exc()}"))
            raise (ToolOutage if _is_outage(error) else ToolError)(described(error)) from None

    def retried(arguments: str) -> str:
        return retrier(partial(attempt, arguments))

    fetch: Fetch = retried
    if cache and not traits.side_effects:
        fetch = cache.around(name, [path, code_identity(function)], fetch)
    return Tool(
        name,
        description,
        signature.schema,
        lambda call: fetch(signature.canonical(call.input)),
        typed=True,
        side_effects=traits.side_effects,
        live=traits.live and not (cache and cache.replay_only),
        own_clock=True,
        close=loop.close,
    )


def _is_outage(error: BaseException | None) -> bool:
    """Clients such as requests and urllib wrap the network's errors in their own."""
    if error is None:
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status := status or getattr(error, "status", None), int):
        return status >= 500 or status in (401, 408, 429)
    return isinstance(error, NETWORK_FAILURES) or _is_outage(error.__cause__ or error.__context__)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
