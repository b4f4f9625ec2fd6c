"""The jobs of a run, in order, worked out from the config alone.

A job's settings hold all that its output depends on, its inputs' fingerprints included. That is
how a rerun knows what is finished and what is stale before it runs anything.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plangrad.checkpoints import Checkpoint, find_adapter, find_checkpoint, model_identity
from plangrad.config import Config
from plangrad.config.sources import PART_OF_TRAINING_LOGS, PART_OF_TRAINING_TASKS
from plangrad.data import read_tasks, source_identity
from plangrad.errors import UserError
from plangrad.eval.runs import JUDGING_KEYS, UNCONSTRAINED
from plangrad.eval.table import LOGS, SPLITS
from plangrad.files import digest
from plangrad.manifest import finished_manifest
from plangrad.pipelines.jobs.logs import collection_folders, held_out_logs, logs_identity
from plangrad.pipelines.jobs.settings import ACTING, METHOD, METHODS, PROMPTING, settings_of


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    folder: Path
    settings: dict[str, Any]
    needs: tuple["Job", ...] = ()
    policy: Checkpoint = field(default=Checkpoint(""))
    """The policy that the job acts with, or starts from."""
    round: int = 0
    label: tuple[str, str] = ("", "")
    """For an evaluation: the checkpoint's name, and the set's."""

    @property
    def fingerprint(self) -> str:
        return digest([self.stage, self.settings])

    @property
    def command(self) -> str:
        """An estimate from logs takes the place of an evaluation."""
        return "eval" if self.stage == "estimate" else self.stage

    def inputs(self, stage: str) -> list["Job"]:
        return [job for job in self.needs if job.stage == stage]


def _has_task_without_gold(source: Any) -> bool:
    with suppress(UserError):  # A bad file is reported by the commands that need it.
        return any(not (task.answers or task.unanswerable) for task in read_tasks(source))
    return False


def _logs_setting(config: Config) -> str | None:
    """None unless `eval.heldout` is stored episodes."""
    folders, is_part = held_out_logs(config), config.eval.heldout == PART_OF_TRAINING_LOGS
    return "held out of " * is_part + logs_identity(folders) if folders else None


def starting_policy(config: Config) -> Checkpoint:
    """What the warm start begins from, or else RL."""
    adapter = config.model.adapter
    return Checkpoint(config.model.name, adapter and find_adapter(adapter))


def reference_policy(config: Config, job: Job) -> Checkpoint:
    if config.train.reference == "round":
        return job.policy
    if config.warmstart.demonstrations:
        return Checkpoint(config.model.name, config.out / "warmstart" / "adapter")
    return starting_policy(config)


def plan(config: Config) -> list[Job]:
    return _Planner(config).jobs


class _Planner:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.jobs: list[Job] = []
        self.start = starting_policy(config)
        self.logs = _logs_setting(config)
        warmstart = self._warmstart() if config.warmstart.demonstrations else None
        final = self._select(self._rounds(warmstart))
        if config.eval.checkpoint:
            self._evaluate("final", None, find_checkpoint(config.eval.checkpoint))
        else:
            self._evaluate("base", None, self.start)
            for name, job in (("warmstart", warmstart), ("final", final)):
                if job:
                    self._evaluate(name, job, self._result(job))
            if config.agent.constrained:  # An export may be served without its grammar.
                self._evaluate(UNCONSTRAINED, final, self._result(final))
        settings = settings_of(config, "export", "tools", "agent", "env", "controller")
        if config.export.checkpoint:
            self._add(
                "export", "export", settings, [], policy=find_checkpoint(config.export.checkpoint)
            )
        else:
            self._add("export", "export", settings, [final], policy=self._result(final))

    def _result(self, job: Job | None) -> Checkpoint:
        return Checkpoint(self.config.model.name, job.folder / "adapter") if job else self.start

    def _add(
        self, stage: str, name: str, settings: dict[str, Any], needs: list[Any], **details: Any
    ) -> Job:
        inputs = tuple(job for job in needs if job)
        settings = settings | {"inputs": [job.fingerprint for job in inputs]}
        settings |= {METHOD: METHODS[stage]} if stage in METHODS else {}
        policy = details.get("policy")
        if policy and policy.adapter and not any(j.folder == policy.adapter.parent for j in inputs):
            settings["adapter"] = policy.identity
        name = name.format(fingerprint=digest([stage, settings])[:6])
        self.jobs.append(Job(stage, self.config.out / name, settings, inputs, **details))
        return self.jobs[-1]

    def _warmstart(self) -> Job:
        config = self.config.for_warmstart()
        settings = settings_of(config, "seed", "model", "tools", "agent", "env", "warmstart")
        return self._add("warmstart", "warmstart", settings, [], policy=self.start)

    def _rounds(self, warmstart: Job | None) -> list[Job]:
        config = self.config
        scored: list[list[Job]] = []
        trained: list[Job] = []
        for number in range(1, config.rounds + 1):
            learner = trained[-1] if trained else warmstart
            details = {"policy": self._result(learner), "round": number}
            if number == 1 and config.train.episodes:
                collections = [job for run in config.train.episodes for job in collections_in(run)]
                names = [f"round-1/scores-{n}" for n in range(1, len(collections) + 1)]
            else:
                grading = ("score.grader",) if config.collect.extra_episodes else ()
                settings = settings_of(config, "seed", "tasks.train", "collect", *grading, *ACTING)
                revisited = scored[-1] if scored and config.collect.revisit else []
                settings |= {"round": number}
                settings |= {"collect.revisit": config.collect.revisit} if revisited else {}
                needs = [learner, *revisited]
                name = f"round-{number}/episodes"
                collections = [self._add("collect", name, settings, needs, **details)]
                names = [f"round-{number}/scores"]
            settings = settings_of(config, "score", "model.dtype")
            scored.append(
                [
                    self._add("score", name, settings, [collection], round=number)
                    for name, collection in zip(names, collections, strict=True)
                ]
            )
            data = [job for jobs in scored[-config.train.replay_rounds - 1 :] for job in jobs]
            keys = ("seed", "model", "train", *(["rounds"] if config.train.decay else []))
            settings = settings_of(config, *keys, *PROMPTING)
            name = f"round-{number}/train"
            trained.append(self._add("train", name, settings, [learner, *data], **details))
        return trained

    def _select(self, trained: list[Job]) -> Job:
        keys = ("score.grader", *ACTING) if self.config.candidates > 1 else ()
        settings = settings_of(self.config, "tasks.dev", "eval.candidates", *keys)
        settings |= {"held out": self.logs} if self.logs and self.config.candidates > 1 else {}
        return self._add("select", "final", settings, trained)

    def _evaluate(self, name: str, source: Job | None, policy: Checkpoint) -> None:
        keys = ["eval.limit", "eval.samples", "eval.temperature", "score.grader"]
        keys += ["controller"] if name == "final" else []
        splits = [split for split in SPLITS if getattr(self.config.eval, split)]
        if self.logs:
            splits.remove("heldout")
        config = self.config.unconstrained() if name == UNCONSTRAINED else self.config
        for split in splits[-1:] if name == UNCONSTRAINED else splits:
            path = getattr(config.eval, split)
            settings = settings_of(config, *keys, *ACTING)
            is_part = path == PART_OF_TRAINING_TASKS
            path = config.tasks.train if is_part else path
            settings |= {
                "tasks": "held out of " * is_part + source_identity(path),
                "model.name": model_identity(policy.model),
            }
            is_graded = config.score.grader or config.env.kind
            if not is_graded and _has_task_without_gold(path):
                settings |= settings_of(config, *JUDGING_KEYS)
            # Named by content, so that an evaluation on other tasks replaces nothing.
            folder = f"eval/{name}-{split}-{{fingerprint}}"
            self._add("eval", folder, settings, [source], policy=policy, label=(name, split))
        if self.logs and name != UNCONSTRAINED:
            self._estimate(name, source, policy)

    def _estimate(self, name: str, source: Job | None, policy: Checkpoint) -> None:
        keys = ("eval.limit", "eval.samples", "eval.temperature", "score.grader", "score.custom")
        settings = settings_of(self.config, *keys, *JUDGING_KEYS, *ACTING)
        settings |= {"tasks": self.logs, "model.name": model_identity(policy.model)}
        folder = f"eval/{name}-{LOGS}-{{fingerprint}}"
        self._add("estimate", folder, settings, [source], policy=policy, label=(name, LOGS))


def collections_in(folder: Path) -> list[Job]:
    """Stand-ins for the finished collections of another run."""
    found = collection_folders(folder, "train.episodes")
    return [Job("collect", path, finished_manifest(path).settings) for path in found]
