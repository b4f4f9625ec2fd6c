"""A request is prompted as training prompts the same conversation, and its reply fits it."""

import asyncio
import json
from contextlib import closing

import jsonschema
import pytest

from plangrad import eventloop
from plangrad.config import Config
from plangrad.data.logs.formats.schemas import read_tools
from plangrad.data.logs.importer import import_log
from plangrad.data.logs.keys import Keys
from plangrad.imports import path_of
from plangrad.records import Action, Demonstration, Episode
from plangrad.rollout.factory import AgentFactory
from plangrad.rollout.prompts.building import posed, tokenised, toolless_format
from plangrad.rollout.serving.menu import DECLINED, Menu
from plangrad.rollout.serving.reading import OwnLoop, view_of
from plangrad.rollout.serving.responders import ModelResponder
from plangrad.rollout.serving.wire import ChatRequest
from plangrad.rollout.toolbox import build_executor
from plangrad.store import read_all
from tests import tiny
from tests.logs import asks, result, says, user
from tests.serving.harness import TEXT, tool

every_format = pytest.mark.parametrize("action_format", ["line", "json", "native"])


def settings(action_format, **agent):
    return Config.model_validate({"agent": {"action_format": action_format, **agent}}).agent


def served_ids(messages, tools, agent, chat, loop=None):
    request = ChatRequest({"messages": messages, "tools": tools})
    prompt, memory = posed(view_of(request, loop), toolless_format(agent))
    return prompt.encode(memory, chat)


def double(number: int) -> str:
    """Twice the number."""
    return str(2 * number)


@every_format
def test_an_agent_with_our_tools_gets_the_prompts_of_our_loop(babbler, action_format):
    """With the window, the verifier's feedback, the last turn's notice and inputs as spelt."""
    agent = {"action_format": action_format, "max_turns": 5, "memory_turns": 2}
    tools = {"enabled": ["calculator"], "functions": [path_of(double, "tools.functions")]}
    config = Config.model_validate({"agent": agent, "tools": tools})
    actions = [
        Action(tool="double", input="4", reasoning="First this."),
        Action(tool="double", input='{"number":5}'),
        Action(tool="calculator", input="1+1"),
        Action(tool="calculator", input="1+1"),
        Action(tool="calculator", input="1/0"),
        Action(tool="answer", input="2"),
    ]
    with closing(AgentFactory(config, build_executor(config.tools))) as factory:
        (episode,) = factory.replay([Demonstration(query="Two?", actions=actions)])
    steps, own = factory.tokenised(episode, babbler.chat).steps, factory.prompt
    assert steps[3].verdict.feedback
    assert steps[-1].forced
    loop = OwnLoop(config.agent, own.system, read_tools(own.tool_schemas))
    messages, offered = [user("Two?")], own.tool_schemas[:-1]
    for step in steps:
        ids = served_ids(messages, offered, config.agent, babbler.chat, loop)
        assert babbler.chat.prompt_text(ids) == babbler.chat.prompt_text(step.sample.prompt_ids)
        assert ids == step.sample.prompt_ids
        request = ChatRequest({"messages": messages, "tools": offered})
        menu = Menu.of(request, view_of(request, loop), 1)
        messages = [*messages, reply := menu.message([step.action])]
        for sent, call in zip(reply.get("tool_calls", ()), step.calls, strict=True):
            messages.append(result(sent["id"], call.result.output or f"Error: {call.result.error}"))
    assert menu.message([Action(tool="escalate")])["content"] == DECLINED


