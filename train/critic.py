"""PPO's critic: a linear value head on the planner's own last hidden state."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from plangrad import processes
from plangrad.checkpoints import CRITIC_WEIGHTS
from plangrad.manifest import FORMAT_VERSION
from plangrad.records import Sample

OPTIMIZER_STATE = "critic_optimizer.pt"
RIDGE = 0.1


@contextmanager
def head_inputs(model: Any) -> Iterator[list[Tensor]]:
    """Collects the hidden states that reach the vocabulary projection."""
    captured: list[Tensor] = []
    head = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda module, inputs: captured.append(inputs[0])):
        yield captured


def state_features(hidden: Tensor, rows: Tensor, samples: Sequence[Sample]) -> Tensor:
    """[S, H + 1]: the hidden state at each prompt's last token, at unit length, and a 1."""
    first_tokens = [0, *accumulate(len(sample.token_ids) for sample in samples)][:-1]
    states = hidden.flatten(0, -2)[rows[first_tokens]].float()
    return nn.functional.pad(nn.functional.normalize(states, dim=-1), (0, 1), value=1.0)


class Critic:
    """It stays outside the planner, so that the adapter remains a plain PEFT adapter."""

    def __init__(self, weight: Tensor, learning_rate: float) -> None:
        self.weight = nn.Parameter(weight)
        self.optimizer = torch.optim.Adam([self.weight], lr=learning_rate)

    def values(self, features: Tensor) -> Tensor:
        """[S, H + 1] -> [S]."""
        return features @ self.weight

    def step(self) -> None:
        """Like the planner's, the gradient is the mean over processes."""
        assert self.weight.grad is not None
        gradients = torch.stack(processes.gather(self.weight.grad.cpu()))
        self.weight.grad = gradients.mean(0).to(self.weight.device)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def save(self, folder: Path) -> None:
        version = {"format_version": str(FORMAT_VERSION)}
        save_file({"weight": self.weight.detach().cpu()}, folder / CRITIC_WEIGHTS, version)
        torch.save(self.optimizer.state_dict(), folder / OPTIMIZER_STATE)

    def restore(self, folder: Path) -> None:
        self.weight.data.copy_(load_file(folder / CRITIC_WEIGHTS)["weight"])
        self.optimizer.load_state_dict(torch.load(folder / OPTIMIZER_STATE, map_location="cpu"))


def fit_head(batches: Iterable[tuple[Tensor, Tensor]], start: Path | None) -> Tensor:
    """Ridge regression on (features [S, H + 1], targets [S]), drawn towards `start`'s critic.

    A round has too few updates to train a head from nothing, and its advantages are fixed before
    the first of them. In closed form, the baseline is good from the start.
    """
    gram: Any = 0
    moment: Any = 0
    for features, targets in batches:
        gram += features.double().T @ features.double()
        moment += features.double().T @ targets.double()
    if start and (start / CRITIC_WEIGHTS).is_file():
        moment += RIDGE * load_file(start / CRITIC_WEIGHTS)["weight"]
    weight: Tensor = torch.linalg.solve(gram + RIDGE * torch.eye(len(gram)), moment)
    return weight.float()
