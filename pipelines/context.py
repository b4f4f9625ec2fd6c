"""What the jobs of one command share, each part loaded once and only when needed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from plangrad import processes
from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.console import progress
from plangrad.lm.adapters import load_for_sampling
from plangrad.lm.model import LanguageModel
from plangrad.pipelines.plan import Job
from plangrad.records import Episode, Task
from plangrad.reward.judge import Judge, configured_judge
from plangrad.rollout.agent import play
from plangrad.rollout.environment import Environment
from plangrad.rollout.toolbox import build_executor
from plangrad.store import read_shard, shard_path, write_shard
from plangrad.tracking import Tracker

Facts = dict[str, Any]


class Context:
    def __init__(self, config: Config, tracker: Tracker) -> None:
        self.config = config
        self.tracker = tracker
        self._planners: dict[Checkpoint, LanguageModel] = {}

    @cached_property
    def environment(self) -> Environment:
        return Environment(self.config, build_executor(self.config.tools))

    @cached_property
    def judge(self) -> Judge | None:
        return configured_judge(self.config)

    def name(self, job: Job) -> str:
        return job.folder.relative_to(self.config.out).as_posix()

    def planner(self, checkpoint: Checkpoint) -> LanguageModel:
        if checkpoint not in self._planners:
            self.free_planner()
            self._planners[checkpoint] = load_for_sampling(self.config.model, checkpoint)
        return self._planners[checkpoint]

    def free_planner(self) -> None:
        """Only one copy of the planner's model is ever in memory."""
        self._planners.clear()

    def roll_out(
        self,
        checkpoint: Checkpoint,
        groups: Sequence[Mapping[str, Task]],
        temperature: float,
        folder: Path,
    ) -> None:
        """Write this process's shards of episodes. `groups` gives each task's episode ids.

        Episodes that are already stored are kept, unless an outage ended them.
        """
        size = self.config.shard_tasks
        starts = processes.my_share(range(0, len(groups), size))
        total = sum(len(group) for start in starts for group in groups[start : start + size])
        with progress(folder.relative_to(self.config.out).as_posix(), total) as advance:
            for start in starts:
                path = shard_path(folder, start // size)
                tasks = {k: v for group in groups[start : start + size] for k, v in group.items()}
                stored = read_shard(path, Episode) if path.exists() else []
                episodes = {item.id: item for item in stored if item.ending != "outage"}
                advance(len(episodes))
                if missing := {name: task for name, task in tasks.items() if name not in episodes}:
                    agent = self.environment.model_agent(self.planner(checkpoint), temperature)
                    episodes |= {item.id: item for item in play(agent, missing, advance)}
                    write_shard(path, Episode, [episodes[name] for name in tasks])
        processes.wait()

    def close(self) -> None:
        if "environment" in vars(self):
            self.environment.executor.close()
