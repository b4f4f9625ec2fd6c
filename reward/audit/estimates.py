"""The audit's statistics. Intervals come from resampling whole tasks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plangrad.reward.audit.result import Estimate

Array = NDArray[Any]
RESAMPLES = 1000
CALIBRATION_BINS = 5


def estimate(
    statistic: Callable[..., float], *columns: Sequence[float], tasks: Sequence[str] | None = None
) -> Estimate:
    """The percentile bootstrap of a function of columns. With no `tasks`, each row is one."""
    arrays = [np.asarray(column, dtype=np.float64) for column in columns]
    count = len(arrays[0])
    _, task_of = np.unique(np.arange(count) if tasks is None else tasks, return_inverse=True)
    size, generator = int(task_of.max()) + 1, np.random.default_rng(0)
    values = []
    for _ in range(RESAMPLES):
        copies = np.bincount(generator.integers(size, size=size), minlength=size)
        rows = np.repeat(np.arange(count), copies[task_of])
        values.append(statistic(*(array[rows] for array in arrays)))
    found = (statistic(*arrays), *np.quantile(values, [0.025, 0.975]))
    value, low, high = (round(float(number), 6) + 0.0 for number in found)
    return Estimate(value=value, low=low, high=high, count=count)


def mean(values: Array) -> float:
    return float(values.mean())


def auroc(scores: Array, labels: Array) -> float:
    """The chance that a positive scores above a negative; a tie, or no pair at all, is a half."""
    positives, negatives = int(labels.sum()), int((1 - labels).sum())
    if not positives or not negatives:
        return 0.5
    wins = _ranks(scores)[labels > 0].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def calibration_bins(ratings: Array) -> Array:
    bins: Array = np.minimum(ratings * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return bins


def calibration_error(ratings: Array, labels: Array) -> float:
    """The gap between rating and share of positives, averaged over equal bins by their size."""
    gaps = np.bincount(calibration_bins(ratings), weights=ratings - labels)
    return float(np.abs(gaps).sum() / len(ratings))


def rank_correlation(first: Array, second: Array, strata: Array) -> float:
    """Spearman's, less what the strata explain: a useful result may well be a longer one."""
    left, right = _ranks(first), _ranks(second)
    for stratum in np.unique(strata):
        for ranks in (left, right):
            ranks[strata == stratum] -= ranks[strata == stratum].mean()
    scale = np.linalg.norm(left) * np.linalg.norm(right)
    return float(left @ right / scale) if scale else 0.0


def _ranks(values: Array) -> Array:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (counts.cumsum() - (counts - 1) / 2)[place]
    return ranks
