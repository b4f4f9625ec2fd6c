"""A run from logs says whether it is better, with no tool running."""

import json
from pathlib import Path

import pytest

from plangrad.config.loader import load_config
from plangrad.eval.readings import read_readings
from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.jobs.heldout import evaluation_tasks
from plangrad.rollout.tools.calculator import Calculator
from tests import tiny
from tests.episodes import facts
from tests.logs import says, user


def imported(folder, records, name="logs"):
    log = tiny.write_jsonl(folder / f"{name}.jsonl", records)
    assert main(["import", log, "--out", str(folder / name)]) == 0
    return folder / name


def guess(task, answer, query=None):
    messages = [user(query or f"Is red warm? {task}"), says(answer)]
    return {"task_id": task, "messages": messages, "reward": answer == "yes"}


def summary(out):
    return json.loads((out / "summary.json").read_text())


def planners(out):
    return {planner["name"]: planner for planner in summary(out)["estimates"]["planners"]}


@pytest.fixture(scope="module")
def from_logs(tmp_path_factory, recipe):
    """A run on 60 tasks, each logged with the right answer and with the wrong one."""
    folder = tmp_path_factory.mktemp("from-logs")
    logs = imported(folder, [guess(n, answer) for n in range(60) for answer in ("yes", "no")])
    settings = json.loads(Path(recipe).read_text())
    del settings["eval"], settings["tasks"]
    lessons = [
        {"query": f"Is red warm? {n}", "actions": [{"tool": "answer", "input": "no"}]}
        for n in range(60)
    ]
    settings["warmstart"] |= {
        "demonstrations": tiny.write_jsonl(folder / "lessons.jsonl", lessons),
        "learning_rate": 1e-3,
    }
    settings["train"] |= {"episodes": [str(logs)], "max_kl": 99, "batch_size": 4}
    settings |= {"score": {"judge": None}, "out": str(folder / "run")}
    (folder / "mine.json").write_text(json.dumps(settings))
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Calculator, "__call__")
        assert main(["run", str(folder / "mine.json")]) == 0
    return folder / "run"


def test_a_run_from_logs_holds_tasks_out_and_estimates_the_gain_on_them(from_logs):
    found = summary(from_logs)
    assert facts(from_logs / "round-1/train")["held_out_groups"] == 12
    assert facts(from_logs / "warmstart")["demonstrations"] == 48
    assert (found["estimates"]["tasks"], found["estimates"]["good"]) == (12, 12)
    before, after = (planners(from_logs)[name] for name in ("warmstart", "final"))
    assert (before["trained_on"], after["trained_on"], after["method"]) == (0, 0, "fitted")
    assert (before["agreement_good"]["value"], before["agreement_bad"]["value"]) == (0, 1)
    assert (before["estimate"]["value"], after["estimate"]["value"]) == pytest.approx((0, 1))
    assert before["margin"]["value"] < 0 < after["margin"]["value"]
    assert found["estimates"]["comparisons"][-1]["verdict"] == "better"


