"""`diagnose` names each fault that is planted, and nothing else."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from plangrad.config.loader import load_config
from plangrad.eval.diagnosis import diagnose
from plangrad.eval.diagnosis.text import HEALTHY
from plangrad.eval.runs import Run
from plangrad.records import Episode, Sample, Step
from plangrad.store import read_all
from tests.episodes import call, episode, facts
from tests.stored import answers, attempts, healthy, walk, write_run

GAIN = {"warmstart": answers(100, 200), "final": answers(140, 200)}


def constant(episode):
    return 0.5


def prefers_low_numbers(episode):
    return -int(episode.id[-1]) / 100


def tasks(family, right, count=4, **details):
    return [e for n in range(count) for e in attempts(f"{family}-x{n}", family, right, **details)]


def ending(name):
    failures = tasks("sums", 0, size=7)
    return [item.model_copy(update={"ending": name, "answer": ""}) for item in failures]


def with_success(failures):
    """Gives each task of seven failures a right attempt too."""
    right = {item.task.id: item for item in tasks("sums", 8)}
    return sorted([*failures, *right.values()], key=lambda item: item.task.id)


def failing(step):
    return tasks("sums", 1, steps=[step])


JUNK = Step(state="s", text="?", action=None, parse_error="no TOOL")
RAMBLE = JUNK.model_copy(
    update={"sample": Sample.given([1], [2]).model_copy(update={"finish": "length"})}
)
MISSING = [
    item
    for n, column in enumerate(["age", "town", "price", "day"])
    for item in attempts(f"x{n}", "sums", 1, steps=[call(ok=False, error=f"no column '{column}'")])
]
PLANTED = {
    "no success": (tasks("joins", 0, 12), "The family joins was right in 0 of 96 episodes."),
    "unsolved tasks": (tasks("dates", 0, 8), "8 of 26 training tasks were never solved."),
    "no spread": (tasks("easy", 8), "Nearly every attempt at easy is right already."),
    "no groups": (tasks("sums", 1, 20, size=1), "20 of 38 training tasks have only one episode."),
    "tool errors": (MISSING, "28 × calculator: no column 'age'"),
    "unparsable": (failing(JUNK), "28 of 176 episodes had a reply that did not parse."),
    "replies cut off": (failing(RAMBLE), "`agent.max_new_tokens=256`"),
    "results cut off": (failing(call(output="a [cut]")), "`tools.max_output_chars=2000`"),
    "episodes cut off": (with_success(ending("forced")), "28 of 176 episodes ran out of turns."),
    "outages": (with_success(ending("outage")), "28 of 176 episodes ended in an outage."),
}


def kinds(folder):
    return [finding.kind for finding in diagnose(Run(folder))]


def check_advice(plangrad, said):
    """Its settings exist and its episodes open. Returns those episodes as text."""
    for settings in re.findall(r"`([\w.]+=[^`]+)`", said):
        load_config(None, settings.split())
    commands = re.findall(r"Open: plangrad (.*)", said)
    assert len(commands) == said.count("Try: ") > 0
    return "".join(plangrad(*shlex.split(command)) for command in commands)


def test_it_is_quiet_on_a_healthy_run(tmp_path, plangrad):
    # One hard task, one easy one, a slip that it recovers from, and a fault of an earlier round.
    episodes = [*healthy(round=2), *tasks("sums", 0, 1), *tasks("dates", 8, 1)]
    slip = call(ok=False, error="try again")
    episodes[::3] = [
        item.model_copy(update={"steps": (slip, *item.steps)}) for item in episodes[::3]
    ]
    custom = [f"score.custom={__name__}:prefers_low_numbers"]
    run = write_run(tmp_path, tasks("joins", 0), episodes, overrides=custom, trained={}, **GAIN)
    assert plangrad("diagnose", run) == f"{HEALTHY}\n"


@pytest.mark.parametrize("kind", PLANTED)
def test_it_names_a_fault_in_the_episodes(kind, tmp_path, plangrad):
    planted, words = PLANTED[kind]
    run = write_run(tmp_path / "my run", [*healthy(), *planted], **GAIN)
    (finding,) = diagnose(Run(run))
    assert finding.kind == kind and len(finding.examples) >= 1
    assert {example.episode for example in finding.examples} <= {item.id for item in planted}
    said = plangrad("diagnose", run)
    assert words in said and finding.examples[0].episode in check_advice(plangrad, said)


def test_episodes_that_were_stopped_at_an_error_are_not_blamed_on_a_cap(tmp_path):
    stopped = [
        e if e.answer == "42" else e.model_copy(update={"ending": "capped"}) for e in MISSING
    ]
    run = write_run(tmp_path, [*healthy(), *stopped], overrides=["collect.stop_at_error=true"])
    assert kinds(run) == ["tool errors"]


def test_it_names_a_reward_term_that_changes_no_ranking(tmp_path, plangrad):
    run = write_run(tmp_path, healthy(), overrides=[f"score.custom={__name__}:constant"])
    said = plangrad("diagnose", run)
    assert kinds(run) == ["idle reward"] and "custom term changes no ranking" in said
    check_advice(plangrad, said)


@pytest.mark.parametrize(
    ("before", "after", "total", "kind"),
    [(10, 13, 20, "small set"), (140, 100, 200, "worse"), (100, 101, 200, "no gain")],
)
def test_it_names_a_result_that_shows_no_gain(before, after, total, kind, tmp_path, plangrad):
    run = write_run(tmp_path, healthy(), base=answers(before, total), final=answers(after, total))
    assert kinds(run) == [kind]
    assert f"q{min(before, after)} (final on" in check_advice(plangrad, plangrad("diagnose", run))


def test_it_names_a_family_that_fell_while_the_whole_gained(tmp_path, plangrad):
    def results(**right):
        return [
            episode(answer="42" if n < count else "7", name=f"{name}{n}", family=name)
            for name, count in right.items()
            for n in range(60)
        ]

    before, after = results(price=0, stock=50), results(price=60, stock=30)
    run = write_run(tmp_path, healthy(), base=before, final=after)
    assert kinds(run) == ["worse"]
    printed = plangrad("diagnose", run)
    assert "made stock worse" in printed
    assert "stock30 (final on" in check_advice(plangrad, printed)


@pytest.mark.parametrize(
    ("trained", "kind"),
    [
        ({"stopped": "the policy diverged (KL 9 > train.max_kl)"}, "diverged"),
        ({"value_explained": -0.3, "value_error": 0.6}, "poor critic"),
    ],
)
def test_it_names_training_that_went_wrong(trained, kind, tmp_path, plangrad):
    run = write_run(tmp_path, healthy(), trained=trained)
    assert kinds(run) == [kind] and check_advice(plangrad, plangrad("diagnose", run))


def test_a_set_of_the_size_that_it_asks_for_shows_the_same_gain(tmp_path, plangrad):
    small = write_run(tmp_path / "a", healthy(), base=answers(10, 20), final=answers(13, 20))
    size = int(re.search(r"about (\d+) tasks .* 15 points", plangrad("diagnose", small))[1])
    sides = {"base": answers(size // 2, size), "final": answers(round(0.65 * size), size)}
    assert size < 200 and kinds(write_run(tmp_path / "b", healthy(), **sides)) == []


def test_it_names_dropped_steps_and_outrun_data_and_ends_the_run_with_them(
    cli, finished_run, tmp_path, plangrad
):

    samples = [
        s.sample for e in read_all(finished_run / "round-1/episodes", Episode) for s in e.steps
    ]
    lengths = sorted(len(sample.prompt_ids) + len(sample.token_ids) for sample in samples)
    limit = lengths[len(lengths) // 2]
    faults = [f"train.max_step_tokens={limit}", "train.target_kl=1e-9", "eval.limit=1"]
    ended = cli("run", f"train.episodes=[{finished_run}]", *faults)
    said = plangrad("diagnose", tmp_path / "run", "--all")
    dropped = f"dropped {sum(n > limit for n in lengths)} of {len(lengths)} steps"
    assert dropped in said and f"`train.max_step_tokens={lengths[-1]}`" in said
    updates = facts(tmp_path / "run/round-1/train")["updates"]
    assert f"outran the episodes of round-1 after {updates} of " in said
    assert "not trained on: it has over" in check_advice(plangrad, said)
    first = said.splitlines()[0]
    assert first in ended and first[3:] in (tmp_path / "run/report.html").read_text()


def test_the_weightiest_comes_first_and_json_has_them_all(tmp_path, plangrad):
    run = write_run(tmp_path, [*healthy(), *MISSING, *tasks("joins", 0), *tasks("easy", 8)])
    found = json.loads(plangrad("diagnose", run, "--json"))["findings"]
    assert [item["kind"] for item in found] == ["no success", "tool errors", "no spread"]
    assert found[0]["examples"][0] == {"place": "round-1", "episode": "r1/joins-x0/0"}


def test_rewards_that_differ_need_no_episode_to_be_right(tmp_path):
    def walks(lengths):
        return [walk(f"{t}/{n}", f"{t}", "L" * n) for t in range(8) for n in lengths]

    assert kinds(write_run(tmp_path / "varied", walks([1, 2, 3]))) == []
    same = [item.model_copy(update={"id": f"{n}"}) for n, item in enumerate(walks([2, 2, 2]))]
    assert kinds(write_run(tmp_path / "same", same)) == ["no success"]


def test_looking_at_a_run_loads_no_torch(out):
    commands = [["diagnose"], ["report"], ["show", "--text", "red"], ["show", "s0/r1/red-0/0"]]
    code = (
        "import sys; from plangrad.pipelines.commands.cli import main\n"
        f"for name, *rest in {commands}: assert main([name, {str(out)!r}, *rest]) == 0\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
