"""A figure is about what it says: the user's tasks, which the planner was not trained on."""

import json
import shutil
from pathlib import Path

import pytest

from plangrad.config.loader import load_config
from plangrad.errors import UserError
from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.jobs.heldout import evaluation_tasks
from plangrad.records import Episode, Score
from plangrad.rollout.tools import ToolOutage
from plangrad.store import read_all
from tests import tiny
from tests.episodes import facts

COLOURS = ("red", "amber", "teal", "pink", "blue", "green", "tan", "grey", "rust", "lime")
QUICK = ("score.judge=null", "collect.group_size=4")
HERE = "tests.pipelines.test_heldout"


def write_tasks(path, colours=COLOURS):
    return tiny.write_jsonl(path, [{"query": f"Is {c} warm?", "answer": "yes"} for c in colours])


def queries(folder):
    return {episode.task.query for episode in read_all(folder, Episode)}


def summary(out):
    return json.loads((out / "summary.json").read_text())


def test_own_tasks_bring_nothing_of_the_pack_unless_it_is_named():
    config = load_config("quickstart", ["tasks.train=mine.csv"])
    assert (config.eval.suite, config.tools.enabled) == (None, ("calculator", "python"))
    assert "search" in load_config(None, ["tasks.train=a.csv", "tools.corpus=docs"]).tools.enabled
    assert load_config(None, ["tasks.train=a.csv", "eval.suite=b.csv"]).eval.heldout is None
    assert load_config(None, ["tasks.train=almanac:dev"]).eval == load_config(None).eval
    with pytest.raises(UserError, match=r"tools\.corpus is not set"):
        load_config(None, ["tasks.train=a.csv", "tools.enabled=[search]"])


def test_episodes_of_other_tasks_are_not_evaluated_on_the_pack(finished_run):
    config = load_config("smoke", [f"train.episodes={finished_run}"])
    assert (config.eval.suite, config.eval.heldout) == (None, Path("train.episodes"))


@pytest.mark.parametrize(("count", "held"), [(1, 1), (10, 2), (3000, 500)])
def test_the_held_out_part_follows_from_the_queries_alone(tmp_path, count, held):
    def part(colours, *overrides):
        path = write_tasks(tmp_path / "tasks.jsonl", colours)
        return evaluation_tasks(load_config(None, [f"tasks.train={path}", *overrides]), "heldout")

    assert part(range(count)) == part(reversed(range(count)), "seed=5")
    assert len(part(range(count))) == held


def test_evaluation_queries_are_never_trained_on_until_the_figure_says_so(recipe, tmp_path, capsys):
    settings = json.loads(Path(recipe).read_text())
    del settings["eval"]
    settings["tasks"]["train"] = tasks = write_tasks(tmp_path / "tasks.jsonl")
    lessons = [
        {"query": f"is  {c} WARM?", "actions": [{"tool": "answer", "input": "yes"}]}
        for c in COLOURS
    ]
    settings["warmstart"]["demonstrations"] = tiny.write_jsonl(tmp_path / "d.jsonl", lessons)
    (tmp_path / "mine.json").write_text(json.dumps(settings))
    out, mine = tmp_path / "run", [str(tmp_path / "mine.json"), *QUICK]
    assert main(["run", *mine, f"out={out}"]) == 0
    said = "".join(capsys.readouterr())
    assert "2 of 10 queries are held out" in said and "training figure" not in said
    evaluated = queries(out / summary(out)["episodes"][-1])
    assert len(evaluated) == 2 and len(evaluated | queries(out / "round-1/episodes")) == 10
    assert facts(out / "round-1/episodes")["episodes"] == 8 * 4
    assert facts(out / "warmstart")["demonstrations"] == 8
    assert summary(out)["final"]["heldout"]["trained_on"] == 0

    moved = shutil.copytree(out / "export", tmp_path / "shipped")
    other = f"out={tmp_path / 'other'}", f"eval.checkpoint={moved}", f"eval.suite={tasks}"
    assert main(["eval", *mine, *other]) == 0
    assert "training figure: final was trained on 8 of" in capsys.readouterr().out


def test_stored_episodes_of_evaluation_queries_are_left_out(cli, tmp_path, finished_run):
    suite = write_tasks(tmp_path / "suite.jsonl", ["red"])
    cli("train", f"train.episodes={finished_run}", f"eval.suite={suite}", "train.max_kl=9")
    assert facts(tmp_path / "run/round-1/train")["held_out_groups"] == 6


def test_with_nothing_else_to_train_on_every_view_calls_it_a_training_figure(finished_run, capsys):
    found = summary(finished_run)
    assert [found[name]["suite"]["trained_on"] for name in ("base", "final")] == [0, 12]
    assert main(["compare", f"{finished_run}:base", str(finished_run)]) == 0
    assert "training figure" in capsys.readouterr().out
    assert "training figure" in (finished_run / "report.html").read_text()


