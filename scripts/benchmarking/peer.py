"""TRL's side: its `GRPOTrainer`, in the fastest configuration that works on this machine."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from plangrad import processes
from plangrad.config import Config
from plangrad.errors import first_line
from plangrad.lm.model import choose_dtype
from plangrad.train.harness import trainer_arguments
from scripts.benchmarking.timing import StepClock, now
from scripts.benchmarking.workloads import Turns, Workload

os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")

ENGINES = ("generate", "continuous")
CPU_TRIAL_TOKENS = 1200
PAST_THE_BEST = 1.1
"""Once a batch size is this much slower than the best so far, larger ones are not tried."""


class Setup(NamedTuple):
    engine: str | None
    """None leaves sampling out, for a trial of batch sizes."""
    batch_size: int


class _TimedTrainer(GRPOTrainer):
    update_began: float | None = None

    def compute_loss(self, *args: Any, **kwargs: Any) -> Any:
        self.update_began = self.update_began or now()
        return super().compute_loss(*args, **kwargs)


def _sample(trainer: Any, workload: Workload, engine: str) -> float:
    """Seconds for one call of TRL's generation for each turn, as its own tool loop makes them."""
    started = now()
    for turn in range(max(map(len, workload.episodes))):
        samples = [turns[turn] for turns in workload.episodes if turn < len(turns)]
        lengths = [len(sample.token_ids) for sample in samples]
        # A padded batch runs until its longest reply ends; continuous batching does not.
        length = max(lengths) if engine == "generate" else round(fmean(lengths))
        trainer.generation_config.max_new_tokens = length
        trainer.generation_config.eos_token_id = trainer.model.config.vocab_size - 1
        prompts = [list(sample.prompt_ids) for sample in samples]
        replies, *_ = trainer._generate_single_turn(prompts, None, {}, 1)
        if len(replies) != len(prompts) or not all(replies):
            raise RuntimeError("some prompts got no reply")
    return now() - started


def _masked_sequences(episodes: Sequence[Turns]) -> dict[str, Any]:
    """Each episode as one sequence, with everything but the planner's tokens masked."""
    prompts, completions, masks = [], [], []
    for turns in episodes:
        whole = turns[-1].prompt_ids + turns[-1].token_ids
        mask = [0] * len(whole)
        for turn in turns:
            start = len(turn.prompt_ids)
            mask[start : start + len(turn.token_ids)] = [1] * len(turn.token_ids)
        start = len(turns[0].prompt_ids)
        prompts.append(list(whole[:start]))
        completions.append(list(whole[start:]))
        masks.append(mask[start:])
    return {
        "prompt_ids": prompts,
        "completion_ids": completions,
        "env_mask": masks,
        "logprobs": None,
    }


def _trainer(config: Config, workload: Workload, setup: Setup, folder: str, rollout: Any) -> Any:
    count, size = len(workload.episodes), workload.group_size
    dtype = choose_dtype(config.model.dtype, processes.device())
    cache_blocks = sum(len(t[-1].prompt_ids + t[-1].token_ids) // 32 + 2 for t in workload.episodes)
    arguments = GRPOConfig(
        **trainer_arguments(config, Path(folder)),
        save_strategy="no",
        max_steps=1,
        beta=config.train.kl,
        num_generations=size,
        per_device_train_batch_size=setup.batch_size,
        gradient_accumulation_steps=count // setup.batch_size,
        pad_to_multiple_of=None,
        use_transformers_continuous_batching=setup.engine == "continuous",
        # Left alone, it would claim most of the machine's memory, which would flatter ours.
        transformers_continuous_batching_config={
            "num_blocks": cache_blocks,
            "page_size": 32,
            "max_batch_tokens": 512,
        }
        if setup.engine == "continuous"
        else None,
    )
    rewards: list[float | None] = [*workload.rewards]
    trainer = _TimedTrainer(
        model=AutoModelForCausalLM.from_pretrained(config.model.name, dtype=dtype),
        processing_class=AutoTokenizer.from_pretrained(config.model.name),
        args=arguments,
        train_dataset=Dataset.from_dict({"prompt": ["unused"] * (count // size)}),
        reward_funcs=lambda **_: rewards,
        rollout_func=rollout,
        peft_config=LoraConfig(
            task_type="CAUSAL_LM",
            r=config.model.lora_rank,
            lora_alpha=config.model.lora_alpha,
            target_modules="all-linear",
        ),
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def measure(config: Config, workload: Workload, setup: Setup) -> dict[str, float]:
    """Seconds for each phase."""
    seconds = {"sampling": 0.0}

    def rollout(prompts: Any, trainer: Any) -> dict[str, Any]:
        if setup.engine:
            seconds["sampling"] = _sample(trainer, workload, setup.engine)
        return _masked_sequences(workload.episodes)

    with TemporaryDirectory() as folder:
        trainer = _trainer(config, workload, setup, folder, rollout)
        trainer.add_callback(clock := StepClock())
        trainer.train()
    seconds["reference"] = trainer.update_began - clock.began - seconds["sampling"]
    return seconds | {"update": clock.ended - trainer.update_began}


def warm_up(config: Config, workload: Workload, setup: Setup) -> None:
    """Grow this process's heap, so that TRL's timed updates also find their memory in place."""
    measure(config, _trial_part(workload), setup._replace(engine=None))


def fastest_setup(config: Config, workload: Workload) -> Setup:
    """The engine affects only sampling, and the batch size only the rest: try each alone."""
    engines, sizes = {}, {}
    for engine in ENGINES:
        with TemporaryDirectory() as folder:
            try:
                setup = Setup(engine, workload.group_size)
                trainer = _trainer(config, workload, setup, folder, lambda *_: {})
                engines[engine] = _sample(trainer, workload, engine)
            except (RuntimeError, ValueError, MemoryError) as error:
                print(f"  TRL's {engine} engine fails here: {first_line(error)}", file=sys.stderr)
    trial = _trial_part(workload)
    size = 1
    while size <= len(trial.episodes):
        try:
            sizes[size] = sum(measure(config, trial, Setup(None, size)).values())
        except RuntimeError as error:
            print(f"  TRL's batch size {size} fails here: {first_line(error)}", file=sys.stderr)
            break
        if sizes[size] > PAST_THE_BEST * min(sizes.values()):
            break
        size *= 2
    tried = ", ".join(f"{key}: {value:.1f} s" for key, value in [*engines.items(), *sizes.items()])
    print(f"  TRL's engines and batch sizes: {tried}", file=sys.stderr)
    return Setup(min(engines, key=engines.__getitem__), min(sizes, key=sizes.__getitem__))


def _trial_part(workload: Workload) -> Workload:
    """On a CPU, enough groups to keep it busy; larger batches only add padding and cache misses."""
    episodes = workload.episodes
    while processes.device().type == "cpu" and len(episodes) > workload.group_size:
        half = episodes[: len(episodes) // 2]
        if sum(len(t[-1].prompt_ids + t[-1].token_ids) for t in half) < CPU_TRIAL_TOKENS:
            break
        episodes = half
    return replace(workload, episodes=episodes)
