"""`agent.program`: the user's own agent plays an episode, by calling a server of that episode's."""

import asyncio
import inspect
import secrets
import socket
import traceback
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from fastapi import Request

from plangrad import eventloop
from plangrad.config import AgentConfig
from plangrad.console import say
from plangrad.errors import Outage, UserError, first_line
from plangrad.imports import import_function
from plangrad.records import Episode, Task
from plangrad.rollout.planners.base import EndEpisode
from plangrad.rollout.serving.app import (
    Limits,
    build_app,
    listen,
    run_server,
)
from plangrad.rollout.serving.session import KEY, OVER, Session
from plangrad.rollout.serving.wire import ApiError, Responder

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 16_000_000
INFRASTRUCTURE = (Outage, ConnectionError, TimeoutError, socket.gaierror)


class Program:
    """The user's function, and the server on loopback that all its episodes call."""

    def __init__(self, settings: AgentConfig) -> None:
        assert settings.program is not None
        self._function = import_function(settings.program, KEY)
        self._takes_info = _takes_info(self._function, settings.program)
        self._sessions: dict[str, Session] = {}
        self._listener = listen(HOST, 0)
        self._url = f"http://{HOST}:{self._listener.getsockname()[1]}"
        self._server: asyncio.Task[None] | None = None
        self._reported: set[str] = set()

    async def play(
        self, settings: AgentConfig, respond: Responder, name: str, task: Task
    ) -> Episode:
        if self._server is None:
            app = build_app(self._session_of, Limits(MAX_REQUEST_BYTES), "/{token}")
            # Agents make a client for each episode, and seldom close it.
            self._server = asyncio.create_task(run_server(app, self._listener, keep_alive=False))
        token = secrets.token_hex(16)
        self._sessions[token] = session = Session(settings, respond, name, task)
        running = asyncio.ensure_future(self._run(task, f"{self._url}/{token}/v1"))
        try:
            await session.wait_for(running)
        finally:
            del self._sessions[token]
            session.close()
            running.cancel()
        try:
            if session.stopped_by:
                raise session.stopped_by
            value, error = running.result()
            return self._crashed(session, error) if error else session.returned(value)
        except EndEpisode as end:
            if session.calls > settings.max_turns:
                self._report("turns", "agent.max_turns cut an episode off; raise it if need be")
            return session.ended(end.ending)
        except Outage as outage:
            self._report("outage", f"an outage ended an episode: {outage}")
            return session.ended("outage")

    def close(self) -> None:
        async def stop() -> None:
            if self._server:
                self._server.cancel()
                await asyncio.wait([self._server])

        eventloop.run(stop())
        self._listener.close()

    def _session_of(self, request: Request) -> Session:
        if session := self._sessions.get(request.path_params["token"]):
            return session
        raise ApiError(OVER, status=404)

    async def _run(self, task: Task, url: str) -> tuple[Any, BaseException | None]:
        extra = {"info": deepcopy(task.info)} if self._takes_info else {}

        async def awaited(work: Any) -> tuple[Any, BaseException | None]:
            try:
                return await work, None
            except BaseException as error:  # Also sys.exit(), which would stop a loop.
                if eventloop.is_interruption(error):
                    raise
                return None, error

        # In a list, so that a coroutine is not awaited on the loop that has to serve it.
        found, error = await awaited(
            eventloop.call(lambda: [self._function(task.query, url, **extra)])
        )
        if error:
            return None, error
        if inspect.isawaitable(found[0]):
            return await eventloop.aside(awaited(found[0]))
        return found[0], None

    def _crashed(self, session: Session, error: BaseException) -> Episode:
        """What the planner's reply brings about is the planner's failure, and no outage."""
        cause = _described(error, self._function)
        if any(isinstance(link, INFRASTRUCTURE) for link in _chain(error)):
            raise Outage(cause)
        if session.has_overflowed:
            return session.ended("overflow")
        if not session.episode.steps:
            raise UserError(f"{KEY}, task {session.episode.task.id}: {cause}") from error
        self._report(type(error).__name__, f"an episode counts as failed: {cause}")
        return session.ended("done")

    def _report(self, kind: str, message: str) -> None:
        if kind not in self._reported:
            self._reported.add(kind)
            say(f"{KEY}: {message}")


def _takes_info(function: Callable[..., Any], path: str) -> bool:
    signature = inspect.signature(function)
    takes_info = "info" in signature.parameters
    try:
        signature.bind("query", "base_url", **({"info": {}} if takes_info else {}))
    except TypeError as error:
        raise UserError(f"{KEY}: {path} should take (query, base_url): {error}") from None
    return takes_info


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _described(error: BaseException, function: Callable[..., Any]) -> str:
    """With the last line of the function's own file that it came through."""
    home = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", None)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == home]
    place = "".join(f"{Path(f.filename).name}, line {f.lineno}: " for f in frames[-1:])
    return f"{place}{type(error).__name__}: {first_line(error)}"
