"""The ways to write a turn's actions: as lines, as JSON, or as the model's own tool calls."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from plangrad.records import ANSWER, ESCALATE, Action, Finish
from plangrad.rollout.prompts.actions import (
    ParseError,
    early_finish,
    format_action,
    parse_action,
    split_actions,
)
from plangrad.textfile import storable

Json = dict[str, Any]

OPENING_FENCE = re.compile(r"\s*(?:```(?:json)?\s*)?")
NATIVE_CALL = re.compile(r'\{\s*"(?:name|arguments|parameters|type)"\s*:')
NATIVE_OPENER = re.compile(r"(?:<\|?tool_calls?\|?>|\[TOOL_CALLS\]|```(?:json)?|[\s\[])*\Z")
NO_CONSTRAINT = ("title", "description", "default", "examples")
DECODER = json.JSONDecoder(strict=False)  # Models put real line breaks in strings.


class ToolSpec(NamedTuple):
    """Something that the planner can call: a tool, a specialist, `plan` or `escalate`."""

    description: str
    schema: Json
    line: str
    """How a system prompt lists it."""
    text_parameter: str | None
    """Its one parameter, where its input is a piece of text."""

    @property
    def lone_parameter(self) -> str | None:
        """The one that bare text is given to: the only required one, or else the only one."""
        names = self.schema.get("required") or self.schema.get("properties")
        return next(iter(names)) if isinstance(names, list | dict) and len(names) == 1 else None


class ActionFormat(Protocol):
    @property
    def max_calls(self) -> int: ...

    def rules(self) -> list[str]:
        """The end of the system prompt."""

    def write(self, actions: Sequence[Action]) -> str: ...

    def parse(self, text: str) -> list[Action]:
        """At least one action, or else a `ParseError`."""

    def early_finish(self, text: str) -> Finish | None:
        """Why to stop sampling, once no further token could change how `text` parses."""


@dataclass(frozen=True)
class _Format:
    offers: Mapping[str, ToolSpec]
    max_calls: int
    own_rules: str | None = None
    """The user's words, in place of the format's description of itself."""

    def rules(self) -> list[str]:
        return self._description() if self.own_rules is None else self.own_rules.splitlines()

    def _description(self) -> list[str]:
        return []

    def one_turn(self, actions: Sequence[Action]) -> list[Action]:
        """An answer stands alone: beside calls, it could only guess at their results."""
        calls = takewhile(lambda action: not action.is_final, actions[: self.max_calls])
        return [*calls] or [actions[0]]


class LineFormat(_Format):
    def _description(self) -> list[str]:
        lines = [
            "Reply only with:",
            "TOOL: a name above",
            "REASONING: optional",
            "INPUT: its input",
        ]
        several = [f"Repeat these lines for up to {self.max_calls} calls at once."]
        return lines + several if self.max_calls > 1 else lines

    def write(self, actions: Sequence[Action]) -> str:
        return "\n".join(map(format_action, actions))

    def parse(self, text: str) -> list[Action]:
        bare = [name for name, offer in self.offers.items() if not offer.schema.get("required")]
        parts = split_actions(text)[: self.max_calls]
        return self.one_turn([parse_action(part, bare) for part in parts])

    def early_finish(self, text: str) -> Finish | None:
        return early_finish(
            text if self.max_calls == 1 else split_actions(text)[: self.max_calls][-1]
        )


class JsonFormat(_Format):
    EXAMPLE = '{"tool": "a name above", "input": "its input"}'

    def _description(self) -> list[str]:
        several = f", or a list of up to {self.max_calls} such calls" if self.max_calls > 1 else ""
        return [f"Reply only with {self.EXAMPLE}{several}"]

    def write(self, actions: Sequence[Action]) -> str:
        objects = [
            {"tool": action.tool}
            | ({"reasoning": action.reasoning} if action.reasoning else {})
            | {"input": object_in(action.input) or action.input}
            for action in actions
        ]
        return _dumps(objects if len(objects) > 1 else objects[0])

    def parse(self, text: str) -> list[Action]:
        value, _ = _leading_json(_unfenced(text))
        objects = value if isinstance(value, list) else [value]
        if not objects or not all(isinstance(o, dict) and _as_text(o.get("tool")) for o in objects):
            raise ParseError(f"reply with {self.EXAMPLE}")
        actions = self.one_turn([self._action(fields) for fields in objects])
        if actions[0].tool == ANSWER and not actions[0].input:
            raise ParseError('add an "input"')
        return actions

    def early_finish(self, text: str) -> Finish | None:
        if "```json".startswith(text.lstrip()) or not (text := _unfenced(text)):
            return None
        if text[0] not in "[{":
            return "rejected"
        if not ("}" in text or "]" in text):
            return None
        value, rest = _leading_json(text)
        return "stop" if value is not None and rest.strip("` \t\r\n") else None

    @staticmethod
    def _action(fields: Json) -> Action:
        tool, text, reasoning = (_as_text(fields.get(k)) for k in ("tool", "input", "reasoning"))
        return Action(tool=tool.lower(), input=text, reasoning=reasoning)


class NativeFormat(_Format):
    """Calls are objects with a `name` and `arguments`, in any wrapping; plain text is an answer."""

    def write(self, actions: Sequence[Action]) -> str:
        if actions[0].tool == ANSWER:
            return actions[0].input
        calls = [_dumps(self.function(action)) for action in actions]
        return "\n".join(filter(None, [actions[0].reasoning, *calls]))

    def parse(self, text: str) -> list[Action]:
        text = without_thinking(text)
        first = NATIVE_CALL.search(text)
        if not first and ("<tool_call>" in text or not text.strip()):
            raise ParseError("call a tool, or give the answer")
        if not first or self._only_quotes_json(text, first.start()):
            return [Action(tool=ANSWER, input=text.strip())]
        functions, rest = [], text
        while start := NATIVE_CALL.search(rest):
            value, rest = _leading_json(rest[start.start() :])
            if value is None or not isinstance(value.get("name"), str):
                raise ParseError("the tool call's JSON is broken or cut off")
            functions.append((value["name"], value.get("arguments", value.get("parameters", {}))))
        before = text[: first.start()]
        return self.actions(functions, NATIVE_OPENER.sub("", before, count=1))

    def early_finish(self, text: str) -> Finish | None:
        return None

    def _only_quotes_json(self, text: str, start: int) -> bool:
        """An answer can hold an object with a `name` or a `type` too."""
        value, _ = _leading_json(text[start:])
        if value is None or "<tool_call>" in text or "[TOOL_CALLS]" in text:
            return False
        is_offered = _as_text(value.get("name")).lower() in self.offers
        return not (is_offered or "arguments" in value or "parameters" in value)

    def function(self, action: Action) -> Json:
        offer = self.offers.get(action.tool)
        parameter = offer and (offer.text_parameter or offer.lone_parameter)
        bare = {parameter or "input": action.input} if action.input else {}
        return {"name": action.tool, "arguments": object_in(action.input) or bare}

    def actions(self, functions: Sequence[tuple[str, Any]], reasoning: str) -> list[Action]:
        """From names and arguments. A lone piece of text becomes bare, as in the other formats."""
        actions: list[Action] = []
        for name, arguments in functions:
            name = _as_text(name).lower()
            offer = self.offers.get(name)
            parameter = offer.text_parameter if offer else "input"
            is_text = isinstance(arguments, dict) and list(arguments) == [parameter]
            text = _as_text(arguments[parameter]) if is_text else _dumps(arguments)
            said = "" if actions else _as_text(reasoning)
            is_bare = name == ESCALATE and not (offer and offer.schema.get("properties"))
            actions.append(Action(tool=name, input="" if is_bare else text, reasoning=said))
        return self.one_turn(actions)


def is_free_text(schema: object) -> bool:
    """Whether every string fits it."""
    if not isinstance(schema, dict):
        return False
    return schema.get("type") == "string" and set(schema) <= {"type", *NO_CONSTRAINT}


def without_thinking(text: str) -> str:
    """A call that a reasoning model only thinks of is not made."""
    return text.rpartition("</think>")[2]


def _unfenced(text: str) -> str:
    return OPENING_FENCE.sub("", text, count=1)


def _leading_json(text: str) -> tuple[Any, str]:
    """The value that `text` starts with, or None; and what follows it."""
    with suppress(ValueError, RecursionError):
        value, end = DECODER.raw_decode(text)
        return value, text[end:]
    return None, text


def object_in(text: str) -> Json | None:
    value, rest = _leading_json(text)
    return value if isinstance(value, dict) and not rest else None


def _dumps(value: Any) -> str:
    return storable(json.dumps(value, ensure_ascii=False))


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return storable(value).strip()
    return "" if value is None else _dumps(value)
