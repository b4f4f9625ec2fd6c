"""Stored episodes that stand in for a held-out set: where they are, and what their tasks are."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from plangrad.config import Config
from plangrad.config.sources import PART_OF_TRAINING_LOGS
from plangrad.data.logs.folders import episode_folders, manifests_in
from plangrad.errors import UserError
from plangrad.eval.runs import is_run
from plangrad.files import digest
from plangrad.manifest import finished_manifest, read_manifest
from plangrad.records import Task
from plangrad.store import read_table, shards


def collection_folders(folder: Path, key: str) -> list[Path]:
    """Of an import, a log or a run, which the config names under `key`."""
    found = [path for path, manifest in manifests_in(folder).items() if manifest.kind == "collect"]
    if not found and (scores := read_manifest(folder / "round-1" / "scores-1")):
        # That run borrowed its episodes too.
        sources = [Path(source) for source in scores.config["train"]["episodes"]]
        if folder.resolve() not in (source.resolve() for source in sources):
            return [path for source in sources for path in collection_folders(source, key)]
    if not found:
        raise UserError(f"{key}: {folder} holds no collected episodes")
    return found


def _holds_episodes(source: object) -> bool:
    """Whether a path, or a source that has one, is something that plangrad wrote."""
    path = getattr(source, "path", source)
    return isinstance(path, Path) and path.is_dir() and bool(manifests_in(path) or is_run(path))


def held_out_logs(config: Config) -> list[Path]:
    """The folders of episodes behind `eval.heldout`. There are none where it names tasks."""
    source = config.eval.heldout
    if _holds_episodes(config.eval.suite):
        raise UserError(f"eval.suite: {config.eval.suite} holds episodes, which eval.heldout takes")
    if source == PART_OF_TRAINING_LOGS:
        if not config.train.episodes:
            raise UserError("eval.heldout is a part of train.episodes, which is not set")
        sources = config.train.episodes
        return [path for item in sources for path in collection_folders(item, "train.episodes")]
    if not _holds_episodes(source):
        return []
    if not isinstance(source, Path):
        raise UserError("eval.heldout: stored episodes take a plain path; eval.limit takes fewer")
    if (manifest := read_manifest(source)) and manifest.kind == "eval":
        return list(episode_folders(source))
    return collection_folders(source, "eval.heldout")


def logs_identity(folders: Iterable[Path]) -> str:
    """By content, since a log grows under the same settings."""
    return f"logs {digest([finished_manifest(folder).content for folder in folders])}"


def stored_tasks(folders: Iterable[Path]) -> Iterator[Task]:
    """One for each episode. Attempts at a logged task may open with different queries."""
    for path in (path for folder in folders for path in shards(folder)):
        yield from map(Task.model_validate, read_table(path, ["task"])["task"].to_pylist())


def inseparable(tasks: Iterable[Task], key: Callable[[Task], str]) -> list[list[Task]]:
    """Tasks in sets that share no id and no key with another, in the order of their least key."""
    by_key: dict[str, dict[str, Task]] = defaultdict(dict)
    keys_of: dict[str, list[str]] = defaultdict(list)
    for task in tasks:
        by_key[found := key(task)].setdefault(task.id, task)
        keys_of[task.id].append(found)
    sets = []
    for first in sorted(by_key):
        linked, waiting = list[Task](), [first]
        while waiting:
            for task in by_key.pop(waiting.pop(), {}).values():
                linked.append(task)
                waiting += keys_of.pop(task.id, ())
        sets.append(linked)
    return [linked for linked in sets if linked]
