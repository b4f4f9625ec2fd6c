"""Collects, scores and trains on the quickstart's number of episodes, and then on ten times that.

Run it as `python -m scripts.scaling`. The model is tiny, so what grows is the pipeline's own cost.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from plangrad.config.loader import load_config
from plangrad.eval.table import markdown_table
from plangrad.manifest import finished_manifest
from tests import tiny

STAGES = {"collect": "episodes", "score": "scores", "train": "train"}


def measure(stage: str, recipe: str, overrides: list[str]) -> tuple[float, float]:
    """Seconds and peak megabytes of one stage, in a process of its own."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "plangrad", stage, recipe, *overrides])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{stage} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    quickstart = load_config("quickstart")
    count = quickstart.rounds * (quickstart.collect.tasks or 0)
    rows = [["stage", "episodes", "seconds", "without start-up", "peak MB"]]
    with TemporaryDirectory() as name:
        folder = Path(name)
        recipe = tiny.write_recipe(folder, tiny.write_guesser(folder / "model"))
        for tasks in (count, 10 * count):
            lines = [{"id": n, "query": "Is red warm?", "answer": "yes"} for n in range(tasks)]
            overrides = [
                f"out={folder / str(tasks)}",
                f"tasks.train={tiny.write_jsonl(folder / 'many.jsonl', lines)}",
                *("warmstart.demonstrations=null", "shard_tasks=64", "train.batch_size=8"),
                f"collect.group_size={quickstart.collect.group_size}",
                *("train.learning_rate=1e-6", "train.save_every=20"),
            ]
            for stage, output in STAGES.items():
                seconds, megabytes = measure(stage, recipe, overrides)
                facts = finished_manifest(folder / str(tasks) / "round-1" / output).facts
                figures = f"{seconds:.1f}", f"{facts['seconds']:.1f}", f"{megabytes:.0f}"
                rows.append([stage, str(tasks * quickstart.collect.group_size), *figures])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
