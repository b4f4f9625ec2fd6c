"""How far the policy has moved from its data, and when that is a reason to stop."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

import torch
from torch import Tensor

from plangrad.config import TrainConfig
from plangrad.train.losses import Tokens, is_clipped, kl_estimate, ratio
from plangrad.train.returns import is_flat

WINDOW = 4  # One update holds too few steps for its effective size to be trusted alone.


class EarlyStop(NamedTuple):
    reason: str
    diverged: bool = False


@torch.no_grad()
def step_log_weights(tokens: Tokens, lengths: Tensor) -> Tensor:
    """[S]: for steps of `lengths` [S], the log-ratio of the policy to the behaviour policy."""
    step_of_token = torch.repeat_interleave(lengths)
    zeros = tokens.start.new_zeros(len(lengths))
    return zeros.index_add_(0, step_of_token, tokens.logprobs - tokens.behaviour)


@torch.no_grad()
def measure(
    tokens: Tokens, lengths: Tensor, known: Tensor, config: TrainConfig
) -> dict[str, float]:
    """Sums over tokens and over steps of `lengths` [S].

    `known` [S] marks the steps that have behaviour log-probs. Only they have importance weights.
    """
    weights = step_log_weights(tokens, lengths)[known].exp().clamp(max=config.max_importance)
    importance = ratio(tokens.logprobs, tokens.behaviour).clamp(max=config.max_importance)
    terms = {
        "kl": importance * kl_estimate(tokens.logprobs, tokens.reference),
        # Half the squared log-ratio: unlike `kl_estimate`, one rare token cannot blow it up.
        "kl_from_start": (tokens.logprobs - tokens.start) ** 2 / 2,
        "mismatch_kl": kl_estimate(tokens.behaviour, tokens.start),
        "clip_fraction": is_clipped(tokens, config),
        "weight": weights,
        "weight²": weights**2,
    }
    return {name: float(term.sum()) for name, term in terms.items()}


def effective_share(total: float, total_of_squares: float, count: float) -> float:
    """Kish's effective sample size over the count, from the sums of the weights and squares.

    That alone is 1 when every weight is equally tiny, so it is capped by the weights' mean.
    """
    return min(total**2 / (count * total_of_squares), total / count) if total_of_squares else 0.0


def reward_gain(returns: Sequence[float], log_weights: Sequence[float]) -> float:
    """How much more the policy would earn on one task than its episodes [E] did.

    The estimate is by self-normalised importance sampling, so it knows only the ways they took.
    """
    top = max(log_weights)
    return fmean(returns, [math.exp(weight - top) for weight in log_weights]) - fmean(returns)


def explained_variance(values: Sequence[float], targets: Sequence[float]) -> float:
    errors = [target - value for value, target in zip(values, targets, strict=True)]
    return 1 - pvariance(errors) / pvariance(targets) if not is_flat(targets) else 0.0


def reason_to_stop(history: Sequence[Mapping[str, float]], config: TrainConfig) -> EarlyStop | None:
    """`history` has each update's metrics, measured before its optimiser step."""
    latest = history[-1]
    moved = latest.get("kl_from_start", 0.0)
    if not all(math.isfinite(value) for value in latest.values()):
        return EarlyStop("the loss or its gradient is no longer finite", diverged=True)
    if moved > config.max_kl:
        return EarlyStop(f"the policy diverged (KL {moved:.3g} > train.max_kl)", diverged=True)
    if config.target_kl and moved > config.target_kl:
        return EarlyStop(f"the policy has moved far enough (KL {moved:.3g} > train.target_kl)")
    shares = [row["ess"] for row in history[-WINDOW:] if "ess" in row]
    if len(shares) == WINDOW and (share := fmean(shares)) < config.min_ess:
        return EarlyStop(
            f"these episodes can teach no more ({share:.0%} of them still count, "
            "below train.min_ess): collect new ones"
        )
    return None
