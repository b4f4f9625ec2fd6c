"""A log of every request, as a proxy keeps one, in which each repeats its conversation so far."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Iterator, Sequence

from plangrad.data.logs.entries import LogPlace
from plangrad.data.logs.messages import Conversation, Message, gist


class Requests:
    """The requests of a conversation can lie anywhere in a file, so they wait on disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # A file with no name, which no kill can leave behind.
        self._db.execute("create table requests (size, task, outcome, history, request)")
        self._db.execute("create index by_history on requests (history)")

    def add(self, place: LogPlace, request: Conversation, task: str, outcome: float | None) -> None:
        size = len(histories(request.messages, task))
        row = (size, task, outcome, pickle.dumps((place, request)))
        self._db.execute("insert into requests values (?, ?, ?, null, ?)", row)

    def __iter__(self) -> Iterator[tuple[LogPlace, Conversation]]:
        """Each request that no other goes on from, with its replies as they were first given."""
        for (number,) in self._db.execute("select rowid from requests order by size").fetchall():
            self._join(number)
        for (request,) in self._db.execute("select request from requests order by rowid"):
            yield pickle.loads(request)

    def close(self) -> None:
        self._db.close()

    def _join(self, number: int) -> None:
        """A request absorbs one that it goes on from, so that equal attempts stay as many."""
        task, outcome, stored = self._db.execute(
            "select task, outcome, request from requests where rowid = ?", (number,)
        ).fetchone()
        place, request = pickle.loads(stored)
        *shorter, (_, whole) = histories(request.messages, task)
        for end, history in reversed(shorter):
            # A request with a reward of its own is an episode of its own.
            if earlier := self._db.execute(
                "select rowid, request from requests "
                "where history = ? and (outcome is null or outcome is ?)",
                (history, outcome),
            ).fetchone():
                self._db.execute("delete from requests where rowid = ?", earlier[:1])
                # The earlier one has the thoughts, which later requests leave out.
                messages = pickle.loads(earlier[1])[1].messages + request.messages[end:]
                stored = pickle.dumps((place, request._replace(messages=messages)))
                break
        self._db.execute(
            "update requests set history = ?, request = ? where rowid = ?", (whole, stored, number)
        )


def histories(messages: Sequence[Message], task: str) -> list[tuple[int, bytes]]:
    """After each message that is more than a thought: how many there are, and their hash."""
    history, found = hashlib.sha256(task.encode()), []
    for end, message in enumerate(messages, start=1):
        if message.role != "assistant" or message.calls or message.text or end == len(messages):
            history.update(json.dumps(gist(message), sort_keys=True).encode())
            found.append((end, history.digest()))
    return found
