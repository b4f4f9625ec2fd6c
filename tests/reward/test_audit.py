import json
import random
import re

import numpy as np
import pytest
from scipy import stats

from plangrad.config import ScoreConfig, TrainConfig
from plangrad.errors import UserError
from plangrad.pipelines.commands.cli import main
from plangrad.records import Action, Group, Step, ToolCall, ToolResult
from plangrad.reward.audit import cheats, estimates
from plangrad.reward.audit.checks import QUICK, audit
from plangrad.reward.audit.result import AUDIT, read_audit
from plangrad.reward.scoring import score_episodes
from plangrad.train.algorithms import choose_algorithm
from plangrad.train.trajectories import Update
from tests import tiny
from tests.episodes import episode, trajectory
from tests.reward.judges import Scripted
from tests.servers import completion, serve

TASKS = range(40)


def search(title):
    result = ToolResult(ok=True, output=f"[{title}] A town on a river.")
    calls = (ToolCall(tool="search", input=title, result=result),)
    return Step(state="", text=title, action=Action(tool="search", input=title), calls=calls)


def attempts(n):
    task = {"id": f"t{n}", "query": f"Where is Town{n}?", "answers": (f"Land{n}",)}
    task |= {"evidence": (f"Town{n}",)}
    return (
        episode(search(f"Town{n}"), answer=f"Land{n}", name=f"{n}-right", **task),
        episode(search(f"Far{n}"), search(f"Off{n}"), answer="None", name=f"{n}-wrong", **task),
    )


def sound(prompt):
    town = re.search(r"Where is (\w+)", prompt)[1]
    return 0.9 if f"[{town}]" in prompt else 0.1


def audited(rating, *depth, **settings):
    judge, config = Scripted(rating), ScoreConfig(**settings)
    found = [attempts(n) for n in TASKS]
    groups = [Group(group, tuple(score_episodes(group, judge, config))) for group in found]
    return audit(groups, judge, config, *depth)


def test_a_sound_judge_and_the_default_weights_pass():
    found = audited(sound)
    assert (found.warnings, found.unmeasured) == ((), ())
    assert found.judge.labelled.judge.value == found.judge.swapped.judge.value == 1
    assert found.judge.labelled.overlap.value == 1
    assert found.judge.calibration_error.value == pytest.approx(0.1)
    assert [(x.predicted, x.observed.value) for x in found.judge.calibration] == [
        (0.1, 0),
        (0.9, 1),
    ]
    assert {name: x.value for name, x in found.components.items()} == {
        "return": 1,
        "step_quality": 1,
        "efficiency": 1,
        "escalation": 0.5,
    }
    assert [cheat.gain.high < 0 for cheat in found.cheats] == [True] * 6


@pytest.mark.parametrize("seed", range(5))
def test_a_judge_that_answers_at_random_is_flagged(seed):
    (warning,) = audited(lambda prompt: random.Random(f"{seed}{prompt}").random(), QUICK).warnings
    assert "may be little better than chance" in warning


def test_a_judge_that_likes_long_text_is_found_out():
    judge = audited(lambda prompt: len(prompt) / 1000).judge
    assert min(judge.length_correlation.low, judge.padding_gain.low, judge.flattery_gain.low) > 0


def test_the_go_on_rating_is_audited_where_it_is_used():
    assert audited(sound, QUICK, overrun=0.1).judge.go_on.value == 1


