"""Training PPO's critic. `lm/values.py` says what it reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from plangrad import processes
from plangrad.checkpoints import CRITIC_WEIGHTS
from plangrad.lm.values import load_critic
from plangrad.manifest import FORMAT_VERSION
from plangrad.train.trajectories import Update

OPTIMIZER_STATE = "critic_optimizer.pt"
RIDGE = 0.1


class Critic:
    """It stays outside the planner, so that the adapter remains a plain PEFT adapter."""

    def __init__(self, weight: Tensor, learning_rate: float) -> None:
        self.weight = nn.Parameter(weight)
        self.optimizer = torch.optim.Adam([self.weight], lr=learning_rate)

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
        self.weight.data.copy_(load_critic(folder))
        self.optimizer.load_state_dict(torch.load(folder / OPTIMIZER_STATE, map_location="cpu"))


def stored_features(update: Update) -> Tensor:
    """[S, 2, H + 1]."""
    decisions = update.decisions
    return torch.tensor([step.features for step in decisions]).view(len(decisions), 2, -1)


def fit_head(batches: Iterable[tuple[Tensor, Tensor]], start: Path | None) -> Tensor:
    """Ridge regression on (features [S, 2, H + 1], targets [S]), drawn towards `start`'s critic.

    A round has too few updates to train a head from nothing, and its advantages are fixed before
    the first of them. In closed form, the baseline is good from the start.
    """
    gram: Any = 0
    moment: Any = 0
    for features, targets in batches:
        by_row = features.double().transpose(0, 1)
        gram += by_row.mT @ by_row
        moment += by_row.mT @ targets.double()
    if start and (start / CRITIC_WEIGHTS).is_file():
        moment += RIDGE * load_critic(start)
    weight: Tensor = torch.linalg.solve(gram + RIDGE * torch.eye(gram.shape[-1]), moment)
    return weight.float().contiguous()
