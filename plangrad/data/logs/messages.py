"""Our messages: what every log format is read into."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from plangrad.data.logs.entries import BadRecord
from plangrad.records import Sample
from plangrad.reward.grading.thoughts import after_thoughts
from plangrad.textfile import storable

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]


class LoggedCall(NamedTuple):
    name: str
    arguments: Any
    """An object, its JSON, or a plain text."""
    id: str = ""
    spelling: str | None = None
    """Its input as our own planner wrote it, where that is known."""


@dataclass(slots=True)
class Message:
    role: Role
    text: str = ""
    thought: str = ""
    calls: list[LoggedCall] = field(default_factory=list)
    call_id: str = ""
    """Of the call that a tool's message answers."""
    labels: tuple[str, str] = ("", "")
    """A tool's message's own id and name, by which some formats tell the call that it answers."""
    failed: bool = False
    taught: bool = True
    sample: Sample | None = None
    parse_error: str | None = None
    """Why a reply was neither a call nor an answer."""
    number: int = 0
    """Its place in the log's own list, for refusals."""

    def refusal(self, cause: str) -> BadRecord:
        return BadRecord(f"message {self.number}: {cause}" if self.number else cause)


class Conversation(NamedTuple):
    messages: list[Message]
    tools: Any
    """Their schemas, as the log gives them."""
    beside: Json
    """Where to look for the task, the reward and the gold."""
    is_request: bool = False
    """It ends in an API's response, so a later record may go on from it."""


def gist(message: Message) -> object:
    """What stays the same when a message is sent back to the model in a later request."""
    calls = [(call.name, call.id, decoded(call.arguments)) for call in message.calls]
    is_reply = message.role == "assistant"
    return message.role, calls or (
        after_thoughts(message.text) if is_reply else message.text.strip()
    )


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def joined(*texts: str) -> str:
    return "\n".join(text.strip() for text in texts if text.strip())


def decoded(value: Any) -> Any:
    """Tables keep lists and objects as JSON text, and some loggers encode twice."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value, strict=False)
        except (ValueError, RecursionError):
            break
    return value


def first_of(fields: Json, *names: str) -> Any:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def read_call(given: Any) -> LoggedCall:
    """Every format has a name, arguments and an id, under one spelling or another."""
    given = decoded(given)
    if not isinstance(given, dict):
        raise BadRecord(f"a tool call is not an object: {as_text(given)[:40]!r}")
    inner = first_of(given, "function", "custom")
    fields = inner if isinstance(inner, dict) else given
    name = first_of(fields, "name", "function_name", "function")
    if not isinstance(name, str) or len(name.split()) != 1:
        raise BadRecord("a tool call has no name, or one with spaces")
    arguments = first_of(fields, "arguments", "args", "input", "parameters")
    if arguments is None and (
        unknown := [k for k, v in fields.items() if isinstance(v, dict) and v]
    ):
        raise BadRecord(f"the call to {name[:40]} has {unknown[0][:40]!r}, and no arguments")
    key = first_of(given, "call_id", "tool_call_id", "toolUseId", "id")
    return LoggedCall(storable(name.strip()), arguments, as_text(key))


def has_failed(result: Json) -> bool:
    return (
        bool(result.get("error") or result.get("is_error") or result.get("isError"))
        or result.get("success") is False
        or str(result.get("status")).lower() in ("error", "failed", "failure")
    )
