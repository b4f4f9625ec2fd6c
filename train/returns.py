"""Which differences between returns are worth learning from.

What an episode earned always counts. Our own costs are lowest for an episode that gives up at
once, so they are trusted only beside a success.
"""

import math
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

from plangrad.train.trajectories import Trajectory


def is_flat(values: Sequence[float], min_spread: float = 0.0) -> bool:
    """They differ by rounding alone, or by less than `min_spread`."""
    low, high = min(values), max(values)
    return math.isclose(low, high, abs_tol=1e-12) or high - low < min_spread


def levelled(rivals: Sequence[Trajectory]) -> list[Trajectory]:
    """The same episodes, with no way left for a failure to gain by being cheap.

    Each failure pays for the steps of the costliest success in place of its own. Where nothing
    succeeded, no episode pays any cost.
    """
    successes = [item.step_costs for item in rivals if item.correct]
    step_costs = min(successes, default=0.0)

    def recharged(failure: Trajectory) -> Trajectory:
        escalation = failure.escalation if successes else 0.0
        steps = tuple(
            step.model_copy(update={"reward": step.reward - step.cost, "cost": 0.0})
            for step in failure.steps
        )
        total = failure.earned + step_costs + escalation
        costs = {"step_costs": step_costs, "escalation": escalation}
        return failure.model_copy(update={"total": total, "steps": steps, **costs})

    return [item if item.correct else recharged(item) for item in rivals]


def without_dead_ends(group: Sequence[Trajectory]) -> tuple[Trajectory, ...]:
    """Each episode, as far as the step at which it left the paths of the better ones.

    Beyond that step every way on did badly, so a good action there would only share the blame.
    Returns are unchanged: the rewards of the steps that go become part of `final_reward`.
    """
    fair = levelled(group)
    mean = fmean(item.total for item in fair)
    promising = {step.state for item in fair if item.total > mean for step in item.steps}

    def shortened(trajectory: Trajectory) -> Trajectory:
        first, *later = trajectory.steps
        kept = takewhile(lambda step: step.state in promising, later)
        return trajectory.model_copy(update={"steps": (first, *kept)})

    return tuple(map(shortened, group))


def step_rewards(trajectory: Trajectory) -> list[float]:
    """[S], adding up to the return."""
    *earlier, last = (step.reward for step in trajectory.steps)
    return [*earlier, last + trajectory.final_reward]


def returns_to_go(trajectory: Trajectory, gamma: float = 1.0) -> list[float]:
    """[S]: the discounted return from each step on."""
    return discounted_sums(step_rewards(trajectory), gamma)


def discounts_to_end(trajectory: Trajectory, gamma: float) -> list[float]:
    """[S]: what a value after the last step counts for, seen from each step."""
    return [gamma**left for left in range(len(trajectory.steps), 0, -1)]


def costs_to_go(trajectory: Trajectory) -> list[float]:
    """[S]: the part of the return from each step on that is our own costs."""
    costs = [step.cost for step in trajectory.steps]
    return [to_go + trajectory.costs - sum(costs) for to_go in discounted_sums(costs, 1.0)]


def discounted_sums(terms: Sequence[float], discount: float) -> list[float]:
    """terms [S] -> [S], where entry t is the sum over k of discount^k × terms[t + k]."""
    sums = [0.0]
    for term in reversed(terms):
        sums.append(term + discount * sums[-1])
    return sums[:0:-1]
