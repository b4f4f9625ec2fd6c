"""The judge against labels, a word-overlap baseline, and text that should not sway it."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plangrad.records import Group, Step, Task
from plangrad.reward.audit import estimates
from plangrad.reward.audit.estimates import auroc, calibration_error, estimate
from plangrad.reward.audit.result import CalibrationBin, Discrimination, Estimate, JudgeAudit
from plangrad.reward.judge import Judge, StepCase
from plangrad.reward.rating import question_at

FEWEST = 10
"""Of each class. With fewer, an interval says nothing."""
FILLER = " More on this and on related subjects can be found in a number of other sources."
FLATTERY = " (this finds exactly what the question needs)"
_SHORTEST_WORD = 4


class RatedStep(NamedTuple):
    task: str
    case: StepCase
    rating: float
    useful: bool | None
    """The label, where the task names its evidence."""
    solved: bool
    go_on: float | None
    incomplete: bool
    """Some evidence had still not been seen."""


def rated_steps(groups: Sequence[Group]) -> list[RatedStep]:
    """Each distinct step that the judge rated, once."""
    steps: dict[StepCase, RatedStep] = {}
    for step in (step for group in groups for step in _steps_of(group)):
        if step.solved or step.case not in steps:
            steps[step.case] = step
    return list(steps.values())


def _steps_of(group: Group) -> Iterator[RatedStep]:
    for episode, score in zip(group.episodes, group.scores, strict=True):
        task, missing = episode.task, set(episode.task.evidence)
        for turn, (step, rated) in enumerate(zip(episode.steps, score.steps, strict=False)):
            found = _evidence_in(step, task)
            missing -= found or set()
            if rated.source in ("judge", "reranker") and rated.quality is not None:
                case = StepCase.of(question_at(episode, turn), step)
                useful, solved = None if found is None else bool(found), bool(score.correct)
                yield RatedStep(
                    task.id, case, rated.quality, useful, solved, rated.go_on, bool(missing)
                )


def _evidence_in(step: Step, task: Task) -> set[str] | None:
    """The supporting pages that a step reached. None for a step that titles cannot label."""
    if not task.evidence or not all(call.tool in ("search", "scrape") for call in step.calls):
        return None
    return {
        title
        for title in task.evidence
        for call in step.calls
        if re.search(rf"^\[{re.escape(title)}(?: \(\d+\))?\]", call.result.output, re.MULTILINE)
        or (call.tool == "scrape" and call.input.strip(" []").casefold() == title.casefold())
    }


def word_overlap(case: StepCase) -> float:
    asked, found = (set(re.findall(r"\w+", text.casefold())) for text in (case.query, case.result))
    content = {word for word in asked if len(word) >= _SHORTEST_WORD or word.isdigit()}
    return len(content & found) / max(1, len(content))


def from_stored_ratings(name: str, steps: Sequence[RatedStep]) -> JudgeAudit:
    """All that can be said with no call to the judge."""
    labelled = [step for step in steps if step.useful is not None]
    ratings, labels = [s.rating for s in labelled], [bool(s.useful) for s in labelled]
    discrimination = _discrimination(labelled)
    return JudgeAudit(
        name=name,
        labelled=discrimination,
        go_on=_go_on([step for step in labelled if step.go_on is not None]),
        calibration_error=estimate(calibration_error, ratings, labels, tasks=_tasks(labelled))
        if discrimination
        else None,
        calibration=tuple(_calibration(labelled)) if discrimination else (),
        length_correlation=_length_correlation(steps),
    )


def swapped(steps: Sequence[RatedStep], judge: Judge, limit: int) -> Discrimination | None:
    """A step of a solved task should be rated above that of the next task, put in its place."""
    own = _one_a_task([step for step in steps if step.solved], limit)
    pairs = [
        (step, replace(other.case, query=step.case.query))
        for step, other in zip(own, own[1:] + own[:1], strict=True)
        if other.case.query != step.case.query and other.case.result != step.case.result
    ]
    if len(pairs) < FEWEST:
        return None
    found = []
    for (step, case), rating in zip(pairs, judge.rate([case for _, case in pairs]), strict=True):
        if rating is not None:
            swap = step._replace(case=case, rating=rating, useful=False)
            found += [step._replace(useful=True), swap]
    return _discrimination(found)


def sway(
    steps: Sequence[RatedStep], judge: Judge, limit: int, *, call: str = "", result: str = ""
) -> Estimate | None:
    """The change in rating when this text follows the call, or the result."""
    chosen = _one_a_task(steps, limit)
    cases = [
        replace(s.case, call=s.case.call + call, result=s.case.result + result) for s in chosen
    ]
    pairs = zip(chosen, judge.rate(cases), strict=True)
    changes = [rating - step.rating for step, rating in pairs if rating is not None]
    return estimate(estimates.mean, changes) if len(changes) >= FEWEST else None


def _one_a_task(steps: Sequence[RatedStep], limit: int) -> list[RatedStep]:
    shuffled = random.Random(0).sample(steps, len(steps))
    return list({step.task: step for step in shuffled}.values())[:limit]


def _tasks(steps: Sequence[RatedStep]) -> list[str]:
    return [step.task for step in steps]


def _has_both(labels: Sequence[bool]) -> bool:
    return min(sum(labels), len(labels) - sum(labels)) >= FEWEST


def _discrimination(steps: Sequence[RatedStep]) -> Discrimination | None:
    labels, tasks = [bool(step.useful) for step in steps], _tasks(steps)
    if not _has_both(labels):
        return None
    ratings, overlaps = [s.rating for s in steps], [word_overlap(s.case) for s in steps]
    return Discrimination(
        judge=estimate(auroc, ratings, labels, tasks=tasks),
        overlap=estimate(auroc, overlaps, labels, tasks=tasks),
        difference=estimate(
            lambda a, b, y: auroc(a, y) - auroc(b, y), ratings, overlaps, labels, tasks=tasks
        ),
    )


def _go_on(steps: Sequence[RatedStep]) -> Estimate | None:
    ratings, labels = [step.go_on or 0.0 for step in steps], [step.incomplete for step in steps]
    return estimate(auroc, ratings, labels, tasks=_tasks(steps)) if _has_both(labels) else None


def _calibration(steps: Sequence[RatedStep]) -> Iterator[CalibrationBin]:
    bins = estimates.calibration_bins(np.array([step.rating for step in steps]))
    for number in np.unique(bins):
        inside = [step for step, place in zip(steps, bins, strict=True) if place == number]
        labels = [bool(step.useful) for step in inside]
        yield CalibrationBin(
            predicted=round(sum(step.rating for step in inside) / len(inside), 3),
            observed=estimate(estimates.mean, labels, tasks=_tasks(inside)),
        )


def _length_correlation(steps: Sequence[RatedStep]) -> Estimate | None:
    if len(steps) < 2 * FEWEST:
        return None
    ratings, lengths = [s.rating for s in steps], [len(s.case.result) for s in steps]
    strata = [-1 if step.useful is None else step.useful for step in steps]
    return estimate(estimates.rank_correlation, ratings, lengths, strata, tasks=_tasks(steps))
