"""A checkpoint's mean outcome, from episodes that another agent played.

Each estimator is worked out once for each row of `shares` [R, E], which weighs the E episodes.
Row 0 has them all, and each later row leaves out some clusters, for a jackknife. Two checkpoints
that read the same episodes have the same rows, so their difference is paired.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from plangrad.eval.readings import Reading
from plangrad.eval.statistics import mean_interval
from plangrad.files import digest

Array = NDArray[np.float64]
Places = NDArray[np.intp]
MOST_FOLDS = 100
LEAST_COVERAGE, FEWEST_TASKS = 0.5, 10
_LARGEST_LOG_WEIGHT = 300.0  # Its square is still finite.


class Estimate(NamedTuple):
    """Each array is [R]."""

    value: Array
    lowest: Array
    """If all that the logs do not show turned out as badly as it can."""
    highest: Array
    coverage: float
    """The share of the checkpoint's own episodes that the logs show from start to end."""
    tasks: float
    """How many independent tasks it rests on."""

    @property
    def is_covered(self) -> bool:
        return self.coverage >= LEAST_COVERAGE and round(self.tasks) >= FEWEST_TASKS

    def interval(self) -> tuple[float, float]:
        """At 95%. It allows for the sample of tasks, and for all that the logs do not show."""
        return jackknifed(self.lowest)[0], jackknifed(self.highest)[1]

    def less(self, other: Self) -> "Estimate":
        return Estimate(
            self.value - other.value,
            self.lowest - other.highest,
            self.highest - other.lowest,
            min(self.coverage, other.coverage),
            min(self.tasks, other.tasks),
        )


def jackknife_shares(readings: Sequence[Reading]) -> Array:
    """[R, E]. Each task counts once, however many attempts it has, and each row adds up to 1."""
    attempts = Counter(reading.task for reading in readings)
    clusters = sorted({reading.cluster for reading in readings}, key=digest)
    fold_of = {cluster: place % MOST_FOLDS for place, cluster in enumerate(clusters)}
    folds = np.array([fold_of[reading.cluster] for reading in readings])
    left_out = np.arange(-1, folds.max() + 1 if folds.any() else 0)
    kept = (folds != left_out[:, None]) / np.array([attempts[item.task] for item in readings])
    shares: Array = kept / kept.sum(1, keepdims=True)
    return shares


def jackknifed(figure: Array) -> tuple[float, float]:
    """The 95% interval of a figure [R], with R above 2."""
    whole, without = float(figure[0]), figure[1:]
    # Rounded, so that rounding errors do not pass for the spread between tasks.
    spread = mean_interval(np.round((len(without) - 1) * (whole - without), 9).tolist())
    margin = spread.high - spread.value
    return whole - margin, whole + margin


def outcome_range(outcomes: Sequence[float]) -> tuple[float, float]:
    """Logs that hold only successes do not show that nothing can fail."""
    low, high = min(outcomes), max(outcomes)
    return (0.0, 1.0) if low >= 0 and high <= 1 else (min(low, 0.0), max(high, 0.0))


def importance_sampling(readings: Sequence[Reading], shares: Array) -> Estimate | None:
    """Weighted importance sampling. None unless every step has the logged agent's log-probs.

    The weights average 1 where the logs hold all that the checkpoint does. What they fall short
    by is the share of its episodes that the logs lack.
    """
    if any(step.log_weight is None for reading in readings for step in reading.steps):
        return None
    logs = np.array([sum(step.log_weight or 0.0 for step in item.steps) for item in readings])
    outcomes = np.array([reading.outcome for reading in readings])
    weights = shares * np.exp(logs.clip(-_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT))
    value = weights @ outcomes / weights.sum(1)
    coverage = weights.sum(1).clip(max=1.0)
    lowest, highest = (
        coverage * value + (1 - coverage) * end for end in outcome_range(outcomes.tolist())
    )
    return Estimate(value, lowest, highest, float(coverage[0]), _effective(readings, weights[0]))


