"""One `Trainer` step is one update, run as several passes over prefix trees."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import Trainer, TrainerCallback, TrainingArguments

from plangrad import processes
from plangrad.config import TrainConfig
from plangrad.files import atomic
from plangrad.lm.model import LanguageModel
from plangrad.lm.packing import pack
from plangrad.records import Sample
from plangrad.train import drift
from plangrad.train.critic import Critic
from plangrad.train.harness import on_one_device

WARMUP_UPDATES = 4
PassLoss = Callable[[Sequence[int]], tuple[Tensor, dict[str, float]]]
"""For some of an update's samples: their share of its loss, and sums for the metrics."""


class UpdateTrainer(Trainer):
    """Every process reads the whole update and runs its share of the passes.

    Weights are set for the update as a whole, so the gradient is the same however it is split.
    `order` has the number of the update for each step.
    `schedule` is the share of the peak learning rate at the first update and after the last.
    `moments` is Adam's state from the round before.
    """

    critic: Critic | None = None
    """One that trains beside the planner."""

    def __init__(
        self,
        lm: LanguageModel,
        args: TrainingArguments,
        settings: TrainConfig,
        order: Sequence[int],
        schedule: tuple[float, float],
        moments: Path | None,
    ) -> None:
        super().__init__(model=lm.model, args=on_one_device(args), callbacks=[_Hooks(self)])
        self.lm = lm
        self.settings = settings
        self.order = order
        self.schedule = schedule
        self.moments = moments
        self.stop: drift.EarlyStop | None = None
        self.metrics: dict[str, float] = {}

    def run_update(self, model: Any, number: int) -> dict[str, float]:
        """Hand one update to `run_passes`, and return its metrics, of which `loss` is one."""
        raise NotImplementedError

    def get_train_dataloader(self) -> DataLoader[Any]:
        dataset: Any = [{"update": number} for number in self.order]
        return DataLoader(dataset)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        first, last = self.schedule

        def share(step: int) -> float:
            # A fresh Adam moves every weight by the full rate, however noisy the first gradients.
            warmup = 1 if self.moments else min(1, (step + 1) / WARMUP_UPDATES)
            return warmup * (first + (last - first) * step / num_training_steps)

        optimizer = optimizer or self.optimizer
        self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
        return self.lr_scheduler

    def save_moments(self, path: Path) -> None:
        """For the next round. FSDP's are sharded, so there each round warms up afresh."""
        if self.optimizer and not self.is_fsdp_enabled and processes.is_main():
            with atomic(path) as temporary:
                torch.save(self.optimizer.state_dict()["state"], temporary)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        model.train()
        self.metrics = self.run_update(model, int(inputs["update"]))
        return torch.tensor(self.metrics.pop("loss"), device=self.args.device)

    @torch.no_grad()
    def last_step_diverged(self) -> drift.EarlyStop | None:
        """Each update checks the step before it, and the last step has none to do that."""
        stop = drift.reason_to_stop([self.run_update(self.model, 0)], self.settings)
        return stop if stop and stop.diverged else None

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        super().log(logs | self.metrics if "loss" in logs else logs, start_time)

    def run_passes(
        self, model: Any, samples: Sequence[Sample], loss_of: PassLoss
    ) -> Mapping[str, float]:
        """This process's passes, backward too where gradients are on, and all processes' sums."""
        passes, backward = list(self._my_passes(samples)), torch.is_grad_enabled()
        sums: Counter[str] = Counter()
        for place, (indices, counts) in enumerate(passes, 1):
            # Gradients cross between processes once, after the last pass.
            waits = backward and place < len(passes)
            syncing = self.accelerator.no_sync(model) if waits else nullcontext()
            with syncing, self.lm.out_of_memory_advice():
                loss, measured = loss_of(indices)
                if backward:
                    # The processes' gradients are averaged, and we want their sum.
                    self.accelerator.backward(loss * processes.count() * counts)
            if counts:
                sums.update(measured | {"loss": loss.item()})
        totals: Counter[str] = Counter()
        for part in processes.gather(sums):
            totals.update(part)
        return totals

    def _my_passes(self, samples: Sequence[Sample]) -> Iterator[tuple[list[int], bool]]:
        """The samples of each, and whether it counts."""
        budget = self.lm.max_tokens
        passes = list(pack(samples, budget, tree=self.lm.tree))
        while len(passes) < processes.count() and (budget := budget * 2 // 3):
            passes = list(pack(samples, budget, tree=self.lm.tree))
        mine = processes.my_share(passes)
        yield from ((indices, True) for indices in mine)
        if len(mine) < math.ceil(len(passes) / processes.count()):
            # A process that sat a pass out would leave the others waiting for it.
            yield [0], False


class _Hooks(TrainerCallback):
    """Stops before a step that should not be taken, and keeps the critic in step."""

    def __init__(self, trainer: UpdateTrainer) -> None:
        self._trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._trainer.moments and state.global_step == 0:
            moments = torch.load(self._trainer.moments, map_location="cpu")
            optimizer = kwargs["optimizer"]
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer = self._trainer
        gradients = [p.grad for p in trainer.lm.model.parameters() if p.grad is not None]
        latest = trainer.metrics | {"norm": float(torch.nn.utils.get_total_norm(gradients))}
        history = [row for row in state.log_history[-drift.WINDOW :] if "ess" in row]
        trainer.stop = drift.reason_to_stop([*history, latest], trainer.settings)
        if trainer.stop:
            # The optimiser passes over parameters that have no gradient.
            trainer.lm.model.zero_grad()
        elif trainer.critic:
            trainer.critic.step()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if stop := self._trainer.stop:
            control.should_training_stop, control.should_save = True, False
            control.should_log = not stop.diverged

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._trainer.critic and processes.is_main():
            self._trainer.critic.save(Path(args.output_dir, f"checkpoint-{state.global_step}"))
