"""Finding stored episodes, whether they were collected or imported."""

from collections.abc import Iterator
from pathlib import Path

from plangrad.errors import UserError
from plangrad.files import in_order
from plangrad.manifest import Manifest, read_manifest

IMPORTED = "log"
"""The setting that an import's manifest has, and a collection's lacks."""
READER, READER_VERSION = "reader", 2
"""The setting that says how a log was read. It rises when a file would read otherwise."""
REJECTED = "rejected.jsonl"
SERVED = "served_log"
"""The setting that marks the log of `plangrad serve`."""
JOURNAL = "journal.sqlite"


def is_unfinished_log(folder: Path) -> bool:
    """A server has it, or was killed. SQLite removes this file when it closes a database."""
    return (folder / f"{JOURNAL}-wal").exists()


def come_to_rest(folder: Path) -> bool:
    """Mend the log of a server that was killed. False while a server is writing to `folder`."""
    if not is_unfinished_log(folder):
        return True
    from plangrad.data.logs.journal import mend

    return mend(folder)


def manifests_in(folder: Path) -> dict[Path, Manifest]:
    """Of each place where an import, a round or a run keeps episodes, in order."""
    come_to_rest(folder)
    places = (folder, folder / "episodes", *in_order(folder.glob("round-*/episodes")))
    return {path: manifest for path in places if (manifest := read_manifest(path))}


def episode_folders(folder: Path) -> dict[Path, Manifest]:
    """An import, a folder of episodes, or the finished collections of a run, in order."""
    found = {
        path: manifest
        for path, manifest in manifests_in(folder).items()
        if manifest.complete and manifest.kind in ("collect", "eval")
    }
    if not found:
        cause = "holds no finished episodes" if folder.exists() else "no such folder"
        raise UserError(f"{folder}: {cause}")
    for path, manifest in found.items():
        if not is_unfinished_log(path):  # Its shards may be a moment ahead of its manifest.
            manifest.verify(path)
    return found


def scores_beside(episodes: Path, manifest: Manifest) -> Path | None:
    """The finished scores that a run gave these very episodes."""
    folder = episodes.resolve().parent / "scores"
    found = read_manifest(folder)
    return folder if found and found.complete and manifest.content in found.input_contents else None


def stored_queries(folder: Path) -> Iterator[str]:
    from plangrad.records import Episode
    from plangrad.store import read_all

    return (episode.task.query for episode in read_all(folder, Episode))
