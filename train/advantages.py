"""Advantage functions. Each takes one task's trajectories, and gives a number for every step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean, pstdev

from plangrad.config import TrainConfig
from plangrad.train.returns import (
    costs_to_go,
    discounted_sums,
    is_flat,
    levelled,
    returns_to_go,
    step_rewards,
)
from plangrad.train.trajectories import Trajectory

AdvantageFunction = Callable[[Sequence[Trajectory], TrainConfig], Sequence[Sequence[float]]]

# The most that steps cost by default. Dividing a difference in costs by less would turn the
# judge's noise into a full-sized lesson.
COST_SCALE = 0.25


def normalised(
    values: Sequence[float], costs: Sequence[float], min_spread: float = 0.0, divide: bool = True
) -> list[float]:
    """values [N] less their mean, over their standard deviation; exact zeros if they are flat.

    costs [N] is the part of each value that is our own costs.
    """
    if is_flat(values, min_spread):
        return [0.0] * len(values)
    floor = 0.0 if is_flat(costs) else COST_SCALE
    mean, scale = fmean(values), max(pstdev(values), floor) if divide else 1.0
    return [(value - mean) / scale for value in values]


def group_relative(group: Sequence[Trajectory], config: TrainConfig) -> list[list[float]]:
    """GRPO (Shao et al. 2024): the episode's advantage on each of its steps, plus step credit."""
    fair = levelled(group)
    returns, costs = [item.total for item in fair], [item.costs for item in fair]
    by_episode = normalised(returns, costs, config.min_spread, config.divide_by_spread)
    return [
        [advantage + config.step_credit * credit for credit in credits]
        for advantage, credits in zip(by_episode, step_credit(group, config), strict=True)
    ]


def step_credit(group: Sequence[Trajectory], config: TrainConfig) -> list[list[float]]:
    """GiGPO (Feng et al. 2025): each step's return to go, against others from the same state."""
    visits = defaultdict(list)
    for episode, trajectory in enumerate(group):
        for turn, step in enumerate(trajectory.steps):
            visits[step.state].append((episode, turn))
    credit = [[0.0] * len(trajectory.steps) for trajectory in group]
    for same_state in (places for places in visits.values() if len(places) > 1):
        episodes, turns = zip(*same_state, strict=True)
        rivals = list(zip(levelled([group[episode] for episode in episodes]), turns, strict=True))
        returns = [returns_to_go(item)[turn] for item, turn in rivals]
        costs = [costs_to_go(item)[turn] for item, turn in rivals]
        differences = normalised(returns, costs, config.min_spread, config.divide_by_spread)
        for (episode, turn), difference in zip(same_state, differences, strict=True):
            credit[episode][turn] = difference
    return credit


def gae_advantages(group: Sequence[Trajectory], config: TrainConfig) -> list[list[float]]:
    """PPO: GAE over planner steps, so that the length of an observation discounts nothing."""
    gamma, lam = config.gamma, config.gae_lambda
    return [
        gae(step_rewards(item), [*(s.value for s in item.steps), item.value_after], gamma, lam)
        for item in group
    ]


def reward_to_go(group: Sequence[Trajectory], config: TrainConfig) -> list[list[float]]:
    """PPO with no critic: the discounted step rewards to come, and the outcome undiscounted."""
    return [
        [
            to_go + trajectory.final_reward
            for to_go in discounted_sums([step.reward for step in trajectory.steps], config.gamma)
        ]
        for trajectory in group
    ]


def gae(rewards: Sequence[float], values: Sequence[float], gamma: float, lam: float) -> list[float]:
    """GAE (Schulman et al. 2016): rewards [S], values [S + 1] -> [S]."""
    steps = zip(rewards, values[:-1], values[1:], strict=True)
    errors = [reward + gamma * following - value for reward, value, following in steps]
    return discounted_sums(errors, gamma * lam)
