"""Evaluation episodes, summed up as accuracies and paired differences with their intervals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from plangrad.eval.metrics import Means
from plangrad.eval.statistics import accuracy_interval, exact_p_value, paired_difference
from plangrad.manifest import FORMAT_VERSION
from plangrad.records import Episode, Task
from plangrad.reward.outcome import solved


class Graded(NamedTuple):
    task: Task
    correct: bool

    @property
    def cluster(self) -> str:
        return self.task.template or f"task {self.task.id}"


@dataclass(frozen=True)
class Evaluation:
    """One checkpoint on one set of tasks. Errors and tasks with no gold are not in `graded`."""

    graded: Sequence[Graded]
    errors: int
    ungraded: int
    behaviour: Mapping[str, float]

    def figures(self) -> dict[str, Any]:
        return {
            **_accuracy(self.graded),
            "errors": self.errors,
            "ungraded": self.ungraded,
            **self.behaviour,
            "by_family": self._by("family"),
            "by_wording": self._by("wording"),
        }

    def _by(self, attribute: str) -> dict[str, Any]:
        parts = defaultdict(list)
        for item in self.graded:
            if name := getattr(item.task, attribute):
                parts[name].append(item)
        return {name: _accuracy(items) for name, items in sorted(parts.items())}


def evaluate(episodes: Iterable[Episode]) -> Evaluation:
    graded, errors, ungraded, means = [], 0, 0, Means()
    for episode in episodes:
        if episode.ending == "outage":
            errors += 1
            continue
        means.add_behaviour(episode)
        if (correct := solved(episode)) is None:
            ungraded += 1
        else:
            graded.append(Graded(episode.task, correct))
    return Evaluation(graded, errors, ungraded, means.result())


def _accuracy(graded: Sequence[Graded]) -> dict[str, Any]:
    correct = [item.correct for item in graded]
    interval = accuracy_interval(correct, [item.cluster for item in graded])
    return {
        "correct": sum(correct),
        "total": len(correct),
        "accuracy": interval.value,
        "interval": [interval.low, interval.high],
    }


def difference(before: Evaluation, after: Evaluation) -> dict[str, Any]:
    """On the tasks that both have graded."""
    earlier = {item.task.id: item.correct for item in before.graded}
    shared = [item for item in after.graded if item.task.id in earlier]
    old, new = [earlier[item.task.id] for item in shared], [item.correct for item in shared]
    interval = paired_difference(old, new, [item.cluster for item in shared])
    return {
        "difference": interval.value,
        "interval": [interval.low, interval.high],
        "p_value": exact_p_value(old, new),
        "won": sum(now > then for then, now in zip(old, new, strict=True)),
        "lost": sum(now < then for then, now in zip(old, new, strict=True)),
    }


def summarise(evaluations: Mapping[str, Mapping[str, Evaluation]]) -> dict[str, Any]:
    """`evaluations` is keyed by checkpoint, earliest first, and then by set of tasks."""
    summary: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name, by_set in evaluations.items():
        summary[name] = {split: evaluation.figures() for split, evaluation in by_set.items()}
    summary["differences"] = {
        f"{after} - {before}": {
            split: difference(evaluations[before][split], evaluation)
            for split, evaluation in evaluations[after].items()
            if split in evaluations[before]
        }
        for before, after in combinations(evaluations, 2)
    }
    return summary
