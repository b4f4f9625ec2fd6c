"""`agent.program`: a user's own agent in place of our loop."""

import json
import sys
import threading
from contextlib import closing

import openai
import pytest

from plangrad.config.loader import load_config
from plangrad.errors import UserError
from plangrad.imports import path_of
from plangrad.lm.sampler import Sampler
from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.solving.server import Server
from plangrad.records import Episode, Task
from plangrad.reward.outcome import solved
from plangrad.rollout.agent import play
from plangrad.rollout.factory import AgentFactory
from plangrad.rollout.portable import read_export
from plangrad.rollout.toolbox import build_executor
from plangrad.store import read_all
from tests import servers, tiny
from tests.episodes import facts
from tests.logs import result, user
from tests.serving.harness import CALCULATOR, ask, client, in_process

CLIENT = client("http://127.0.0.1")


def at(url):
    return CLIENT.with_options(base_url=url)


@pytest.fixture
def played(babbler):
    def run(function, *overrides, answers=("42",), count=1, teacher=None):
        named = f"agent.program={path_of(function, 'agent.program')}"
        config = load_config(None, [named, "tasks.train=any", "agent.max_new_tokens=8", *overrides])
        task = Task(id="t", query="Why?", answers=answers, info={"worth": 3})
        with closing(AgentFactory(config, build_executor(config.tools))) as run.factory:
            factory = run.factory
            agent = (
                factory.teacher_agent(teacher, 1) if teacher else factory.model_agent(babbler, 1)
            )
            episodes = play(agent, {str(number): task for number in range(count)})
        return episodes if count > 1 else episodes[0]

    return run


def forgetful(query, url):
    """It calls a tool twice, and then keeps only the last result, under other instructions."""
    history = []
    for _ in range(2):
        reply = ask(at(url), query, *history, tools=[CALCULATOR], tool_choice="required")
        message = reply.choices[0].message
        history += [message, result(message.tool_calls[0].id, f"result {len(history)}")]
    messages = [{"role": "system", "content": "Sum up."}, user("In short?"), *history[2:]]
    return (
        at(url).chat.completions.create(model="any", messages=messages).choices[0].message.content
    )


@pytest.mark.parametrize("action_format", ["line", "json", "native"])
def test_each_call_is_a_step_whose_prompt_training_can_build_again(played, babbler, action_format):
    episodes = played(forgetful, f"agent.action_format={action_format}", count=3)
    for episode in episodes:
        steps = episode.steps
        assert [bool(step.request) for step in steps] == [False, False, True]
        assert [call.result.output for s in steps for call in s.calls] == ["result 0", "result 2"]
        assert (episode.answer, episode.usage.model_calls) == (steps[-1].action.input, 3)
        stored = Episode.model_validate_json(episode.model_dump_json())
        bare = [step.model_copy(update={"sample": None}) for step in stored.steps]
        again = played.factory.tokenised(stored.model_copy(update={"steps": bare}), babbler.chat)
        assert [s.sample.prompt_ids for s in again.steps] == [s.sample.prompt_ids for s in steps]
    assert len({episode.steps[0].state for episode in episodes}) == 1
    assert len({episode.steps[0].text for episode in episodes}) == 3


def test_an_async_program_may_stream_or_even_block_and_return_a_reward(played):
    async def program(query, url, info):
        ask(at(url), query)
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as using:
            assert [chunk async for chunk in await ask(using, query, stream=True, temperature=0)]
        return info["worth"]

    episode = played(program, answers=())
    assert (episode.environment.reward, solved(episode)) == (3, True)
    assert [step.sample.temperature for step in episode.steps] == [1, 1]


def after_a_call(then):
    def program(query, url):
        ask(at(url), query)
        return then(url)

    return program


def endless(url):
    while True:
        ask(at(url))


def fails(error):
    def then(url):
        raise error

    return then


@pytest.mark.parametrize(
    ("then", "override", "ending", "steps"),
    [
        (endless, "agent.max_turns=2", "capped", 3),
        (endless, "agent.episode_turns=2", "capped", 2),
        (endless, "agent.episode_tokens=1", "capped", 1),
        (lambda url: ask(at(url), "x " * 5000), "seed=0", "overflow", 1),
        (fails(KeyError("city")), "seed=0", "done", 1),
        (lambda url: sys.exit(), "seed=0", "done", 1),
        (fails(ConnectionRefusedError()), "seed=0", "outage", 1),
    ],
)
def test_an_episode_that_ends_early_has_failed_unless_it_met_an_outage(
    played, then, override, ending, steps
):
    episode = played(after_a_call(then), override, answers=())
    assert (episode.ending, len(episode.steps)) == (ending, steps)
    assert solved(episode) is (None if ending == "outage" else False)


