"""The folder of `plangrad serve --log`: episodes that grow by a request at a time.

Each reply and each reward is committed to a database before the client hears of it. The shards and
the manifest are written from that database, so whoever opens the folder after a kill can mend them.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from plangrad.data.logs.chat import task_id
from plangrad.data.logs.entries import logged_episode, with_states
from plangrad.data.logs.folders import JOURNAL, SERVED
from plangrad.data.logs.formats.requests import histories
from plangrad.data.logs.importer import fits_in_a_shard
from plangrad.data.logs.messages import Message
from plangrad.data.logs.views import View, briefing_fields, extended
from plangrad.errors import UserError, first_line
from plangrad.files import atomic, digest, file_digest
from plangrad.manifest import FORMAT_VERSION, Manifest, check_version, read_manifest
from plangrad.records import LOGGED_PREFIX, Episode, Step, Task, Usage
from plangrad.store import shard_path, write_json_lines

SHARD_TASKS = 64
"""A shard then takes no new task, which leaves room for further attempts at those that it has."""
UNIQUE_ID_CHARS = 20
"""Shorter ids of calls, such as `call_0`, recur from one conversation to the next."""

SCHEMA = f"""
create table episodes (number integer primary key, name, history, is_rewarded, task, shard, size,
                       json);
create index by_name on episodes (name) where name is not null;
create index by_history on episodes (history, is_rewarded);
create index by_task on episodes (task);
create index by_shard on episodes (shard, task, size);
create table replies (id primary key, episode, history) without rowid;
create table shards (number integer primary key, changes, written);
pragma user_version = {FORMAT_VERSION};
"""


class Exchange(NamedTuple):
    """One request and its reply."""

    id: str
    messages: Sequence[Message]
    """The request's, and then the reply."""
    view: View
    step: Step
    usage: Usage
    name: str | None = None
    """The client's own name for the episode."""
    task: str | None = None


class Journal:
    """Only one server has a folder at a time. Any of its threads may call these methods."""

    def __init__(self, folder: Path, settings: dict[str, Any], tokenizer: str | None) -> None:
        """`settings` and `tokenizer` say how the steps that are to come will be prompted."""
        wanted = Manifest(kind="collect", settings=settings | {SERVED: True}, complete=True)
        found = read_manifest(folder)
        is_taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
        if is_taken and not (found and SERVED in found.settings):
            raise UserError(f"{folder} holds something else: name a new folder for the log")
        if found and found.files and not (folder / JOURNAL).exists():
            raise UserError(f"{folder / JOURNAL} is missing: name a new folder for the log")
        manifest = found or wanted.model_copy(update={"facts": {"tokenizer": tokenizer}})
        # Planners come and go, so no policy is named. Stored ids are trusted while all are alike.
        is_alike = (manifest.settings, manifest.facts["tokenizer"]) == (wanted.settings, tokenizer)
        facts = manifest.facts | {"policy": None, "tokenizer": tokenizer if is_alike else None}
        if not found:
            manifest.write(folder)
        self._folder, self._busy, self._publishing = folder, threading.Lock(), threading.Lock()
        self._serving = _serving_lock(folder)
        with _opening_lock(folder):
            try:
                self._serving.acquire(blocking=False)
            except Timeout:
                raise UserError(f"{folder}: another server is logging to it") from None
            (read_manifest(folder) or manifest).model_copy(update={"facts": facts}).write(folder)
            self._db = _connect(folder)
        self.publish()

    def add(self, exchange: Exchange) -> None:
        """It goes on from an episode whose last reply it repeats, or else starts one."""
        view = exchange.view
        history = _history(exchange.messages)
        with self._transaction():
            number, earlier = self._continued(exchange) or self._started(view)
            grown = extended(earlier, view, exchange.step)
            task = exchange.task or task_id(grown.query, grown.steps, [grown.system or ""])
            episode = logged_episode(
                Task(id=task, query=grown.query),
                grown.steps,
                **briefing_fields(grown.briefing),
                argument_names=grown.argument_names,
                logged_outcome=grown.logged_outcome,
                usage=grown.usage + exchange.usage,
            )
            self._store(number, with_states(episode.model_copy(update={"id": grown.id})))
            self._db.execute(
                "update episodes set history = ?, name = coalesce(?, name) where number = ?",
                (history, exchange.name, number),
            )
            self._db.execute(
                "insert or replace into replies values (?, ?, ?)", (exchange.id, number, history)
            )

    def reward(self, key: str, reward: float) -> str | None:
        """`key` is an episode's name, or the id of a reply in it. Gives the episode's id."""
        with self._transaction():
            if (number := self._find(key)) is None:
                return None
            episode = self._episode(number)
            self._store(number, episode.model_copy(update={"logged_outcome": reward}))
            return episode.id

    def publish(self) -> None:
        """Bring the shards and the manifest up to date."""
        with self._publishing:
            _publish(self._folder, self._db, self._busy)

    def close(self) -> None:
        self.publish()
        self._db.close()
        self._serving.release()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._busy, self._db:
            yield

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(f"{query} limit 1", values).fetchone()
        return row and row[0]

    def _episode(self, number: int) -> Episode:
        stored = self._one("select json from episodes where number = ?", number)
        return Episode.model_validate_json(stored)

    def _continued(self, exchange: Exchange) -> tuple[int, Episode] | None:
        *asked, _ = exchange.messages
        while asked and asked[-1].role != "assistant":
            asked.pop()
        number = None
        if exchange.name:
            number = self._one("select number from episodes where name = ?", exchange.name)
        elif asked:
            number = self._waiting_at(_history(asked))
        return None if number is None else (number, self._episode(number))

    def _waiting_at(self, history: str) -> Any:
        """An episode with a reward is over, and one with a name goes on only under that name."""
        return self._one(
            "select number from episodes where history = ? and is_rewarded = 0 and name is null "
            "order by number desc",
            history,
        )

    def _started(self, view: View) -> tuple[int, Episode]:
        """With the turns that were made elsewhere, which are shown and not taught."""
        number = self._db.execute("insert into episodes default values").lastrowid
        assert number is not None
        prefix = LOGGED_PREFIX if view.briefing.is_logged else "served/"
        episode = logged_episode(
            Task(id="", query=view.query),
            [step.model_copy(update={"taught": False}) for step in view.steps],
            **briefing_fields(view.briefing),
        )
        return number, episode.model_copy(update={"id": f"{prefix}{number}"})

    def _find(self, key: str) -> Any:
        if number := self._one("select number from episodes where name = ?", key):
            return number
        found = self._db.execute(
            "select episode, replies.history, episodes.history, name from replies "
            "join episodes on number = episode where id = ?",
            (key,),
        ).fetchone()
        if found is None:
            return None
        number, then, now, name = found
        # Two conversations that read the same cannot be told apart, so it may have been the twin
        # that went on. The one that still ends at this reply is then the one that is meant.
        twin = None if name or then == now else self._waiting_at(then)
        if twin:
            self._db.execute("update replies set episode = ? where id = ?", (twin, key))
        return twin or number

    def _store(self, number: int, episode: Episode) -> None:
        line = f"{episode.model_dump_json()}\n".encode()
        task, before = self._db.execute(
            "select task, shard from episodes where number = ?", (number,)
        ).fetchone()
        shard = before if task == episode.task.id else self._shard_for(episode.task.id)
        self._db.execute(
            "update episodes set is_rewarded = ?, task = ?, shard = ?, size = ?, json = ? "
            "where number = ?",
            (episode.logged_outcome is not None, episode.task.id, shard, len(line), line, number),
        )
        self._db.executemany(
            "insert into shards values (?, 1, 0) on conflict do update set changes = changes + 1",
            [(changed,) for changed in {before, shard} - {None}],
        )

    def _shard_for(self, task: str) -> int:
        """A task's attempts share a shard, and so form a group, while it has room."""
        own = self._one("select shard from episodes where task = ? order by number desc", task)
        last: int = self._one("select max(number) from shards") or 0
        for shard in (last,) if own is None else (own, last):
            tasks, episodes, size = self._db.execute(
                "select count(distinct task), count(*), total(size) from episodes where shard = ?",
                (shard,),
            ).fetchone()
            if fits_in_a_shard(episodes + 1, size) and (shard == own or tasks < SHARD_TASKS):
                return int(shard)
        return last + 1


