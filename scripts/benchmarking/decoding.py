"""The host's work for each token with a GPU's settings, and the pairs that attention computes.

No model runs, so any machine can measure it: `python -m scripts.benchmarking.decoding`.
"""

import random
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any
from unittest.mock import patch

import torch

from plangrad.config import ModelConfig
from plangrad.lm import blocks, decoding
from plangrad.lm.attention import TreeLayout
from plangrad.lm.model import GPU_MAX_TOKENS, LanguageModel, load_model
from plangrad.lm.plans import Shape
from plangrad.lm.runtime import set_up_libraries
from scripts.benchmarking.stand_ins import write_random_model

REQUESTS, LENGTH, STEPS = 128, 1000, 200
SHARING = {"nothing shared": (0, 1), "groups of 8": (0, 8), "and a system prompt": (800, 8)}


def measure(lm: LanguageModel, system: int, group_size: int) -> tuple[float, float]:
    """Milliseconds a step, and the pairs computed over those needed."""
    draw, ratios = random.Random(0), []

    def plan_only(model: Any, tree: Any, layout: TreeLayout, wanted: Any) -> None:
        plans = layout.plans(Shape(None, 4, 7, torch.bfloat16, torch.device("cpu")))
        ratios.append(sum(plan.pairs for plan in plans) / (sum(layout.depths) + len(layout.depths)))

    decoder = decoding.TreeDecoder(lm)
    for group in range(REQUESTS // group_size):
        prompt = [0] * system + draw.choices(range(9999), k=LENGTH - system)
        for member in range(group_size):
            decoder.open((group, member), prompt)

    def step() -> int:
        keys, _ = decoder.step()
        for key in keys:
            decoder.extend(key, [draw.randrange(9999)])
        return len(keys)

    with (
        patch.object(blocks, "CPU_BLOCKING", blocks.GPU_BLOCKING),
        patch.object(decoding, "run_layout", plan_only),
    ):
        while step() < REQUESTS:
            pass
        started = process_time()
        for _ in range(STEPS):
            step()
    return 1000 * (process_time() - started) / STEPS, fmean(ratios[-STEPS:])


if __name__ == "__main__":
    set_up_libraries()
    with TemporaryDirectory() as folder:
        write_random_model("tiny", Path(folder))
        model = load_model(ModelConfig(name=folder, max_tokens=GPU_MAX_TOKENS), on_cpu=True)
    for name, sharing in SHARING.items():
        print(
            "{}: {:.1f} ms a token, {:.2f} times the pairs".format(name, *measure(model, *sharing))
        )
