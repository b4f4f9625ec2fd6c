"""`show`'s list, and what it and the report say that training did."""

import json
import re
from collections import Counter

import pytest

from plangrad.eval.runs import Run
from plangrad.pipelines.analysis.inspection import write_report
from plangrad.pipelines.jobs.settings import METHODS
from plangrad.records import Episode
from plangrad.store import read_all, write_shard
from plangrad.train.algorithms import Algorithm
from plangrad.train.valued import VALUES, ValuedDecision
from tests.episodes import call, episode, facts
from tests.stored import answers, attempts, healthy, write_run
from tests.tiny import write_jsonl


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    odd = call(output="Zürich (a.b) | x").model_copy(update={"text": "go"})
    other = odd.calls[0].model_copy(update={"tool": "search"})
    extra = attempts("odd", "places", 1, size=3, steps=[odd.model_copy(update={"calls": (other,)})])
    rounds = [*healthy(), *extra], healthy(round=2)
    return write_run(tmp_path_factory.mktemp("stored"), *rounds, trained={}, final=answers(2, 3))


def listed(said):
    return re.findall(r"^\| (\S+) ", said, re.MULTILINE)[2:]


def test_the_list_starts_with_the_latest_and_counts_the_rest(stored, plangrad):
    said = plangrad("show", stored)
    assert listed(said)[:4] == ["q0", "q1", "q2", "r2/sums-0/0"]
    assert "Listed 20 of 294: 3 from final on heldout, 144 from round-2, 147 from round-1." in said


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--wrong", "--from", "final"], ["q2"]),
        (["--right", "--from", "heldout", "--limit", "1"], ["q0"]),
        (["--family", "places", "--right", "--text", "odd?"], ["r1/odd/0"]),
        (["--tool", "search"], ["r1/odd/1", "r1/odd/2"]),
        (["--text", "ZÜRICH (a.b) places"], ["r1/odd/1", "r1/odd/2"]),
        (["--text", "a.b) absent"], []),
        (["--text", "(a..)"], []),
        (["--tool", "search", "--right"], []),
    ],
)
def test_filters(stored, plangrad, flags, names):
    said = plangrad("show", stored, *flags)
    assert listed(said) == names and ("No episode matches" in said) == (not names)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--family", "sum"], "no family sum; they have sums"),
        (["--tool", "serch"], "no call of serch; they have search"),
        (["--from", "round-3"], "no place round-3"),
        (["q0", "--wrong"], "either"),
        (["q0", "q9"], "no episode q9"),
        (["--prompts"], "needs an episode"),
        (["--limit", "0"], "at least 1"),
    ],
)
def test_what_cannot_be_listed_is_refused(stored, plangrad, flags, words):
    assert words in plangrad("show", stored, *flags, status=2)


def test_the_reports_advantages_are_the_trainers(cli, finished_run, tmp_path, monkeypatch):
    """With a query that is held out, steps that are too long, and dead ends."""
    by_update, advantages = {}, Algorithm.advantages

    def watched(self, update):
        found = advantages(self, update)
        steps = [(item.task, s.state) for item in update.trajectories for s in item.steps]
        rows = [(*step, round(value, 4)) for step, value in zip(steps, found, strict=True)]
        by_update[update.trajectories[0].task] = rows
        return found

    monkeypatch.setattr(Algorithm, "advantages", watched)
    episodes = {item.id: item for item in read_all(finished_run / "round-1/episodes", Episode)}
    samples = [step.sample for item in episodes.values() for step in item.steps if "red" in item.id]
    limit = max(len(s.prompt_ids) + len(s.token_ids) for s in samples) - 1
    suite = write_jsonl(tmp_path / "suite.jsonl", [{"query": "Is amber warm?", "answer": "yes"}])
    settings = [f"train.max_step_tokens={limit}", f"eval.suite={suite}", "train.step_credit=0.5"]
    for stage in ("score", "train"):
        cli(stage, f"train.episodes=[{finished_run}]", *settings)
    counts = facts(tmp_path / "run/round-1/train")
    assert counts["held_out_groups"] and counts["overlong_steps"]

    page = write_report(Run(tmp_path / "run")).read_text()
    data, shown = json.loads(re.search(r'id="data">(.*?)</script>', page)[1]), Counter()
    for item in data["episodes"]:
        source = episodes[item["id"]]
        for step, (_, figures, _) in zip(source.steps, item["steps"], strict=True):
            if "advantage" in data["pool"][figures]:
                shown[source.task.id, step.state, data["pool"][figures]["advantage"]] += 1
        assert ("kept for evaluation" in data["pool"][item["note"]]) == ("amber" in item["id"])
    trained = Counter(row for rows in by_update.values() for row in rows)
    assert len(trained) > 10 and shown == trained


def test_a_dead_end_and_a_flat_group_are_said_not_to_be_trained_on(tmp_path, plangrad):
    lost = call().model_copy(update={"state": "lost"})
    mixed = episode(call(), name="a", id="t"), episode(call(), lost, answer="7", name="b", id="t")
    run = write_run(tmp_path, [*mixed, *attempts("flat", "all", 0)], trained={})
    said = plangrad("show", run, "b")
    assert (said.count("advantage"), said.count("not trained on: no better episode")) == (1, 2)
    said = plangrad("show", run, "r1/flat/0")
    assert "This group was not trained on" in said and "advantage" not in said


@pytest.mark.parametrize("setting", ["algorithm=ppo", "algorithm=rft", "advantage=statistics:mean"])
def test_no_advantage_is_shown_that_training_did_not_use(setting, tmp_path, plangrad):
    run = write_run(tmp_path, healthy(), overrides=[f"train.{setting}"], trained={})
    assert "advantage" not in plangrad("show", run, "r1/sums-0/0")


def test_iql_shows_its_own_values(tmp_path, plangrad):
    run = write_run(tmp_path, healthy(), overrides=["train.algorithm=iql"], trained={})
    figures = {"count": 1, "state_value": 0.5, "action_value": 0.25, "weight": 0.125}
    rows = [ValuedDecision(state="s", text="0 + 0", **figures)]
    write_shard(run / "round-1/train" / VALUES, ValuedDecision, rows)
    assert "value +0.50 · advantage -0.25 · weight 0.125" in plangrad("show", run, "r1/sums-0/0")
    assert "IQL uses no groups" in write_report(Run(run)).read_text()


def test_no_advantage_is_shown_before_training_or_from_an_earlier_release(
    stored, tmp_path, plangrad, monkeypatch
):
    said = plangrad("show", write_run(tmp_path, healthy()), "r1/sums-0/0")
    assert "has not been trained on" in said and "advantage" not in said
    assert "advantage +" in plangrad("show", stored, "r1/sums-0/0")
    monkeypatch.setitem(METHODS, "train", METHODS["train"] + 1)
    assert "advantage" not in plangrad("show", stored, "r1/sums-0/0")


def test_compare_lists_what_is_still_wrong(tmp_path, plangrad):
    run = write_run(tmp_path, healthy(), base=answers(2, 6), final=answers(4, 6))
    still_wrong = plangrad("compare", f"{run}:base", run).partition("Still wrong")[2]
    assert re.findall(r"q\d", still_wrong) == ["q4", "q5"]
