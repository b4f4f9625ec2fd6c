"""An algorithm is an advantage function and a loss function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from plangrad.config import TrainConfig
from plangrad.errors import UserError
from plangrad.imports import import_function
from plangrad.train import advantages, losses
from plangrad.train.returns import costs_to_go, discounts_to_end, is_flat, levelled, returns_to_go
from plangrad.train.trajectories import Trajectory, Update


@dataclass(frozen=True)
class Algorithm:
    config: TrainConfig
    advantage: advantages.AdvantageFunction
    loss: losses.LossFunction

    def why_flat(self, group: Sequence[Trajectory]) -> str | None:
        """What keeps a group from teaching anything, worded to follow "in 3 groups"."""
        # PPO's baseline spans tasks, so it learns from flat groups too.
        if self.config.algorithm == "ppo" or any(self._of_group(group)):
            return None
        if self.config.advantage:
            return f"{self.config.advantage} gave only zeros"
        if len(group) == 1:
            return "the task has one episode (collect more, or set train.algorithm=ppo or iql)"
        if not is_flat([item.total for item in levelled(group)]):
            return "the returns differ by less than train.min_spread"
        if any(item.correct for item in group):
            return "every episode had the same return (try harder tasks)"
        return (
            "no episode was right or earned more than another (try a warm start, easier tasks or "
            "more episodes a task)"
        )

    def advantages(self, update: Update) -> list[float]:
        """One for each of the update's decisions."""
        if self.config.algorithm != "ppo":
            return [value for group in update.groups for value in self._of_group(group)]
        groups = self._ppo_groups(update)
        found = [value for group in groups for value in self._of_group(group)]
        costs = [cost for group in groups for item in group for cost in costs_to_go(item)]
        return advantages.normalised(found, costs)

    def value_targets(self, update: Update) -> list[float]:
        """What the critic learns to predict: the discounted return from each decision on."""
        gamma = self.config.gamma
        return [
            to_go + discount * item.value_after
            for group in self._ppo_groups(update)
            for item in group
            for to_go, discount in zip(
                returns_to_go(item, gamma), discounts_to_end(item, gamma), strict=True
            )
        ]

    def token_losses(self, tokens: losses.Tokens) -> Tensor:
        found = self.loss(tokens, self.config)
        if not isinstance(found, Tensor) or found.shape != tokens.logprobs.shape:
            raise UserError(f"train.loss: {self.config.loss} must return a loss for each token")
        return found

    def token_weights(self, update: Update) -> list[float]:
        """The weight of each token of each decision. Over the whole update they add up to 1."""
        lengths = [[len(s.sample.token_ids) for s in item.steps] for item in update.trajectories]
        tokens, steps = sum(map(sum, lengths)), sum(map(len, lengths))
        if self.config.average == "step":
            return [1 / (steps * length) for episode in lengths for length in episode]
        if self.config.average == "episode":
            return [1 / (len(lengths) * sum(episode)) for episode in lengths for _ in episode]
        return [1 / tokens] * steps

    def _ppo_groups(self, update: Update) -> Sequence[Sequence[Trajectory]]:
        """Ours compares across the update. A user's function gets each task's, as scored."""
        return update.groups if self.config.advantage else [levelled(update.trajectories)]

    def _of_group(self, group: Sequence[Trajectory]) -> list[float]:
        found = self.advantage(group, self.config)
        try:
            fits = [len(row) for row in found] == [len(item.steps) for item in group]
            flat = [float(value) for row in found for value in row]
        except (TypeError, ValueError):
            fits = False
        if not fits or not all(map(math.isfinite, flat)):
            raise UserError(
                f"train.advantage: {self.config.advantage} must return a list for each "
                "trajectory, with a finite number for each step"
            )
        return flat


def choose_algorithm(config: TrainConfig) -> Algorithm:
    advantage: advantages.AdvantageFunction = advantages.group_relative
    if config.advantage:
        advantage = import_function(config.advantage, "train.advantage")
    elif config.algorithm == "ppo":
        advantage = advantages.gae_advantages if config.critic else advantages.reward_to_go
    loss = import_function(config.loss, "train.loss") if config.loss else losses.clipped_policy_loss
    return Algorithm(config, advantage, loss)
