"""`--upstream`: another server, whose traffic is recorded."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote, urlsplit
from uuid import uuid4

import httpx

from plangrad.console import say
from plangrad.data.logs.journal import Journal
from plangrad.data.logs.messages import Json
from plangrad.errors import first_line
from plangrad.records import Usage
from plangrad.rollout.serving.app import (
    EVENT_STREAM,
    Headers,
    Outlet,
    is_loopback,
)
from plangrad.rollout.serving.reading import view_of
from plangrad.rollout.serving.services import LoggingService
from plangrad.rollout.serving.wire import (
    ApiError,
    ChatRequest,
    read_completion,
)
from plangrad.secrets import redact

UPSTREAM_TIMEOUT = httpx.Timeout(600, connect=10)
RELAYED_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-request-id")
MAX_REPLY_BYTES = 64_000_000


class UpstreamService(LoggingService):
    """Requests and replies pass as they are, so the agent works even where we cannot read them."""

    def __init__(self, url: str, key: str | None, journal: Journal, *, relays_keys: bool) -> None:
        """With no `key` for the upstream, the client's own goes to it if `relays_keys`."""
        super().__init__(journal)
        self._url, self._key, self._relays_keys = url, key, relays_keys
        self._client = httpx.AsyncClient(
            timeout=UPSTREAM_TIMEOUT,
            limits=httpx.Limits(max_connections=None),
            trust_env=not is_loopback(urlsplit(url).hostname),
        )

    async def models(self, name: str | None, headers: Headers, out: Outlet) -> None:
        path = "models" if name is None else f"models/{quote(name, safe='').replace('..', '')}"
        async with self._ask("GET", path, headers) as response:
            await _relay(response, await _content(response), out)

    async def chat(self, request: ChatRequest, headers: Headers, out: Outlet) -> None:
        async with self._ask("POST", "chat/completions", headers, request.body) as response:
            if not (
                response.is_success and EVENT_STREAM in response.headers.get("content-type", "")
            ):
                content = await _content(response)
                if response.is_success:
                    self._record(request, headers, [content], is_streamed=False)
                return await _relay(response, content, out)
            await out.start(200, _relayed(response))
            events: list[bytes] = []
            is_recorded = False
            async for line in _lines(response):
                data = line.removeprefix(b"data:").strip()
                if data == b"[DONE]" and not is_recorded:  # The client may leave on reading it.
                    self._record(request, headers, events, is_streamed=True)
                    is_recorded = True
                elif line.startswith(b"data:"):
                    events.append(data)
                await out.write(line)
            if not is_recorded:
                self._record(request, headers, events, is_streamed=True)
            return await out.write(b"", last=True)

    @asynccontextmanager
    async def _ask(
        self, method: str, path: str, headers: Headers, body: Json | None = None
    ) -> AsyncIterator[httpx.Response]:
        """No redirect is followed, so a key reaches the host that the user named and no other."""
        theirs = headers.get("authorization") if self._relays_keys else None
        key = f"Bearer {self._key}" if self._key else theirs
        sent = {b"content-type": b"application/json"}
        sent |= {b"authorization": key.encode("latin-1")} if key else {}
        content = None if body is None else json.dumps(body).encode()
        try:
            async with self._client.stream(
                method, f"{self._url}/{path}", content=content, headers=sent
            ) as response:
                yield response
        except httpx.HTTPError as error:
            raise ApiError(
                f"the upstream failed: {redact(first_line(error))}", status=502
            ) from None

    def _record(
        self, request: ChatRequest, headers: Headers, parts: list[bytes], *, is_streamed: bool
    ) -> None:
        try:
            read = [json.loads(part) for part in parts]
            completion = _joined(read) if is_streamed else read[0]
            used = completion.get("usage") or {}
            usage = Usage(
                model_calls=1,
                prompt_tokens=used.get("prompt_tokens") or 0,
                new_tokens=used.get("completion_tokens") or 0,
            )
            key = str(completion.get("id") or uuid4())
            self._log(key, request, headers, view_of(request), read_completion(completion, usage))
        except (ApiError, ValueError, LookupError, TypeError, AttributeError) as error:
            say(f"a request was passed on, and not logged: {first_line(error)}")


def _joined(chunks: list[Json]) -> Json:
    """The completion that a stream adds up to."""
    message: Json = {"content": "", "reasoning_content": ""}
    calls: dict[int, Json] = {}
    reason = usage = None
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                raise ValueError("the reply has several choices")
            delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
            for name in message:
                message[name] += delta.get(name) or ""
            for part in delta.get("tool_calls") or ():
                call = calls.setdefault(
                    part.get("index", len(calls)), {"name": "", "arguments": ""}
                )
                call["id"] = part.get("id") or call.get("id")
                for name in ("name", "arguments"):
                    call[name] += (part.get("function") or {}).get(name) or ""
    if reason is None:
        raise ValueError("the stream ended before the reply did")
    choice = {"message": message | {"tool_calls": list(calls.values())}, "finish_reason": reason}
    return {"id": chunks[-1].get("id"), "choices": [choice], "usage": usage}


async def _parts(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for part in response.aiter_bytes():
        if (size := size + len(part)) > MAX_REPLY_BYTES:
            raise ApiError(f"the upstream's reply is over {MAX_REPLY_BYTES:,} bytes", status=502)
        yield part


async def _content(response: httpx.Response) -> bytes:
    return b"".join([part async for part in _parts(response)])


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    """As bytes: httpx's own lines also end at U+2028, which JSON may hold."""
    rest = b""
    async for part in _parts(response):
        *lines, rest = (rest + part).split(b"\n")
        for line in lines:
            yield line + b"\n"
    yield rest


def _relayed(response: httpx.Response) -> dict[str, str]:
    return {name: response.headers[name] for name in RELAYED_HEADERS if name in response.headers}


async def _relay(response: httpx.Response, content: bytes, out: Outlet) -> None:
    if response.is_redirect:
        raise ApiError("the upstream redirects: name its final URL", status=502)
    if not response.is_success:  # An error can echo the upstream's key.
        content = redact(content.decode(errors="replace")).encode()
    await out.whole(content, response.status_code, _relayed(response))
