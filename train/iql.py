"""One round of IQL (Kostrikov et al. 2022): fit values, then imitate by their advantage."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import TrainingArguments

from plangrad import processes
from plangrad.checkpoints import Checkpoint
from plangrad.config import ModelConfig, TrainConfig
from plangrad.console import counted, progress, say
from plangrad.lm.adapters import load_for_sampling, load_for_training
from plangrad.lm.bellman import END, Fit, Transitions, fit_values
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.model import LanguageModel
from plangrad.lm.values import ACTION, STATE, frozen_pass, save_critic
from plangrad.store import write_shard
from plangrad.train.graph import DecisionGraph
from plangrad.train.harness import Harness
from plangrad.train.round import check_has_groups, fit_and_keep, round_arguments, stored_moments
from plangrad.train.stepping import UpdateTrainer
from plangrad.train.trajectories import TrainingData
from plangrad.train.valued import VALUES, ValuedDecision

MAX_WEIGHT = 100.0
FROZEN_CHUNK = 512


def train_iql(
    harness: Harness,
    data: TrainingData,
    start: Checkpoint,
    schedule: tuple[float, float],
    previous: Path | None,
    output: Path,
) -> dict[str, Any]:
    """Write the trained adapter and its critic under `output`, and return what was found."""
    config = harness.config
    counts: Counter[str] = Counter()
    graph = DecisionGraph(data.groups(counts))
    check_has_groups(harness, counts)
    steps = graph.transitions()
    fit = _fit(harness, graph, config.model, start)
    say(f"{harness.name}: {_describe(graph, steps, fit)}")
    repeats = torch.bincount(steps.actions, steps.counts).float()
    states = torch.tensor([edge.state for edge in graph.edges])
    advantages = fit.action_values - fit.state_values[states]
    weights = advantage_weights(advantages, surprise(steps, fit, config.train.gamma), config.train)
    processes.on_main(lambda: _write_values(graph, fit, repeats, weights, output))

    if steps.rewards.any():
        batches = _batches(graph, config.train, data.seed)
        trainer = WeightedTrainer(
            load_for_training(config.model, start, config.seed),
            round_arguments(harness, len(batches)),
            config.train,
            graph,
            batches,
            repeats * weights,
            schedule,
            stored_moments(previous),
        )
        facts = fit_and_keep(harness, trainer, start, output)
        del trainer
    else:
        say(f"{harness.name}: no episode earned any reward, so the policy stays as it was")
        facts = harness.pass_on(start, output)
    # The controller reads the hidden states of the trained planner, which have moved.
    for adapter in (*sorted(output.glob("snapshots/*")), output / "adapter"):
        refit = _fit(harness, graph, config.model.exact(), Checkpoint(start.model, adapter))
        processes.on_main(partial(save_critic, refit.critic, adapter))
    sizes = {"states": graph.state_count, "decisions": len(graph.edges)}
    return {**counts, **facts, **sizes, "value_error": fit.error, "value_explained": fit.explained}


def surprise(steps: Transitions, fit: Fit, gamma: float) -> float:
    """The root mean square of what a step adds to V, whether by its action or by chance."""
    to_come = fit.state_values[steps.following] * (steps.following != END)
    gains = steps.rewards + gamma * to_come - fit.state_values[steps.states]
    return float(((gains**2 * steps.counts).sum() / steps.counts.sum()).sqrt())


def advantage_weights(advantages: Tensor, unit: float, config: TrainConfig) -> Tensor:
    """[A] -> [A]. In units of `surprise`, rewards of any size teach alike."""
    return (config.iql_beta * advantages / (unit or 1.0)).exp().clamp(max=MAX_WEIGHT)


class WeightedTrainer(UpdateTrainer):
    """Raises the log-prob of each decision in proportion to its weight."""

    def __init__(
        self,
        lm: LanguageModel,
        args: TrainingArguments,
        settings: TrainConfig,
        graph: DecisionGraph,
        batches: Sequence[Sequence[int]],
        weights: Tensor,
        schedule: tuple[float, float],
        moments: Path | None,
    ) -> None:
        super().__init__(lm, args, settings, range(len(batches)), schedule, moments)
        self._graph, self._batches = graph, batches
        # One scale for all updates: an update of poor decisions alone must stay a small one.
        tokens = weights @ weights.new_tensor([len(edge.reply) for edge in graph.edges])
        self._weights = weights * len(batches) / (settings.epochs * tokens)

    def run_update(self, model: Any, number: int) -> dict[str, float]:
        batch = list(self._batches[number])
        samples = [self._graph.sample(self._graph.edges[decision]) for decision in batch]

        def loss_of(some: Sequence[int]) -> tuple[Tensor, dict[str, float]]:
            scores = score_tokens(model, [samples[index] for index in some], tree=self.lm.tree)
            lengths = torch.tensor([len(samples[index].token_ids) for index in some])
            weights = self._weights[batch][list(some)].repeat_interleave(lengths)
            loss = -scores.logprobs @ weights.to(scores.logprobs)
            return loss, {"entropy": scores.entropy.sum().item()}

        totals = self.run_passes(model, samples, loss_of)
        tokens = sum(len(sample.token_ids) for sample in samples)
        return {"loss": totals["loss"], "entropy": totals["entropy"] / tokens}


def _batches(graph: DecisionGraph, config: TrainConfig, seed: str) -> list[list[int]]:
    """The decisions of each update, over all epochs."""
    tasks, size, batches = graph.by_task(), config.batch_size, []
    for epoch in range(config.epochs):
        random.Random(f"{seed}/{epoch}").shuffle(tasks)
        for first in range(0, len(tasks), size):
            batches.append([decision for task in tasks[first : first + size] for decision in task])
    return batches


def _fit(harness: Harness, graph: DecisionGraph, model: ModelConfig, policy: Checkpoint) -> Fit:
    """On the features of this policy."""
    edges = [*graph.edges, *graph.unanswered()]
    lm = load_for_sampling(model, policy)
    starts = range(0, len(edges), FROZEN_CHUNK)
    mine, found = processes.my_share(starts), {}
    with progress(f"{harness.name} (values)", len(mine)) as advance:
        for first in mine:
            samples = [graph.sample(edge) for edge in edges[first : first + FROZEN_CHUNK]]
            found[first] = frozen_pass(lm, samples)[1]
            advance(1)
    found = {first: rows for part in processes.gather(found) for first, rows in part.items()}
    features = torch.cat([found.pop(first) for first in starts])
    row_of = {edge.state: row for row, edge in enumerate(edges)}
    states = features[[row_of[state] for state in range(graph.state_count)], STATE]
    actions, settings = features[: len(graph.edges), ACTION], harness.config.train
    return processes.on_main(
        lambda: fit_values(states, actions, graph.transitions(), settings.gamma, settings.expectile)
    )


def _describe(graph: DecisionGraph, steps: Transitions, fit: Fit) -> str:
    sizes = (
        f"{counted(int(steps.counts.sum()), 'step')} hold "
        f"{counted(len(graph.edges), 'distinct decision')} in {counted(graph.state_count, 'state')}"
    )
    if fit.error is None or fit.explained is None:
        return f"{sizes}; with one task, the critic cannot be tested on another"
    return (
        f"{sizes}; on tasks that it was not fitted on, the critic is off by {fit.error:.2g}, and "
        f"explains {max(fit.explained, 0):.0%} of the variance"
    )


def _write_values(
    graph: DecisionGraph, fit: Fit, repeats: Tensor, weights: Tensor, output: Path
) -> None:
    rows = [
        ValuedDecision(
            state=state,
            text=text,
            count=int(repeats[number]),
            state_value=float(fit.state_values[graph.edges[number].state]),
            action_value=float(fit.action_values[number]),
            weight=float(weights[number]),
        )
        for (state, text), number in graph.names.items()
    ]
    write_shard(output / VALUES, ValuedDecision, rows)
