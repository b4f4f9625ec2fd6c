"""Keeps evaluation queries out of training, and knows which queries a planner has been taught.

Queries are recorded by a hash, so that the record can travel with an export.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from plangrad import processes
from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.config.sources import PART_OF_TRAINING_LOGS, PART_OF_TRAINING_TASKS
from plangrad.data import read_demonstrations, read_tasks
from plangrad.data.parts import plain_query
from plangrad.errors import UserError
from plangrad.eval.runs import run_around
from plangrad.files import digest, write_json
from plangrad.manifest import FORMAT_VERSION, check_version
from plangrad.pipelines.jobs.logs import held_out_logs, inseparable, stored_tasks
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import Demonstration, Task

HELD_OUT_SHARE = 0.2
MOST_HELD_OUT = 500
TRAINED_ON = "trained-on.json"


def query_key(item: Task | Demonstration, config: Config) -> str:
    """In an environment one query can open many different tasks, so the whole row counts."""
    if not (item.info and (config.env.kind or not item.query)):
        return digest(plain_query(item.query))
    return digest({name: str(value) for name, value in item.info.items() if name != "id"})


def query_keys(items: Iterable[Task | Demonstration], config: Config) -> set[str]:
    return {query_key(item, config) for item in items}


def training_tasks(config: Config) -> list[Task]:
    """Those that are held out are among them."""
    return read_tasks(config.tasks.train, for_environment=bool(config.env.kind))


def demonstrations(config: Config) -> list[Demonstration]:
    source = config.warmstart.demonstrations
    return read_demonstrations(source, for_environment=bool(config.env.kind)) if source else []


def evaluation_tasks(config: Config, split: str) -> list[Task]:
    """All of `suite`, `heldout` or `dev`, whatever `eval.limit` is."""
    if split == "dev":
        return _dev_tasks(config)
    source = getattr(config.eval, split)
    if split == "heldout" and held_out_logs(config):
        return _logged_tasks(config)
    if source != PART_OF_TRAINING_TASKS:
        return read_tasks(source, for_environment=bool(config.env.kind)) if source else []
    # By hash, so that the part depends neither on the seed nor on the order of the file.
    by_key = defaultdict(list)
    for task in training_tasks(config):
        by_key[query_key(task, config)].append(task)
    return [task for key in sorted(by_key)[: _part_of(len(by_key))] for task in by_key[key]]


def _part_of(count: int) -> int:
    return min(max(round(HELD_OUT_SHARE * count), 1), MOST_HELD_OUT)


def _logged_tasks(config: Config) -> list[Task]:
    """A task is listed once for each query that its attempts opened with."""
    key = partial(query_key, config=config)
    tasks = list({(t.id, key(t)): t for t in stored_tasks(held_out_logs(config))}.values())
    if config.eval.heldout != PART_OF_TRAINING_LOGS or not tasks:
        return tasks
    sets = inseparable(tasks, key)
    sizes = [len({task.id for task in linked}) for linked in sets]
    room, part = _part_of(sum(sizes)), []
    for linked, size in zip(sets, sizes, strict=True):
        if size <= room:
            part += linked
            room -= size
    return part or sets[sizes.index(min(sizes))]


def _dev_tasks(config: Config) -> list[Task]:
    """Less those of held-out logs, whose tasks the user may not have chosen."""
    source = config.tasks.dev
    tasks = read_tasks(source, for_environment=bool(config.env.kind)) if source else []
    logged = query_keys(_logged_tasks(config), config) if tasks else set()
    kept = [task for task in tasks if query_key(task, config) not in logged]
    if tasks and not kept:
        raise UserError(f"tasks.dev: all the tasks of {source} are among those of eval.heldout")
    return kept


def offered_keys(config: Config, job: Job) -> set[str]:
    """The queries that a job could learn from."""
    if job.stage == "warmstart":
        return query_keys(demonstrations(config), config)
    if job.stage == "collect":
        return query_keys(training_tasks(config), config)
    return query_keys(
        stored_tasks(scores.needs[0].folder for scores in job.inputs("score")), config
    )


def keys_to_hold_out(config: Config, offered: set[str]) -> set[str]:
    """Those of every evaluation set, but for a set that would leave nothing to train on."""
    held: set[str] = set()
    for split in ("heldout", "suite", "dev"):
        shared = query_keys(evaluation_tasks(config, split), config) & offered
        if len(held | shared) < len(offered):
            held |= shared
    return held


def trained_on(policy: Checkpoint) -> set[str]:
    """All the queries behind these weights, as far as plangrad trained them."""
    weights = (policy.adapter or Path(policy.model)).resolve()
    if not (policy.model and weights.is_dir()):
        return set()
    stage = weights.parents[1] if weights.parent.name == "snapshots" else weights.parent
    if weights.name not in ("adapter", "merged") and weights.parent.name != "snapshots":
        return set()
    if (stage / TRAINED_ON).is_file():
        return read_keys(stage / TRAINED_ON)
    # Format version 1 kept no record, and held nothing out.
    run = run_around(weights)
    if run is None or not run.of_kind("warmstart", "train"):
        return set()
    config, taught = run.parsed_config(), []
    with suppress(UserError):  # The demonstrations may have moved since.
        taught = demonstrations(config)[: config.warmstart.limit]
    folders = [] if stage.name == "warmstart" else [item.episodes for item in run.collections]
    return query_keys([*taught, *stored_tasks(filter(None, folders))], config)


def record_training(job: Job, taught: Iterable[str] = ()) -> None:
    """Beside the job's weights: what it has taught them, and all that they knew before."""
    before = [trained_on(job.policy)]
    before += [read_keys(other.folder / TRAINED_ON) for other in job.inputs("train")]
    processes.on_main(lambda: write_keys(job.folder / TRAINED_ON, set(taught).union(*before)))


def write_keys(path: Path, keys: Iterable[str]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "queries": sorted(keys)})


def read_keys(path: Path) -> set[str]:
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"])
        return set(stored["queries"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: restore it, or delete its folder") from error
