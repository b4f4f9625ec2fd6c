"""The HTTP side: who may ask, how much, and the end of a request's work when its client leaves."""

import asyncio
import hmac
import json
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from plangrad.console import say
from plangrad.data.logs.messages import Json
from plangrad.errors import UserError, first_line
from plangrad.rollout.serving.wire import MODEL, ApiError, ChatRequest, Completion, Reply, Say
from plangrad.secrets import redact

Headers = Mapping[str, str]

BODY_TIMEOUT_S = 30
SHUTDOWN_S = 5
KEEP_ALIVE_S = 75
"""Longer than clients keep an idle connection, so that none is closed as a request sets out."""
EVENT_STREAM = "text/event-stream"
ROUTES = "this server has /v1/chat/completions and /v1/models"


@dataclass(frozen=True)
class Limits:
    max_bytes: int
    max_requests: int | None = None
    key: str | None = None
    """With none, only this machine's own programs are served."""


class Outlet:
    """The way back to one client."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.has_started = False

    async def start(self, status: int, headers: Headers) -> None:
        self.has_started = True
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def write(self, content: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": not last})

    async def whole(self, content: bytes, status: int, headers: Headers) -> None:
        await self.start(status, {**headers, "content-length": str(len(content))})
        await self.write(content, last=True)

    async def json(self, value: Json) -> None:
        await self.whole(json.dumps(value).encode(), 200, {"content-type": "application/json"})

    async def event(self, value: Json | str, *, last: bool = False) -> None:
        if not self.has_started:
            await self.start(200, {"content-type": EVENT_STREAM, "cache-control": "no-cache"})
        data = value if isinstance(value, str) else json.dumps(value)
        await self.write(f"data: {data}\n\n".encode(), last=last)

    async def fail(self, error: ApiError) -> None:
        body = json.dumps(error.body)
        if self.has_started:
            return await self.event(body, last=True)
        patience = {"retry-after": "1"} if error.status == 429 else {}
        headers = {"content-type": "application/json", **patience}
        return await self.whole(body.encode(), error.status, headers)


class Service(ABC):
    @abstractmethod
    async def chat(self, request: ChatRequest, headers: Headers, out: Outlet) -> None: ...

    async def models(self, name: str | None, headers: Headers, out: Outlet) -> None:
        """Any name is the planner's, so that an agent need not change the one that it sends."""
        model = {"id": name or MODEL, "object": "model", "created": 0, "owned_by": "plangrad"}
        await out.json(model if name else {"object": "list", "data": [model]})

    def reward(self, body: Json) -> Json:
        raise ApiError("rewards need a server that was started with --log", status=404)


async def send_reply(
    request: ChatRequest, out: Outlet, answer: Callable[[str, Say | None], Awaitable[Reply]]
) -> None:
    """`answer` is given the completion's id, and a way to stream if the client wants that."""
    completion, options = Completion(), request.options
    if not options.stream:
        return await out.json(completion.whole(await answer(completion.id, None)))

    async def stream(text: str) -> None:
        for chunk in completion.chunks(text):
            await out.event(chunk)

    reply = await answer(completion.id, stream)
    with_usage = bool(options.stream_options and options.stream_options.include_usage)
    for chunk in completion.last_chunks(reply, with_usage=with_usage):
        await out.event(chunk)
    return await out.event("[DONE]", last=True)


class _Work(Response):
    """A response that is worked out as it is sent. Any failure is told in OpenAI's shape."""

    def __init__(self, work: Callable[[Outlet], Awaitable[None]]) -> None:
        super().__init__()
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        out = Outlet(send)
        try:
            await self._work(out)
        except ClientDisconnect:
            pass
        except ApiError as error:
            await out.fail(error)
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {first_line(error)}")
            say(f"a request failed: {cause}")
            await out.fail(ApiError(cause, status=500))


