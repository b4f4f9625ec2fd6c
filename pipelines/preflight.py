"""Reads the user's files before any model loads, so that a bad one fails at once."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from plangrad.checkpoints import find_checkpoint, model_identity
from plangrad.config import Config
from plangrad.config.base import Role
from plangrad.config.loader import keys_with
from plangrad.errors import UserError
from plangrad.imports import import_function
from plangrad.pipelines.plan import Job, settings_of
from plangrad.records import Task
from plangrad.rollout.readers import read_corpus, read_demonstrations, read_tasks

PROMPT_KEYS = ("agent.instructions", "agent.memory_turns", "tools.enabled")


def check_inputs(config: Config, jobs: Sequence[Job]) -> list[str]:
    """Raises for what would stop the jobs, and returns warnings about the rest."""
    stages = {job.stage for job in jobs}
    for run in config.reuse:
        if not run.is_dir():
            raise UserError(f"reuse: {run} is not a run folder")
    if stages - {"score", "train"} and {"search", "scrape"} & set(config.tools.enabled):
        read_corpus(config.tools.corpus)
    for key in keys_with(Role.CODE):
        paths = attrgetter(key)(config) or ()
        for path in [paths] if isinstance(paths, str) else paths:
            import_function(path, key)

    warnings: list[str] = []
    if config.model.adapter:
        base = find_checkpoint(str(config.model.adapter.resolve())).model
        if model_identity(base) != model_identity(config.model.name):
            warnings.append(
                f"{config.model.adapter} was trained on {base}, not {config.model.name}"
            )
    for collection in (job.needs[0] for train in jobs for job in train.inputs("score")):
        theirs = {k: v for k, v in collection.settings.items() if k in PROMPT_KEYS}
        if theirs != settings_of(config, *PROMPT_KEYS):
            warnings.append(
                f"{collection.folder} has other prompts than this config "
                f"({', '.join(PROMPT_KEYS)}); it is trained on with its own"
            )
    trained_on: set[str] = set()
    if "warmstart" in stages and (path := config.warmstart.demonstrations):
        trained_on |= {_plain(item.query) for item in read_demonstrations(path)}
    if "collect" in stages:
        trained_on |= {_plain(task.query) for task in _read(config.tasks.train, warnings)}
    tested_on = [config.tasks.dev] if "select" in stages else []
    tested_on += [config.eval.suite, config.eval.heldout] if "eval" in stages else []
    for path in filter(None, tested_on):
        if shared := sum(_plain(task.query) in trained_on for task in _read(path, warnings)):
            warnings.append(f"{path}: {shared} of its queries are also trained on")
    return warnings


def _read(path: Path, warnings: list[str]) -> list[Task]:
    tasks = read_tasks(path)
    without_gold = sum(not (task.answers or task.unanswerable) for task in tasks)
    if without_gold == len(tasks):
        raise UserError(f"{path}: no task has a gold answer; name that column `answers`")
    if without_gold:
        warnings.append(f"{path}: {without_gold} tasks have no gold answer, and go unscored")
    return tasks


def _plain(query: str) -> str:
    return " ".join(query.casefold().split())
