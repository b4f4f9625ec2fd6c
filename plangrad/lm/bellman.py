"""Values by bootstrapping: linear heads on frozen features, iterated to Bellman's fixed point.

Q is regressed on a step's reward plus the next state's V, and V on the Q of the actions taken
there. Only actions that are given get a value, so no maximum picks out an error of the fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

END = -1
"""Follows the last step of an episode that has ended."""
RIDGES = (1e-6, 1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0)
"""For features of unit variance. Recurring states bear the least, and unique ones need much."""
UNTESTED_RIDGE = 1e-2
HELD_OUT_EVERY = 5
MAX_SWEEPS = 2000
TOLERANCE = 1e-5
"""Sweeps end when no value moves by more than this share of the largest reward."""


class Transitions(NamedTuple):
    """Steps of episodes, each field [T]. States and actions are rows of their features."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    following: Tensor
    """The next state, or `END`. An episode that was cut off has one after its last step too."""
    counts: Tensor
    """How often the step was taken."""
    tasks: Tensor
    """A number for each task, counted from 0."""


class Choices(NamedTuple):
    """What a policy does: each field [C], with a weight for each action in a state."""

    states: Tensor
    actions: Tensor
    weights: Tensor


class Fit(NamedTuple):
    critic: Tensor
    """[2, F]: the weights of V and of Q, fitted on every task."""
    state_values: Tensor
    action_values: Tensor
    error: float | None
    """Q's root mean squared Bellman error on tasks left out of a fit. None with only one task."""
    explained: float | None
    """The share of the variance of Q's targets that it explains on those tasks."""


def fit_values(
    states: Tensor,
    actions: Tensor,
    transitions: Transitions,
    gamma: float,
    expectile: float = 0.5,
    choices: Choices | None = None,
) -> Fit:
    """From the features of states [S, F] and of actions [A, F], whose last column is 1.

    V is an expectile of Q over `choices`, or else over the logged actions. At 0.5 it is the mean,
    which evaluates that policy. Near 1 it is the best of the actions (IQL, Kostrikov et al. 2022).
    """
    problem = _Problem(states.double(), actions.double(), gamma, expectile, choices)
    held_out = transitions.tasks % HELD_OUT_EVERY == 1
    trial = _Trial(UNTESTED_RIDGE, UNTESTED_RIDGE, None, None)
    if held_out.any() and not held_out.all():
        trial = problem.best_ridges(_merged(transitions, ~held_out), _merged(transitions, held_out))
    everything = _merged(transitions, torch.ones_like(held_out))
    v, q = (head[:, 0] for head in problem.solve(everything, [trial.v_ridge], [trial.q_ridge]))
    values = (problem.states @ v).float(), (problem.actions @ q).float()
    return Fit(torch.stack([v, q]).float(), *values, trial.error, trial.explained)


class _Trial(NamedTuple):
    v_ridge: float
    q_ridge: float
    error: float | None
    explained: float | None