def build_app(find: Callable[[Request], Service], limits: Limits, prefix: str = "") -> FastAPI:
    """`find` gives the service that a request is for, by what `prefix` has matched."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    in_flight = 0

    def route(method: str, path: str, handle: Callable[[Request, Outlet], Awaitable[None]]) -> None:
        async def endpoint(request: Request) -> Response:
            async def work(out: Outlet) -> None:
                _check_caller(request.headers, limits.key)
                await handle(request, out)

            return _Work(work)

        app.add_route(path, endpoint, method.split())

    async def chat(request: Request, out: Outlet) -> None:
        nonlocal in_flight
        if limits.max_requests and in_flight >= limits.max_requests:
            full = f"the queue is full, at {limits.max_requests} requests; try again"
            raise ApiError(full, status=429, code="rate_limit_exceeded")
        in_flight += 1
        try:
            service, asked = find(request), ChatRequest(await _body(request, limits.max_bytes))
            await _while_connected(request, service.chat(asked, request.headers, out))
        finally:
            in_flight -= 1

    async def models(request: Request, out: Outlet) -> None:
        await find(request).models(request.path_params.get("name"), request.headers, out)

    async def reward(request: Request, out: Outlet) -> None:
        await out.json(find(request).reward(await _body(request, limits.max_bytes)))

    async def unknown(request: Request, out: Outlet) -> None:
        advice = "; have your client use chat completions" * request.url.path.endswith("responses")
        raise ApiError(f"no such route: {ROUTES}{advice}", status=404, code="unknown_url")

    route("POST", f"{prefix}/v1/chat/completions", chat)
    route("POST", f"{prefix}/v1/rewards", reward)
    route("GET", f"{prefix}/v1/models", models)
    route("GET", f"{prefix}/v1/models/{{name:path}}", models)
    route("GET POST PUT PATCH DELETE OPTIONS", "/{path:path}", unknown)
    return app


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


def _check_caller(headers: Headers, key: str | None) -> None:
    if key:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), key.encode())
        if not (is_right and scheme.lower() == "bearer"):
            raise ApiError("the API key is missing or wrong", status=401, code="invalid_api_key")
        return
    # A web page can reach loopback too: from its own origin, or by a name that it has rebound.
    with suppress(ValueError):
        places = [f"//{headers.get('host', '')}", headers.get("origin", "//localhost")]
        if all(is_loopback(urlsplit(place).hostname) for place in places):
            return
    raise ApiError("with no key, the Host and any Origin must be this machine", status=403)


async def _body(request: Request, max_bytes: int) -> Json:
    too_large = ApiError(
        f"a request has at most {max_bytes:,} bytes", status=413, code="request_too_large"
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    content = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for part in request.stream():
                content += part
                if len(content) > max_bytes:
                    raise too_large
        body = json.loads(content)
    except TimeoutError:
        raise ApiError(f"the body did not come in {BODY_TIMEOUT_S} s", status=408) from None
    except (ValueError, RecursionError) as error:
        raise ApiError(f"the body is not JSON: {first_line(error)}") from None
    if not isinstance(body, dict):
        raise ApiError("the body is not a JSON object")
    return body


async def _while_connected(request: Request, work: Awaitable[None]) -> None:
    """Once the body is read, all that a client can still send is its leaving."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
        await asyncio.wait([working])
    if working.cancelled():
        raise ClientDisconnect
    working.result()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = first_line(error).partition(" (while")[0].rpartition("] ")[2]
        raise UserError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit it. Without it, a reply's body would wait for its head's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def run_server(app: FastAPI, listener: socket.socket, *, keep_alive: bool = True) -> None:
    """Until it is cancelled. Requests in flight are then dropped."""
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        headers=[] if keep_alive else [("connection", "close")],
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=SHUTDOWN_S,
    )
    server = uvicorn.Server(config)
    serving = asyncio.ensure_future(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        for request in server.server_state.tasks:
            request.cancel()
        await serving