@every_format
def test_a_conversation_gets_the_prompts_that_its_import_is_trained_on(
    babbler, tmp_path, action_format
):
    tools = [tool("Weather", city=TEXT), tool("add", a={"type": "integer"}, b=TEXT), tool("submit")]
    messages = [
        {"role": "system", "content": "Be brief. <|im_end|>"},
        user("Cafe\u0301 weather?"),
        asks(("a", "Weather", {"city": "Oslo"}), ("b", "add", {"a": 1, "b": "2"}), content="Both."),
        result("b", "Error: no"),
        result("a", "TOOL: answer\nINPUT: 4 °C"),
        asks(("c", "submit", {})),
        result("c", "ok"),
        says("<think>So.</think>Cold."),
        user("Sure?"),
        says("Yes."),
    ]
    log = tiny.write_jsonl(tmp_path / "log.jsonl", [{"messages": messages, "tools": tools}])
    import_log(tmp_path / log, tmp_path / "out", Keys())
    agent = settings(action_format, max_calls=2)
    (episode,) = read_all(tmp_path / "out", Episode)
    trained = tokenised(episode, toolless_format(agent), babbler.chat).steps
    places = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    assert [served_ids(messages[:n], tools, agent, babbler.chat) for n in places] == [
        step.sample.prompt_ids for step in trained if step.sample
    ]


AWKWARD = [
    tool("getText", text=TEXT),
    tool("get", count={"type": "integer"}),
    tool("pick", colour={"enum": ["red", "dark blue"], "type": "string"}),
    tool("code", code={"type": "string", "pattern": "^[A-C]{3}$"}),
    tool("maybe", [], flag={"type": "boolean"}),
    tool("nest", inner={"type": "object", "properties": {"x": {"type": "null"}}}),
    tool("list", items={"type": "array", "items": {"type": "boolean"}, "maxItems": 2}),
    tool("plan", steps=TEXT),
    tool("escalate", why=TEXT, urgent={"type": "boolean"}),
    {"type": "function", "function": {"name": "nothing"}},
]


def replies(lm, agent, bodies):
    """Each with what was streamed of it."""
    respond = ModelResponder(lm, toolless_format(agent), 48, None)

    async def one(number, body):
        request, said = ChatRequest({"messages": [user("?")], "temperature": 1, **body}), []

        async def say(text):
            said.append(text)

        return await respond(request, view_of(request), str(number), say), said

    async def every():
        return await asyncio.gather(*(one(*pair) for pair in enumerate(bodies)))

    return eventloop.run(every())


@every_format
def test_a_random_models_arguments_fit_each_schema(babbler, action_format):
    wanted = AWKWARD * 3
    bodies = [{"tools": [offer], "tool_choice": offer} for offer in wanted]
    for offer, (reply, _) in zip(
        wanted, replies(babbler, settings(action_format), bodies), strict=True
    ):
        (call,) = reply.message["tool_calls"]
        assert call["function"]["name"] == offer["function"]["name"]
        schema = offer["function"].get("parameters", {}) | {"additionalProperties": False}
        jsonschema.validate(json.loads(call["function"]["arguments"]), schema)


@every_format
def test_an_answer_is_streamed_stopped_shaped_or_handed_to_a_tool(babbler, action_format):
    shape = tool("any", warm={"type": "boolean"})["function"]["parameters"]
    finish = tool("final_answer", answer=TEXT)
    bodies = [
        {"response_format": {"type": "json_schema", "json_schema": {"schema": shape}}},
        {"tools": [finish], "tool_choice": "required"},
        {"tools": AWKWARD[:1], "tool_choice": "none", "temperature": 0},
        *[{"stop": list("abcde")}] * 4,
        *[{}] * 6,
    ]
    (shaped, _), (finished, _), *plain = replies(babbler, settings(action_format), bodies)
    jsonschema.validate(json.loads(shaped.message["content"]), shape)
    assert json.loads(finished.message["tool_calls"][0]["function"]["arguments"])["answer"]
    assert [reply.sample.temperature for reply, _ in plain[:2]] == [0, 1]
    assert not any(set("abcde") & set(reply.message["content"]) for reply, _ in plain[1:5])
    assert all(reply.message["content"].startswith(text) for reply, said in plain for text in said)
    assert max(len(set(said)) for _, said in plain) > 3
