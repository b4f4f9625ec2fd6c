"""A log of any length to a folder of episode shards, in two passes and little memory."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

from plangrad.data.logs.chat import read_chat
from plangrad.data.logs.entries import LogEntry, LogPlace, Rejected, with_states
from plangrad.data.logs.folders import IMPORTED, READER, READER_VERSION, REJECTED
from plangrad.data.logs.keys import Keys, OffScale
from plangrad.data.logs.react import read_react
from plangrad.data.logs.stats import Tally
from plangrad.errors import UserError
from plangrad.files import file_digest
from plangrad.manifest import Manifest, read_manifest
from plangrad.records import LOGGED_PREFIX, Episode
from plangrad.store import shard_path, write_json_lines
from plangrad.textfile import open_text

SHARD_EPISODES = 512
SHARD_BYTES = 16_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

Span = tuple[int, int]
"""Where an episode lies in the spool: its offset and its length."""


def import_log(log: Path, out: Path, keys: Keys) -> Manifest:
    """Importing the same log again changes nothing.

    All the work is done in files that have no name, so a kill leaves nothing of it behind.
    """
    is_chat = _is_chat(log)
    named = {name: value for name, value in vars(keys).items() if value != getattr(Keys, name)}
    if not is_chat and (for_json := named.keys() - {"reward_scale"}):
        flag = min(for_json).replace("_", "-")
        raise UserError(f"{log}: --{flag} is for JSON logs, and this is text")
    settings = {IMPORTED: file_digest(log)[:16], READER: READER_VERSION, **named}
    manifest = Manifest(kind="collect", settings=settings)
    earlier = read_manifest(out)
    if earlier and earlier.fingerprint == manifest.fingerprint:
        if earlier.complete:
            earlier.verify(out)
            return earlier
    elif (
        earlier and IMPORTED in earlier.settings and earlier.settings.get(READER) != READER_VERSION
    ):
        raise UserError(
            f"{out} is an import by an earlier plangrad, which read logs differently: "
            "name a new folder"
        )
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} holds something else: name a new folder")
    disk = next(folder for folder in out.resolve().parents if folder.is_dir())
    with TemporaryFile(dir=disk) as draft:
        with ZipFile(draft, "w") as files, TemporaryFile(dir=disk) as spool:
            with open_text(log) as stream, files.open(REJECTED, "w", force_zip64=True) as listing:
                entries = (
                    read_chat(stream, keys) if is_chat else read_react(stream, keys.reward_scale)
                )
                by_task, counts = _spool(log, entries, spool, listing)
            _write_shards(spool, by_task, files)
        # Should the copy be cut short, this manifest lets the same command finish it.
        manifest.write(out)
        with ZipFile(draft) as files:
            files.extractall(out)
    facts: dict[str, Any] = {"policy": None, "tokenizer": None, "log": log.name}
    return manifest.seal(out, facts | counts)


def rejections(folder: Path) -> Iterator[Rejected]:
    with (folder / REJECTED).open(encoding="utf-8") as lines:
        for listed in map(json.loads, lines):
            cause = listed.pop("cause")
            yield Rejected(LogPlace(*listed.popitem()), cause)


def _is_chat(log: Path) -> bool:
    with open_text(log) as stream:
        start = stream.read(4096).lstrip()
    return log.suffix.lower() in JSON_SUFFIXES or start.startswith(("{", "["))


def _spool(
    log: Path, entries: Iterator[LogEntry | Rejected], spool: IO[bytes], listing: IO[bytes]
) -> tuple[dict[str, list[Span]], dict[str, Any]]:
    """Attempts at a task may lie anywhere in a log, so episodes wait on disk until all are read."""
    by_task: dict[str, list[Span]] = {}
    tally, used = Tally(), Counter[str]()
    rejected, first = 0, None
    try:
        for entry in entries:
            if isinstance(entry, Rejected):
                rejected, first = rejected + 1, first or entry
                listed = {entry.place.unit: entry.place.number, "cause": entry.cause}
                listing.write(f"{json.dumps(listed)}\n".encode())
                continue
            named = entry.episode.model_copy(update={"id": _unique_id(entry.episode, used)})
            stored = f"{with_states(named).model_dump_json(exclude_none=True)}\n".encode()
            tally.add([named])
            by_task.setdefault(entry.episode.task.id, []).append((spool.tell(), len(stored)))
            spool.write(stored)
    except OffScale as error:
        raise UserError(f"{log}, {error}") from None
    if first and not by_task:
        raise UserError(
            f"{log}, {first.place}: {first.cause} (none of {rejected} records could be read)"
        )
    if not by_task:
        raise UserError(f"{log}: the file has no records")
    return by_task, tally.result() | {"rejected": rejected}


def _write_shards(spool: IO[bytes], by_task: dict[str, list[Span]], files: ZipFile) -> None:
    for number, spans in enumerate(_shards(list(by_task.values()))):
        lines = BytesIO()
        for offset, length in spans:
            spool.seek(offset)
            lines.write(spool.read(length))
        with files.open(shard_path(Path(), number).name, "w") as shard:
            write_json_lines(shard, Episode, lines.getvalue())


def _unique_id(episode: Episode, used: Counter[str]) -> str:
    """A transcript's own id if it is free, and otherwise numbered as attempts are."""
    stem = episode.id or f"{LOGGED_PREFIX}{episode.task.id}"
    name = episode.id
    while not name or used[name]:
        used[f"{stem}/"] += 1
        name = f"{stem}/{used[f'{stem}/'] - 1}"
    used[name] += 1
    return name


def _shards(tasks: Sequence[list[Span]]) -> Iterator[list[Span]]:
    """A task's attempts share a shard, unless they are too many for one."""
    shard: list[Span] = []
    size = 0
    for attempts in tasks:
        for piece in (
            [attempts] if fits_in_a_shard(len(attempts), _size(attempts)) else _singly(attempts)
        ):
            if shard and not fits_in_a_shard(len(shard) + len(piece), size + _size(piece)):
                yield shard
                shard, size = [], 0
            shard += piece
            size += _size(piece)
    yield shard


def _singly(spans: list[Span]) -> list[list[Span]]:
    return [[span] for span in spans]


def _size(spans: list[Span]) -> int:
    return sum(length for _, length in spans)


def fits_in_a_shard(episodes: int, size: int) -> bool:
    return episodes <= SHARD_EPISODES and size <= SHARD_BYTES
