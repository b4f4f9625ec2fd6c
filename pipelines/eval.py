"""Evaluate: episodes for each task, all stored so that every figure can be checked."""

from contextlib import closing

from plangrad.eval.runs import UNCONSTRAINED
from plangrad.eval.summary import evaluate_folder
from plangrad.eval.table import CHECKPOINTS
from plangrad.pipelines.commands.cli import launch
from plangrad.pipelines.jobs.context import Context, Facts
from plangrad.pipelines.jobs.grades import store_grades
from plangrad.pipelines.jobs.heldout import evaluation_tasks, query_key, trained_on
from plangrad.pipelines.jobs.plan import Job
from plangrad.tracking import family_accuracies


def execute(context: Context, job: Job) -> Facts:
    name, split = job.label
    if name == UNCONSTRAINED:
        context.free_planner()
        with closing(Context(context.config.unconstrained(), context.tracker)) as free:
            return _measure(free, job)
    facts = _measure(context, job)
    figures = {key: value for key, value in facts.items() if key != "episodes"}
    by_family = family_accuracies(evaluate_folder(job.folder).figures()["by_family"])
    context.tracker.log(split, CHECKPOINTS.index(name), figures | by_family)
    if name == "final":  # A sweep takes a key's maximum, so it needs one that is logged once.
        results = {f"{split}_{key}": facts[key] for key in ("accuracy", "score")}
        context.tracker.log("final", CHECKPOINTS.index(name), results)
    return facts


def _measure(context: Context, job: Job) -> Facts:
    name, split = job.label
    settings = context.config.eval
    tasks = evaluation_tasks(context.config, split)[: settings.limit]
    if settings.samples == 1:
        groups, temperature = [{task.id: task} for task in tasks], 0.0
    else:
        groups = [{f"{task.id}/{n}": task for n in range(settings.samples)} for task in tasks]
        temperature = settings.temperature
    context.roll_out(job.policy, groups, temperature, job.folder, controlled=name == "final")
    unjudged = store_grades(context, job.folder)
    figures = evaluate_folder(job.folder).figures()
    scalars = {key: value for key, value in figures.items() if isinstance(value, int | float)}
    scalars["errors"] += unjudged
    taught = trained_on(job.policy)
    scalars["trained_on"] = sum(query_key(task, context.config) in taught for task in tasks)
    return scalars | {"episodes": len(tasks) * settings.samples}


if __name__ == "__main__":
    launch("eval")
