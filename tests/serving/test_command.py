"""One real `plangrad serve`, driven by real clients."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from plangrad.data.logs.folders import episode_folders
from plangrad.pipelines.commands.cli import main
from plangrad.records import Episode
from plangrad.store import read_all
from tests.episodes import facts
from tests.serving.harness import CALCULATOR, ask, client, command

both_ways = pytest.mark.parametrize("streamed", [False, True])


def logging_server(finished_run, tmp_path_factory):
    log = tmp_path_factory.mktemp("served") / "log"
    with command(finished_run, "--log", log) as process:
        process.log = log
        yield process


server = pytest.fixture(logging_server, scope="module", name="server")
own_server = pytest.fixture(logging_server, name="own_server")


def calculator(expression: str) -> str:
    """Evaluate it."""
    CALLED.append(expression)
    return expression


CALLED = []


def solve(using, query, *, streamed=False, **fields):
    """An agent's whole loop. Gives the last completion."""
    messages = [{"role": "user", "content": query}]
    while True:
        request = {"model": "gpt-4o", "messages": messages, "tools": [CALCULATOR], **fields}
        if streamed:
            usage = {"stream_options": {"include_usage": True}}
            with using.chat.completions.stream(**request, **usage) as stream:
                completion = stream.get_final_completion()
        else:
            completion = using.chat.completions.create(**request)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return completion
        messages.append(reply)
        for call in reply.tool_calls:
            result = calculator(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        fields.pop("tool_choice", None)


@both_ways
def test_the_openai_client_gets_the_final_evaluations_answers(server, finished_run, streamed):
    evaluated = list(read_all(next(finished_run.glob("eval/final-suite-*")), Episode))
    for episode in evaluated[:2]:
        completion = solve(client(server.url), episode.query, streamed=streamed)
        last, choice = episode.steps[-1].sample, completion.choices[0]
        assert (choice.message.content, choice.finish_reason) == (episode.answer, "stop")
        assert completion.usage.prompt_tokens == len(last.prompt_ids)
        assert completion.usage.total_tokens == len(last.prompt_ids + last.token_ids)


def test_what_is_sent_fits_openais_own_types(server):
    using = client(server.url)
    body = {"messages": [{"role": "user", "content": "Is red warm?"}], "tools": [CALCULATOR]}
    body |= {"tool_choice": "required"}
    whole = httpx.post(f"{server.url}/chat/completions", json=body, timeout=60)
    (choice,) = openai.types.chat.ChatCompletion.model_validate_json(whole.text).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    events = httpx.post(f"{server.url}/chat/completions", json=body | {"stream": True}, timeout=60)
    *chunks, done = [event.removeprefix("data: ") for event in events.text.split("\n\n")[:-1]]
    read = [openai.types.chat.ChatCompletionChunk.model_validate_json(text) for text in chunks]
    assert (done, read[0].choices[0].delta.role) == ("[DONE]", "assistant")
    assert [chunk.choices[0].finish_reason for chunk in read] == [None, None, "tool_calls"]
    assert [model.id for model in using.models.list()] == ["planner"]
    with pytest.raises(openai.NotFoundError, match="use chat completions"):
        using.responses.create(model="planner", input="?")


@both_ways
def test_the_agents_sdk_runs_unchanged(server, streamed):
    import agents

    async def run():
        async with openai.AsyncOpenAI(base_url=server.url, api_key="unused") as using:
            agent = agents.Agent(
                name="judge of colours",
                model=agents.OpenAIChatCompletionsModel("gpt-4o", using),
                model_settings=agents.ModelSettings(tool_choice="required"),
                tools=[agents.function_tool(calculator)],
            )
            settings = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return await agents.Runner.run(agent, "Is red warm?", run_config=settings)
            result = agents.Runner.run_streamed(agent, "Is red warm?", run_config=settings)
            kinds = {getattr(e, "data", e).type async for e in result.stream_events()}
            assert "response.output_text.delta" in kinds
            return result

    CALLED.clear()
    assert asyncio.run(run()).final_output in ("yes", "no")
    assert CALLED[0] in ("1", "2")


@both_ways
def test_langgraph_runs_unchanged(server, streamed):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(base_url=server.url, api_key="unused", model="gpt-4o")

    def plan(state):
        choice = "any" if len(state["messages"]) == 1 else "auto"
        return {
            "messages": model.bind_tools([calculator], tool_choice=choice).invoke(state["messages"])
        }

    graph = StateGraph(MessagesState).add_node(plan).add_node("tools", ToolNode([calculator]))
    graph.add_edge(START, "plan").add_edge("tools", "plan")
    graph = graph.add_conditional_edges("plan", tools_condition).compile()
    CALLED.clear()
    asked = {"messages": [("user", "Is red warm?")]}
    if streamed:
        parts = [part for part, _ in graph.stream(asked, stream_mode="messages")]
        answer = "".join(part.content for part in parts if part.type == "AIMessageChunk")
    else:
        answer = graph.invoke(asked)["messages"][-1].content
    assert answer in ("yes", "no")
    assert CALLED[0] in ("1", "2")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"messages": []}, "messages: List should have at least 1"),
        ({"messages": [{"role": "wizard", "content": "?"}]}, "unknown role 'wizard'"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [{"role": "tool", "content": "?"}]}, "follows no call"),
        ({"messages": [{"role": "user", "content": "x " * 600}]}, "maximum context length is 512"),
        ({"temperature": -1}, "temperature: "),
        ({"n": 2}, "n: "),
        ({"logprobs": True}, "logprobs is not supported"),
        ({"tool_choice": "required"}, "not in tools"),
        ({"tools": [CALCULATOR, CALCULATOR]}, "the same name"),
        ({"tools": [{"function": {"name": "a", "parameters": {"$ref": "#/no"}}}]}, "schema of a"),
    ],
)
def test_a_bad_request_is_refused_in_openais_shape(server, fields, said):
    with pytest.raises(openai.BadRequestError, match=said) as refusal:
        ask(client(server.url), extra_body=fields)
    assert refusal.value.type == "invalid_request_error"


