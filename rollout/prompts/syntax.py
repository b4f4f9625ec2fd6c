"""Each action format in llguidance's dialect of Lark. Whatever these allow, the format parses.

The lexer is greedy and never goes back. So a call's first literal runs through the tool's name: a
shorter one would lose to any longer literal that starts in the same way.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from plangrad.errors import UserError
from plangrad.lm.chat import Chat
from plangrad.lm.constraint import ADVICE, Vocabulary, problem_with
from plangrad.records import ANSWER, ESCALATE, PLAN, Action, Step, ToolCall, ToolResult
from plangrad.rollout.prompts.formats import (
    NO_CONSTRAINT,
    ActionFormat,
    JsonFormat,
    LineFormat,
    ToolSpec,
)
from plangrad.rollout.prompts.memory import PromptFormat

Tools = Mapping[str, ToolSpec]

# Text may start with a space or without. Half of a vocabulary's tokens have one, in no order, so a
# mask that told them apart would not compress.
LINE_TERMINALS = r"""
LINE: /[^\s\x00-\x1F][^\n]*/
TEXT: / {0,2}/ LINE & ~/\*.*/
BARE: TEXT & ~/ *[{"`].*/
NEXT_LINE: /\n[^\n]*/ & ~/\n(TOOL|REASONING|USER|RESULT|OUTPUT|OBSERVATION):[^\n]*/
PLAN: " " (LINE "\n")? /[0-9]{1,2}\. / LINE (/\n[0-9]{1,2}\. / LINE)*"""
STRING_TERMINALS = r"""
FIRST: /[^"\\\s\x00-\x1F\x7F]|\\["\\]/
STRING: "\"" " "? FIRST /([^"\\\x00-\x1F\x7F]|\\["\\nrt])*/ "\""
BARE: STRING & ~/" ?([{`]|\\").*/
LINE: FIRST /([^"\\\x00-\x1F\x7F]|\\["\\])*/
PLAN: "\"" (LINE "\\n")? /[0-9]{1,2}\. / LINE (/\\n[0-9]{1,2}\. / LINE)* "\"" """
PROSE_TERMINALS = r"""
CALL_LIKE: /\{\s*"(name|arguments|parameters|type)"\s*:|<tool_call>|<\/think>/
PROSE: " "? /[^\s\x00-\x1F](?s:.*)/ & ~(/(?s:.*)/ CALL_LIKE /(?s:.*)/)"""

# Fixed spacing lets a model neither stall on white space nor spend a pass on punctuation.
JSON_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
EITHER_SPACING = {"item_separator": ", ?", "key_separator": ": ?"}

NUMBERS = {"integer": "-?[0-9]+", "number": r"-?[0-9]+(\.[0-9]+)?"}
PLAIN_WORDS = re.compile(r"\w(.*\S)?")


class Syntax(ABC):
    """The rule `bodyN` is what follows the name of the Nth tool."""

    terminals: str

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._literal = vocabulary.literal
        self._lead = vocabulary.leading_space

    @abstractmethod
    def replies(self, tools: Tools, max_calls: int) -> Iterator[str]:
        """The alternatives for a whole reply."""

    @abstractmethod
    def openings(self, tools: Tools, max_calls: int) -> list[str] | None:
        """Texts of which one starts each reply. None if a reply may start with anything."""

    @abstractmethod
    def _body(self, name: str, tool: ToolSpec) -> str: ...

    def rules(self, tools: Tools) -> list[str]:
        bodies = (self._body(name, tool) for name, tool in tools.items())
        return [*(f"body{n}: {body}" for n, body in enumerate(bodies)), self.terminals]

    def _any(self, before: str, tools: Tools, *, without: tuple[str, ...] = ()) -> str:
        """One call, to any of the tools."""
        calls = (
            f"{self._literal(before + name)} body{number}"
            for number, name in enumerate(tools)
            if name not in without
        )
        return f"({' | '.join(calls)})"

    def _several(self, first: str, later: str, tools: Tools, max_calls: int) -> str:
        """Two calls or more. An answer stands alone."""
        head, tail = (self._any(t, tools, without=(ANSWER, ESCALATE)) for t in (first, later))
        return f"{head} {tail}{{1,{max_calls - 1}}}"


class _Lines(Syntax):
    terminals = LINE_TERMINALS

    def replies(self, tools: Tools, max_calls: int) -> Iterator[str]:
        if tools:
            yield self._any(f"{self._lead}TOOL: ", tools)
        if max_calls > 1 and _working(tools):
            yield self._several(f"{self._lead}TOOL: ", "\nTOOL: ", tools, max_calls)

    def openings(self, tools: Tools, max_calls: int) -> list[str]:
        return [
            f"TOOL: {name}{field}"
            for name, tool in tools.items()
            for field in (("",) if _takes_nothing(name, tool) else ("\nINPUT:", "\nREASONING:"))
        ]

    def _body(self, name: str, tool: ToolSpec) -> str:
        reasoning = r'("\nREASONING:" TEXT)?'
        if _takes_nothing(name, tool):
            return reasoning
        if tool.text_parameter:
            value = "PLAN" if name == PLAN else "TEXT NEXT_LINE*"
        else:
            arguments = f'" " {_arguments(name, tool, EITHER_SPACING)}'
            bare = _bare(tool, "BARE NEXT_LINE*", lambda text: self._literal(f" {text}"), " {}")
            empty = ['" "'] if _may_be_empty(name, tool) else []
            value = f"({' | '.join([arguments, *bare, *empty])})"
        return rf'{reasoning} "\nINPUT:" {value}'


class _Json(Syntax):
    terminals = STRING_TERMINALS
    CALL = '{"tool": "'

    def replies(self, tools: Tools, max_calls: int) -> Iterator[str]:
        if tools:
            yield self._any(self._lead + self.CALL, tools)
        if max_calls > 1 and _working(tools):
            calls = self._several(f"{self._lead}[{self.CALL}", f", {self.CALL}", tools, max_calls)
            yield f'{calls} "]"'

    def openings(self, tools: Tools, max_calls: int) -> list[str]:
        heads = [self.CALL + name for name in tools]
        heads += [f"[{self.CALL}{name}" for name in _working(tools) if max_calls > 1]
        return [f'{head}", "{field}":' for head in heads for field in ("input", "reasoning")]

    def _body(self, name: str, tool: ToolSpec) -> str:
        nothing = self._literal('""')
        if tool.text_parameter:
            value = "PLAN" if name == PLAN else "STRING"
        elif _takes_nothing(name, tool):
            value = nothing
        else:
            bare = _bare(tool, "BARE", lambda text: self._literal(_dumps(text)), '"{}"')
            empty = [nothing] if _may_be_empty(name, tool) else []
            value = f"({' | '.join([_arguments(name, tool), *bare, *empty])})"
        reasoning, field = self._literal('", "reasoning": '), self._literal('", "input": ')
        after_reasoning = self._literal(', "input": ')
        return f'({field} | {reasoning} STRING {after_reasoning}) {value} "}}"'


class _Native(Syntax):
    """The wrapping of a call is read from the chat template, by having it write one and two."""

    terminals = STRING_TERMINALS + PROSE_TERMINALS
    SLOT = re.compile(r'probe|\{"input": "x"\}')

    def __init__(
        self, vocabulary: Vocabulary, prompt: PromptFormat[ActionFormat], chat: Chat
    ) -> None:
        super().__init__(vocabulary)

        def written(count: int) -> list[str]:
            call = ToolCall(tool="probe", input="x", result=ToolResult(ok=True))
            action = Action(tool=call.tool, input=call.input)
            step = Step(state="", text="", action=action, calls=(call,) * count)
            return self.SLOT.split(vocabulary.spelling(prompt.encode_reply(step, chat)[:-1]))

        one = written(1)
        if len(one) != 3 or '"name"' not in one[0]:
            name = chat.tokenizer.name_or_path
            raise UserError(
                f"{name}: only tool calls in JSON can be constrained, and its own are not; "
                f"set agent.action_format=json, or {ADVICE}"
            )
        self._before, self._middle, self._after = one
        self._between = written(2)[2] if prompt.format.max_calls > 1 else ""
        # Only a control token can tell the lexer that the text before a call is over.
        has_opener = self._before.startswith(tuple(vocabulary.controls))
        self._reasoning = "PROSE? " if has_opener else ""

    def replies(self, tools: Tools, max_calls: int) -> Iterator[str]:
        in_prose = ANSWER in tools and tools[ANSWER].text_parameter
        after, reasoning = self._literal(self._after), self._reasoning if in_prose else ""
        if ANSWER in tools:
            yield "PROSE" if in_prose else f'" "? {_arguments(ANSWER, tools[ANSWER])}'
        if set(tools) - {ANSWER}:
            yield f"{reasoning}{self._any(self._before, tools, without=(ANSWER,))} {after}"
        if max_calls > 1 and _working(tools):
            calls = self._several(self._before, self._between, tools, max_calls)
            yield f"{reasoning}{calls} {after}"

    def openings(self, tools: Tools, max_calls: int) -> list[str] | None:
        before = self._before.removeprefix(self._lead)
        return None if ANSWER in tools else [before + name for name in tools]

    def _body(self, name: str, tool: ToolSpec) -> str:
        if not tool.text_parameter:
            return f"{self._literal(self._middle)} {_arguments(name, tool)}"
        key = _dumps(tool.text_parameter)
        value = "PLAN" if name == PLAN else "STRING"
        return f'{self._literal(f"{self._middle}{{{key}: ")} {value} "}}"'


def syntax_of(prompt: PromptFormat[ActionFormat], chat: Chat, vocabulary: Vocabulary) -> Syntax:
    if isinstance(prompt.format, LineFormat):
        return _Lines(vocabulary)
    if isinstance(prompt.format, JsonFormat):
        return _Json(vocabulary)
    return _Native(vocabulary, prompt, chat)


def _working(tools: Tools) -> list[str]:
    return [name for name in tools if name not in (ANSWER, ESCALATE)]


def _takes_nothing(name: str, tool: ToolSpec) -> bool:
    """A user's agent may have a tool of this name, with parameters."""
    return name == ESCALATE and not tool.schema.get("properties")


def _may_be_empty(name: str, tool: ToolSpec) -> bool:
    return name != ANSWER and not tool.schema.get("required")


def _dumps(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _bare(tool: ToolSpec, text: str, literal: Callable[[str], str], frame: str) -> list[str]:
    """The ways to give a lone parameter with no object around it, as demonstrations often do.

    `text` is the rule for any text, `literal` spells a choice, and a number goes into `frame`.
    """
    schema = tool.schema.get("properties", {}).get(tool.lone_parameter)
    if not isinstance(schema, dict) or set(schema) - {"type", "enum", *NO_CONSTRAINT}:
        return []
    if "enum" in schema:
        choices = (item for item in schema["enum"] if isinstance(item, str))
        return [literal(item) for item in choices if PLAIN_WORDS.fullmatch(item)]
    if number := NUMBERS.get(str(schema.get("type"))):
        return [f"/{frame.format(number)}/"]
    return [text] if schema.get("type") == "string" else []


def _arguments(name: str, tool: ToolSpec, options: Mapping[str, Any] | None = None) -> str:
    """A JSON object that fits the tool's schema. Where that names parameters, it has no others."""
    closed = {"additionalProperties": False} if "properties" in tool.schema else {}
    guidance = {"x-guidance": {**JSON_OPTIONS, **(options or {})}}
    return _checked(
        name, f"%json {json.dumps({'type': 'object', **closed, **tool.schema, **guidance})}"
    )


@lru_cache(maxsize=256)
def _checked(name: str, arguments: str) -> str:
    if problem := problem_with(f"start: {arguments}"):
        raise UserError(f"llguidance cannot take the schema of {name} ({problem}); {ADVICE}")
    return arguments
