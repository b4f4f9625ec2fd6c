"""OpenAI's chat completions as they are sent: requests, replies, chunks and errors."""

import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeVar
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from plangrad.data.logs.entries import BadRecord
from plangrad.data.logs.formats.schemas import read_tools
from plangrad.data.logs.formats.turns import read_turns
from plangrad.data.logs.messages import Json, Message
from plangrad.data.logs.views import View
from plangrad.records import Sample, ToolSchema, Usage

M = TypeVar("M", bound=BaseModel)

MODEL = "planner"
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
TOO_LONG = "context_length_exceeded"
UNSUPPORTED = ("functions", "function_call", "logprobs", "audio", "web_search_options")
"""Without these, a reply would not be what the client asks for."""


class ApiError(Exception):
    def __init__(
        self, message: str, *, status: int = 400, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def body(self) -> Json:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = ERROR_TYPES.get(self.status, usual)
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}


class _Function(BaseModel):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=128)]
    parameters: Json | None = None


class _Tool(BaseModel):
    type: Literal["function"] = "function"
    function: _Function


class _Allowed(BaseModel):
    mode: Literal["auto", "required"]
    tools: list[_Tool]


class _AllowedTools(BaseModel):
    allowed_tools: _Allowed


class _AnswerSchema(BaseModel):
    given: Json = Field(default={}, alias="schema")


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _AnswerSchema = _AnswerSchema()


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Options(BaseModel):
    """The fields of a request that we act on."""

    messages: Annotated[list[Json], Field(min_length=1)]
    tools: list[_Tool] | None = None
    tool_choice: Literal["none", "auto", "required"] | _Tool | _AllowedTools | None = None
    parallel_tool_calls: bool | None = None
    response_format: _ResponseFormat | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    seed: int | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    stop: str | Annotated[list[str], Field(max_length=16)] | None = None
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ()))

    @property
    def answer_schema(self) -> Json | None:
        """What an answer must fit, if it is to be JSON."""
        wanted = self.response_format
        return wanted.json_schema.given if wanted and wanted.type != "text" else None

    def allowed_tools(self) -> tuple[list[str], bool]:
        """The names that may be called, and whether one of them must be."""
        choice, offered = self.tool_choice, [tool.function.name for tool in self.tools or ()]
        names, required = offered if choice != "none" else [], choice == "required"
        if isinstance(choice, _Tool):
            names, required = [choice.function.name], True
        elif isinstance(choice, _AllowedTools):
            names = [tool.function.name for tool in choice.allowed_tools.tools]
            required = choice.allowed_tools.mode == "required"
        if not set(names) <= set(offered) or (required and not names):
            raise ApiError("tool_choice asks for a tool that is not in tools", param="tool_choice")
        return names, required


@dataclass
class ChatRequest:
    """Reading any part of it raises an `ApiError` for what is wrong there."""

    body: Json

    @cached_property
    def options(self) -> Options:
        for name in UNSUPPORTED:
            if self.body.get(name):
                raise ApiError(f"{name} is not supported", code="unsupported_parameter", param=name)
        return validated(Options, self.body)

    @cached_property
    def messages(self) -> list[Message]:
        try:
            return read_turns(self.body["messages"])
        except (BadRecord, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ApiError(f"messages: {error}", param="messages") from None

    @cached_property
    def tools(self) -> tuple[ToolSchema, ...]:
        try:
            return read_tools(self.body.get("tools") or self.body.get("functions"))
        except (BadRecord, TypeError, ValueError, RecursionError) as error:
            raise ApiError(f"tools: {error}", param="tools") from None


def validated(kind: type[M], body: Json) -> M:
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
        raise ApiError(f"{place}: {problem['msg']}", param=str(problem["loc"][0])) from None


class Reply(NamedTuple):
    message: Json
    """The assistant's, as a completion holds it."""
    finish_reason: str
    usage: Usage
    sample: Sample | None = None


Say = Callable[[str], Awaitable[None]]
"""Is told the reply's text so far, for a client that streams."""
Responder = Callable[[ChatRequest, View, str, Say | None], Awaitable[Reply]]
"""Answers a request, which the planner sees as this view, under this seed."""


def read_completion(completion: Json, usage: Usage) -> Reply:
    """Of another server."""
    (choice,) = completion["choices"]
    message = {"role": "assistant", "content": None} | choice["message"]
    return Reply(message, choice.get("finish_reason") or "stop", usage)


@dataclass
class Completion:
    """What a reply is sent in, whole or as chunks."""

    id: str = field(default_factory=lambda: f"chatcmpl-{uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))
    _streamed: str | None = None

    def whole(self, reply: Reply) -> Json:
        choice = _choice(reply.finish_reason, message=reply.message)
        return self._envelope("chat.completion", [choice]) | {"usage": _usage(reply.usage)}

    def chunks(self, content: str) -> Iterator[Json]:
        """Those that bring the client's text up to `content`."""
        if self._streamed is None:
            self._streamed = ""
            yield self._chunk({"role": "assistant", "content": None})
        if content.startswith(self._streamed) and (new := content[len(self._streamed) :]):
            self._streamed = content
            yield self._chunk({"content": new})

    def last_chunks(self, reply: Reply, *, with_usage: bool) -> Iterator[Json]:
        yield from self.chunks(reply.message.get("content") or "")
        for index, call in enumerate(reply.message.get("tool_calls") or ()):
            yield self._chunk({"tool_calls": [call | {"index": index}]})
        yield self._chunk({}, reply.finish_reason)
        if with_usage:
            yield self._envelope("chat.completion.chunk", []) | {"usage": _usage(reply.usage)}

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        return self._envelope("chat.completion.chunk", [_choice(finish_reason, delta=delta)])

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        head = {"id": self.id, "object": kind, "created": self.created, "model": MODEL}
        return head | {"choices": choices}


def _choice(finish_reason: str | None, **content: Any) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _usage(usage: Usage) -> Json:
    prompt, new = usage.prompt_tokens, usage.new_tokens
    return {"prompt_tokens": prompt, "completion_tokens": new, "total_tokens": prompt + new}