class _Problem(NamedTuple):
    states: Tensor
    actions: Tensor
    gamma: float
    expectile: float
    choices: Choices | None

    def best_ridges(self, seen: Transitions, unseen: Transitions) -> _Trial:
        """V gets a ridge of its own. With Q's, it would learn the one action of each unique state
        by heart, and leave no action an advantage."""
        errors, _, taken = self._test(seen, unseen, RIDGES)
        taken = taken[:, [int(errors.argmin())] * len(RIDGES)]
        v = _Regression(self.states, seen.states, seen.counts, RIDGES)(taken[seen.actions])
        gaps = taken[unseen.actions] - (self.states @ v)[unseen.states]
        v_ridge = RIDGES[int(_mean(gaps**2, unseen.counts).argmin())]
        errors, spreads, _ = self._test(seen, unseen, [v_ridge] * len(RIDGES))
        best = int(errors.argmin())
        explained = float(1 - errors[best] / spreads[best]) if spreads[best] > 1e-18 else 0.0
        return _Trial(v_ridge, RIDGES[best], float(errors[best].sqrt()), explained)

    def _test(
        self, seen: Transitions, unseen: Transitions, v_ridges: Sequence[float]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """By Q's ridge: its squared error [R], its targets' variance [R], and Q [A, R]."""
        v, q = self.solve(seen, v_ridges, RIDGES)
        targets = self.targets(unseen, self.states @ v, _bounds(seen, self.gamma))
        taken, counts = self.actions @ q, unseen.counts
        errors = _mean((targets - taken[unseen.actions]) ** 2, counts)
        return errors, _mean((targets - _mean(targets, counts)) ** 2, counts), taken

    def solve(
        self, steps: Transitions, v_ridges: Sequence[float], q_ridges: Sequence[float]
    ) -> tuple[Tensor, Tensor]:
        """The weights [F, R] of V and of Q, for each of R pairs of ridges."""
        choices = self.choices or Choices(steps.states, steps.actions, steps.counts)
        fit_q = _Regression(self.actions, steps.actions, steps.counts, q_ridges)
        fit_v = _Regression(self.states, choices.states, choices.weights, v_ridges)
        bounds, settled = _bounds(steps, self.gamma), TOLERANCE * steps.rewards.abs().max()
        values = self.states.new_zeros(len(self.states), len(v_ridges))
        for _ in range(MAX_SWEEPS):
            q = fit_q(self.targets(steps, values, bounds))
            now, taken = values[choices.states], (self.actions @ q)[choices.actions]
            v = fit_v(now + expectile_step(taken - now, self.expectile))
            before, values = values, self.states @ v
            if (values - before).abs().max() <= settled:
                break
        return v, q

    def targets(self, steps: Transitions, values: Tensor, bounds: tuple[float, float]) -> Tensor:
        """[T, R], from the states' values [S, R]."""
        to_come = values[steps.following].clamp(*bounds) * (steps.following != END)[:, None]
        return steps.rewards[:, None] + self.gamma * to_come


def expectile_step(gaps: Tensor, expectile: float) -> Tensor:
    """How far values should move towards samples that lie `gaps` above them.

    Least squares on the moved values lowers the expectile loss, and needs no new factorisation.
    """
    return gaps * torch.where(gaps > 0, expectile, 1 - expectile) / max(expectile, 1 - expectile)


class _Regression:
    """Weighted ridge regression on standardised features, factorised once for many targets."""

    def __init__(
        self, features: Tensor, rows: Tensor, weights: Tensor, ridges: Sequence[float]
    ) -> None:
        """Sample n has the features [N, F] of `rows[n]`, and `weights[n]`."""
        self._features, self._rows = features[:, :-1], rows
        self._weights = weights.double() / weights.sum()
        by_row = features.new_zeros(len(features)).index_add_(0, rows, self._weights)
        self._centre = by_row @ self._features
        centred = (self._features - self._centre).mul_(by_row.sqrt()[:, None])
        covariance = centred.T @ centred
        spread = covariance.diagonal().sqrt().clamp(min=1e-6)
        variances, axes = torch.linalg.eigh(covariance / spread / spread[:, None])
        self._axes: Tensor = axes / spread[:, None]
        self._shrunk: Tensor = variances[:, None] + features.new_tensor(ridges)

    def __call__(self, targets: Tensor) -> Tensor:
        """targets [rows, R] -> weights [F, R], of which the last row is the intercept."""
        mean = self._weights @ targets
        by_row = targets.new_zeros(len(self._features), targets.shape[1])
        by_row.index_add_(0, self._rows, self._weights[:, None] * (targets - mean))
        slopes = self._axes @ (self._axes.T @ (self._features.T @ by_row) / self._shrunk)
        return torch.cat([slopes, (mean - self._centre @ slopes)[None]])


def _bounds(steps: Transitions, gamma: float) -> tuple[float, float]:
    """No policy could earn less or more. Within them, an extrapolated value cannot run away."""
    horizon = 1 / max(1 - gamma, 1 / MAX_SWEEPS)
    ends = steps.following == END
    last, earlier = steps.rewards * ends, horizon * steps.rewards * ~ends
    low, high = (last.min(), earlier.min()), (last.max(), earlier.max())
    return sum(min(float(x), 0.0) for x in low), sum(max(float(x), 0.0) for x in high)


def _merged(steps: Transitions, chosen: Tensor) -> Transitions:
    """The `chosen` [T] steps, each distinct one once, whatever its task."""
    columns = torch.stack([column[chosen].double() for column in steps[:4]], 1)
    distinct, places = columns.unique(dim=0, return_inverse=True)
    counts = columns.new_zeros(len(distinct)).index_add_(0, places, steps.counts[chosen].double())
    states, actions, _, following = distinct.long().T
    return Transitions(states, actions, distinct[:, 2], following, counts, torch.zeros_like(states))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """values [T, R], weights [T] -> [R]."""
    return weights @ values / weights.sum()
