"""Our messages to the steps of an episode."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

from plangrad.data.logs.entries import ERROR_PREFIX, BadRecord, check_length, planner_step
from plangrad.data.logs.finishing import final_request, finishes
from plangrad.data.logs.messages import LoggedCall, Message, as_text, decoded, joined
from plangrad.records import ANSWER, ESCALATE, USER, Step, ToolResult, ToolSchema
from plangrad.textfile import storable

_ERROR_OPENINGS = ("ERROR:", "Error executing tool", "Error calling tool", "<tool_use_error>")
"""As agent frameworks and MCP servers word a tool's failure."""


@dataclass
class Dialogue:
    tools: Sequence[ToolSchema] = ()
    is_transcript: bool = False
    """Our own, whose notes count on one step for each message that is not a tool's result."""
    system: list[str] = field(default_factory=list)
    query: str | None = None
    steps: list[Step] = field(default_factory=list)
    argument_names: dict[str, str] = field(default_factory=dict)
    has_finished: bool = False
    """The agent's last step was a call to a finishing tool."""
    verdict: str = ""
    """What the environment said to the last answer. It is for scoring, and joins no step."""

    def read(self, messages: list[Message]) -> None:
        messages = messages if self.is_transcript else _whole_replies(messages)
        at = 0
        while at < len(messages):
            message, end = messages[at], at + 1
            while (
                message.role == "assistant" and end < len(messages) and messages[end].role == "tool"
            ):
                end += 1
            try:
                self._add(message, messages[at + 1 : end], messages[end:])
            except BadRecord as error:
                raise message.refusal(str(error)) from None
            check_length(self.steps)
            at = end
        if not self.query or self.query.isspace():
            raise BadRecord("no user message, or an empty first one")

    def _add(self, message: Message, results: list[Message], later: list[Message]) -> None:
        if message.role == "tool":
            raise BadRecord("a tool's result follows no call")
        if self.query is None and message.role == "assistant":
            if message.calls or results:
                raise BadRecord("a tool is called before the user has spoken")
            self.system.append(f"You opened with: {message.text}")
        elif message.role == "assistant":
            if self.has_finished and self.steps[-1].is_final:
                return  # A closing remark, after the finishing tool has taken the answer.
            self.has_finished, self.verdict = False, ""
            steps = self._reply(message, results, later)
            if message.sample or not message.taught:
                sample = message.sample if len(steps) == 1 else None
                steps = [
                    s.model_copy(update={"sample": sample, "taught": message.taught}) for s in steps
                ]
            self.steps += steps
        elif self.query is not None:
            self.steps.append(Step(actor=USER, state="", text=message.text, action=None))
        elif message.role == "user":
            self.query = message.text
        else:
            self.system.append(message.text)

    def _reply(self, reply: Message, results: list[Message], later: list[Message]) -> list[Step]:
        if reply.parse_error:
            error = joined(*(result.text for result in results)).removeprefix(ERROR_PREFIX)
            text = joined(reply.thought, reply.text)
            return [Step(state="", text=text, action=None, parse_error=error or reply.parse_error)]
        if len(results) > len(reply.calls):
            cause = f"{len(results)} results follow {len(reply.calls)} tool calls"
            raise BadRecord(cause if reply.calls else "a tool's result follows no call")
        if not reply.calls and reply.text.strip():
            return [planner_step([(ANSWER, reply.text.strip())], reply.thought)]
        if not reply.calls:
            return [
                Step(state="", text=reply.thought, action=None, parse_error="the reply was empty")
            ]
        *others, last = reply.calls
        own = results[len(others) :]
        reasoning = joined(reply.thought, reply.text)
        if not self.is_transcript and finishes(last, own, later):
            self.has_finished = True
            if final := final_request(last):
                self.verdict = joined(*(result.text for result in own))
                before = (
                    [self._calling(others, results, reasoning, may_wait=True)] if others else []
                )
                return [*before, planner_step([final], "" if others else reasoning)]
        # A log may stop between a call and its result.
        may_wait = not later or self.has_finished or reply.calls[0].name in (ANSWER, ESCALATE)
        return [self._calling(reply.calls, results, reasoning, may_wait=may_wait)]

    def _calling(
        self, calls: list[LoggedCall], results: list[Message], reasoning: str, *, may_wait: bool
    ) -> Step:
        calls = [call._replace(name=self._tool_name(call)) for call in calls]
        requests = [(call.name, self._input(call)) for call in calls]
        matched = [] if may_wait and not results else _matched(calls, results)
        return planner_step(requests, reasoning, [self._result(result) for result in matched])

    def _tool_name(self, call: LoggedCall) -> str:
        """As its schema spells it, since the reader of ReAct lowers its case."""
        names = [tool.name for tool in self.tools if tool.name.lower() == call.name]
        return names[0] if len(names) == 1 and not self.is_transcript else call.name

    def _input(self, call: LoggedCall) -> str:
        """A lone text goes without its name, unless the tool has other parameters."""
        if call.spelling is not None:
            return call.spelling
        text, name = tool_input(call.arguments)
        text = text if self.is_transcript else normalize("NFC", text)
        if name is None or self.is_transcript:
            return text
        schema = next((tool for tool in self.tools if tool.name == call.name), None)
        lone = schema.text_parameter if schema else self.argument_names.setdefault(call.name, name)
        return (
            text if name == lone and not isinstance(decoded(text), dict) else as_text({name: text})
        )

    def _result(self, result: Message) -> ToolResult:
        text = result.text
        if (
            result.failed
            or text.startswith(ERROR_PREFIX)
            or (not self.is_transcript and _is_error(text))
        ):
            return ToolResult(ok=False, error=text.removeprefix(ERROR_PREFIX))
        return ToolResult(ok=True, output=text)


