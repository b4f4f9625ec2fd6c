"""Reads the user's files before any model loads, so that a bad one fails at once."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from operator import attrgetter

from plangrad.checkpoints import find_checkpoint, model_identity
from plangrad.config import Config
from plangrad.config.base import Trait
from plangrad.config.endpoint import Endpoint
from plangrad.config.loader import keys_with
from plangrad.config.sources import Source
from plangrad.console import counted
from plangrad.data import read_corpus
from plangrad.data.logs.folders import IMPORTED, come_to_rest
from plangrad.errors import UserError
from plangrad.eval.table import SPLITS
from plangrad.imports import import_function
from plangrad.manifest import finished_manifest
from plangrad.pipelines.jobs.heldout import demonstrations, evaluation_tasks, training_tasks
from plangrad.pipelines.jobs.logs import held_out_logs
from plangrad.pipelines.jobs.outputs import check_folder
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import Task
from plangrad.rollout.caps import endpoints

OWN = "the user's own code"


def check_inputs(config: Config, jobs: Sequence[Job]) -> list[str]:
    """Raises for what would stop the jobs, and returns warnings about the rest."""
    stages = {job.stage for job in jobs}
    check_folder(config)
    for run in config.reuse:
        if not run.is_dir():
            raise UserError(f"reuse: {run} is not a run folder")
    if stages - {"score", "train", "estimate"}:
        _check_tools(config)
    _check_keys(config, stages)
    if config.collect.planner == "random" and not config.env.kind:
        raise UserError("collect.planner=random needs an environment that lists its valid actions")
    needs_critic = config.controller.samples > 1 and config.controller.value_weight
    trains_none = "train" in stages and not config.train.has_critic
    if needs_critic and trains_none and not config.eval.checkpoint:
        raise UserError(
            "the controller needs a critic: set train.algorithm to ppo or iql, or "
            "controller.value_weight=0"
        )
    for key in keys_with(Trait.CODE):
        paths = attrgetter(key)(config) or ()
        for path in [paths] if isinstance(paths, str) else paths:
            import_function(path, key)

    warnings = [*_check_adapter(config)]
    collections = [job.needs[0] for job in jobs if job.stage == "score"]
    for folder in (*(collection.folder for collection in collections), *held_out_logs(config)):
        if not come_to_rest(folder):
            raise UserError(f"{folder}: a server is still adding to it; stop that first")
    for collection in collections:
        warnings += _check_import(collection)
    if "warmstart" in stages:
        demonstrations(config)
    if "collect" in stages:
        warnings += _check_golds(config.tasks.train, training_tasks(config), _grader(config))
    if "select" in stages and config.tasks.dev:
        grader = _grader(config, judge=False, custom=False)
        warnings += _check_golds(config.tasks.dev, evaluation_tasks(config, "dev"), grader)
    # Training reads them too, to keep their queries out.
    for split in SPLITS if stages & {"warmstart", "collect", "train", "eval"} else ():
        tasks, source = evaluation_tasks(config, split), getattr(config.eval, split)
        if tasks and split in {job.label[1] for job in jobs}:
            warnings += _check_golds(source, tasks, _grader(config, custom=False))
    return warnings


def _check_import(collection: Job) -> Iterator[str]:
    """Format version 1 read some logs wrongly, and an import does not hold the log."""
    if IMPORTED not in collection.settings:
        return
    manifest = finished_manifest(collection.folder)
    if manifest.facts.get("rewards_out_of_range"):
        raise UserError(
            f"{collection.folder} has rewards outside 0 to 1: import the log again, and name "
            "their scale"
        )
    if manifest.format_version == 1 and not manifest.facts["tool_calls"]:
        yield (
            f"{collection.folder} has no tool calls. An earlier plangrad took those written as "
            "text for answers: if the log has any, import it again"
        )


def _check_adapter(config: Config) -> Iterator[str]:
    if config.model.adapter is None:
        return
    base = find_checkpoint(str(config.model.adapter.resolve())).model
    if model_identity(base) == model_identity(config.model.name):
        return
    if "name" not in config.model.model_fields_set:
        raise UserError(f"model.adapter: {config.model.adapter} needs model.name={base}, its base")
    yield f"{config.model.adapter} was trained on {base}, not {config.model.name}"


def _check_keys(config: Config, stages: set[str]) -> None:
    """A missing key should not come to light only after the warm start."""
    if "collect" not in stages:
        return
    judge = config.score.judge if "score" in stages else None
    for endpoint in (*endpoints(config), judge):
        if isinstance(endpoint, Endpoint):
            from plangrad.lm.endpoint import authorization

            authorization(endpoint)


def _check_tools(config: Config) -> None:
    tools = config.tools
    if config.env.kind or tools.functions or tools.cache or "serpapi" in tools.search_from:
        from plangrad.rollout.environments import offered_tools
        from plangrad.rollout.toolbox import build_executor

        with closing(build_executor(tools)) as executor:
            offered_tools(config.env, executor)
    elif tools.uses_corpus:
        read_corpus(tools.corpus)


def _grader(config: Config, *, judge: bool = True, custom: bool = True) -> str | None:
    """What gives an outcome to a task with no gold answer, of those that may."""
    score = config.score
    if config.env.kind or config.agent.program or score.grader:
        return OWN
    if judge and score.judges_answers:
        return "the judge"
    return "score.custom" if custom and score.custom else None


def _check_golds(source: Source, tasks: Sequence[Task], grader: str | None) -> Iterator[str]:
    without_gold = sum(not (task.answers or task.unanswerable) for task in tasks)
    if without_gold == len(tasks) and not grader:
        raise UserError(
            f"{source}: no task has a gold answer; name that column `answers`, map it, or set "
            "score.grader (all but tasks.dev can do with a score.judge stronger than flan-t5)"
        )
    if without_gold and grader != OWN:
        fate = f"{grader} will grade" if grader else "will go unscored"
        yield f"{source}: no gold answer for {counted(without_gold, 'task')}, which {fate}"
