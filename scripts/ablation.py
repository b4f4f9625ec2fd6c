"""Trains every algorithm on the same number of episodes, and prints one table.

    python scripts/ablation.py runs/ablation [--arms ppo grpo] [key=value ...]

The arms share one warm start, and the offline arms share one collection. A rerun goes on from
where the last one stopped. Overrides apply to every arm.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from plangrad.config.loader import load_config
from plangrad.eval.table import accuracy_cell, difference_cell, markdown_table
from plangrad.manifest import finished_manifest
from plangrad.pipelines.cli import main as plangrad
from plangrad.pipelines.plan import plan

OFFLINE_ARMS = {
    "rft": ["train.algorithm=rft", "train.batch_size=2"],
    "dpo": ["train.algorithm=dpo", "train.learning_rate=5e-5"],
    "ppo": ["train.algorithm=ppo"],
    "grpo": ["train.step_credit=0"],
    "grpo-step-credit": ["train.step_credit=1"],
}
SEEDED_ARMS = {f"grpo-rounds-seed-{seed}": [f"seed={seed}"] for seed in range(3)}
ARMS = OFFLINE_ARMS | SEEDED_ARMS


def run_arm(recipe: str, out: Path, arm: str, shared: Sequence[str]) -> tuple[Any, float]:
    """The arm's summary, and the minutes that its collecting, scoring and training took."""
    overrides = [*shared]
    if arm in OFFLINE_ARMS:
        config = load_config(recipe, shared)
        overrides.append("rounds=1")
        if config.collect.tasks:
            overrides.append(f"collect.tasks={config.collect.tasks * config.rounds}")
    earlier = [str(path) for path in sorted(out.glob("*")) if path.is_dir() and path.name != arm]
    overrides += [*ARMS[arm], f"out={out / arm}", f"reuse={json.dumps(earlier)}"]
    with redirect_stdout(sys.stderr):
        if status := plangrad(["run", recipe, *overrides]):
            sys.exit(status)
    jobs = [job for job in plan(load_config(recipe, overrides)) if job.round]
    seconds = sum(finished_manifest(job.folder).facts["seconds"] for job in jobs)
    return json.loads((out / arm / "summary.json").read_text()), seconds / 60


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--recipe", default="quickstart")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    arguments = parser.parse_intermixed_args()
    results = {
        arm: run_arm(arguments.recipe, arguments.out, arm, arguments.overrides)
        for arm in arguments.arms
    }
    first, _ = next(iter(results.values()))
    splits = list(first["final"])
    rows = [["arm", *splits, f"{splits[-1]} over the warm start", "minutes"]]
    for name in ("base", "warmstart"):
        rows.append([name, *(accuracy_cell(first[name][split]) for split in splits), "", ""])
    for arm, (summary, minutes) in results.items():
        cells = [accuracy_cell(summary["final"][split]) for split in splits]
        gain = summary["differences"]["final - warmstart"][splits[-1]]
        rows.append([arm, *cells, difference_cell(gain), f"{minutes:.1f}"])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