def tool_input(arguments: Any) -> tuple[str, str | None]:
    """Our planner's input is one text: a lone text argument, with its name, or else JSON."""
    text = (
        arguments if isinstance(arguments, str) else as_text({} if arguments is None else arguments)
    )
    value: Any = text
    try:
        while isinstance(value, str):  # Some loggers encode twice.
            text, value = value, json.loads(value)
    except (ValueError, RecursionError):
        return storable(text), None
    if isinstance(value, dict) and len(value) == 1:
        ((name, lone),) = value.items()
        if isinstance(lone, str) and lone:
            return storable(lone), storable(name)
    return storable(text), None


def _is_error(text: str) -> bool:
    if text.startswith(_ERROR_OPENINGS):
        return True
    value = decoded(text) if text.startswith("{") and "rror" in text else None
    return isinstance(value, dict) and bool(
        value.get("error") or value.get("isError") or value.get("status") == "error"
    )


def _whole_replies(messages: list[Message]) -> list[Message]:
    """Some formats give a reply's thought, its words and each of its calls a message each."""
    found: list[Message] = []
    for message in messages:
        last = found[-1] if found else None
        is_split = (
            last
            and last.role == message.role == "assistant"
            and not (last.parse_error or message.parse_error)
        )
        if last and is_split and (message.calls or not (last.calls or last.text.strip())):
            if last.calls and finishes(last.calls[-1], [], []):
                found.append(message)
                continue
            thought, text = joined(last.thought, message.thought), joined(last.text, message.text)
            found[-1] = replace(
                message, thought=thought, text=text, calls=last.calls + message.calls, sample=None
            )
        else:
            found.append(message)
    return found


def _matched(calls: list[LoggedCall], results: list[Message]) -> list[Message]:
    """Within the one turn, as ids recur in real logs."""
    wanted, given = _keys(calls, results)
    waiting: dict[str, list[Message]] = {}
    for key, result in zip(given, results, strict=True):
        waiting.setdefault(key, []).append(result)
    found = []
    for key, call in zip(wanted, calls, strict=True):
        if not waiting.get(key):
            raise BadRecord(f"the call to {call.name[:40]} has no result")
        found.append(waiting[key].pop(0))
    return found


def _keys(calls: list[LoggedCall], results: list[Message]) -> tuple[list[str], list[str]]:
    """What pairs calls with results: ids, or else tools' names, or else only their order."""
    ids, answered = [call.id for call in calls], [result.call_id for result in results]
    if all(ids) and all(answered):
        return ids, answered
    for at, wanted in enumerate((ids, [call.name for call in calls])):
        given = [result.labels[at] for result in results]
        if all(given) and sorted(given) == sorted(wanted):
            return wanted, given
    return [""] * len(calls), [""] * len(results)
