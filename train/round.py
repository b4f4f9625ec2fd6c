"""One round of GRPO or PPO: prepare the updates, train on them, and keep a good checkpoint."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import TrainingArguments

from plangrad import processes
from plangrad.checkpoints import Checkpoint
from plangrad.console import counted, say
from plangrad.errors import UserError
from plangrad.lm.adapters import load_for_sampling, load_for_training
from plangrad.train import drift
from plangrad.train.algorithms import Algorithm, choose_algorithm
from plangrad.train.critic import Critic, cross_fit
from plangrad.train.harness import Harness, trainer_arguments
from plangrad.train.losses import kl_estimate
from plangrad.train.stepping import UpdateTrainer
from plangrad.train.trainer import PlannerTrainer
from plangrad.train.trajectories import TrainingData
from plangrad.train.updates import UpdateFiles, fill_in, write_updates

MOMENTS = "moments.pt"


def train_round(
    harness: Harness,
    data: TrainingData,
    start: Checkpoint,
    reference: Checkpoint,
    schedule: tuple[float, float],
    previous: Path | None,
    output: Path,
) -> dict[str, Any]:
    """Write the trained adapter under `output`, and return counts of what was used.

    `previous` is the last round's output, where the optimiser left off.
    """
    config = harness.config
    algorithm = choose_algorithm(config.train)
    folder = harness.scratch / "updates"
    updates, counts, causes = processes.on_main(lambda: write_updates(data, algorithm, folder))
    check_has_groups(harness, counts)
    if not updates.length:
        why = "; ".join(f"in {counted(n, 'group')} {cause}" for cause, n in causes.most_common())
        say(
            f"{harness.name}: all {counts['groups']} groups are flat, so the policy stays as it "
            f"was: {why}"
        )
        return {**counts, **harness.pass_on(start, output)}
    if not counts["rewarded_groups"] and not config.train.advantage:
        say(f"{harness.name}: no episode earned any reward, so there is no success to learn from")
    _run_frozen_models(harness, updates, algorithm, start, reference)
    if not data.is_on_policy and (gap := processes.on_main(lambda: _gap(updates, algorithm))):
        say(f"{harness.name}: off-policy episodes, with {gap}")

    critic = None
    if config.train.has_critic:
        fit = partial(cross_fit, updates, algorithm, start.adapter, fresh=data.is_on_policy)
        weight, scale = processes.on_main(fit)
        critic = Critic(weight.to(processes.device()), config.train.learning_rate, scale)
    arguments = round_arguments(harness, updates.length * config.train.epochs)
    lm = load_for_training(config.model, start, config.seed)
    moments = stored_moments(previous)
    trainer = PlannerTrainer(lm, arguments, updates, algorithm, critic, schedule, moments)
    return {**counts, **fit_and_keep(harness, trainer, start, output)}


def check_has_groups(harness: Harness, counts: Counter[str]) -> None:
    if counts["groups"]:
        return
    causes = {
        "held_out_groups": "tasks are kept for evaluation",
        "unscored_episodes": "episodes are unscored",
        "overlong_steps": "steps exceed train.max_step_tokens or the model's context",
    }
    found = [f"{counts[name]} {cause}" for name, cause in causes.items() if counts[name]]
    why = ", and ".join(found) or "no episode has a step of the planner's that is to be taught"
    if counts["unscored_episodes"]:
        why += "; with no gold and no reward, they need score.grader or a stronger score.judge"
    raise UserError(f"{harness.name}: nothing to train on: {why}")


def round_arguments(harness: Harness, steps: int) -> TrainingArguments:
    config = harness.config
    return TrainingArguments(
        **trainer_arguments(config, harness.scratch),
        learning_rate=config.train.learning_rate,
        max_grad_norm=config.train.max_grad_norm,
        max_steps=steps,
    )


def stored_moments(previous: Path | None) -> Path | None:
    return next(previous.glob(MOMENTS), None) if previous else None


def _run_frozen_models(
    harness: Harness,
    updates: UpdateFiles,
    algorithm: Algorithm,
    start: Checkpoint,
    reference: Checkpoint,
) -> None:
    fields = {start: ["start_logprobs", *(["features"] if algorithm.config.has_critic else [])]}
    fields.setdefault(reference, []).append("reference_logprobs")
    for checkpoint, names in fields.items():
        load = partial(load_for_sampling, harness.config.model, checkpoint)
        fill_in(updates, load, names, f"{harness.name} (frozen log-probs)")


def _gap(updates: UpdateFiles, algorithm: Algorithm) -> str | None:
    """How far the behaviour policy is from the starting one. None where it left no log-probs."""
    log_weights, kl, tokens = [], 0.0, 0
    for step in (step for update in updates for step in update.decisions if step.sample.logprobs):
        behaviour, start = torch.tensor([step.sample.logprobs, step.start_logprobs])
        log_weights.append(float((start - behaviour).sum()))
        kl += float(kl_estimate(behaviour, start).sum())
        tokens += len(start)
    if not tokens:
        return None
    weights = torch.tensor(log_weights).exp().clamp(max=algorithm.config.max_importance)
    share = drift.effective_share(float(weights.sum()), float(weights @ weights), len(weights))
    return (
        f"an effective sample size of {share:.0%} and a KL of {kl / tokens:.2g} per token to the "
        "starting policy"
    )


def fit_and_keep(
    harness: Harness, trainer: UpdateTrainer, start: Checkpoint, output: Path
) -> dict[str, Any]:
    """Train from where an earlier attempt stopped, and publish the last good checkpoint."""
    resume_from = processes.on_main(harness.resume_point)
    if trainer.critic and resume_from:
        trainer.critic.restore(resume_from)
    harness.fit(trainer, resume_from)
    attempted = trainer.state.global_step
    steps = attempted - 1 if trainer.stop else attempted
    stop = trainer.stop or trainer.last_step_diverged()
    facts = {"logged": attempted, "stopped": stop and stop.reason}
    if stop and stop.diverged:
        # The weights after update `steps` are the ones that diverged.
        steps = max((step for step in harness.checkpoints() if step < steps), default=0)
    if stop:
        say(f"{harness.name}: {stop.reason}; keeping the policy after update {steps}")
    if not steps:
        return harness.pass_on(start, output) | facts
    if stop and stop.diverged:
        result = harness.checkpoints()[steps]
    else:
        result = harness.save_adapter(trainer)
        trainer.save_moments(output / MOMENTS)
        if trainer.critic and processes.is_main():
            trainer.critic.save(result)
    processes.on_main(lambda: harness.publish(result, steps, output))
    return {"updates": steps} | facts
