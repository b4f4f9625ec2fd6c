"""Evaluate: one greedy episode for each task, stored so that every figure can be checked."""

from plangrad.eval.summary import evaluate
from plangrad.eval.table import CHECKPOINTS
from plangrad.pipelines.cli import launch
from plangrad.pipelines.context import Context, Facts
from plangrad.pipelines.plan import Job
from plangrad.records import Episode
from plangrad.rollout.readers import read_tasks
from plangrad.store import read_all


def execute(context: Context, job: Job) -> Facts:
    name, split = job.label
    settings = context.config.eval
    tasks = read_tasks(getattr(settings, split))[: settings.limit]
    context.roll_out(job.policy, [{task.id: task} for task in tasks], 0, job.folder)
    figures = evaluate(read_all(job.folder, Episode)).figures()
    scalars = {key: value for key, value in figures.items() if isinstance(value, int | float)}
    context.tracker.log(split, CHECKPOINTS.index(name), scalars)
    return scalars


if __name__ == "__main__":
    launch("eval")
