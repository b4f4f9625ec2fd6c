"""Checks exactness in bfloat16, runs every stage, and times an update. With no GPU it is tiny."""

import argparse
import json
import random
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from plangrad.checkpoints import Checkpoint
from plangrad.config import Config, ModelConfig
from plangrad.lm import flex
from plangrad.lm.adapters import load_for_training
from plangrad.lm.blocks import DEEP
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.runtime import release_freed_memory, set_up_libraries
from plangrad.lm.sampler import Sampler
from plangrad.manifest import finished_manifest
from plangrad.pipelines.commands.cli import main as plangrad
from plangrad.records import Episode, Sample
from scripts.benchmarking.compare import TOLERANCE, compare
from scripts.benchmarking.stand_ins import write_random_model

GRADIENT_TOLERANCE = 0.15
"""Relative. Both paths round every activation to bfloat16, each in its own order."""


def exactness(model: ModelConfig) -> str:
    """Against the padded path: sampling and training, on short paths and on long ones."""
    model = model.model_copy(update={"dtype": "bfloat16", "max_tokens": 256})
    lm = replace(load_for_training(model, Checkpoint(model.name), 0), stop_ids=frozenset())
    if not lm.tree:
        raise AssertionError("the model failed its trial of the tree")
    draw, worst, worst_gradient = random.Random(0), 0.0, 0.0
    for shared in (100, DEEP + 100):
        system = draw.choices(range(3, 999), k=shared)
        prompts = [system + draw.choices(range(3, 999), k=n) for n in (5, 60)] * 2
        samples = Sampler(lm, temperature=1, max_new_tokens=8).complete(prompts, "check")
        found, gradient = _scored(lm.model, [samples], tree=True)
        expected, wanted = _scored(lm.model, [[sample] for sample in samples], tree=False)
        stored = expected.new_tensor([p for sample in samples for p in sample.logprobs or ()])
        errors = [float((each - expected).abs().mean()) for each in (found, stored)]
        error = float((gradient - wanted).norm() / wanted.norm())
        if not (
            all(each < TOLERANCE[torch.bfloat16] for each in errors) and error < GRADIENT_TOLERANCE
        ):
            raise AssertionError(f"log-probs differ by {errors}, and gradients by {error:.0%}")
        worst, worst_gradient = max(worst, *errors), max(worst_gradient, error)
    if lm.device.type == "cuda" and not flex.proved:
        raise AssertionError("blocks are exact, but FlexAttention failed its trial")
    return f"log-probs within {worst:.1e}, gradients within {worst_gradient:.1%}"


def _scored(
    model: Any, passes: list[list[Sample]], *, tree: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    model.train().zero_grad()
    logprobs = []
    for samples in passes:
        logprobs.append(score_tokens(model, samples, tree=tree).logprobs)
        logprobs[-1].sum().backward()
    gradients = [weight.grad.flatten() for weight in model.parameters() if weight.requires_grad]
    return torch.cat(logprobs).detach(), torch.cat(gradients).float()


def by_parity(episode: Episode) -> float:
    """Random weights solve nothing, so this reward gives them something to learn."""
    return sum(sum(step.sample.token_ids) for step in episode.steps if step.sample) % 2


def stages(model: ModelConfig) -> str:
    """A warm start, a round of RL, an evaluation and an export."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def write(name: str, *rows: object) -> str:
            (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
            return str(folder / name)

        tasks = [{"query": f"{n} river" + " town" * n, "answers": ["no"]} for n in range(4)]
        lesson = {"query": "lake", "actions": [{"tool": "answer", "input": "no"}]}
        recipe = {
            "out": str(folder / "run"),
            "model": {"name": model.name},
            "tasks": {"train": write("train.jsonl", *tasks[:2])},
            "tools": {"enabled": ["calculator"]},
            "agent": {"max_turns": 1, "max_new_tokens": 8},
            "warmstart": {"demonstrations": write("lessons.jsonl", lesson), "epochs": 1},
            "score": {"judge": None, "custom": "scripts.benchmarking.check:by_parity"},
            "eval": {"suite": write("suite.jsonl", *tasks[2:]), "heldout": None},
            "track": {"wandb": False},
        }
        if plangrad(["run", write("recipe.json", recipe)]):
            raise AssertionError("the run failed")
        if not (updates := finished_manifest(folder / "run/round-1/train").facts["updates"]):
            raise AssertionError("the run took no update")
    return f"every stage ran; updates: {updates}"


def benchmark(model: ModelConfig) -> str:
    result = compare(Config(model=model), "planner", repeats=1)
    return "{speedup:.1f} times as fast as {peer}; {floor_share:.0%} of the floor".format(**result)


CHECKS = {"exactness": exactness, "stages": stages, "benchmark": benchmark}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    chosen = parser.parse_args(argv).only
    set_up_libraries()
    has_gpu = torch.cuda.is_available()
    plan = {"1.5b": chosen, "7b": {*chosen} & {"benchmark"}} if has_gpu else {"tiny": chosen}
    lines = [torch.cuda.get_device_name() if has_gpu else "No GPU: this was the CPU form."]
    failures = 0
    for shape in filter(plan.get, plan):
        with TemporaryDirectory() as folder:
            write_random_model(shape, Path(folder))
            for name in plan[shape]:
                release_freed_memory()
                torch.cuda.empty_cache()  # The benchmark's processes need the room.
                try:
                    lines.append(
                        f"ok     {name} ({shape}): {CHECKS[name](ModelConfig(name=folder))}"
                    )
                except Exception as error:  # Time on a GPU is scarce: the other checks still run.
                    traceback.print_exc()
                    lines.append(f"FAILED {name} ({shape}): {error}")
                    failures += 1
    print("\n".join(lines))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
