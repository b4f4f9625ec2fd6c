"""Clocks and gauges that mean the same on a CPU and on a GPU."""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import TrainerCallback

from plangrad import processes
from plangrad.lm.linear import has_onednn, multiply
from plangrad.lm.model import choose_dtype

PHASES = {"sampling": 1, "reference": 1, "update": 2}
"""With the number of forward passes that each is worth."""


def now() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def peak_megabytes() -> float:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def matrix_throughput() -> float:
    """FLOP/s of large square products, by the faster of the libraries that PyTorch has here."""
    device = processes.device()
    size = 2048 if device.type == "cpu" else 8192
    left, right, product = torch.randn(3, size, size, dtype=choose_dtype("auto", device)).to(device)
    ways = [partial(torch.mm, left, right, out=product)]
    if device.type == "cpu" and has_onednn():
        ways.append(partial(multiply, left, right))
    return 2 * size**3 * max(map(_calls_per_second, ways))


def _calls_per_second(call: Callable[[], Any]) -> float:
    call()
    started, calls = now(), 0
    while (elapsed := now() - started) < 0.7:
        call()
        calls += 1
    return calls / elapsed


class StepClock(TrainerCallback):
    """Times a `Trainer`'s steps, without the set-up around them."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self.began = now()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.ended = now()
        self.seconds.append(self.ended - self.began)
