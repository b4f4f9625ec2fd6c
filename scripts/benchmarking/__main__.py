"""Times one GRPO update in plangrad and in TRL, in turn, and compares both with the floor."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from plangrad.config import Config, ModelConfig
from plangrad.eval.table import markdown_table
from plangrad.lm.runtime import set_up_libraries
from scripts.benchmarking.compare import compare, worker
from scripts.benchmarking.stand_ins import SHAPES, write_first_layers, write_random_model
from scripts.benchmarking.workloads import NAMES


def table(results: dict[str, Any]) -> str:
    rows = [["workload", "phase", "ours (s)", "peer (s)", "ratio", "floor share"]]
    notes = []
    for name, result in results.items():
        cold = {"whole, with a first update": result["with_first_update"]}
        for phase, row in (result["phases"] | cold).items():
            seconds = [f"{row[side]:.1f}" for side in ("seconds", "peer_seconds")]
            rows.append(
                [name, phase, *seconds, f"{row['speedup']:.1f}×", f"{row['floor_share']:.0%}"]
            )
        notes.append(
            f"{name}: peak {result['peak_mb']:.0f} MB against {result['peer_peak_mb']:.0f} MB; "
            f"peer {result['peer']}; {result['gflops']:.0f} GFLOP/s; "
            f"tree and padded log-probs differ by {result['disagreement']:.1e}"
        )
    return "\n".join([markdown_table(rows), "", *notes])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--repeats", type=int, default=3, help="times are medians over this many")
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument(
        "--random",
        nargs="+",
        choices=SHAPES,
        default=["1.5b", "7b"] if torch.cuda.is_available() else [],
        help="use random weights of these sizes in place of SmolLM2-135M (the default on CUDA)",
    )
    parser.add_argument("--layers", type=int, help="keep only so many of SmolLM2-135M's layers")
    arguments = parser.parse_args()
    if arguments.layers and arguments.random:
        parser.error("--layers cannot apply to random weights")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    results = {}
    for shape in arguments.random or [None]:
        with TemporaryDirectory() as folder:
            config = Config()
            if arguments.layers:
                set_up_libraries()
                write_first_layers(config.model.name, arguments.layers, Path(folder))
            if shape or arguments.layers:
                config = Config(model=ModelConfig(name=folder))
            if shape:
                with worker() as run:
                    run(partial(write_random_model, shape, Path(folder)))
            for name in arguments.workloads:
                label = f"{name}-{shape}" if len(arguments.random) > 1 else name
                print(label, file=sys.stderr)
                results[label] = compare(config, name, arguments.repeats)
    print(json.dumps(results, indent=2) if arguments.json else table(results))


if __name__ == "__main__":
    main()
