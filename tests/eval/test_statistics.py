from itertools import product

import numpy as np
import pytest
from scipy import stats

from plangrad.eval.statistics import Interval, accuracy_interval, exact_p_value, paired_difference

QUERIES = 50


def outcomes(right: int, total: int = QUERIES) -> list[bool]:
    return [True] * right + [False] * (total - right)


def coverage(intervals: list[Interval], truth: float) -> float:
    return np.mean([interval.low <= truth <= interval.high for interval in intervals])


def test_accuracy_has_wilsons_interval():
    expected = stats.binomtest(30, QUERIES).proportion_ci(method="wilson")
    interval = accuracy_interval(outcomes(30))
    assert (interval.value, interval.low, interval.high) == pytest.approx((0.6, *expected))


def test_at_50_queries_every_accuracy_is_covered_within_30_points():
    counts = np.arange(QUERIES + 1)
    intervals = [accuracy_interval(outcomes(right)) for right in counts]
    assert all(0 <= each.low <= each.value <= each.high <= 1 for each in intervals)
    assert max(each.high - each.low for each in intervals) <= 0.30
    for truth in np.linspace(0, 1, 501):
        covered = [each.low <= truth <= each.high for each in intervals]
        assert stats.binom.pmf(counts, QUERIES, truth) @ covered >= 0.93


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (0.02, 0), (0.1, 0.1), (0.2, 0.05), (0.5, 0.2)])
def test_at_50_queries_the_difference_is_covered(won, lost):
    draws = np.random.default_rng(0).random((2000, QUERIES))
    intervals = [paired_difference(draw > 1 - lost, draw < won) for draw in draws]
    assert coverage(intervals, won - lost) >= 0.93
    if won + lost <= 0.25:  # With more changes no honest interval is this narrow.
        assert np.mean([each.high - each.low for each in intervals]) <= 0.30


def test_only_clustered_intervals_cover_when_templates_are_correlated():
    rng = np.random.default_rng(0)
    template_of = np.repeat(np.arange(10), 5)
    templates = [str(number) for number in template_of]

    def attempt(accuracy: float) -> np.ndarray:
        ease = rng.beta(accuracy, 1 - accuracy, size=10)  # A correlation of 0.5 within a template.
        return rng.random(QUERIES) < ease[template_of]

    runs = [(attempt(0.4), attempt(0.6)) for _ in range(1000)]
    assert coverage([accuracy_interval(after, templates) for _, after in runs], 0.6) >= 0.93
    assert coverage([paired_difference(*run, templates) for run in runs], 0.2) >= 0.93
    assert coverage([accuracy_interval(after) for _, after in runs], 0.6) < 0.85
    assert coverage([paired_difference(*run) for run in runs], 0.2) < 0.85


def test_clusters_of_one_change_nothing():
    labels = [str(number) for number in range(QUERIES)]
    assert accuracy_interval(outcomes(30), labels) == accuracy_interval(outcomes(30))


def test_copies_of_a_task_add_no_confidence():
    copied = accuracy_interval([True] * 20 + [False] * 20, ["a"] * 20 + ["b"] * 20)
    assert copied == accuracy_interval([True, False])
    assert accuracy_interval([True] * 20, ["a"] * 20) == accuracy_interval([True])


def test_no_change_is_not_certainty():
    interval = paired_difference(outcomes(30), outcomes(30))
    assert interval.value == 0
    assert -interval.low == interval.high > 0.05


@pytest.mark.parametrize("total", [1, 2, 5, QUERIES])
def test_the_difference_is_after_less_before_and_stays_in_range(total):
    gain = paired_difference(outcomes(0, total), outcomes(total, total))
    assert gain.low < gain.value == gain.high == 1
    assert paired_difference(outcomes(total, total), outcomes(0, total)) == Interval(
        -1, -1, -gain.low
    )


def test_no_tasks_rule_nothing_out():
    assert accuracy_interval([]) == Interval(0, 0, 1)
    assert paired_difference([], []) == Interval(0, -1, 1)


def test_the_exact_test_counts_only_tasks_that_changed():
    assert exact_p_value(outcomes(20), outcomes(26)) == pytest.approx(2 / 2**6)
    assert exact_p_value([True] + [False] * 9, [False] + [True] * 9) == pytest.approx(22 / 2**10)
    assert exact_p_value(outcomes(20), outcomes(20)) == 1


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="shorter"):
        paired_difference([True, False], [True])
    with pytest.raises(ValueError, match="1 cluster labels for 2 tasks"):
        accuracy_interval([True, False], ["a"])


@pytest.mark.parametrize(("queries", "count"), [(50, 5), (200, 10)])
@pytest.mark.parametrize("correlation", [0.5, 0.8])
def test_a_few_templates_that_are_mostly_right_are_covered(queries, count, correlation):
    rng, template_of = np.random.default_rng(0), np.arange(queries) % count
    weight, templates = 1 / correlation - 1, [str(number) for number in template_of]
    eases = rng.beta(0.9 * weight, 0.1 * weight, size=(500, count))
    runs = rng.random((500, queries)) < eases[:, template_of]
    assert coverage([accuracy_interval(run, templates) for run in runs], 0.9) >= 0.93


def test_the_exact_test_swaps_whole_templates_and_takes_shares():
    templates = [str(number // 5) for number in range(15)]
    assert exact_p_value([False] * 15, [True] * 15, templates) == 2 / 2**3
    changes = np.array([0.25, -0.5, 1, 0.75, 0.25, -0.25, 1 / 3])
    signs = np.array(list(product((-1, 1), repeat=len(changes))))
    expected = np.mean(np.abs(signs @ changes) >= changes.sum() - 1e-9)
    assert exact_p_value(np.zeros(len(changes)), changes) == pytest.approx(expected)
