"""Checkpoints that have read the same logs, summed up and set against one another."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from plangrad.errors import UserError
from plangrad.eval.estimators import (
    Array,
    Estimate,
    fitted_values,
    importance_sampling,
    jackknife_shares,
    jackknifed,
)
from plangrad.eval.readings import Reading, read_readings
from plangrad.eval.runs import Output

Figure = dict[str, Any]
"""A `value`, and its 95% `interval`, which is null where too few tasks have a say."""
KINDS = ("good", "bad")
COVERAGE_SLACK = 0.1
"""The preferred method gives way to one that covers this much more."""
FEWEST_OF_A_KIND = 5
"""With fewer tasks, the jackknife would take those of the other kind for evidence."""


class Profile(NamedTuple):
    """All the figures of one checkpoint, for each row of the jackknife."""

    means: dict[str, Array]
    """NaN throughout with no episode of the kind, and after row 0 with too few for an interval."""
    estimates: dict[str, Estimate]
    """By method, the preferred one first."""


def profile(readings: Sequence[Reading], max_turns: int) -> Profile:
    shares, good = jackknife_shares(readings), _good(readings)

    def mean(column: Array, kind: Array) -> Array:
        with np.errstate(invalid="ignore"):
            rows: Array = shares @ (column * kind) / (shares @ kind)
        clusters = {item.cluster for item, counts in zip(readings, kind, strict=True) if counts}
        if len(clusters) < FEWEST_OF_A_KIND:
            rows[1:] = np.nan
        return rows

    def by_kind(values: Iterable[float]) -> list[Array]:
        column = np.fromiter(values, np.float64)
        return [mean(column, kind) for kind in (good, 1 - good)]

    means: dict[str, Array] = {}
    for name in ("agreement", "tool_agreement"):
        found = by_kind(fmean(getattr(step, name) for step in item.steps) for item in readings)
        means |= {f"{name}_{kind}": rows for kind, rows in zip(KINDS, found, strict=True)}
    of_good, of_bad = by_kind(map(_logprob_per_token, readings))
    estimates = {
        "importance": importance_sampling(readings, shares),
        "fitted": fitted_values(readings, shares, max_turns),
    }
    return Profile(means | {"margin": of_good - of_bad}, {k: v for k, v in estimates.items() if v})


def _good(readings: Sequence[Reading]) -> Array:
    """[E]: 1 for a right episode; where all are right or all wrong, for one above the mean."""
    correct = np.array([reading.correct for reading in readings], np.float64)
    outcomes = np.round([reading.outcome for reading in readings], 9)
    return (
        correct if np.ptp(correct) or not np.ptp(outcomes) else 1.0 * (outcomes > outcomes.mean())
    )


def _logprob_per_token(reading: Reading) -> float:
    return sum(step.logprob for step in reading.steps) / sum(step.tokens for step in reading.steps)


def estimates_of(
    outputs: Mapping[str, Output], pairs: Iterable[tuple[str, str]] | None = None
) -> dict[str, Any]:
    """On the episodes that all have read. `pairs` are baselines and candidates: all, by default."""
    read = {name: read_readings(output.folder) for name, output in outputs.items()}
    shared = set.intersection(*({reading.id for reading in found} for found in read.values()))
    if not shared:
        raise UserError("no logged episode has been read by all of these planners")
    read = {name: [item for item in found if item.id in shared] for name, found in read.items()}
    if len({tuple(item.outcome for item in found) for found in read.values()}) > 1:
        raise UserError("these planners' logs were graded differently; --config grades them alike")
    facts = {name: output.manifest.facts for name, output in outputs.items()}
    profiles = {name: profile(read[name], facts[name]["max_turns"]) for name in outputs}
    first = next(iter(outputs))
    readings, logs = read[first], facts[first]
    outcomes = np.array([reading.outcome for reading in readings])
    bounded = bool(outcomes.min() >= 0 and outcomes.max() <= 1)
    return {
        "episodes": len(readings),
        "tasks": len({reading.task for reading in readings}),
        "good": int(_good(readings).sum()),
        "ungraded": logs["ungraded"],
        "too_long": logs["too_long"] + logs["episodes"] - len(readings),
        "temperature": logs["temperature"],
        "logged_outcome": _figure(jackknife_shares(readings) @ outcomes, bounded),
        "planners": [
            {"name": name, "trained_on": facts[name]["trained_on"], **standing(found, bounded)}
            for name, found in profiles.items()
        ],
        "comparisons": [
            {"baseline": before, "candidate": after, **against(profiles[before], profiles[after])}
            for before, after in (combinations(outputs, 2) if pairs is None else pairs)
        ],
    }


def standing(found: Profile, bounded: bool = False) -> dict[str, Any]:
    """`bounded` says that outcomes are from 0 to 1."""
    means = {name: _figure(mean, name != "margin") for name, mean in found.means.items()}
    return means | _by_method(found.estimates, bounded)


def against(before: Profile, after: Profile) -> dict[str, Any]:
    """The verdict needs one method that covers both checkpoints, and an interval without zero."""
    changes = {
        method: estimate.less(before.estimates[method])
        for method, estimate in after.estimates.items()
        if method in before.estimates
    }
    figures = _by_method(changes, bounded=False)
    low, high = figures["estimate"]["interval"] if figures["estimate"] else (0, 0)
    verdict = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
    margin = _figure(after.means["margin"] - before.means["margin"], bounded=False)
    return {"margin": margin, **figures, "verdict": verdict, "passes_gate": verdict == "better"}


def _by_method(estimates: Mapping[str, Estimate], bounded: bool) -> dict[str, Any]:
    """An estimate that the logs do not cover is null, so that no script takes it for a result."""
    methods: dict[str, Any] = {
        method: {
            "estimate": _with_interval(found.value, found.interval(), bounded)
            if found.is_covered
            else None,
            "coverage": found.coverage,
            "effective_tasks": found.tasks,
        }
        for method, found in estimates.items()
    }
    covered = {name: found["coverage"] for name, found in methods.items() if found["estimate"]}
    enough = max(covered.values(), default=0.0) - COVERAGE_SLACK
    method = next((name for name, coverage in covered.items() if coverage >= enough), None)
    chosen = methods[method] if method else max(methods.values(), key=lambda m: m["coverage"])
    return {"method": method, **chosen, "by_method": methods}


def _figure(rows: Array, bounded: bool) -> Figure | None:
    if np.isnan(rows[0]):
        return None
    if len(rows) < 3 or np.isnan(rows).any():
        return {"value": float(rows[0]), "interval": None}
    return _with_interval(rows, jackknifed(rows), bounded)


def _with_interval(rows: Array, interval: tuple[float, float], bounded: bool) -> Figure:
    ends = np.clip(interval, 0.0, 1.0).tolist() if bounded else list(interval)
    return {"value": float(rows[0]), "interval": ends}
