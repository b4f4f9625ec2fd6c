"""`--dry-run`: the resolved config, a prompt and the work ahead. Nothing is written."""

import sys
from collections.abc import Sequence
from contextlib import closing

from ruamel.yaml import YAML

from plangrad.config import Config
from plangrad.console import counted, printable, say
from plangrad.data.logs.folders import stored_queries
from plangrad.eval.table import markdown_table
from plangrad.pipelines.jobs import heldout, outputs
from plangrad.pipelines.jobs.activity import running_job
from plangrad.pipelines.jobs.briefing import training_briefing
from plangrad.pipelines.jobs.plan import Job, collections_in
from plangrad.pipelines.jobs.preflight import check_inputs
from plangrad.pipelines.run import jobs_for
from plangrad.records import Demonstration, Task


def dry_run(command: str, config: Config) -> None:
    wanted, involved = jobs_for(command, config)
    for warning in check_inputs(config, wanted):
        say(warning)
    print("# Config")
    YAML().dump(config.model_dump(mode="json"), sys.stdout)
    print(f"\n# Prompt\n{printable(_first_prompt(config))}\n# Work")
    rows = [[str(job.folder), _state(job, config), _work(job, config)] for job in involved]
    print(printable(markdown_table([["output", "state", "work"], *rows])))


def _first_prompt(config: Config) -> str:
    if config.agent.program:
        return f"{config.agent.program} writes its own."
    from plangrad.lm.model import load_chat
    from plangrad.rollout.environments import offered_tools, opening_of
    from plangrad.rollout.prompts.building import first_prompt
    from plangrad.rollout.toolbox import build_executor

    with closing(build_executor(config.tools)) as executor:
        tools = offered_tools(config.env, executor)
        if config.train.episodes:
            query = next(stored_queries(collections_in(config.train.episodes[0])[0].folder), "")
        else:
            task = heldout.training_tasks(config)[0]
            opening = opening_of(config.env, executor, task.info)
            query = "\n".join(filter(None, [task.query, opening]))
    chat, briefing = load_chat(config.model.name), training_briefing(config)
    return first_prompt(config.agent, tools, query, chat, briefing)


def _state(job: Job, config: Config) -> str:
    if (running := running_job(config.out)) and job.folder == config.out / running:
        return "running"
    state = outputs.state(job)
    if state == "stale":
        return f"stale: {outputs.why_stale(job)}"
    twin = state != "done" and outputs.find_twin(job, config)
    return f"to copy from {twin}" if twin else state


def _not_held_out(items: Sequence[Task | Demonstration], job: Job, config: Config) -> list[object]:
    held = heldout.keys_to_hold_out(config, heldout.offered_keys(config, job))
    return [item for item in items if heldout.query_key(item, config) not in held]


def _work(job: Job, config: Config) -> str:
    turns = f"of up to {counted(config.agent.max_turns, 'turn')}"
    if job.stage == "warmstart" and config.warmstart.demonstrations:
        count = len(
            _not_held_out(heldout.demonstrations(config), job, config)[: config.warmstart.limit]
        )
        return f"{counted(count, 'demonstration')} × {counted(config.warmstart.epochs, 'epoch')}"
    if job.stage == "collect":
        tasks = _not_held_out(heldout.training_tasks(config), job, config)
        count, size = len(tasks[: config.collect.tasks]), config.collect.group_size
        work = f"{counted(count, 'task')} × {size} = {counted(count * size, 'episode')} {turns}"
        extra = config.collect.extra_episodes
        return f"{work}, and {extra} more for each task with no success" if extra else work
    if job.stage == "eval":
        count = len(heldout.evaluation_tasks(config, job.label[1])[: config.eval.limit])
        return f"{counted(count, 'episode')} {turns}"
    if job.stage == "estimate":
        ids = {task.id for task in heldout.evaluation_tasks(config, "heldout")}
        return f"read the logs of {counted(min(len(ids), config.eval.limit or len(ids)), 'task')}"
    if job.stage == "select" and config.tasks.dev and config.candidates > 1:
        count = len(heldout.evaluation_tasks(config, "dev"))
        return f"up to {config.candidates} checkpoints × {count} episodes"
    return {
        "score": f"heuristics, then {config.score.judges or 'no judge'}",
        "train": f"{config.train.algorithm}, {counted(config.train.epochs, 'epoch')}",
        "select": "take the last checkpoint",
        "export": "adapter and merged model",
    }[job.stage]