def test_a_hung_program_holds_up_nothing(played):
    release = threading.Event()

    def hung(query, url):
        release.wait()

    assert played(hung, "agent.program_timeout_s=0.05").ending == "outage"
    assert played(hung, "agent.episode_seconds=0.05").ending == "capped"
    release.set()


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (lambda query: "", r"should take \(query, base_url\)"),
        (lambda query, url: "42", "no reply from the base URL"),
        (lambda query, url: 1 / 0, r"task t: test_program.py, line \d+: ZeroDivisionError"),
        (after_a_call(lambda url: {}), "a dict, which is neither text nor a reward"),
    ],
)
def test_a_program_that_cannot_work_stops_the_command(played, program, said):
    with pytest.raises(UserError, match=said):
        played(program)


def test_a_failure_of_the_model_is_not_counted_against_the_planner(played, monkeypatch):
    def then(url):
        monkeypatch.setattr(Sampler, "step", lambda self: 1 / 0)
        ask(at(url))

    with pytest.raises(ZeroDivisionError):
        played(after_a_call(then))


def test_a_setting_of_our_loop_is_refused(played):
    with pytest.raises(UserError, match=r"agent\.pattern cannot apply"):
        played(forgetful, "agent.pattern=router")
    with pytest.raises(UserError, match=r"tools\.enabled cannot apply"):
        played(forgetful, "tools.enabled=calculator")


def test_a_teacher_is_sent_the_programs_own_request(played):
    program = lambda query, url: ask(at(url), query, tools=[CALCULATOR]).choices[0].message.content  # noqa: E731
    script = servers.status(400, "no temperature"), servers.completion("42"), servers.status(503)
    with servers.serve(*script) as server:
        teacher = server.endpoint(retries=0)
        assert played(program, teacher=teacher).answer == "42"
        assert played(program, teacher=teacher).ending == "outage"
    sent = server.requests[1].json
    assert (sent["model"], sent["tools"], sent["messages"]) == (
        "served",
        [CALCULATOR],
        [user("Why?")],
    )


PROGRAM = """
from openai import OpenAI
from tests.serving.harness import CALCULATOR

CLIENT = OpenAI(api_key="unused")

def solve(query, base_url):
    messages = [{"role": "system", "content": "Guess."}, {"role": "user", "content": query}]
    create = CLIENT.with_options(base_url=base_url).chat.completions.create
    for choice in ("auto", "none"):
        completion = create(model="any", messages=messages, tools=[CALCULATOR], tool_choice=choice)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return float(len(reply.content) % 2)
        messages += [reply, {"role": "tool", "content": "1"}]
"""


def test_a_whole_run_exports_a_planner_that_serves_the_same_program(
    guesser, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_agent.py").write_text(PROGRAM)
    tasks = tiny.write_jsonl(tmp_path / "t.jsonl", [{"query": f"Is {n} warm?"} for n in range(3)])
    actions = [{"tool": "calculator", "input": "1"}, {"tool": "answer", "input": "yes"}]
    shown = tiny.write_jsonl(tmp_path / "d.jsonl", [{"query": "Is red warm?", "actions": actions}])
    held = tiny.write_jsonl(tmp_path / "h.jsonl", [{"query": "Is teal warm?"}])
    recipe = {
        "out": "run",
        "rounds": 2,
        "model": {"name": guesser.name},
        "agent": {"program": "own_agent:solve", "max_new_tokens": 12},
        "tasks": {"train": tasks},
        "eval": {"heldout": held},
        "warmstart": {"demonstrations": shown, "epochs": 1},
        "collect": {"group_size": 4, "temperature": 1.5},
        "track": {"wandb": False},
    }
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    assert main(["run", "recipe.json"]) == 0, capsys.readouterr().err
    assert "tokenised again" not in capsys.readouterr().err
    assert facts(tmp_path / "run/round-2/train")["updates"] > 0
    assert read_export(tmp_path / "run").system.startswith("Guess.\ncalculator: ")
    assert main(["transcripts", "run", "--out", "out.jsonl"]) == 0
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert first["messages"][0] == {"role": "system", "content": "Guess."}

    with Server("127.0.0.1", 0, 10_000, 4) as server:
        server.load(tmp_path / "run", [], tmp_path / "log")
        with in_process(server.service) as url:
            sys.modules["own_agent"].solve("Is teal warm?", url)
    (evaluated,) = read_all(next(tmp_path.glob("run/eval/final-heldout-*")), Episode)
    (logged,) = read_all(tmp_path / "log", Episode)
    assert [(s.sample.prompt_ids, s.sample.token_ids) for s in logged.steps] == [
        (s.sample.prompt_ids, s.sample.token_ids) for s in evaluated.steps
    ]

    (tmp_path / "own_agent.py").write_text(PROGRAM.replace("Guess.", "Think first."))
    assert main(["run", "recipe.json", "--dry-run"]) == 0
    assert "the code behind agent.program changed" in capsys.readouterr().out
