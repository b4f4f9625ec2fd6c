"""Training PPO's critic. `lm/values.py` says what it reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from plangrad import processes
from plangrad.checkpoints import CRITIC_WEIGHTS
from plangrad.lm.values import STATE, load_critic, save_critic, values
from plangrad.train.algorithms import Algorithm
from plangrad.train.losses import clipped_value_loss
from plangrad.train.returns import discounts_to_end, is_flat
from plangrad.train.trajectories import Decision, Update
from plangrad.train.updates import UpdateFiles

OPTIMIZER_STATE = "critic_optimizer.pt"
RIDGE = 0.1
FOLDS = 5
BACKUPS = 8
"""Each carries values back over one more episode that was cut off."""


class Critic:
    """It stays outside the planner, so that the adapter remains a plain PEFT adapter.

    Its errors and its steps are measured in `scale`, so that rewards of any size train alike.
    """

    def __init__(self, weight: Tensor, learning_rate: float, scale: float = 1.0) -> None:
        self.weight = nn.Parameter(weight)
        self.scale = scale
        self.optimizer = torch.optim.Adam([self.weight], lr=learning_rate * scale)
        self._first_weight = weight.clone()

    def losses(self, features: Tensor, first: Tensor, targets: Tensor, clip: float) -> Tensor:
        """[S], from the features [S, 2, H + 1] as they are now and as the round began."""
        of_state, of_action = (values(features, self.weight) / self.scale).unbind(1)
        old = values(first.to(features.device), self._first_weight)[:, STATE] / self.scale
        targets = targets / self.scale
        return clipped_value_loss(of_state, old, targets, clip) + 0.5 * (of_action - targets) ** 2

    def step(self) -> None:
        """Like the planner's, the gradient is the mean over processes."""
        assert self.weight.grad is not None
        gradients = torch.stack(processes.gather(self.weight.grad.cpu()))
        self.weight.grad = gradients.mean(0).to(self.weight.device)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def save(self, folder: Path) -> None:
        save_critic(self.weight, folder)
        torch.save(self.optimizer.state_dict(), folder / OPTIMIZER_STATE)

    def restore(self, folder: Path) -> None:
        self.weight.data.copy_(load_critic(folder))
        self.optimizer.load_state_dict(torch.load(folder / OPTIMIZER_STATE, map_location="cpu"))


class FittedHead(NamedTuple):
    weight: Tensor
    """[2, H + 1], fitted on every task."""
    scale: float
    """The range of the returns that it was fitted on."""


def stored_features(steps: Iterable[Decision]) -> Tensor:
    """[S, 2, H + 1]."""
    rows = torch.tensor([step.features for step in steps])
    return rows.view(len(rows), 2, -1)


def cross_fit(
    updates: UpdateFiles, algorithm: Algorithm, start: Path | None, *, fresh: bool
) -> FittedHead:
    """Fit the head by ridge regression, and give each step a `value` fitted on other tasks alone.

    A round has too few updates to train a head from nothing, hence the closed form. A baseline
    fitted on an episode's own return would explain away the advantage that it is to measure.
    The fits are drawn towards `start`'s critic, which may have seen episodes that are not `fresh`.
    """
    width = stored_features(updates.read(0).decisions).shape[-1]
    grams = torch.zeros(FOLDS, 2, width, width, dtype=torch.float64)
    moments = torch.zeros(FOLDS, 2, width, dtype=torch.float64)
    links = torch.zeros_like(grams)
    fold_of: dict[str, int] = {}
    extremes: list[float] = []
    for update in updates:
        for item in update.trajectories:
            fold_of.setdefault(item.task, len(fold_of) % FOLDS)
        folds = torch.tensor(
            [fold_of[item.task] for item in update.trajectories for _ in item.steps]
        )
        features = stored_features(update.decisions).double()
        targets = features.new_tensor(algorithm.value_targets(update))
        ends = _ends(update, algorithm.config.gamma, width)
        extremes += [float(targets.min()), float(targets.max())]
        for fold in set(folds.tolist()):
            by_row = features[folds == fold].transpose(0, 1)
            grams[fold] += by_row.mT @ by_row
            moments[fold] += by_row.mT @ targets[folds == fold]
            links[fold] += by_row.mT @ ends[folds == fold]

    prior = load_critic(start) if start and (start / CRITIC_WEIGHTS).is_file() else None
    gram, moment, link = grams.sum(0), moments.sum(0), links.sum(0)
    heads = [
        _ridge(gram - grams[f], moment - moments[f], link - links[f], prior if fresh else None)
        for f in range(FOLDS)
    ]
    for index, update in enumerate(updates):
        found = [
            values(stored_features(item.states), heads[fold_of[item.task]])[:, STATE]
            for item in update.trajectories
        ]
        updates.write(index, update.with_field("value", torch.cat(found).tolist()))
    scale = 1.0 if is_flat(extremes) else max(extremes) - min(extremes)
    return FittedHead(_ridge(gram, moment, link, prior), scale)


def _ends(update: Update, gamma: float, width: int) -> Tensor:
    """[S, F]: the discounted features of the state in which each step's episode was cut off."""
    rows = []
    for item in update.trajectories:
        last = stored_features([item.after])[0, STATE] if item.after else torch.zeros(width)
        rows.append(torch.tensor(discounts_to_end(item, gamma)).outer(last))
    return torch.cat(rows).double()


def _ridge(gram: Tensor, moment: Tensor, link: Tensor, prior: Tensor | None) -> Tensor:
    """XᵀX [2, F, F] and Xᵀy [2, F] -> the weights [2, F], drawn towards `prior` or else zero.

    `link` [2, F, F] is Xᵀ times `_ends`, through which the head's own values add to y.
    """
    if prior is not None:
        moment = moment + RIDGE * prior
    factor = torch.linalg.cholesky(gram + RIDGE * torch.eye(gram.shape[-1]))
    weight = torch.zeros_like(moment)
    for _ in range(BACKUPS):
        weight = torch.cholesky_solve((moment + link @ weight[STATE])[..., None], factor)[..., 0]
    return weight.float().contiguous()
