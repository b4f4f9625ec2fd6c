"""Patterns, formats, teachers, vLLM and caps, through the stages of a run."""

import random
import shutil
import sys
import threading
from itertools import cycle

import pytest

from plangrad.config.loader import load_config
from plangrad.lm.model import load_chat
from plangrad.pipelines.jobs.plan import plan
from plangrad.records import PLANNER, Episode, Score
from plangrad.store import read_all
from scripts import patterns
from tests import tiny
from tests.agents import TOOL_TEMPLATE, act, lesson, write_taught
from tests.episodes import facts
from tests.rollout.tools.services import wikipedia
from tests.servers import Response, completion, serve, status

SMALL = "collect.tasks=2", "collect.group_size=4", "eval.limit=2"
COLD = "warmstart.demonstrations=null"


def episodes(out, number=1):
    return list(read_all(out / f"round-{number}/episodes", Episode))


def endpoint(key, server, **settings):
    return f"{key}={server.endpoint(**settings).model_dump_json()}"


def guess(request):
    return "yes" if request.json["seed"] % 2 else "no"


def teacher(request):
    """It follows any pattern: a plan or a route, one sum, and then a guess."""
    system, *turns = (message["content"] for message in request.json["messages"])
    if not turns:
        return completion("REVISE: think again")
    if "plan:" in system:
        return completion(act("plan", "1. calculator"))
    if len(turns) > 1 or "Known so far" in turns[0]:
        return completion(act("answer", guess(request)))
    return completion(act("analyst" if "analyst:" in system else "calculator", "1"))


@pytest.fixture(scope="module")
def versatile(tmp_path_factory):
    """Settings for a planner that knows every pattern, and guesses whether red is warm."""
    folder, query = tmp_path_factory.mktemp("versatile"), "Is red warm?"
    samples = [
        step.sample
        for pattern in ("router", "react", "plan_execute", "supervisor")
        for answer in ("yes", "no")
        for step in lesson(query, answer, pattern).steps
    ]
    model = write_taught(folder / "model", list(dict.fromkeys(samples)), updates=70)
    tasks = tiny.write_jsonl(folder / "tasks.jsonl", [{"query": query, "answers": ["yes"]}])
    return f"model.name={model}", f"tasks.train={tasks}", f"eval.suite={tasks}", COLD


@pytest.mark.parametrize(
    ("pattern", "decisions"),
    [
        ("router", "calculator answer"),
        ("plan_execute", "plan calculator answer"),
        ("reflect", "calculator answer critic"),
        ("supervisor", "analyst calculator answer answer"),
    ],
)
def test_every_pattern_goes_through_every_stage(cli, tmp_path, versatile, pattern, decisions):
    settings = f"agent.pattern={pattern}", "agent.max_new_tokens=32", "score.judge=null", *versatile
    for stage in ("collect", "score", "train", "eval"):
        cli(stage, *settings)
    out = tmp_path / "run"
    (evaluated,) = read_all(next(out.glob("eval/final-*")), Episode)
    made = [step.action.tool if step.action else step.actor for step in evaluated.steps]
    assert " ".join(made) == decisions
    for episode in episodes(out):
        assert all((step.sample is not None) == (step.actor == PLANNER) for step in episode.steps)
        assert episode.usage.model_calls == len(episode.steps)
    assert facts(out / "round-1/train")["updates"] > 0


@pytest.mark.parametrize("action_format", ["json", "native"])
def test_the_warm_start_teaches_each_format_to_a_supervisor(cli, tmp_path, action_format):
    model = tiny.write_model(tmp_path / "model", "bloom", TOOL_TEMPLATE)
    actions = [{"tool": "calculator", "input": "1"}, {"tool": "answer", "input": "yes"}]
    shown = tiny.write_jsonl(tmp_path / "shown.jsonl", [{"query": "Warm?", "actions": actions}])
    settings = [f"model.name={model.name}", f"warmstart.demonstrations={shown}"]
    settings += ["agent.pattern=supervisor", f"agent.action_format={action_format}"]
    assert "3 examples" in cli("warmstart", *settings, "agent.max_new_tokens=99")


