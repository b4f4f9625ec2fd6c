"""Collect: sample a group of episodes for each task."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import cycle, islice

from plangrad.checkpoints import Checkpoint
from plangrad.config import CollectConfig, ScoreConfig
from plangrad.config.endpoint import Endpoint
from plangrad.errors import UserError
from plangrad.lm.model import load_chat
from plangrad.pipelines.commands.cli import launch
from plangrad.pipelines.jobs.context import Context, Facts
from plangrad.pipelines.jobs.heldout import training_tasks
from plangrad.pipelines.jobs.outages import is_widespread
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import EXTRA_PREFIX, Episode, Task
from plangrad.reward.outcome import grade
from plangrad.store import scored_shards


def choose_tasks(
    tasks: list[Task], varied: list[Task], config: CollectConfig, round_number: int
) -> list[Task]:
    """Tasks that still vary, up to their share, and then the next ones in the file."""
    wanted = min(config.tasks or len(tasks), len(tasks))
    places = round(config.revisit * wanted)
    chosen = {task.id: task for task in varied[:places]}
    first = (wanted + (round_number - 2) * (wanted - places)) if round_number > 1 else 0
    for task in islice(cycle(tasks), first % len(tasks), None):
        if len(chosen) == wanted:
            break
        chosen.setdefault(task.id, task)
    return list(chosen.values())


def episodes_due(
    config: ScoreConfig, planned: Mapping[str, Task], played: Mapping[str, Episode]
) -> dict[str, Task]:
    """Each task's group, and its extra episodes once the whole group is known to be wrong.

    No judge is asked, and the grade decides only how often the planner tries.
    """
    groups = defaultdict(list)
    for name, task in planned.items():
        if not name.rpartition("/")[2].startswith(EXTRA_PREFIX):
            groups[task.id].append(name)

    def all_wrong(names: list[str]) -> bool:
        episodes = (played.get(name) for name in names)
        return all(item and grade([item], None, config)[0].correct is False for item in episodes)

    unsolved = {task_id for task_id, names in groups.items() if all_wrong(names)}
    return {k: task for k, task in planned.items() if task.id in unsolved or k in groups[task.id]}


def execute(context: Context, job: Job) -> Facts:
    config = context.config
    varied = [
        group.episodes[0].task
        for scores in job.inputs("score")
        for shard in scored_shards(scores.needs[0].folder, scores.folder)
        for group in shard.groups()
        if group.has_mixed_outcomes
    ]
    is_held_out = context.held_out(job)
    offered = training_tasks(config)
    allowed = [task for task in offered if not is_held_out(task)]
    # Newest first: otherwise the same few tasks would be revisited in every round.
    tasks = choose_tasks(allowed, varied[::-1], config.collect, job.round)
    extras = [f"{EXTRA_PREFIX}{n}" for n in range(config.collect.extra_episodes)]
    samples = [*map(str, range(config.collect.group_size)), *extras]
    groups = [{f"s{config.seed}/r{job.round}/{t.id}/{n}": t for n in samples} for t in tasks]
    teacher = config.collect.teacher
    policy = Checkpoint(teacher) if isinstance(teacher, str) else teacher or job.policy
    is_random = config.collect.planner == "random"
    found = context.roll_out(
        None if is_random else policy,
        groups,
        config.collect.temperature,
        job.folder,
        due=partial(episodes_due, config.score) if extras else None,
        stop_at_error=config.collect.stop_at_error,
    )
    count, outages = found["episodes"], found["outages"]
    if is_widespread(outages, count):
        raise UserError(
            f"{context.name(job)}: an outage ended {outages} of {count} episodes; "
            "run again to retry them"
        )
    facts: Facts = {"tasks": len(tasks), "episodes": count, "outages": outages}
    facts["held_out"] = len(offered) - len(allowed)
    facts["served"] = bool(config.agent.server and not (teacher or is_random))
    facts["system_prompt"] = context.factory.prompt.system
    facts["tool_schemas"] = context.factory.prompt.tool_schemas
    if found["without_ids"] or is_random or isinstance(policy, Endpoint):
        # Training then tokenises the text, and works the log-probs out again.
        return facts | {"policy": None, "tokenizer": None}
    return facts | {"policy": policy.identity, "tokenizer": load_chat(policy.model).identity}


if __name__ == "__main__":
    launch("collect")