def _effective(readings: Sequence[Reading], weights: Array) -> float:
    """Kish's effective number of clusters, from the episodes' weights [E]."""
    cluster_of = np.unique([reading.cluster for reading in readings], return_inverse=True)[1]
    by_cluster = np.bincount(cluster_of, weights / weights.sum())
    return float(1 / np.sum(by_cluster**2))


@dataclass(frozen=True)
class LoggedProcess:
    """The logged steps as one process, in which episodes meet wherever they share a state.

    It has S states, P pairs of a state and an action, T steps and E episodes.
    """

    states: list[str]
    pairs: list[tuple[str, str]]
    state_of: Places
    """[P]"""
    policy: Array
    """[P]: the checkpoint's chance of each pair's action."""
    pair: Places
    """[T]"""
    episode: Places
    """[T]"""
    after: Places
    """[T]: the next state, or S where the episode ends."""
    rewards: Array
    """[T]"""
    starts: Places
    """[E]"""
    to_go: tuple[float, float]
    """The least and the most that the rest of an episode can earn."""
    horizon: int

    @classmethod
    def of(cls, readings: Sequence[Reading], max_turns: int) -> Self:
        steps = [step for reading in readings for step in reading.steps]
        policy = {(step.state, step.action): step.agreement for step in steps}
        states = {state: n for n, state in enumerate(dict.fromkeys(s.state for s in steps))}
        pairs = {pair: n for n, pair in enumerate(policy)}
        after = [
            states.get(state or "", len(states))
            for reading in readings
            for state in (*(step.state for step in reading.steps[1:]), reading.cut_off_in)
        ]
        to_go = (accumulate(step.reward for step in reversed(item.steps)) for item in readings)
        return cls(
            states=list(states),
            pairs=list(pairs),
            state_of=np.array([states[state] for state, _ in pairs]),
            policy=np.array(list(policy.values())),
            pair=np.array([pairs[step.state, step.action] for step in steps]),
            episode=np.array([n for n, reading in enumerate(readings) for _ in reading.steps]),
            after=np.array(after),
            rewards=np.array([step.reward for step in steps]),
            starts=np.array([states[reading.steps[0].state] for reading in readings]),
            to_go=outcome_range([value for values in to_go for value in values]),
            horizon=max(max_turns, *(len(reading.steps) for reading in readings)),
        )

    def by_state(self, places: Places, amounts: Array) -> Array:
        """[S]: the sum of the amounts at each state."""
        return np.bincount(places, amounts, len(self.states) + 1)[:-1].astype(np.float64)

    def follow(self, shares: Array) -> tuple[float, Array]:
        """From shares [E]: what the checkpoint earns within the logs, and where it leaves them [S].

        It leaves them by an action that they do not have in that state.
        """
        weights = shares[self.episode]
        totals = np.bincount(self.pair, weights)
        given_pair = weights / np.where(totals > 0, totals, 1.0)[self.pair]
        leaving = (1 - self.by_state(self.state_of, self.policy * (totals > 0))).clip(min=0.0)
        before, taken = self.state_of[self.pair], self.policy[self.pair] * given_pair
        here, visits = self.by_state(self.starts, shares), np.zeros(len(self.states))
        for _ in range(self.horizon):
            visits += here
            here = self.by_state(self.after, here[before] * taken)
            if not here.any():
                break
        return float(visits[before] * taken @ self.rewards), visits * leaving


def fitted_values(readings: Sequence[Reading], shares: Array, max_turns: int) -> Estimate:
    """Follow the checkpoint through the logs, and take the fitted value where it leaves them.

    Logs cannot show how good a fit is on actions that they lack, so the bounds do not use it.
    """
    process = LoggedProcess.of(readings, max_turns)
    stored = {step.state: step.fitted for reading in readings for step in reading.steps}
    fitted = np.array([stored[state] for state in process.states])
    rows = [(earned, left.sum(), left @ fitted) for earned, left in map(process.follow, shares)]
    earned, left, guessed = np.array(rows).T
    lowest, highest = (earned + left * end for end in process.to_go)
    coverage = max(0.0, 1 - float(left[0]))
    return Estimate(earned + guessed, lowest, highest, coverage, _effective(readings, shares[0]))