@pytest.mark.parametrize("pattern", ["reflect+plan_execute", "supervisor"])
def test_a_teacher_collects_and_our_own_planner_learns_and_is_evaluated(cli, tmp_path, pattern):
    with serve(teacher) as server:
        settings = endpoint("collect.teacher", server), f"agent.pattern={pattern}", COLD, *SMALL
        cli("collect", *settings)
        asked = len(server.requests)
        said = cli("run", *settings)
        assert len(server.requests) == asked
    out = tmp_path / "run"
    assert facts(out / "round-1/episodes")["tokenizer"] is None
    assert "tokenised again" in said
    assert facts(out / "round-1/train")["updates"] > 0
    scores = list(read_all(out / "round-1/scores", Score))
    assert {score.correct for score in scores} == {True, False}
    assert not {step.source for s in scores for step in s.steps} & {"unparsable", "unanswered"}
    assert server.url not in (out / "export/agent.json").read_text()


def test_a_local_teachers_ids_are_kept(cli, tmp_path, guesser, tiny_model):
    student = f"model.name={tiny_model('llama').name}"
    cli("collect", student, f"collect.teacher={guesser.name}", COLD, *SMALL)
    assert any(episode.answer for episode in episodes(tmp_path / "run"))
    assert facts(tmp_path / "run/round-1/episodes")["tokenizer"] == load_chat(guesser.name).identity


def test_vllm_samples_each_round_with_that_rounds_adapter(cli, tmp_path, guesser):
    chat, loaded, guesses = load_chat(guesser.name), {}, cycle(["yes", "no"])

    def vllm(request):
        body = request.json
        if request.path == "/v1/load_lora_adapter":
            if body["lora_name"] in loaded:
                return status(400, "The lora adapter has already been loaded.")
            loaded[body["lora_name"]] = body["lora_path"]
            return Response("Success: LoRA adapter added successfully.")
        if body["model"] not in ("served", *loaded):
            return status(404, "The model does not exist.")
        ids = chat.encode_reply(act("answer", next(guesses)))
        choice = {"token_ids": ids, "prompt_token_ids": body["prompt"], "finish_reason": "stop"}
        return Response({"choices": [choice | {"logprobs": {"token_logprobs": [-0.1] * len(ids)}}]})

    with serve(vllm) as server:
        said = cli("run", endpoint("agent.server", server, concurrency=1), "rounds=2", COLD, *SMALL)
    out = tmp_path / "run"
    assert list(loaded.values()) == [str(out / "round-1/train/adapter"), str(out / "final/adapter")]
    asked = [
        request.json["model"] for request in server.requests if request.json.get("temperature")
    ]
    assert asked == ["served"] * 8 + [next(iter(loaded))] * 8
    assert set(episodes(out, 2)[0].steps[0].sample.logprobs) == {-0.1}
    assert "tokenised again" not in said


@pytest.mark.parametrize(("measure", "cap"), [("turns", 6), ("tokens", 72), ("dollars", 6)])
def test_a_job_stops_at_its_cap_and_goes_on_under_a_higher_one(cli, tmp_path, measure, cap):
    with serve(teacher) as server:
        model = endpoint("collect.teacher", server, input_price=1e5, concurrency=1)
        settings = model, COLD, "shard_tasks=1", *SMALL
        for _ in range(2):
            said = cli("collect", *settings, f"agent.job_{measure}={cap}", status=2)
            assert f"agent.job_{measure} is reached, with 5 episodes to go" in said
            assert len(server.requests) == 6
        kept = episodes(tmp_path / "run")
        cli("collect", *settings, f"agent.job_{measure}={3 * cap}")
        assert len(server.requests) == 16
    assert episodes(tmp_path / "run")[:3] == kept
    assert len({episode.id for episode in episodes(tmp_path / "run")}) == 8


def test_a_cap_on_a_jobs_time_holds_for_one_command(cli):
    assert "agent.job_seconds is reached" in cli(
        "collect", COLD, "agent.job_seconds=1e-9", status=2
    )
    assert "8 episodes" in cli("collect", COLD, *SMALL, "agent.job_seconds=600", out="other")