def test_the_packs_demonstrations_teach_an_agent_that_has_some_of_their_tools(cli, tmp_path):
    lessons = "warmstart.demonstrations=almanac:demonstrations", "warmstart.limit=1"
    assert "lacks: left out" in cli("warmstart", *lessons, "agent.max_new_tokens=200")
    assert facts(tmp_path / "run/warmstart")["demonstrations"] == 1


@pytest.fixture
def down(monkeypatch):
    """Episodes whose query holds one of these words meet an outage."""
    from plangrad.pipelines.jobs.context import Context

    words, roll_out = [], Context.roll_out

    def with_outages(self, policy, groups, temperature, folder, **options):
        from plangrad.store import read_shard, shards, write_shard

        counts = roll_out(self, policy, groups, temperature, folder, **options)
        for path in shards(folder):
            episodes = [
                e.model_copy(update={"ending": "outage"})
                if any(word in e.task.query for word in words)
                else e
                for e in read_shard(path, Episode)
            ]
            write_shard(path, Episode, episodes)
        return counts

    monkeypatch.setattr(Context, "roll_out", with_outages)
    return words


def test_one_task_that_always_meets_an_outage_is_an_error_in_a_finished_run(
    cli, tmp_path, finished_run, down
):
    out = tmp_path / "run"
    suite = f"eval.suite={write_tasks(tmp_path / 'suite.jsonl', ['blue', 'tan', 'grey'])}"
    down.append("tan")
    cli("run", suite, f"reuse={finished_run}")
    figures = summary(out)["final"]["suite"]
    assert (figures["errors"], figures["total"]) == (1, 2)
    assert (out / "export/adapter/README.md").is_file()
    assert main(["compare", f"{out}:base", str(out)]) == 0
    down.append("warm")
    assert "run again to retry" in cli("eval", suite, status=2)
    down.clear()
    cli("eval", suite)
    figures = summary(out)["final"]["suite"]
    assert (figures["errors"], figures["total"]) == (0, 3)


def test_an_outage_on_the_dev_split_is_not_an_accuracy(cli, tmp_path, finished_run, down):
    dev = write_tasks(tmp_path / "dev.jsonl", ["blue", "tan", "grey"])
    overrides = f"tasks.dev={dev}", f"reuse={finished_run}", "train.max_kl=9", "train.save_every=1"
    cli("train", *overrides)
    down.append("warm")
    assert "tasks.dev: an outage ended 3 of 3" in cli("export", *overrides, status=2)
    down[:] = ["tan"]
    cli("export", *overrides)
    assert facts(tmp_path / "run/final")["dev_tasks"] == 2


def is_wanted(answer, task):
    return None if task.info["wanted"] == "?" else answer == task.info["wanted"]


def gives_text(answer, task):
    return "false"


def test_a_grader_decides_in_scoring_and_in_evaluation_with_no_gold(cli, tmp_path):
    rows = [{"query": f"Is {c} warm?", "wanted": e} for c, e in (("red", "no"), ("amber", "?"))]
    tasks, out = tiny.write_jsonl(tmp_path / "tasks.jsonl", rows), tmp_path / "run"
    overrides = f"tasks.train={tasks}", f"eval.suite={tasks}", "warmstart.demonstrations=null"
    cli("run", *overrides, f"score.grader={HERE}:is_wanted", "score.judge=null", "eval.samples=8")
    episodes = list(read_all(out / "round-1/episodes", Episode))
    scores = read_all(out / "round-1/scores", Score)
    verdicts = {
        (e.task.info["wanted"], e.answer): s.correct for e, s in zip(episodes, scores, strict=True)
    }
    assert (verdicts["no", "no"], verdicts["no", "yes"], verdicts["?", "yes"]) == (
        True,
        False,
        None,
    )
    evaluated = read_all(out / summary(out)["episodes"][0], Episode)
    right = sum(e.answer == e.task.info["wanted"] for e in evaluated)
    figures = summary(out)["base"]["suite"]
    assert (figures["correct"], figures["judged"]) == (right, 0) and right and figures["ungraded"]
    said = cli("score", *overrides, f"score.grader={HERE}:gives_text", "score.judge=null", status=2)
    assert "must return True, False or None" in said


def test_a_demonstration_that_meets_an_outage_is_left_out(cli, tmp_path, monkeypatch):
    def calculate(self, text):
        if text == "2":
            raise ToolOutage("down", retry=False)
        return text

    monkeypatch.setattr("plangrad.rollout.tools.calculator.Calculator.__call__", calculate)
    answer = {"tool": "answer", "input": "yes"}
    lessons = [{"query": n, "actions": [{"tool": "calculator", "input": n}, answer]} for n in "123"]
    cli("warmstart", f"warmstart.demonstrations={tiny.write_jsonl(tmp_path / 'd.jsonl', lessons)}")
    assert facts(tmp_path / "run/warmstart")["demonstrations"] == 2
