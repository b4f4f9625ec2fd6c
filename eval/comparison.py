"""Whether one planner is better than another, from their evaluations on the same tasks."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from plangrad.errors import UserError
from plangrad.eval.statistics import (
    Interval,
    accuracy_interval,
    across_seeds,
    mean_interval,
    pass_at,
)
from plangrad.eval.summary import Evaluation, Graded, Measure, change
from plangrad.records import Task

Conclusion = Literal["better", "worse", "cannot tell"]
Seeds = Sequence[Mapping[str, float]]
"""For each seed, the outcome of each task."""
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Contender:
    name: str
    seeds: Sequence[Evaluation]

    def outcomes(self, k: int, measure: Measure = "accuracy") -> list[dict[str, float]]:
        """For each seed, pass@k or the mean score by task."""
        return [
            {
                item.task.id: item.score
                if measure == "score"
                else pass_at(k, item.right, item.tries)
                for item in seed.graded
                if item.tries >= k
            }
            for seed in self.seeds
        ]


def verdict(figures: Mapping[str, Any]) -> Conclusion:
    """The interval and the exact test must both rule out that nothing changed."""
    low, high = figures["interval"]
    if figures["p_value"] > SIGNIFICANCE or low <= 0 <= high:
        return "cannot tell"
    return "better" if low > 0 else "worse"


def compare(contenders: Sequence[Contender], k: int = 1) -> dict[str, Any]:
    """Each contender against the first, on the tasks that all of them have graded.

    Where an environment's outcomes say more than right or wrong, their mean is what is compared.
    """
    has_scores = any(seed.has_scores for contender in contenders for seed in contender.seeds)
    measure: Measure = "score" if has_scores and k == 1 else "accuracy"
    outcomes = [contender.outcomes(k, measure) for contender in contenders]
    everyone = [seed for seeds in outcomes for seed in seeds]
    shared = [
        item
        for item in contenders[0].seeds[0].graded
        if all(item.task.id in seed for seed in everyone)
    ]
    if not shared:
        raise UserError("no query has been graded for all of these planners")
    return {
        "k": k,
        "measure": measure,
        "queries": len(shared),
        "left_out": len({task for seed in everyone for task in seed}) - len(shared),
        "planners": [_standing(contender, k, shared) for contender in contenders],
        "comparisons": [
            {"baseline": contenders[0].name, "candidate": contender.name}
            | _against(outcomes[0], seeds, shared, measure)
            | {"still_wrong": _never_right([*contenders[0].seeds, *contender.seeds], shared)}
            for contender, seeds in zip(contenders[1:], outcomes[1:], strict=True)
        ],
    }


def _named(task: Task) -> str:
    """An environment's task may have no query, and be known by its columns."""
    return task.query or ", ".join(f"{name}: {value}" for name, value in task.info.items())


def _never_right(seeds: Sequence[Evaluation], items: Sequence[Graded]) -> list[dict[str, str]]:
    solved = {item.task.id for seed in seeds for item in seed.graded if item.right}
    tasks = (item.task for item in items if item.task.id not in solved)
    return [{"id": task.id, "query": _named(task), "family": task.family} for task in tasks]


def _by_task(seeds: Seeds, items: Sequence[Graded]) -> list[float]:
    return [fmean([seed[item.task.id] for seed in seeds]) for item in items]


def _by_seed(seeds: Seeds, items: Sequence[Graded]) -> list[float]:
    return [fmean([seed[item.task.id] for item in items]) for seed in seeds]


def _standing(contender: Contender, k: int, items: Sequence[Graded]) -> dict[str, Any]:
    seeds, scores = contender.outcomes(k), contender.outcomes(k, "score")
    clusters = [item.cluster for item in items]
    interval = accuracy_interval(_by_task(seeds, items), clusters)
    interval = across_seeds(interval, _by_seed(seeds, items))
    score = interval = Interval(interval.value, max(0.0, interval.low), interval.high)
    if any(seed.has_scores for seed in contender.seeds):
        score = mean_interval(_by_task(scores, items), clusters)
        score = across_seeds(score, _by_seed(scores, items), bound=math.inf)
    costs = [seed.behaviour for seed in contender.seeds]
    return {
        "name": contender.name,
        "accuracy": interval.value,
        "interval": [interval.low, interval.high],
        "score": score.value,
        "score_interval": [score.low, score.high],
        "by_seed": _by_seed(seeds, items),
        "trained_on": max(seed.trained_on for seed in contender.seeds),
        **{name: fmean([cost[name] for cost in costs]) for name in ("turns", "tokens")},
    }


def _change(
    before: Seeds, after: Seeds, items: Sequence[Graded], measure: Measure
) -> dict[str, Any]:
    clusters = [item.cluster for item in items]
    figures = change(_by_task(before, items), _by_task(after, items), clusters, measure)
    interval = Interval(figures["difference"], *figures["interval"])
    bound = math.inf if measure == "score" else 1.0
    interval = across_seeds(interval, _by_seed(before, items), _by_seed(after, items), bound=bound)
    figures["interval"] = [interval.low, interval.high]
    return figures | {"verdict": verdict(figures)}


def _against(
    before: Seeds, after: Seeds, items: Sequence[Graded], measure: Measure
) -> dict[str, Any]:
    families = defaultdict(list)
    for item in items:
        families[item.task.family].append(item)
    by_family = {
        name: _change(before, after, part, measure) for name, part in sorted(families.items())
    }
    regressed = [name for name, figures in by_family.items() if figures["verdict"] == "worse"]
    overall = _change(before, after, items, measure)
    changed = [
        {"id": item.task.id, "query": _named(item.task), "before": then, "after": now}
        for item, then, now in zip(
            items, _by_task(before, items), _by_task(after, items), strict=True
        )
        if then != now
    ]
    return overall | {
        "by_family": by_family,
        "regressed": regressed,
        "passes_gate": overall["verdict"] == "better" and not regressed,
        "changed": changed,
    }