@pytest.mark.parametrize(("failure", "cause"), [(401, "HTTP 401"), (503, "an outage ended 6 of 8")])
def test_what_was_paid_for_outlives_a_server_that_stops(cli, failure, cause):
    answer, mended = completion(act("answer", "yes")), threading.Event()
    with serve(answer, answer, lambda _: answer if mended.is_set() else status(failure)) as server:
        model = endpoint("collect.teacher", server, retries=0)
        settings = model, COLD, "agent.concurrency=1", *SMALL
        assert cause in cli("collect", *settings, status=2)
        mended.set()
        server.requests.clear()
        cli("collect", *settings)
        assert len(server.requests) == 6


def test_200_episodes_are_all_there_when_30_percent_of_all_requests_fail(cli, tmp_path):
    def flaky(reply):
        draw = random.Random(0)
        return lambda request: (
            status(draw.choice([429, 503])) if draw.random() < 0.3 else reply(request)
        )

    def searcher(request):
        is_first = len(request.json["messages"]) == 2
        return completion(
            act("search", request.json["seed"] % 8) if is_first else act("answer", "yes")
        )

    with (
        serve(flaky(searcher)) as planner,
        serve(flaky(lambda _: wikipedia("Red is warm."))) as tool,
        serve(flaky(lambda _: completion("yes"))) as judge,
    ):
        settings = [COLD, "collect.tasks=10", "collect.group_size=20", "tools.enabled=search"]
        settings += ["tools.search_from=wikipedia", f"tools.wikipedia_url={tool.url}"]
        settings += ["tools.retries=20", f"tools.cache={tmp_path / 'cache'}"]
        settings += [endpoint("collect.teacher", planner, retries=20)]
        settings += [
            endpoint(k, judge, retries=20) for k in ("agent.verifier_model", "score.judge")
        ]
        cli("collect", *settings)
        cli("score", *settings)
        searches = len(tool.requests)
        cli("collect", *settings, out="again")
        assert len(tool.requests) == searches > 8
    first, again = episodes(tmp_path / "run"), episodes(tmp_path / "again")
    assert len({episode.id for episode in first}) == len(first) == 200
    assert [episode.steps for episode in first] == [episode.steps for episode in again]
    scores = list(read_all(tmp_path / "run/round-1/scores", Score))
    assert [(score.correct, score.steps[0].source) for score in scores] == [(True, "judge")] * 200


def test_the_controller_makes_only_the_final_evaluation_and_the_export_stale(recipe):
    plain, controlled = (plan(load_config(recipe, [f"controller.samples={n}"])) for n in (1, 4))
    pairs = zip(plain, controlled, strict=True)
    changed = [(a.stage, a.label[0]) for a, b in pairs if a.fingerprint != b.fingerprint]
    assert changed == [("eval", "final"), ("export", "")]


def test_the_comparison_has_a_row_for_each_pattern_and_controller(
    cli, finished_run, recipe, tmp_path, monkeypatch, capsys
):
    cli("train", f"train.episodes=[{finished_run}]", "train.algorithm=ppo", out="ppo")
    adapter = shutil.copytree(tmp_path / "ppo/round-1/train/adapter", tmp_path / "adapter")
    arguments = [adapter, tmp_path, "eval.limit=2", "--recipe", recipe, "--samples", "8"]
    arguments += ["--patterns", "router", "reflect"]
    monkeypatch.setattr(sys, "argv", ["patterns.py", *map(str, arguments)])
    patterns.main()
    lines = capsys.readouterr().out.splitlines()[2:]
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in lines]
    assert [row[:2] for row in rows] == [
        [pattern, label] for pattern in ("router", "reflect") for label in ("off", "best of 8")
    ]
    assert float(rows[0][3]) <= 2 < 8 <= float(rows[1][3])


def test_seeds_differ_by_task_sample_and_turn_and_repeat_on_a_rerun(cli):
    def seeds(out, *overrides):
        with serve(teacher) as server:
            cli("collect", endpoint("collect.teacher", server), COLD, *SMALL, *overrides, out=out)
        return sorted(request.json["seed"] for request in server.requests)

    first = seeds("a")
    assert len(set(first)) == len(first) == 2 * 4 * 2
    assert seeds("b") == first
    assert not set(seeds("c", "seed=1")) & set(first)
