"""The report, `show` and `status`, from run folders in every state."""

import json
import re
import shutil

import pytest

from plangrad.eval.conduct import Conduct, usual_tools
from plangrad.eval.report import browser, sampling
from plangrad.eval.runs import Run
from plangrad.manifest import Manifest
from plangrad.pipelines.jobs import outputs
from plangrad.pipelines.jobs.activity import announced
from plangrad.records import Episode, Score, Step
from plangrad.store import read_all, shard_path, write_shard
from tests.episodes import call, episode
from tests.stored import ATTACK, plant
from tests.tiny import write_jsonl


def data(folder):
    page = (folder / "report.html").read_text()
    return page, json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def test_run_ends_with_a_report_of_its_own_figures(finished_run):
    page, found = data(finished_run)
    figures = json.loads((finished_run / "summary.json").read_text())["final"]["suite"]
    assert f">{figures['correct']}/12<" in page and "KL to the reference" in page
    assert all(source["shown"] == source["total"] for source in found["sources"])
    assert "predicts the outcome within groups" in page
    assert "A sample of" not in page and "default-src &#39;none&#39;" in page


def test_an_unfinished_run_is_reported_as_far_as_it_got(out, plangrad):
    for name in ("eval", "final", "export", "round-1/train"):
        shutil.rmtree(out / name)
    manifest = json.loads((out / "round-1/scores/manifest.json").read_text())
    Manifest(**manifest | {"complete": False, "facts": {}}).write(out / "round-1/scores")
    shard_path(out / "round-1/scores", 1).unlink()
    with (out / "metrics.jsonl").open("a") as file:
        file.write('{"train/st')
    plangrad("report", out)
    page, found = data(out)
    assert "unfinished: round-1/scores" in page and "Failures by cause" in page
    assert len(found["episodes"]) == 96


def test_an_evaluation_of_weights_that_have_gone_is_left_out(out):
    shutil.rmtree(out / "final")
    assert list(Run(out).evaluations["suite"]) == ["base", "warmstart"]


