"""Imports, scores and re-weights a made-up log, and then one ten times as long.

Run it as `python -m scripts.import_scaling`. Attempts at a task lie far apart in the log, which is
the hard case for grouping. There is no judge, so what grows is the pipeline's own cost.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from plangrad.eval.table import markdown_table

ATTEMPTS = 8


def record(task: int, draw: random.Random) -> dict[str, Any]:
    """One to five searches, with about 600 characters of results each."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": "Answer the question with the tools. " * 10},
        {"role": "user", "content": f"What is fact number {task}?"},
    ]
    for turn in range(draw.randint(1, 5)):
        arguments = json.dumps({"query": f"fact {task} {draw.randrange(100)}"})
        call = {"id": f"call_{turn}", "function": {"name": "search", "arguments": arguments}}
        result = draw.randbytes(200).hex(" ")
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    messages.append({"role": "assistant", "content": str(task + draw.randrange(2))})
    return {"messages": messages, "gold": str(task)}


def write_log(path: Path, episodes: int) -> None:
    draw, tasks = random.Random(0), max(episodes // ATTEMPTS, 1)
    with path.open("w", encoding="utf-8") as file:
        for number in range(episodes):
            print(json.dumps(record(number % tasks, draw)), file=file)


def measure(arguments: list[str]) -> list[str]:
    """Processor seconds and peak megabytes of one command, in a process of its own."""
    process = subprocess.Popen([sys.executable, "-m", "plangrad", *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return [f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1024:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", nargs="*", type=int, default=[10_000, 100_000])
    rows = [["command", "episodes", "log MB", "processor seconds", "peak MB"]]
    for episodes in parser.parse_args().episodes:
        with TemporaryDirectory() as name:
            log, imported, out = (Path(name) / part for part in ("log.jsonl", "imported", "run"))
            write_log(log, episodes)
            score = ["score", "quickstart", f"out={out}", f"train.episodes=[{imported}]"]
            score += ["score.judge=null", "track.wandb=false"]
            commands = {
                "import": ["import", str(log), "--out", str(imported)],
                "score": score,
                "re-weight": [*score, "score.efficiency=0.1", "--redo"],
            }
            size = f"{log.stat().st_size / 1e6:.0f}"
            rows += [[k, str(episodes), size, *measure(v)] for k, v in commands.items()]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
