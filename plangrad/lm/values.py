"""What a critic reads: a linear head on the planner's own last hidden state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from plangrad.checkpoints import CRITIC_WEIGHTS
from plangrad.errors import UserError, first_line
from plangrad.files import atomic
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.model import LanguageModel
from plangrad.lm.packing import pack
from plangrad.manifest import FORMAT_VERSION
from plangrad.records import Sample

STATE, ACTION = 0, 1
"""The critic's two rows: the value of a state, and of the action taken from it."""


@contextmanager
def head_inputs(model: Any) -> Iterator[list[Tensor]]:
    """Holds, as its one item, the hidden states [R, H] that reach the vocabulary projection."""
    captured: list[Tensor] = []

    def capture(module: nn.Module, inputs: Any) -> None:
        # Sequences on both sides of LongRoPE's switch take two calls.
        hidden = inputs[0].flatten(0, -2)
        captured[:] = [torch.cat([*captured, hidden]) if captured else hidden]

    with model.get_output_embeddings().register_forward_pre_hook(capture):
        yield captured


def critic_features(hidden: Tensor, rows: Tensor, samples: Sequence[Sample]) -> Tensor:
    """[S, 2, H + 1]: hidden states at unit length, and a 1.

    They are those at the prompt's last token, and at the action's last token before the one that
    ends the turn. Both are already worked out for the log-probs.
    """
    ends = rows.new_tensor([0, *accumulate(len(sample.token_ids) for sample in samples)])
    states = hidden.flatten(0, -2)[rows[torch.stack([ends[:-1], ends[1:] - 1], 1)]].float()
    return nn.functional.pad(nn.functional.normalize(states, dim=-1), (0, 1), value=1.0)


def values(features: Tensor, critic: Tensor) -> Tensor:
    """features [S, 2, H + 1], critic [2, H + 1] -> [S, 2]."""
    return (features * critic).sum(-1)


def frozen_pass(lm: LanguageModel, samples: Sequence[Sample]) -> tuple[list[Tensor], Tensor]:
    """Each sample's log-probs, and the critic's features [S, 2, H + 1]."""
    logprobs: dict[int, Tensor] = {}
    features: dict[int, Tensor] = {}
    for batch in pack(samples, lm.max_tokens, tree=lm.tree):
        chosen = [samples[index] for index in batch]
        with torch.no_grad(), lm.out_of_memory_advice(), head_inputs(lm.model) as hidden:
            scores = score_tokens(lm.model, chosen, tree=lm.tree)
        rows = scores.logprobs.cpu().split([len(sample.token_ids) for sample in chosen])
        logprobs.update(zip(batch, rows, strict=True))
        found = critic_features(hidden[0], scores.rows, chosen).cpu()
        features.update(zip(batch, found, strict=True))
    order = range(len(samples))
    return [logprobs[index] for index in order], torch.stack([features[index] for index in order])


def save_critic(critic: Tensor, adapter: Path) -> None:
    version = {"format_version": str(FORMAT_VERSION)}
    with atomic(adapter / CRITIC_WEIGHTS) as temporary:
        save_file({"weight": critic.detach().cpu()}, temporary, version)


def load_critic(adapter: Path) -> Tensor:
    path = adapter / CRITIC_WEIGHTS
    if not path.is_file():
        raise UserError(f"{adapter} has no critic: train it with train.algorithm=ppo or iql")
    try:
        return load_file(path)["weight"]
    except (SafetensorError, KeyError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


def action_values(lm: LanguageModel, critic: Tensor, samples: Sequence[Sample]) -> list[float]:
    """The return that the critic expects after each sample's action."""
    if not samples:
        return []
    return values(frozen_pass(lm, samples)[1], critic)[:, ACTION].tolist()
