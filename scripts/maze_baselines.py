"""Trains other algorithms on a finished maze run's episodes, and prints their scores.

    python scripts/maze_baselines.py runs/maze

Each gets a folder beside the run, and a rerun skips those that are finished. A prompt has no
history, so a planner is read once, as the chance of each move in each cell, and its episodes are
drawn from that table. No baseline can then lose by a reply that is no move.
"""

import argparse
import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from scipy.interpolate import make_interp_spline

import plangrad
from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.config.loader import load_config
from plangrad.eval.runs import Run
from plangrad.eval.statistics import mean_interval
from plangrad.eval.table import markdown_table
from plangrad.lm.adapters import load_for_sampling
from plangrad.lm.values import frozen_pass
from plangrad.records import Action, Sample, Step
from plangrad.rollout.environments.maze import GOAL, MOVES, Cell, Maze, describe, distances
from plangrad.rollout.factory import AgentFactory
from plangrad.rollout.prompts.memory import Memory
from plangrad.rollout.toolbox import build_executor

STARTS = sorted(distances().keys() - {GOAL})
Chances = dict[str, list[float]]
"""Of the four moves, by what the maze shows."""


class Baseline(NamedTuple):
    settings: str
    """Of the `train` section, over the recipe's."""
    by_start: bool = False
    """The episodes from one start are a group. Otherwise each is a task of its own."""
    after_imitation: bool = False
    """The episodes have no log-probs, so a policy gradient needs a start close to their policy."""


BASELINES = {
    "imitation": Baseline("iql_beta=0 epochs=4"),
    "rft": Baseline("algorithm=rft batch_size=128 epochs=1"),
    "rft-by-start": Baseline("algorithm=rft batch_size=8 epochs=3", by_start=True),
    "grpo": Baseline(
        "algorithm=grpo batch_size=1 epochs=2 learning_rate=5e-4",
        by_start=True,
        after_imitation=True,
    ),
    "ppo": Baseline(
        "algorithm=ppo batch_size=62 epochs=1 learning_rate=5e-4", after_imitation=True
    ),
}


def grouped_by_start(run: Run) -> Iterator[dict[str, Any]]:
    tasks: dict[str, Any] = {}
    for row in run.episodes():
        yield row | {"task": tasks.setdefault(row["opening"], row["task"])}


def train(run: Run, name: str) -> Path:
    baseline, out = BASELINES[name], Path(f"{run.folder}-{name}")
    overrides = [f"out={out}", *(f"train.{item}" for item in baseline.settings.split())]
    if baseline.after_imitation:
        overrides.append(f"model.adapter={train(run, 'imitation')}")
    overrides += [] if baseline.by_start else [f"train.episodes=[{run.folder}]"]
    episodes = list(grouped_by_start(run)) if baseline.by_start else None
    for stage in ("score", "train"):
        plangrad.run("maze", [*overrides, "track.wandb=false"], stage=stage, episodes=episodes)
    return out / "round-1/train/adapter"


def move_chances(config: Config, adapter: Path) -> Chances:
    with closing(AgentFactory(config, build_executor(config.tools))) as factory:
        prompt = factory.prompt
    lm = load_for_sampling(config.model, Checkpoint(config.model.name, adapter))
    steps = [Step(state="", text="", action=Action(tool="move", input=move)) for move in MOVES]
    samples = [
        Sample.given(prompt.encode(Memory(seen), lm.chat), prompt.encode_reply(step, lm.chat))
        for seen in map(describe, STARTS)
        for step in steps
    ]
    logprobs = torch.stack([tokens.sum() for tokens in frozen_pass(lm, samples)[0]])
    rows = logprobs.view(len(STARTS), len(MOVES)).softmax(1).tolist()
    return dict(zip(map(describe, STARTS), rows, strict=True))


def play(chances: Chances, start: Cell, draw: random.Random) -> float:
    maze = Maze()
    seen = maze.reset(*start)
    while not (maze.done or maze.truncated):
        seen = maze.move(draw.choices(list(MOVES), chances[seen])[0])
    return maze.get_reward()


def row(config: Config, name: str, chances: Chances) -> list[str]:
    draw, tries = random.Random(0), range(config.eval.samples)
    mean = mean_interval([fmean(play(chances, start, draw) for _ in tries) for start in STARTS])
    returns = [mean.value, mean.low, mean.high]
    scores = make_interp_spline(*zip(*config.eval.score_scale, strict=True), k=1)(returns)
    return [name, *("{:.1f} [{:.1f}, {:.1f}]".format(*figures) for figures in (scores, returns))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run", help="the folder of `plangrad run maze`")
    parser.add_argument("--only", nargs="+", choices=BASELINES, default=list(BASELINES))
    arguments = parser.parse_args()
    config, run = load_config("maze"), plangrad.load_run(arguments.run)
    adapters = {name: train(run, name) for name in arguments.only}
    adapters["iql"] = run.folder / "final/adapter"
    tables = {"random": {describe(cell): [1.0] * len(MOVES) for cell in STARTS}}
    tables |= {name: move_chances(config, adapter) for name, adapter in adapters.items()}
    rows = [row(config, name, chances) for name, chances in tables.items()]
    print(markdown_table([["", "score", "mean return"], *rows]))


if __name__ == "__main__":
    main()
