"""How sure an accuracy is, and a change in accuracy. Every interval is two-sided at 95%."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

_QUANTILE = 0.975
_Z = float(stats.norm.ppf(_QUANTILE))


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def accuracy_interval(correct: Sequence[bool], clusters: Sequence[str] | None = None) -> Interval:
    """The share that is correct, with Wilson's interval.

    `clusters` labels each task. Tasks with one label may be right or wrong together, and count
    for less. With no tasks the value is 0 and the interval rules out nothing.
    """
    if len(correct) == 0:
        return Interval(0.0, 0.0, 1.0)
    outcomes = np.asarray(correct, dtype=np.float64)
    accuracy = float(outcomes.mean())
    size = _effective_size(outcomes, clusters)
    return Interval(accuracy, _wilson_low(accuracy, size), 1 - _wilson_low(1 - accuracy, size))


def paired_difference(
    before: Sequence[bool], after: Sequence[bool], clusters: Sequence[str] | None = None
) -> Interval:
    """Accuracy after less accuracy before on the same tasks, with Bonett and Price's interval."""
    changes = _changes(before, after)
    if len(changes) == 0:
        return Interval(0.0, -1.0, 1.0)
    size = _effective_size(changes, clusters)
    # One imagined win and one loss keep the interval open when few tasks changed, or none.
    won = (float(np.mean(changes > 0)) * size + 1) / (size + 2)
    lost = (float(np.mean(changes < 0)) * size + 1) / (size + 2)
    margin = _Z * math.sqrt((won + lost - (won - lost) ** 2) / (size + 2))
    low, high = won - lost - margin, won - lost + margin
    return Interval(float(changes.mean()), max(-1.0, low), min(1.0, high))


def exact_p_value(before: Sequence[bool], after: Sequence[bool]) -> float:
    """McNemar's exact two-sided test. It takes the tasks to be independent."""
    changes = _changes(before, after)
    changed = int(np.count_nonzero(changes))
    if changed == 0:
        return 1.0
    return float(stats.binomtest(int(np.sum(changes > 0)), changed).pvalue)


def _wilson_low(share: float, size: float) -> float:
    count = share * size
    if count == 0:
        return 0.0
    low = (count + _Z**2 / 2 - _Z * math.sqrt(count * (1 - share) + _Z**2 / 4)) / (size + _Z**2)
    if count < 3.5:
        # Wilson's bound is too high for a rare event (coverage dips to 86%); Poisson's is not.
        return min(low, float(stats.gamma.ppf(0.05, count)) / size)
    return low


def _changes(before: Sequence[bool], after: Sequence[bool]) -> NDArray[np.float64]:
    return np.array([int(b) - int(a) for a, b in zip(before, after, strict=True)], dtype=np.float64)


def _effective_size(values: NDArray[np.float64], clusters: Sequence[str] | None) -> float:
    """How many independent tasks would pin the mean down as well as these do."""
    size = len(values)
    if clusters is None:
        return size
    if len(clusters) != size:
        raise ValueError(f"{len(clusters)} cluster labels for {size} tasks")
    _, cluster_of, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    count = len(sizes)
    # The worst case is that each cluster stands or falls as one. Assume it where the data cannot
    # say otherwise.
    worst_case = size**2 / float(np.sum(sizes**2))
    if count == 1 or np.ptp(values) == 0:
        return worst_case
    # Leave out one cluster at a time: unlike the sandwich estimate, this is not too low when
    # one cluster is much larger than the others.
    means_without = (values.sum() - np.bincount(cluster_of, weights=values)) / (size - sizes)
    clustered_variance = (count - 1) / count * np.sum((means_without - values.mean()) ** 2)
    design_effect = max(1.0, clustered_variance / (values.var(ddof=1) / size))
    # A variance from a few clusters is itself uncertain, and more so if their sizes differ.
    t_ratio = stats.t.ppf(_QUANTILE, max(1, worst_case - 1)) / stats.t.ppf(_QUANTILE, size - 1)
    return max(worst_case, float(size / design_effect / t_ratio**2))
