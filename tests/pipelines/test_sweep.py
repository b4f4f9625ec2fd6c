"""`plangrad sweep`"""

import json
import re
import shlex
import shutil

import pytest

from plangrad.pipelines.analysis.trials import plan_sweep
from plangrad.pipelines.commands.cli import main
from tests.episodes import distance
from tests.tiny import write_jsonl


def test_trials_share_one_collection_and_are_ranked_on_dev_tasks_alone(
    cli, finished_run, tmp_path, capsys
):
    shutil.copytree(finished_run / "warmstart", tmp_path / "run/warmstart")
    rows = [{"id": f"d{n}", "query": f"Is amber warm?{' ' * n}", "answer": "yes"} for n in range(2)]
    fixed = [f"tasks.dev={write_jsonl(tmp_path / 'dev.jsonl', rows)}", "eval.candidates=1"]
    fixed += ["collect.tasks=4", "eval.samples=24", "train.epochs=3"]
    said = cli("sweep", *fixed, "train.learning_rate=0,3e-3")
    names = re.findall(r"^\| (train\S+|before RL) ", said, re.MULTILINE)
    assert names == ["train.learning_rate=0.003", "train.learning_rate=0", "before RL"]
    assert "2 dev queries, from 1 collection." in said
    assert said.count("32 episodes of 4 tasks") == 1 and said.count("warmstart: copied") == 2
    best, idle = (tmp_path / "run-sweep" / name for name in names[:2])
    assert (
        distance(idle / "final", idle / "warmstart") == 0 < distance(best / "final", idle / "final")
    )
    assert not (best / "eval").exists() and not (best / "summary.json").exists()

    again = cli("sweep", *fixed, "train.learning_rate=3e-3,0", "--json")
    trials = json.JSONDecoder().raw_decode(again)[0]["trials"]
    assert "updates" not in again and trials[0]["accuracy"] > trials[1]["accuracy"]
    assert trials[1]["accuracy"] == trials[2]["accuracy"] and not trials[0]["trained_on"]
    _, *finish = shlex.split(re.search("the best: plangrad (.*)", said)[1])
    assert main(["train", *finish]) == 0 and "already done" in capsys.readouterr().err


def test_commas_in_brackets_quotes_and_free_text_part_nothing():
    fixed = ["agent.instructions=Think, then answer.", "tools.search_from=[corpus,wikipedia]"]
    swept = ["tools.enabled=[search],[search,calculator]", 'score.judge=null,"a,b/C"']
    sweep = plan_sweep("smoke", [*fixed, *swept])
    found = [(len(t.config.tools.enabled), t.config.score.judge) for t in sweep.trials]
    assert found == [(1, None), (1, "a,b/C"), (2, None), (2, "a,b/C")] and sweep.fixed == fixed
    assert len({trial.config.out for trial in sweep.trials}) == 4
    assert {str(trial.config.out.parent) for trial in sweep.trials} == {"runs/smoke-sweep"}
    assert "dev" in str(sweep.dev)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("train.kl=0", "nothing to sweep"),
        ("train.kl=0,0.1", "ranks its trials on tasks.dev"),
        ("train.kl=0,0.0", "same value twice"),
        ("train.kl=0,1 train.kl=2,3", "given twice"),
        ("train.kl=0,much", "train.kl is 'much'"),
        ("train.kl=0,[1", "train.kl, line 1"),
        ("train.lr=1,2", "did you mean train.learning_rate"),
        ("train.algorithm=grpo,rft train.kl=0,1", "cannot apply"),
        ("eval.limit=1,2", "cannot be swept"),
        ("seed=1,2,3,4,5,6,7,8,9 rounds=1,2,3,4,5,6,7,8", "72 trials"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_runs(cli, tmp_path, overrides, words):
    assert words in cli("sweep", *overrides.split(), status=2)
    assert not list(tmp_path.iterdir())
