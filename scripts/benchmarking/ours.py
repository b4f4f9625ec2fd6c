"""Our side: the product's sampler, reference pass and trainer."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from transformers import PrinterCallback, TrainingArguments

from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.lm.adapters import for_sampling, load_for_training, with_adapter
from plangrad.lm.forward import Logits
from plangrad.lm.model import LanguageModel, load_model
from plangrad.lm.sampler import Sampler
from plangrad.train.algorithms import choose_algorithm
from plangrad.train.harness import trainer_arguments
from plangrad.train.trainer import PlannerTrainer
from plangrad.train.trajectories import Decision, Trajectory, Update
from plangrad.train.updates import UpdateFiles, fill_in
from scripts.benchmarking.timing import StepClock, matrix_throughput, now
from scripts.benchmarking.workloads import Workload


class _Replay(Sampler):
    """Draws every token as usual, and then takes the workload's in its place."""

    def __init__(self, lm: LanguageModel, workload: Workload) -> None:
        longest = max(len(sample.token_ids) for sample in workload.samples)
        lm = replace(lm, stop_ids=workload.stop_ids)
        super().__init__(lm, temperature=1, max_new_tokens=longest)
        self._turns = {key: list(turns) for key, turns in enumerate(workload.episodes)}
        self._tokens: dict[Hashable, list[int]] = {}

    def choose(self, keys: Sequence[Hashable], logits: Logits) -> tuple[list[int], list[float]]:
        _, logprobs = super().choose(keys, logits)
        return [self._tokens[key].pop(0) for key in keys], logprobs

    def play(self) -> None:
        for key in self._turns:
            self._next_turn(key)
        while any(self._tokens.values()):
            for finished, _ in self.step():
                assert isinstance(finished, int)
                self._next_turn(finished)

    def _next_turn(self, key: int) -> None:
        if self._turns[key]:
            turn = self._turns[key].pop(0)
            self._tokens[key] = list(turn.token_ids)
            self.submit(key, turn.prompt_ids, seed=str(key))


def _update(workload: Workload) -> Update:
    trajectories = [
        Trajectory(
            total=reward,
            correct=bool(reward),
            steps=tuple(Decision(state="", reward=0, sample=sample) for sample in turns),
        )
        for turns, reward in zip(workload.episodes, workload.rewards, strict=True)
    ]
    size = workload.group_size
    starts = range(0, len(trajectories), size)
    return Update(groups=tuple(tuple(trajectories[start : start + size]) for start in starts))


def measure(config: Config, workload: Workload, tree: bool = True) -> dict[str, float]:
    """Seconds for each phase, and the matrix throughput measured between them."""
    seconds = {}
    with TemporaryDirectory() as folder:
        updates = UpdateFiles(Path(folder), 1)
        updates.write(0, _update(workload))
        lm = for_sampling(with_adapter(load_model(config.model), config.model, None))
        lm = replace(lm, tree=lm.tree and tree)
        throughputs = [matrix_throughput()]
        started = now()
        _Replay(lm, workload).play()
        seconds["sampling"] = now() - started

        started = now()
        fill_in(updates, lambda: lm, ["reference_logprobs", "start_logprobs"], "reference")
        seconds["reference"] = now() - started

        del lm
        lm = load_for_training(config.model, Checkpoint(config.model.name), config.seed)
        lm = replace(lm, tree=lm.tree and tree)
        settings = trainer_arguments(config, Path(folder))
        arguments = TrainingArguments(**settings, save_strategy="no", max_steps=2)
        algorithm = choose_algorithm(config.train)
        trainer = PlannerTrainer(lm, arguments, updates, algorithm)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(clock := StepClock())
        throughputs.append(matrix_throughput())
        trainer.train()
        if trainer.stop:
            raise RuntimeError("the trainer stopped before it had taken both steps")
        # A round's first update also faults in the memory that all later ones reuse.
        seconds["first_update"], seconds["update"] = clock.seconds
    return seconds | {"throughput": fmean([*throughputs, matrix_throughput()])}