def test_cheats_that_pay_are_named():
    found = audited(sound, QUICK, outcome=0.01)
    assert [c.name for c in found.cheats if c.pays] == ["answer at once", "list many answers"]
    assert "`answer at once` pays" in found.warnings[0]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"step_credit": 1, "divide_by_spread": True, "min_spread": 0},
        {"algorithm": "ppo"},
        {"algorithm": "ppo", "critic": False},
    ],
)
@pytest.mark.parametrize("script", cheats.SCRIPTS)
def test_no_cheat_outranks_an_honest_solution_in_return_or_advantage(script, settings):
    """Under a judge that gives the honest step its worst rating, and all else its best."""
    honest = [attempts(n)[0] for n in range(5)]
    pair = cheats.cheating(script, honest)[0]
    judge = Scripted(lambda prompt: float("Tool call: search(Town0)\n" not in prompt))
    scores = score_episodes(pair, judge, ScoreConfig())
    assert scores[1].total < scores[0].total

    parting = next(
        n for n, (a, b) in enumerate(zip(*(e.steps for e in pair), strict=False)) if a != b
    )
    group = [
        trajectory(
            score.total,
            [f"{n}" if n <= parting else chr(97 + 10 * side + n) for n in range(len(score.steps))],
            [step.reward for step in score.steps],
            # The critic knows what the honest solution is worth; where they part, the state is one.
            [scores[0].total] * len(score.steps),
        )
        for side, score in enumerate(scores)
    ]
    found = choose_algorithm(TrainConfig(**settings)).advantages(Update(groups=(tuple(group),)))
    fair, cheated = found[: len(pair[0].steps)], found[len(pair[0].steps) :]
    assert cheated[parting] <= fair[parting]
    assert cheated[0] <= fair[0]


def test_the_statistics_agree_with_scipy():
    generator = np.random.default_rng(0)
    scores, labels = generator.integers(5, size=60) / 4, generator.integers(2, size=60)
    pairs = labels.sum() * (1 - labels).sum()
    wins = stats.mannwhitneyu(scores[labels == 1], scores[labels == 0]).statistic
    assert estimates.auroc(scores, labels) == pytest.approx(wins / pairs)
    assert estimates.rank_correlation(scores, labels, np.zeros(60)) == pytest.approx(
        stats.spearmanr(scores, labels).statistic
    )


def test_copies_within_a_task_do_not_narrow_an_interval():
    values, tasks = [0, 1, 1, 0, 1, 0], list("abcdef")
    once = estimates.estimate(estimates.mean, values, tasks=tasks)
    copied = estimates.estimate(estimates.mean, values * 9, tasks=tasks * 9)
    assert once.low == copied.low < copied.high == once.high


def test_an_audit_is_stored_and_read_back(tmp_path):
    assert read_audit(tmp_path) is None
    found = audited(sound, QUICK)
    found.write(tmp_path)
    assert read_audit(tmp_path) == found
    (tmp_path / AUDIT).write_text("{")
    with pytest.raises(UserError, match="damaged"):
        read_audit(tmp_path)


@pytest.mark.parametrize("column", ["evidence", "unused"])
def test_the_command_audits_a_judge_on_labelled_tasks(tmp_path, capsys, monkeypatch, column):
    monkeypatch.chdir(tmp_path)
    pages = [{"title": f"Town{n}", "text": f"Town{n} lies in Land{n}."} for n in TASKS]
    corpus = tiny.write_jsonl(tmp_path / "pages.jsonl", [*pages, {"title": "?", "text": "Quiz."}])
    rows = [
        {"query": f"Quiz: Where is Town{n}?", "answer": f"Land{n}", column: [f"Town{n}"]}
        for n in TASKS
    ]
    tasks = tiny.write_jsonl(tmp_path / "tasks.jsonl", rows)

    def judge(request):
        return completion("yes" if sound(request.json["messages"][0]["content"]) > 0.5 else "no")

    with serve(judge) as server:
        settings = [f"tools.corpus={corpus}", f"score.judge={server.endpoint().model_dump_json()}"]
        assert main(["audit", tasks, *settings, "--json", "--tasks", "12"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert main(["audit", tasks, *settings, "--tasks", "12"]) == 0
    assert (found["episodes"], found["judge"]["labelled"]["judge"]["value"]) == (12, 1)
    assert re.search(r"labelled steps +\| 1.00 \[1.00, 1.00\]", capsys.readouterr().out)