def test_every_view_calls_it_an_estimate(from_logs, capsys):
    assert "accuracy" not in (from_logs / "summary.json").read_text()
    assert main(["compare", f"{from_logs}:warmstart", str(from_logs / "export"), "--gate"]) == 0
    card = (from_logs / "export/adapter/README.md").read_text()
    for text in (capsys.readouterr().out, card):
        assert "nothing here is a measured accuracy" in text and "is better than" in text
    assert "nothing here is a measured accuracy" in (from_logs / "report.html").read_text()
    assert main(["compare", str(from_logs), f"{from_logs}:warmstart", "--gate", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["comparisons"][0]["verdict"] == "worse"
    for flag, words in (("--set=heldout", "--set logs"), ("-k=2", "no pass@k")):
        assert main(["compare", str(from_logs), f"{from_logs}:base", flag]) == 2
        assert words in capsys.readouterr().err


def test_logs_that_no_checkpoint_follows_cannot_tell(from_logs, tmp_path, capsys):
    records = [guess(n, "maybe") | {"reward": n % 2} for n in range(100, 120)]
    records += [guess(120, "no", "Why? " * 600), {"messages": [user("Hm?"), says("No outcome.")]}]
    out, config = tmp_path / "run", str(from_logs.parent / "mine.json")
    overrides = f"eval.heldout={imported(tmp_path, records)}", f"eval.checkpoint={from_logs}"
    assert main(["eval", config, f"out={out}", *overrides, "--dry-run"]) == 0
    assert "read the logs of 22 tasks" in capsys.readouterr().out
    assert main(["eval", config, f"out={out}", *overrides]) == 0
    found, final = summary(out)["estimates"], planners(out)["final"]
    assert (found["episodes"], found["ungraded"], found["too_long"]) == (20, 1, 1)
    assert (final["estimate"], final["coverage"]) == (None, pytest.approx(0))
    assert (final["agreement_good"]["value"], final["tool_agreement_good"]["value"]) == (0, 1)
    assert main(["compare", str(from_logs), str(out)]) == 2
    assert "the queries differ" in capsys.readouterr().err


def test_the_agent_that_made_the_logs_gets_weights_of_one(cli, finished_run, tmp_path):
    own = f"eval.heldout={finished_run}", f"eval.checkpoint={finished_run / 'warmstart'}"
    cli("eval", *own, "eval.suite=null", "eval.samples=2", "eval.temperature=0.75", "eval.limit=11")
    found = summary(tmp_path / "run")
    readings = read_readings(tmp_path / "run" / found["readings"][0])
    assert max(abs(step.log_weight) for item in readings for step in item.steps) < 1e-3
    (final,), logged = found["estimates"]["planners"], found["estimates"]["logged_outcome"]
    assert (final["method"], found["estimates"]["tasks"]) == ("importance", 11)
    assert 0 < logged["value"] == pytest.approx(final["estimate"]["value"], abs=1e-3)


def test_the_greedy_estimate_is_what_an_evaluation_then_measures(cli, tmp_path):
    rows = [{"query": f"Is {c} warm?", "answer": a} for c, a in (("red", "yes"), ("amber", "no"))]
    tasks = tiny.write_jsonl(tmp_path / "tasks.jsonl", rows)
    shared = "warmstart.demonstrations=null", "agent.constrained=true", f"tasks.train={tasks}"
    cli("collect", *shared, "collect.group_size=64", out="logs")
    sets = f"eval.heldout={tmp_path / 'logs'}", f"eval.suite={tasks}"
    cli("eval", *shared, *sets)
    found = summary(tmp_path / "run")
    readings = read_readings(tmp_path / "run" / found["readings"][0])
    followed = [item for item in readings if all(step.agreement for step in item.steps)]
    outcomes = {item.task: item.outcome for item in followed}
    assert len(outcomes) == 2 and sum(outcomes.values()) == found["base"]["suite"]["correct"]
    assert all(step.log_weight > 0 for item in followed for step in item.steps)
    assert planners(tmp_path / "run")["base"]["by_method"]["fitted"]["coverage"] > 0.999


def test_tasks_that_share_a_query_or_an_id_stay_together_and_out_of_dev(tmp_path):
    records = [guess(n, "yes", f"{word} {n}") for n in range(20) for word in ("Hi", "Hello")]
    records += [guess(n + 20, "no", f"hi  {n}") for n in range(20)]
    dev = [{"query": f"Hello {n}", "answer": "yes"} for n in range(20)]
    overrides = [f"tasks.dev={tiny.write_jsonl(tmp_path / 'dev.jsonl', dev)}"]

    def held_out(records, name):
        config = load_config(
            None, [f"train.episodes={imported(tmp_path, records, name)}", *overrides]
        )
        return [{task.query for task in evaluation_tasks(config, s)} for s in ("heldout", "dev")]

    part, left = held_out(records, "a")
    numbers = {query.split()[1] for query in part}
    assert (len(numbers), len(part), len(left)) == (4, 12, 16) and not part & left
    assert held_out(records[::-1], "b") == [part, left]


def test_logs_in_the_wrong_place_get_one_line(cli, finished_run, tmp_path):
    assert "which is not set" in cli("eval", "eval.heldout=train.episodes", status=2)
    assert "eval.heldout takes" in cli("eval", f"eval.suite={finished_run}", status=2)
    cut = f"eval.heldout={finished_run}", "eval.heldout.limit=3"
    assert "plain path" in cli("eval", *cut, status=2)
    assert "no collected episodes" in cli("eval", f"eval.heldout={finished_run}/final", status=2)


def says_yes(episode):
    return 3.0 * (episode.answer == "yes")


def test_logs_with_no_outcome_take_the_users_reward_or_give_no_estimate(cli, tmp_path):
    records = [{"messages": guess(n, said)["messages"]} for n in (1, 2) for said in ("yes", "no")]
    overrides = f"eval.heldout={imported(tmp_path, records)}", "eval.suite=null", "score.judge=null"
    overrides += ("warmstart.demonstrations=null",)
    assert "nothing to estimate from: 4 episodes with no outcome" in cli("eval", *overrides)
    cli("eval", *overrides, "score.custom=tests.pipelines.test_estimates:says_yes")
    found = summary(tmp_path / "run")["estimates"]
    assert (found["good"], found["logged_outcome"]["value"]) == (2, 1.5)


def test_a_published_scale_is_applied_to_the_mean(cli, finished_run, tmp_path):
    said = cli("eval", f"reuse={finished_run}", "eval.score_scale=[[0, 10], [0.5, 20]]")
    figures = summary(tmp_path / "run")["final"]["suite"]
    assert figures["normalised_score"] == pytest.approx(10 + 20 * figures["score"])
    assert "normalised score" in said
    assert "rise" in cli("eval", "eval.score_scale=[[1, 1], [0, 2]]", status=2)


class Steps:
    """The planner can only calculate 1 or 2, and that is what it pays to climb a step."""

    valid_actions = ("1", "2")

    def reset(self, start, short=False):
        self._height, self._short = start, short
        self.done = self.truncated = False
        return f"Is red warm? {start}"

    def calculator(self, expression: str) -> str:
        """Climb."""
        self._height += 1
        self.step_reward = -float(expression)
        self.done = self.success = self._height == 3
        self.truncated = self._short and not self.done
        return f"Is red warm? {self._height}"


def test_episodes_of_one_step_are_joined_into_what_a_whole_one_earns(cli, tmp_path, guesser):
    def tasks(name, starts, **row):
        rows = [{"id": f"{name}{n}", "start": start, **row} for n, start in enumerate(starts)]
        return tiny.write_jsonl(tmp_path / f"{name}.jsonl", rows)

    shared = ["env.factory=tests.pipelines.test_estimates:Steps", "tools.enabled=[]"]
    shared += ["agent.memory_turns=0", "agent.constrained=true", "agent.max_new_tokens=64"]
    shared += [
        "warmstart.demonstrations=null",
        f"tasks.train={tasks('a', [0, 1, 2] * 4, short=True)}",
    ]
    cli("collect", *shared, "collect.planner=random", out="logs")
    sets = f"eval.heldout={tmp_path / 'logs'}", f"eval.suite={tasks('b', [0, 1, 2])}"
    cli("eval", *shared, *sets, f"eval.checkpoint={guesser.name}")
    out = tmp_path / "run"
    measured, estimate = summary(out)["final"]["suite"], planners(out)["final"]
    assert -2 >= measured["score"] == pytest.approx(estimate["estimate"]["value"])
    assert estimate["coverage"] == pytest.approx(1)
