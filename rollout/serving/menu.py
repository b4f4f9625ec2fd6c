"""What a planner may reply to one request, and its actions as OpenAI's message."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import uuid4

from plangrad.data.logs.finishing import is_finishing
from plangrad.data.logs.messages import Json, LoggedCall, as_text, decoded
from plangrad.data.logs.views import View
from plangrad.records import ANSWER, ESCALATE, PLAN, Action, ToolSchema
from plangrad.rollout.prompts.building import Prompt
from plangrad.rollout.prompts.formats import ToolSpec, is_free_text, object_in
from plangrad.rollout.prompts.roles import SOLVE, Role
from plangrad.rollout.serving.wire import ApiError, ChatRequest

DECLINED = "I cannot answer this."
TEXT_ANSWER = ToolSpec("", {"required": ["input"]}, "", "input")
NO_INPUT = ToolSpec("", {}, "", None)
BARE, OBJECT = "b", "o"
"""The end of a call's id says how the planner wrote its input, which `arguments` cannot."""


@dataclass(frozen=True)
class Menu:
    tools: dict[str, ToolSpec]
    """Of the request's tools, those that it allows."""
    endings: dict[str, ToolSpec]
    """The planner's own ways to end, which reach the client as text."""
    finishing: ToolSchema | None
    """The request's tool for the answer, if it takes the place of text."""
    max_calls: int
    stops: Sequence[str]

    @classmethod
    def of(cls, request: ChatRequest, view: View, max_calls: int) -> Self:
        options = request.options
        names, must_call = options.allowed_tools()
        if len({_as_parsed(tool.name) for tool in request.tools}) < len(request.tools):
            raise ApiError("tools: two have the same name, or nearly so", param="tools")
        allowed = [tool for tool in request.tools if tool.name in names]
        finishing = _finishing(allowed, view)
        tools = {
            tool.name: _spec_of(tool)
            for tool in allowed
            if tool is not finishing and not view.must_answer
        }
        endings = {}
        if finishing or not must_call:
            schema = None if finishing else options.answer_schema
            endings[ANSWER] = TEXT_ANSWER if schema is None else ToolSpec("", schema, "", None)
            knows_escalate = any(tool.name == ESCALATE for tool in view.briefing.tools)
            if knows_escalate and not (must_call or view.briefing.is_logged) and schema is None:
                endings[ESCALATE] = NO_INPUT
        max_calls = 1 if options.parallel_tool_calls is False else max_calls
        return cls(tools, endings, finishing, max_calls, options.stops)

    @property
    def offers(self) -> dict[str, ToolSpec]:
        return self.endings | self.tools

    @property
    def answers_in_text(self) -> bool:
        return self.offers.get(ANSWER) is TEXT_ANSWER and not self.finishing

    def narrowed(self, prompt: Prompt) -> Prompt:
        """A format whose grammar allows just these replies, and that parses them."""
        known: Any = prompt.format
        parsed = {_as_parsed(name): offer for name, offer in self.offers.items()}
        form = replace(known, offers=self.offers | parsed, max_calls=self.max_calls)
        return replace(prompt, format=form, roles={SOLVE: Role("", self.offers)})

    def message(self, actions: Sequence[Action]) -> Json:
        first, names = actions[0], {_as_parsed(name): name for name in self.tools}
        if first.tool == ANSWER and self.finishing:
            parameter = _required_text(self.finishing) or ""
            calls = [_call(self.finishing.name, as_text({parameter: first.input}), BARE)]
        elif first.is_final and first.tool not in names:
            offer = self.endings.get(first.tool, TEXT_ANSWER)
            answer = first.input if offer.text_parameter else _arguments(first.input, offer)[0]
            return self.text(DECLINED if first.tool == ESCALATE else answer)
        else:
            named = ((names.get(_as_parsed(item.tool), item.tool), item) for item in actions)
            calls = [
                _call(name, *_arguments(action.input, self.tools.get(name, TEXT_ANSWER)))
                for name, action in named
            ]
        return {"role": "assistant", "content": first.reasoning or None, "tool_calls": calls}

    def text(self, content: str) -> Json:
        return {"role": "assistant", "content": self.before_stop(content)}

    def before_stop(self, text: str) -> str:
        return min((text.partition(stop)[0] for stop in self.stops), key=len, default=text)


def as_written(call: LoggedCall) -> LoggedCall:
    """A call that we served, with its input as the planner wrote it."""
    arguments, (prefix, *marks) = decoded(call.arguments), call.id.split("_")
    if prefix != "call" or len(marks) != 2 or not isinstance(arguments, dict):
        return call
    if marks[1] == BARE and len(arguments) <= 1:
        return call._replace(spelling=as_text(next(iter(arguments.values()), "")))
    return call._replace(spelling=as_text(call.arguments)) if marks[1] == OBJECT else call


def _as_parsed(name: str) -> str:
    return name.lower().rstrip(".-")


def _required_text(tool: ToolSchema) -> str | None:
    """Its one required parameter, if any text will do for it."""
    required, properties = tool.parameters.get("required"), tool.parameters.get("properties")
    if not (isinstance(required, list) and len(required) == 1 and isinstance(properties, dict)):
        return None
    return str(required[0]) if is_free_text(properties.get(str(required[0]))) else None


def _finishing(tools: Sequence[ToolSchema], view: View) -> ToolSchema | None:
    """An import reads a call to such a tool as the answer, so an answer is given as that call."""
    called = {call.tool for step in view.steps[-1:] for call in step.calls if call.result.ok}
    for tool in tools:
        if is_finishing(LoggedCall(tool.name, {})) and _required_text(tool):
            return None if tool.name in called else tool
    return None


def _spec_of(tool: ToolSchema) -> ToolSpec:
    schema = tool.parameters or {"type": "object", "properties": {}}
    required, properties = schema.get("required", []), schema.get("properties", {})
    is_sound = isinstance(properties, dict) and isinstance(required, list)
    if not (is_sound and all(isinstance(name, str) for name in required)):
        raise ApiError(f"tools: the parameters of {tool.name} are no JSON schema", param="tools")
    # The grammar has rules of its own for the text of our `plan`.
    is_text = tool.name != PLAN and _required_text(tool) and tool.text_parameter
    return ToolSpec(tool.description, schema, "", is_text or None)


def _arguments(text: str, offer: ToolSpec) -> tuple[str, str]:
    """The JSON of an action's input, and how that was written."""
    given, parameter = object_in(text), offer.text_parameter or offer.lone_parameter
    if offer.text_parameter and given is not None:
        is_named = list(given) == [parameter] and isinstance(given[offer.text_parameter], str)
        given = given if is_named else None
    if given is not None:
        return text, OBJECT
    if not text or parameter is None:
        return "{}", BARE
    value: object = text
    schema = offer.schema.get("properties", {}).get(parameter)
    if isinstance(schema, dict) and schema.get("type") in ("integer", "number"):
        with suppress(ValueError):
            value = float(text) if "." in text else int(text)
    return json.dumps({parameter: value}, ensure_ascii=False), BARE


def _call(name: str, arguments: str, mark: str) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{uuid4().hex[:24]}_{mark}", "type": "function", "function": function}