def test_steps_that_were_done_again_count_once(tmp_path):
    rows = [{"train/step": step, "train/kl": n} for n, step in enumerate([1, 2, 3, 4, 2, 3])]
    (tmp_path / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert Run(tmp_path).curves()["train/kl"] == {1: 0, 2: 4, 3: 5}


def test_episodes_from_another_folder_are_found_or_said_to_be_gone(cli, out, plangrad, tmp_path):
    cli("score", f"train.episodes=[{out}]", "score.efficiency=0.1", out="other")
    plangrad("report", tmp_path / "other")
    assert data(tmp_path / "other")[1]["sources"][0]["shown"] == 96
    shutil.rmtree(out)
    plangrad("report", tmp_path / "other")
    assert "was not found" in data(tmp_path / "other")[0]


def test_many_imported_episodes_are_sampled_in_whole_groups_within_a_budget(
    tmp_path, plangrad, monkeypatch
):
    user = Step(actor="user", state="u", text="And then?", action=None)
    for shard in range(30):
        names = [(f"{shard}-{n // 4}", f"{shard}-{n}") for n in range(80)]
        rows = [episode(call(output=b * 2000), user, name=b, id=a, answers=()) for a, b in names]
        write_shard(shard_path(tmp_path, shard), Episode, rows)
    Manifest(kind="collect").seal(tmp_path, {})
    monkeypatch.setattr(browser, "MOST_BYTES", 1_000_000)
    plangrad("report", tmp_path)
    page, found = data(tmp_path)
    shown = len(found["episodes"])
    assert 0 < shown < sampling.TRAINING_EPISODES and shown % 4 == 0
    assert f"A sample of {shown} of the 2,400" in page and len(page) < 1_200_000
    assert "2 user      And then?" in plangrad("show", tmp_path, "29-79")


def test_show_replays_an_episode_as_text_with_the_advantage_of_training(out, plangrad):
    name = plant(out)
    said = plangrad("show", out, name, "--prompts")
    assert "\x1b" not in said and ATTACK[:-4] in said and "<|start|>user" in said
    group = [s for s in read_all(out / "round-1/scores", Score) if name[:-2] in s.episode_id]
    own = next(score.total for score in group if score.episode_id == name)
    lead = own - sum(score.total for score in group) / len(group)
    assert float(re.search(r"advantage (\S+)", said)[1]) * lead > 0
    places = re.findall(r"red-1 \((\w+) on suite\)", plangrad("show", out, "red-1"))
    assert places == ["base", "warmstart", "final"]
    assert "ids look like s0/r1/" in plangrad("show", out, "nothing", status=2)


def states(said):
    return {row[0]: row[1] for row in re.findall(r"\| (\S+) +\| (\w+(?: do)?) ", said)[1:]}


def test_status_names_what_new_scores_have_made_stale(cli, out, plangrad):
    cli("score", "score.efficiency=0.3")
    found = states(plangrad("status", out))
    assert (found["round-1/scores"], found["round-1/train"]) == ("done", "stale")


def test_status_tells_done_from_running_stopped_stale_and_to_do(out, plangrad):
    assert set(states(plangrad("status", out)).values()) == {"done"}
    shutil.rmtree(out / "export")
    for name, change in (("final", {"complete": False}), ("round-1/scores", {"settings": {}})):
        manifest = json.loads((out / name / "manifest.json").read_text())
        if "settings" in change:
            change = {"settings": manifest["settings"] | {"score.outcome": 2}}
        Manifest(**manifest | change).write(out / name)
    with outputs.exclusive(out), announced(out, "final"):
        said = plangrad("status", out)
    assert "score.outcome was 2" in said
    found = [states(said)[name] for name in ("warmstart", "round-1/scores", "final", "export")]
    assert found == ["done", "stale", "running", "to do"]
    assert states(plangrad("status", out))["final"] == "stopped"


@pytest.mark.parametrize("command", ["report", "status"])
def test_a_folder_that_is_no_run_is_refused(tmp_path, plangrad, command):
    assert "holds no run" in plangrad(command, tmp_path, status=2)
    assert "no such folder" in plangrad(command, tmp_path / "typo", status=2)
    assert not list(tmp_path.iterdir())


JUNK = Step(state="s", text="?", action=None, parse_error="no TOOL")
STOPPED = episode(answer="", ending="capped").model_copy(update={"steps": (call(ok=False),)})


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (episode(JUNK, JUNK, answer="", ending="forced"), "unparsable"),
        (episode(answer="7"), "wrong tool"),
        (episode(call(output="142 and 4.42"), answer="7"), "bad input"),
        (episode(call(ok=False, error="bad"), answer="7"), "bad input"),
        (episode(call(output="It is 42."), answer="7"), "wrong answer from good evidence"),
        (episode(call(), answer="", ending="forced"), "out of turns"),
        (episode(call(), answer="", ending="truncated"), "cut off"),
        (STOPPED, "stopped at an error"),
        (episode(ending="escalated"), "gave up"),
        (episode(answers=(), unanswerable=True), "should have escalated"),
        (episode(ending="outage"), "outage"),
    ],
)
def test_each_failure_has_its_cause(failure, cause):
    conduct = Conduct()
    conduct.add(episode(call()), True)
    conduct.add(failure, False)
    assert conduct.causes(usual_tools([conduct])) == {cause: 1}


def test_tools_that_the_planner_made_up_are_counted_as_one():
    conduct = Conduct()
    conduct.add(episode(call(), call(ok=False, error="unknown tool; use one of: search")), True)
    assert conduct.calls == {"calculator": 1, "unknown tool": 1}


def test_imported_logs_and_a_run_trained_on_them_are_reported(cli, plangrad, tmp_path):
    def log(answer):
        function = {"name": "lookup", "arguments": '{"colour": "red"}'}
        messages = [
            {"role": "user", "content": "Is red warm?"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": "warm"},
            {"role": "assistant", "content": answer},
        ]
        return {"messages": messages, "reward": float(answer == "yes")}

    logs, imported = write_jsonl(tmp_path / "logs.jsonl", map(log, ("yes", "no"))), tmp_path / "in"
    plangrad("import", logs, "--out", imported)
    cli("run", f"train.episodes=[{imported}]", "eval.limit=1")
    plangrad("report", imported)
    for folder in (imported, tmp_path / "run"):
        assert [item["outcome"] for item in data(folder)[1]["episodes"][-2:]] == ["right", "wrong"]
        assert set(states(plangrad("status", folder)).values()) == {"done"}
    assert "2 episodes from `in`" in (tmp_path / "run/export/merged/README.md").read_text()