def test_bad_arguments_get_one_line(server, finished_run, tmp_path, capsys, monkeypatch):
    def complaint(*arguments):
        assert main(["serve", "--port=0", *map(str, arguments)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    monkeypatch.delenv("PLANGRAD_API_KEY", raising=False)
    assert "name an export" in complaint()
    assert "no such folder" in complaint(tmp_path / "none")
    assert "set PLANGRAD_API_KEY" in complaint(finished_run, "--host", "0.0.0.0")
    assert "does not apply" in complaint(finished_run, "agent.pattern=router")
    assert "needs --log" in complaint("--upstream", server.url)
    assert "no credentials" in complaint("--upstream=http://a:b@localhost/v1", "--log", tmp_path)
    assert "holds something else" in complaint(finished_run, "--log", finished_run)
    assert "another server" in complaint(finished_run, "--log", server.log)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in complaint(finished_run, "--port", taken.getsockname()[1])


def test_concurrent_conversations_are_logged_apart_and_outlive_a_kill(
    own_server, finished_run, cli, tmp_path
):
    server = own_server  # It is killed, and its log must hold no other test's episodes.
    using = client(server.url)

    def converse(number):
        query, task = f"Is {('red', 'amber')[number % 2]} warm?", f"task {number % 2}"
        fields = {"temperature": 1, "seed": number, "extra_headers": {"Plangrad-Task": task}}
        last = solve(using, query, streamed=number % 3 == 0, tool_choice="required", **fields)
        answer = last.choices[0].message.content
        posted = {"id": last.id, "reward": answer == "yes"}
        return using.post("/rewards", body=posted, cast_to=object)["episode"], (query, answer)

    with ThreadPoolExecutor(16) as pool:
        told = dict(pool.map(converse, range(16)))
    settings = f"train.episodes=[{server.log}]", "warmstart.demonstrations=null", "eval.suite=null"
    assert "still adding to it" in cli("score", *settings, status=2)
    told |= [converse(16)]
    server.kill()
    server.wait()

    (folder,) = episode_folders(server.log)
    logged = {e.id: e for e in read_all(folder, Episode)}
    assert {key: (e.query, e.answer) for key, e in logged.items()} == told
    assert len(told) == 17
    for episode in logged.values():
        assert episode.logged_outcome == (episode.answer == "yes")
        assert episode.steps[0].calls
        assert all(step.sample.logprobs and not step.request for step in episode.steps)
    said = cli("score", *settings) + cli("train", *settings)
    assert "tokenised again" not in said
    assert facts(tmp_path / "run/round-1/train")["updates"] > 0

    sets = f"eval.heldout={server.log}", "eval.suite=null", f"eval.checkpoint={finished_run}"
    cli("eval", *sets, "eval.samples=2", "eval.temperature=1", out="estimate")
    found = json.loads((tmp_path / "estimate/summary.json").read_text())["estimates"]
    (served,) = found["planners"]
    # The planner that was served has weights of one, so its estimate is what was logged.
    weighted = served["by_method"]["importance"]
    assert (found["episodes"], weighted["coverage"]) == (17, pytest.approx(1, abs=1e-2))
