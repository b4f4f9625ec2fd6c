"""Runs the two sides in turn, each in a process of its own so that it has its own peak memory."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from statistics import median
from typing import Any

import torch

from plangrad.config import Config
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.model import load_model
from plangrad.lm.runtime import set_up_libraries
from scripts.benchmarking import ours, workloads
from scripts.benchmarking.timing import PHASES, peak_megabytes

# Mean absolute difference in log-probs. bf16 keeps under three digits of each logit.
TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 0.1}

Timings = dict[str, float]
Run = Callable[[Callable[[], Any]], Any]


def _call(job: Callable[[], Any]) -> Any:
    gc.collect()
    with redirect_stdout(sys.stderr):
        return job()


@contextmanager
def worker() -> Iterator[Run]:
    # Both sides get the same library and allocator settings.
    with ProcessPoolExecutor(1, get_context("spawn"), set_up_libraries) as pool:
        yield lambda job: pool.submit(_call, job).result()


def _prepare(config: Config, name: str) -> tuple[workloads.Workload, int, float]:
    """The workload, the FLOPs of one pass over it, and the tree's distance from the padded path."""
    lm = load_model(config.model)
    workload = workloads.build(name, lm)
    vocabulary = {*lm.model.get_input_embeddings().parameters(), *lm.model.lm_head.parameters()}
    body = sum(weight.numel() for weight in lm.model.parameters() if weight not in vocabulary)
    some = workload.samples[:: len(workload.samples) // 4]
    with torch.no_grad():
        tree, padded = (score_tokens(lm.model, some, tree=on).logprobs for on in (True, False))
    disagreement = float((tree - padded).abs().mean())
    if not lm.tree or not disagreement < TOLERANCE[lm.model.dtype]:
        raise RuntimeError(f"the tree and the padded path differ by {disagreement:.2g}")
    return workload, workload.pass_flops(body, lm.model.lm_head.weight.numel()), disagreement


def _peer(
    config: Config, workload: workloads.Workload, run_peer: Run
) -> tuple[str, Callable[[], Timings]]:
    if find_spec("trl") is None:
        return "our padded path", partial(ours.measure, config, workload, tree=False)
    from scripts.benchmarking import peer

    with worker() as run:  # Its trials of large batches must not count towards its peak memory.
        setup = run(partial(peer.fastest_setup, config, workload))
    run_peer(partial(peer.warm_up, config, workload, setup))
    description = f"TRL, {setup.engine} engine, batch size {setup.batch_size}"
    return description, partial(peer.measure, config, workload, setup)


def compare(config: Config, name: str, repeats: int) -> dict[str, Any]:
    with worker() as run:
        workload, flops, disagreement = run(partial(_prepare, config, name))
    mine, theirs = [], []
    with worker() as run_ours, worker() as run_peer:
        description, measure_peer = _peer(config, workload, run_peer)
        for _ in range(repeats):
            mine.append(run_ours(partial(ours.measure, config, workload)))
            theirs.append(run_peer(measure_peer))
            totals = [sum(side[-1][phase] for phase in PHASES) for side in (mine, theirs)]
            print("  ours {:.1f} s, peer {:.1f} s".format(*totals), file=sys.stderr)
        memory = {"peak_mb": run_ours(peak_megabytes), "peer_peak_mb": run_peer(peak_megabytes)}
    phases = {phase: _figures([phase], mine, theirs, flops) for phase in PHASES}
    phases["whole"] = _figures(list(PHASES), mine, theirs, flops)
    cold = [run | {"update": run["first_update"]} for run in mine]
    return {
        **phases["whole"],
        "with_first_update": _figures(list(PHASES), cold, theirs, flops),
        **memory,
        "peer": description,
        "gflops": median(run["throughput"] for run in mine) / 1e9,
        "disagreement": disagreement,
        "phases": phases,
    }


def _figures(
    phases: Sequence[str], mine: Sequence[Timings], theirs: Sequence[Timings], flops: int
) -> dict[str, float]:
    def seconds(run: Timings) -> float:
        return sum(run[phase] for phase in phases)

    work = flops * sum(PHASES[phase] for phase in phases)
    our_time, their_time = median(map(seconds, mine)), median(map(seconds, theirs))
    return {
        "speedup": their_time / our_time,
        "floor_share": median(work / run["throughput"] / seconds(run) for run in mine),
        "seconds": our_time,
        "peer_seconds": their_time,
    }