def mend(folder: Path) -> bool:
    """Write what a killed server had not. False if a server still has the folder."""
    with _opening_lock(folder):
        try:
            with _serving_lock(folder).acquire(blocking=False), closing(_connect(folder)) as db:
                _publish(folder, db, threading.Lock())
        except Timeout:
            return False
    return True


def _serving_lock(folder: Path) -> FileLock:
    return FileLock(folder / ".serving.lock", thread_local=False)


def _opening_lock(folder: Path) -> FileLock:
    """Held while the other is tried, so that one who mends is not taken for a server."""
    return FileLock(folder / ".opening.lock")


def _connect(folder: Path) -> sqlite3.Connection:
    path = folder / JOURNAL
    try:
        db = sqlite3.connect(path, check_same_thread=False)
        db.executescript("pragma journal_mode = wal; pragma synchronous = normal")
        if not db.execute("pragma user_version").fetchone()[0]:
            db.executescript(f"begin; {SCHEMA} commit;")
        check_version(path, db.execute("pragma user_version").fetchone()[0])
    except sqlite3.Error as error:
        raise UserError(f"{path} cannot be opened: {first_line(error)}") from error
    return db


def _publish(folder: Path, db: sqlite3.Connection, busy: threading.Lock) -> None:
    """A shard counts as written only once the manifest has it."""
    with busy:
        due = db.execute("select changes, number from shards where changes > written").fetchall()
    if not due:
        return
    manifest = read_manifest(folder)
    assert manifest is not None
    files = dict(manifest.files)
    for _, number in due:
        with busy:
            query = "select json from episodes where shard = ? order by task, number"
            lines = b"".join(line for (line,) in db.execute(query, (number,)))
        with atomic(path := shard_path(folder, number)) as temporary:
            write_json_lines(temporary, Episode, lines)
        files[path.name] = file_digest(path)
    with busy:
        (count,) = db.execute("select coalesce(max(number), 0) from episodes").fetchone()
    facts = manifest.facts | {"episodes": count}
    manifest.model_copy(update={"files": dict(sorted(files.items())), "facts": facts}).write(folder)
    with busy, db:
        db.executemany("update shards set written = ? where number = ?", due)


def _history(messages: Sequence[Message]) -> str:
    """Equal for a conversation up to a reply, and for the same as a later request repeats it.

    The ids of the reply's calls say so by themselves, even if the agent has cut its history.
    """
    ids = [call.id for call in messages[-1].calls]
    if ids and len(ids[0]) >= UNIQUE_ID_CHARS:
        return digest(ids[0])
    return histories(messages, "")[-1][1].hex()
