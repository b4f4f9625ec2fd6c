import json
import os
import signal

import pytest

import plangrad
from plangrad.checkpoints import Checkpoint
from plangrad.config import ModelConfig
from plangrad.lm.adapters import load_for_sampling
from plangrad.lm.bellman import END
from plangrad.lm.values import action_values, load_critic
from plangrad.pipelines.commands.cli import main
from plangrad.records import Episode
from plangrad.store import read_all
from plangrad.train.graph import DecisionGraph
from plangrad.train.harness import Harness
from plangrad.train.valued import read_values
from tests import tiny
from tests.episodes import distance, facts, logged, trajectory
from tests.launch import launch_two
from tests.logs import says, user

IQL = "train.algorithm=iql", "warmstart.demonstrations=null", "train.epochs=6"


def test_episodes_meet_in_one_graph_where_each_decision_has_its_count():
    def of(task, item, **more):
        return [item.model_copy(update={"task": task, **more})]

    cut = {"after": trajectory(0, "c").steps[0]}
    won, lost = trajectory(1, "ab"), trajectory(0, "b", lengths=[2])
    graph = DecisionGraph([of("x", won) * 2, of("y", won), of("y", lost, **cut)])
    assert list(zip(*(column.tolist() for column in graph.transitions()), strict=True)) == [
        (0, 0, 0, 1, 2, 0),
        (1, 1, 1, END, 2, 0),
        (0, 0, 0, 1, 1, 1),
        (1, 1, 1, END, 1, 1),
        (1, 2, 0, 2, 1, 1),
    ]
    assert graph.by_task() == [[0, 1, 2]]
    assert [graph.sample(edge).prompt_ids for edge in graph.unanswered()] == [(ord("c"),)]


def import_logs(folder, reward=1):
    """One attempt at each task, with no log-probs. Most say no, and yes is right."""
    answers = ["yes" if n % 3 == 0 else "no" for n in range(30)]
    records = [
        {"messages": [user(f"Is red {n} warm?"), says(said)], "reward": reward * (said == "yes")}
        for n, said in enumerate(answers)
    ]
    log = tiny.write_jsonl(folder / "log.jsonl", records)
    assert main(["import", log, "--out", str(folder / "logs")]) == 0
    return f"train.episodes=[{folder / 'logs'}]"


def test_it_learns_from_imported_logs_and_its_critic_serves_the_controller(cli, guesser, tmp_path):
    out = tmp_path / "run"
    said = cli("run", *IQL, import_logs(tmp_path), "train.batch_size=10", "controller.samples=3")
    found = facts(out / "round-1/train")
    assert (found["states"], found["decisions"], found["updates"]) == (30, 30, 18)
    assert found["value_error"] < 0.2 and "tasks that it was not fitted on" in said
    assert logged(out, "round/value_error") == [found["value_error"]]
    weights = {
        word: [row.weight for row in read_values(out / "round-1/train") if row.text.endswith(word)]
        for word in ("yes", "no")
    }
    assert min(weights["yes"]) > 5 * max(weights["no"])
    assert json.loads((out / "summary.json").read_text())["final"]["suite"]["accuracy"] == 1

    with plangrad.load_agent(out / "export") as agent:
        right = agent.solve("Is red 99 warm?").steps[0].sample
    adapter = out / "export/adapter"
    lm = load_for_sampling(ModelConfig(name=guesser.name), Checkpoint(guesser.name, adapter))
    wrong = tiny.sample(right.prompt_ids, lm.chat.encode_reply("TOOL: answer\nINPUT: no"))
    assert action_values(lm, load_critic(adapter), [right, wrong]) == pytest.approx([1, 0], abs=0.2)


def test_with_no_reward_the_policy_stays(cli, tmp_path):
    overrides = *IQL, import_logs(tmp_path, reward=0)
    cli("score", *overrides)
    assert "the policy stays as it was" in cli("train", *overrides)
    assert facts(tmp_path / "run/round-1/train")["updates"] == 0


@pytest.fixture(scope="module")
def trained(recipe, finished_run, tmp_path_factory):
    """The overrides of a run on the finished run's episodes, and its train folder."""
    out = tmp_path_factory.mktemp("iql") / "run"
    overrides = *IQL, f"train.episodes=[{finished_run}]"
    assert main(["train", recipe, f"out={out}", *overrides]) == 0
    return overrides, out / "round-1/train"


def test_stored_values_name_every_step_and_count_its_repeats(trained, finished_run):
    episodes = read_all(finished_run / "round-1/episodes", Episode)
    steps = [(step.state, step.text) for episode in episodes for step in episode.steps]
    assert {(row.state, row.text) for row in read_values(trained[1])} == set(steps)
    assert facts(trained[1])["decisions"] < len(steps) / 2


@pytest.mark.parametrize("setting", ["expectile=0.5", "iql_beta=0", "gamma=0.5"])
def test_it_heeds_its_settings(cli, trained, tmp_path, setting):
    cli("train", *trained[0], f"train.{setting}")
    assert distance(tmp_path / "run/round-1/train", trained[1]) > 1e-4


def test_it_resumes_exactly(cli, trained, tmp_path, monkeypatch):
    seal = Harness.seal

    def terminated(self, step):
        seal(self, step)
        os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(Harness, "seal", terminated)
        cli("train", *trained[0], status=143)
    assert "resuming after update 2" in cli("train", *trained[0])
    assert distance(tmp_path / "run/round-1/train", trained[1]) == 0


def test_two_processes_train_as_one(recipe, trained, tmp_path):
    launch_two("-m", "tests.launch", "train", recipe, f"out={tmp_path / 'run'}", *trained[0])
    losses = logged(trained[1].parents[1], "train/loss")
    assert logged(tmp_path / "run", "train/loss") == pytest.approx(losses, rel=0.02)
