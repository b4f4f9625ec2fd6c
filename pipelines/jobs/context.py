"""What the jobs of one command share, each part loaded once and only when needed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plangrad import processes
from plangrad.checkpoints import Checkpoint
from plangrad.config import Config, ModelConfig
from plangrad.config.endpoint import Endpoint
from plangrad.console import Advance, counted, progress, say
from plangrad.errors import RESUME, UserError
from plangrad.pipelines.jobs import heldout
from plangrad.pipelines.jobs.outputs import scratch_folder
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import Demonstration, Episode, Task
from plangrad.reward.judge import Judge, configured_judge
from plangrad.rollout.caps import Budget, endpoints
from plangrad.store import read_shard, shard_path, write_shard
from plangrad.tracking import Tracker

# Scoring from cached ratings needs no model, and so should not wait for torch.
if TYPE_CHECKING:
    from plangrad.lm.model import LanguageModel
    from plangrad.rollout.attempt import Agent
    from plangrad.rollout.factory import AgentFactory

Facts = dict[str, Any]
Due = Callable[[Mapping[str, Task], Mapping[str, Episode]], Mapping[str, Task]]
"""Which of a shard's planned episodes are wanted, given those that have been played."""


class Context:
    def __init__(self, config: Config, tracker: Tracker) -> None:
        self.config = config
        self.tracker = tracker
        self._planners: dict[tuple[Checkpoint, ModelConfig], LanguageModel] = {}

    @cached_property
    def factory(self) -> "AgentFactory":
        from plangrad.pipelines.jobs.briefing import training_briefing
        from plangrad.rollout.factory import AgentFactory
        from plangrad.rollout.prompts.building import briefed
        from plangrad.rollout.toolbox import build_executor

        factory = AgentFactory(self.config, build_executor(self.config.tools, self.config.out))
        # The planner acts under the prompt that it is trained and exported with.
        factory.prompt = briefed(factory.prompt, training_briefing(self.config))
        return factory

    @cached_property
    def judge(self) -> Judge | None:
        return configured_judge(self.config)

    def name(self, job: Job) -> str:
        return job.folder.relative_to(self.config.out).as_posix()

    def held_out(self, job: Job) -> Callable[[Task | Demonstration], bool]:
        """Whether a job must not learn from a query."""
        keys = self._held_out_keys(job)
        return lambda item: heldout.query_key(item, self.config) in keys

    def record_training(self, job: Job, *, learned: bool) -> None:
        offered = heldout.offered_keys(self.config, job) if learned else set()
        heldout.record_training(job, offered and offered - self._held_out_keys(job))

    def _held_out_keys(self, job: Job) -> set[str]:
        """A resumed job keeps to what it began with."""
        path = scratch_folder(self.config.out, job) / "held-out.json"

        def settle() -> set[str]:
            if not path.exists():
                offered = heldout.offered_keys(self.config, job)
                heldout.write_keys(path, held := heldout.keys_to_hold_out(self.config, offered))
                if held:
                    share = f"{len(held)} of {len(offered)} queries"
                    say(f"{self.name(job)}: {share} are held out for evaluation")
            return heldout.read_keys(path)

        return processes.on_main(settle)

    def planner(self, checkpoint: Checkpoint, *, exact: bool = True) -> "LanguageModel":
        from plangrad.lm.adapters import load_for_sampling

        settings = self.config.model.exact() if exact else self.config.model
        if (checkpoint, settings) not in self._planners:
            self.free_planner()
            self._planners[checkpoint, settings] = load_for_sampling(settings, checkpoint)
        return self._planners[checkpoint, settings]

    def free_planner(self) -> None:
        """Only one copy of the planner's model is ever in memory."""
        self._planners.clear()

    def roll_out(
        self,
        policy: Checkpoint | Endpoint | None,
        groups: Sequence[Mapping[str, Task]],
        temperature: float,
        folder: Path,
        *,
        controlled: bool = False,
        due: Due | None = None,
        stop_at_error: bool = False,
    ) -> Counter[str]:
        """Write this process's shards of episodes. `groups` gives each task's episode ids.

        With no `policy`, actions are drawn at random.
        Episodes that are already stored are kept, unless an outage ended them. With `controlled`,
        the controller chooses the actions, if the config has one. It returns how many `episodes`
        there are, how many met an outage, and how many are `without_ids`.
        """

        def agent() -> "Agent":
            if policy is None:
                return self.factory.random_agent()
            if isinstance(policy, Endpoint):
                return self.factory.teacher_agent(policy, temperature)
            load = partial(self.planner, policy, exact=temperature == 0)
            return self.factory.policy_agent(policy, load, temperature, controlled=controlled)

        def own_agent() -> "Agent":
            return replace(agent(), stops_at_error=stop_at_error)

        size, name = self.config.shard_tasks, folder.relative_to(self.config.out).as_posix()
        starts = processes.my_share(range(0, len(groups), size))
        total = sum(len(group) for start in starts for group in groups[start : start + size])
        budget = Budget.of(self.config.agent, "job", shares=processes.count())
        counts = Counter[str]()
        with progress(name, total) as advance:
            for start in starts:
                tasks = {k: v for group in groups[start : start + size] for k, v in group.items()}
                path = shard_path(folder, start // size)
                episodes, missing = self._fill_shard(path, tasks, due, own_agent, budget, advance)
                advance(len(tasks) - len(episodes) - missing)
                counts["missing"] += missing
                counts["episodes"] += len(episodes)
                counts["outages"] += sum(episode.ending == "outage" for episode in episodes)
                counts["without_ids"] += sum(episode.lacks_ids for episode in episodes)
        counts = sum(processes.gather(counts), Counter[str]())
        if missing := counts["missing"]:
            cap = next(filter(None, processes.gather(budget.reached())))
            raise UserError(
                f"{name}: agent.job_{cap} is reached, with {counted(missing, 'episode')} to go; "
                f"raise it, and {RESUME}"
            )
        return counts

    def _fill_shard(
        self,
        path: Path,
        tasks: Mapping[str, Task],
        due: Due | None,
        agent: Callable[[], "Agent"],
        budget: Budget,
        advance: Advance,
    ) -> tuple[list[Episode], int]:
        """Also returns how many episodes the budget has left unplayed."""
        from plangrad.rollout.agent import play

        stored = read_shard(path, Episode) if path.exists() else []
        for episode in stored:
            budget.spend(episode.usage, len(episode.steps))
        episodes = {item.id: item for item in stored if item.ending != "outage"}
        advance(len(episodes))

        def unplayed() -> dict[str, Task]:
            wanted = due(tasks, episodes) if due else tasks
            return {name: task for name, task in wanted.items() if name not in episodes}

        if not (missing := unplayed()) or budget.reached():
            return list(episodes.values()), len(missing)
        # What a server was paid for outlives an error. A local shard is whole or absent, so that a
        # rerun batches it in the same way and gives the same bits.
        keep = bool(endpoints(self.config) or self.config.agent.program)
        try:
            player = agent()
            while missing and not budget.reached():
                play(player, missing, advance, budget, episodes)
                missing = unplayed()
            keep = True
        finally:
            if keep and episodes:
                write_shard(path, Episode, [episodes[name] for name in tasks if name in episodes])
        return list(episodes.values()), len(missing)

    def close(self) -> None:
        for part in (vars(self).get("factory"), vars(self).get("judge")):
            if part:
                part.close()
