"""An evaluation that shows a loss or no gain, or is too small to show one."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from plangrad.eval.comparison import Contender, compare, verdict
from plangrad.eval.diagnosis.evidence import Evidence, examples_of
from plangrad.eval.diagnosis.finding import Example, Finding, first_few, listed
from plangrad.eval.estimate_table import described
from plangrad.eval.outlines import Outline, Place, evaluation_name, outlines
from plangrad.eval.runs import Run
from plangrad.eval.summary import evaluate_folder
from plangrad.eval.table import difference_cell, unit_of

# An interval of 95% shows a true gain four times in five once the gain is this many margins wide.
MARGINS_TO_SHOW = 1.43
SMALLEST_GAIN = 0.05
"""In accuracy, or as a share of the score: a set that cannot show this much is too small."""
NEAR_THE_TOP = 0.95


def _comparison(evidence: Evidence) -> tuple[str, str] | None:
    """The checkpoint that RL began from, and the largest set that has both it and the final one."""
    summary, evaluations = evidence.summary, evidence.run.evaluations
    start = "warmstart" if "warmstart" in summary else "base"
    by_set = summary.get("differences", {}).get(f"final - {start}", {})
    sets = [split for split in by_set if {start, "final"} <= evaluations.get(split, {}).keys()]
    return (start, max(sets, key=lambda split: summary["final"][split]["total"])) if sets else None


def fallen_families(evidence: Evidence) -> Iterator[Finding]:
    """A gain in some families can hide the loss of another."""
    if not (found := _comparison(evidence)):
        return
    start, split = found
    outputs = evidence.run.evaluations[split]
    sides = [Contender(name, [evaluate_folder(outputs[name].folder)]) for name in (start, "final")]
    if not all(side.seeds[0].graded for side in sides):
        return
    (change,) = compare(sides)["comparisons"]
    if not (fallen := change["regressed"]) or change["verdict"] == "worse":
        return
    figures = {name: change["by_family"][name] for name in fallen}
    yield Finding(
        "worse",
        f"Training made {listed(fallen)} worse on {split}.",
        [f"{name}: {part['won']} won and {part['lost']} lost." for name, part in figures.items()],
        f"Set {evidence.slower}, or raise `train.batch_size`.",
        _changed(evidence.run, split, start),
        len(fallen) / len(change["by_family"]),
    )


def unclear_gain(evidence: Evidence) -> Iterator[Finding]:
    if not (found := _comparison(evidence)):
        return
    run, summary, (start, split) = evidence.run, evidence.summary, found
    by_set = summary["differences"][f"final - {start}"]
    change, before = by_set[split].get("score", by_set[split]), summary[start][split]
    is_score = change.get("measure") == "score"
    if verdict(change) == "better":
        return
    figure = f"{difference_cell(change)} {unit_of(change)}"
    facts = [f"final - {start} is {figure}, with {change['won']} won and {change['lost']} lost."]
    examples = _changed(run, split, start)
    if verdict(change) == "worse":
        advice = f"Set {evidence.slower}, and `tasks.dev` to pick the best checkpoint."
        yield Finding("worse", f"Training made it worse on {split}.", facts, advice, examples, 1.0)
        return
    if not is_score and before["accuracy"] >= NEAR_THE_TOP:
        return
    margin = (change["interval"][1] - change["interval"][0]) / 2
    least = SMALLEST_GAIN * (max(1.0, abs(before["score"])) if is_score else 1.0)
    if change["interval"][1] < least:
        advice = "Mend the other findings first, and then raise `rounds` or `collect.tasks`."
        yield Finding(
            "no gain", f"Training gained little on {split}.", facts, advice, examples, 0.1
        )
        return
    size = round(summary["final"][split]["total"] / evidence.setting("eval.samples"))
    gain = max(change["difference"], least)
    needed = _rounded_up(max(2 * size, size * (MARGINS_TO_SHOW * margin / gain) ** 2))
    shown = f"{gain:.3g} in score" if is_score else f"{100 * gain:.0f} points"
    way = "Raise `eval.limit`" if evidence.setting("eval.limit") else f"Enlarge `eval.{split}`"
    yield Finding(
        "small set",
        f"The {size:,} tasks of {split} are too few to tell whether training helped.",
        facts,
        f"{way}: about {needed:,} tasks would show a gain of {shown}.",
        examples,
        0.1,
    )


def unclear_estimate(evidence: Evidence) -> Iterator[Finding]:
    """For a run that is judged from logs alone."""
    estimates = evidence.summary.get("estimates")
    if evidence.run.evaluations or not (estimates and estimates["comparisons"]):
        return
    found = estimates["comparisons"][-1]["verdict"]
    facts, examples = described(estimates).verdicts[-1:], examples_of(evidence.episodes)
    if found == "worse":
        headline = "By an estimate from the logs, training made it worse."
        yield Finding("worse", headline, facts, f"Set {evidence.slower}.", examples, 1.0)
    elif found == "cannot tell":
        headline = "The held-out logs cannot tell whether training helped."
        change = "Log more attempts at each task, or name tasks to run in `eval.suite`."
        yield Finding("small set", headline, facts, change, examples, 0.1)


def _rounded_up(count: float) -> int:
    unit = 10 ** max(0, math.floor(math.log10(count)) - 1)
    return int(math.ceil(count / unit) * unit)


def _changed(run: Run, split: str, start: str) -> list[Example]:
    """Lost queries come first, then those that were won, and then those that are still wrong."""

    def by_id(checkpoint: str) -> Mapping[str, Outline]:
        place = Place(evaluation_name(checkpoint, split), run.evaluations[split][checkpoint].folder)
        return {episode.id: episode for _, found in outlines(place) for episode in found}

    before = by_id(start)

    def order(now: Outline) -> tuple[Any, ...]:
        return now.correct == before.get(now.id, now).correct, bool(now.correct)

    return first_few(Example(e.place, e.id) for e in sorted(by_id("final").values(), key=order))
