"""Trains every algorithm on the same number of episodes, and prints one table.

    python scripts/ablation.py runs/ablation [--arms ppo grpo] [key=value ...]

The offline arms share one warm start and one collection. A rerun goes on from where the last one
stopped, and any run that lies in the folder lends its finished outputs. Overrides apply to every
arm, except that the arms over rounds keep their own seeds.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from plangrad.config.loader import load_config
from plangrad.eval.table import accuracy_cell, difference_cell, markdown_table
from plangrad.manifest import finished_manifest
from plangrad.pipelines.cli import main as plangrad
from plangrad.pipelines.jobs.plan import plan

WIDE_CLIP = "train.clip_high=4"
OFFLINE_ARMS = {
    "rft": ["train.algorithm=rft", "train.batch_size=2"],
    "dpo": ["train.algorithm=dpo", "train.learning_rate=5e-5"],
    # PPO keeps the flat groups, so it takes twice the groups for about as many updates.
    "ppo": ["train.algorithm=ppo", "train.batch_size=6", WIDE_CLIP],
    "grpo": ["train.step_credit=0", WIDE_CLIP],
    "grpo-step-credit": ["train.step_credit=1", WIDE_CLIP],
}
SEEDED_ARMS = {f"grpo-rounds-seed-{seed}": [f"seed={seed}"] for seed in range(3)}
ARMS = OFFLINE_ARMS | SEEDED_ARMS


class Result(NamedTuple):
    summary: dict[str, Any]
    dev: dict[str, Any]
    minutes: float
    """Of processor time, for collecting, scoring and training."""


def _summary(command: str, recipe: str, overrides: Sequence[str], out: Path) -> Any:
    with redirect_stdout(sys.stderr):
        if status := plangrad([command, recipe, *overrides, f"out={out}"]):
            sys.exit(status)
    return json.loads((out / "summary.json").read_text())


def run_arm(recipe: str, dev: str, out: Path, shared: Sequence[str]) -> Result:
    overrides = [*shared]
    if out.name in OFFLINE_ARMS:
        config = load_config(recipe, shared)
        overrides.append("rounds=1")
        if config.collect.tasks:
            overrides.append(f"collect.tasks={config.collect.tasks * config.rounds}")
    others = [str(path) for path in sorted(out.parent.glob("*")) if path.is_dir() and path != out]
    overrides += [*ARMS[out.name], f"reuse={json.dumps(others)}"]
    summary = _summary("run", recipe, overrides, out)
    on_dev = [*overrides, f"eval.checkpoint={out}", f"eval.suite={dev}", "eval.heldout=null"]
    figures = _summary("eval", recipe, on_dev, out / "dev")["final"]["suite"]
    jobs = [job for job in plan(load_config(recipe, [*overrides, f"out={out}"])) if job.round]
    seconds = sum(finished_manifest(job.folder).facts["processor_seconds"] for job in jobs)
    return Result(summary, figures, seconds / 60)


def table(results: dict[str, Result]) -> str:
    first = next(iter(results.values())).summary
    splits = list(first["final"])
    rows = [["arm", "dev", *splits, f"{splits[-1]} over its warm start", "processor minutes"]]
    for name in ("base", "warmstart"):
        rows.append([name, "", *(accuracy_cell(first[name][split]) for split in splits), "", ""])
    for arm, (summary, dev, minutes) in results.items():
        cells = [accuracy_cell(part) for part in (dev, *map(summary["final"].get, splits))]
        gain = summary["differences"]["final - warmstart"][splits[-1]]
        rows.append([arm, *cells, difference_cell(gain), f"{minutes:.0f}"])
    return markdown_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--recipe", default="quickstart")
    parser.add_argument("--dev", default="almanac:dev", help="the tasks to choose an arm on")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    given = parser.parse_intermixed_args()
    results = {
        arm: run_arm(given.recipe, given.dev, given.out / arm, given.overrides)
        for arm in given.arms
    }
    print(table(results))


if __name__ == "__main__":
    main()
