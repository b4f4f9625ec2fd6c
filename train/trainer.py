"""The trainer of GRPO and PPO."""

import itertools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import TrainingArguments

from plangrad.lm.logprobs import score_tokens
from plangrad.lm.model import LanguageModel
from plangrad.lm.values import critic_features, head_inputs
from plangrad.train import drift, losses
from plangrad.train.algorithms import Algorithm
from plangrad.train.critic import Critic, stored_features
from plangrad.train.stepping import UpdateTrainer
from plangrad.train.trajectories import Decision, Update
from plangrad.train.updates import UpdateFiles


class Batch(NamedTuple):
    """Some of an update's steps, with all that depends on the whole update worked out."""

    steps: Sequence[Decision]
    advantages: Sequence[float]
    token_weights: Sequence[float]
    value_targets: Sequence[float]
    value_weights: Sequence[float]
    episodes: Sequence[int]
    """Each step's trajectory, by its place in the update."""

    def select(self, indices: Sequence[int]) -> "Batch":
        return Batch._make([column[index] for index in indices] for column in self)


class PlannerTrainer(UpdateTrainer):
    def __init__(
        self,
        lm: LanguageModel,
        args: TrainingArguments,
        updates: UpdateFiles,
        algorithm: Algorithm,
        critic: Critic | None = None,
        schedule: tuple[float, float] = (1.0, 1.0),
        moments: Path | None = None,
    ) -> None:
        indices = range(updates.length)
        order = list(indices)
        for epoch in range(1, algorithm.config.epochs):
            order += random.Random(f"{args.seed}/{epoch}").sample(indices, len(indices))
        super().__init__(lm, args, algorithm.config, order, schedule, moments)
        self.updates = updates
        self.algorithm = algorithm
        self.critic = critic

    def run_update(self, model: Any, number: int) -> dict[str, float]:
        update = self.updates.read(number)
        count = len(update.decisions)
        whole = Batch(
            update.decisions,
            self.algorithm.advantages(update),
            self.algorithm.token_weights(update),
            self.algorithm.value_targets(update) if self.critic else [0.0] * count,
            [self.algorithm.config.value_weight / count] * count,
            [place for place, item in enumerate(update.trajectories) for _ in item.steps],
        )
        samples = [step.sample for step in whole.steps]
        totals = self.run_passes(model, samples, lambda some: self._loss(model, whole.select(some)))
        return self._summarise(totals, update, whole)

    def _loss(self, model: Any, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        """This pass's share of the update's loss, and sums for the metrics."""
        config, steps = self.algorithm.config, batch.steps
        samples = [step.sample for step in steps]
        with head_inputs(self.lm.model) as hidden:
            scores = score_tokens(model, samples, tree=self.lm.tree)
        tensor = scores.logprobs.new_tensor
        lengths = scores.rows.new_tensor([len(sample.token_ids) for sample in samples])
        tokens = losses.Tokens(
            logprobs=scores.logprobs,
            behaviour=tensor(
                [p for s in steps for p in s.sample.logprobs or s.start_logprobs or ()]
            ),
            start=tensor([p for step in steps for p in step.start_logprobs or ()]),
            reference=tensor([p for step in steps for p in step.reference_logprobs or ()]),
            advantages=tensor(batch.advantages).repeat_interleave(lengths),
        )
        weights = tensor(batch.token_weights).repeat_interleave(lengths)
        loss = self.algorithm.token_losses(tokens) @ weights
        known = tensor([bool(sample.logprobs) for sample in samples], dtype=torch.bool)
        measured = drift.measure(tokens, lengths, known, config)
        measured["entropy"] = scores.entropy.sum().item()
        log_weights = drift.step_log_weights(tokens, lengths).tolist()
        for episode, log_weight in zip(batch.episodes, log_weights, strict=True):
            name = f"log_weight/{episode}"
            measured[name] = measured.get(name, 0.0) + log_weight
        if self.critic:
            features = critic_features(hidden[0], scores.rows, samples)
            targets = tensor(batch.value_targets)
            errors = self.critic.losses(
                features, stored_features(steps), targets, config.value_clip
            )
            loss = loss + errors @ tensor(batch.value_weights)
            measured["value_loss"] = errors.sum().item()
        return loss, measured

    def _summarise(
        self, totals: Mapping[str, float], update: Update, whole: Batch
    ) -> dict[str, float]:
        tokens = sum(len(step.sample.token_ids) for step in whole.steps)
        per_token = ("kl", "kl_from_start", "clip_fraction", "entropy")
        metrics = {name: totals[name] / tokens for name in per_token} | {"loss": totals["loss"]}
        if known := [step.sample.logprobs for step in whole.steps if step.sample.logprobs]:
            metrics["ess"] = drift.effective_share(totals["weight"], totals["weight²"], len(known))
            metrics["mismatch_kl"] = totals["mismatch_kl"] / sum(map(len, known))
        log_weights = (totals[f"log_weight/{place}"] for place in itertools.count())
        metrics["reward_gain"] = fmean(
            drift.reward_gain([item.total for item in group], [next(log_weights) for _ in group])
            for group in update.groups
        )
        if self.critic:
            metrics["value_loss"] = totals["value_loss"] / len(whole.steps)
            baselines = [step.value for step in whole.steps]
            metrics["explained_variance"] = drift.explained_variance(baselines, whole.value_targets)
        return metrics
