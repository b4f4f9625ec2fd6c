"""What can be said of many episodes at once. Only the columns that it takes are read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plangrad.eval.metrics import REWARD_PARTS
from plangrad.eval.runs import Collection, Run
from plangrad.eval.summary import Grades, outcome, read_grades
from plangrad.eval.table import CHECKPOINTS
from plangrad.records import EXTRA_PREFIX, LOGGED_PREFIX, Episode
from plangrad.store import read_table, shards

Rows = NDArray[np.int64]
NAMING_COLUMNS = ("id", "task.id", "task.family", "task.query", "opening", "ending")
GRADING_COLUMNS = ["id", "task", "answer", "ending", "logged_outcome", "environment"]


class Place(NamedTuple):
    """A collection or an evaluation, under the name that `show` and the report give it."""

    name: str
    episodes: Path
    scores: Path | None = None


class Outline(NamedTuple):
    place: str
    id: str
    task: str
    family: str
    query: str
    ending: str
    correct: bool | None
    total: float | None
    """The return. None where the episode has no score."""
    parts: tuple[float, ...]
    """Of the return, in the order of `REWARD_PARTS`."""

    @property
    def is_logged(self) -> bool:
        return self.id.startswith(LOGGED_PREFIX)

    @property
    def is_extra(self) -> bool:
        return not self.is_logged and self.id.rpartition("/")[2].startswith(EXTRA_PREFIX)

    @property
    def key(self) -> tuple[str, str]:
        """Two collections can use the same ids."""
        return self.place, self.id

    def part(self, name: str) -> float:
        return self.parts[REWARD_PARTS.index(name)]


class Columns:
    """Some fields of a shard. `[]` marks a list, as in `steps[].calls[].tool`."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._table = read_table(path, [name.replace("[]", ".list.element") for name in names])

    def leaves(self, name: str) -> tuple[Rows, pa.Array]:
        """All the values of a field, and the row of the shard that each lies in."""
        first, *inner = name.replace("[]", ".[]").split(".")
        rows = np.arange(len(self._table))
        if first not in self._table.column_names:  # It is newer than the shard.
            return rows, pa.nulls(len(rows), pa.string())
        values = self._table[first].combine_chunks()
        for part in inner:
            if part == "[]":
                parents = np.from_dlpack(values.value_parent_indices()).astype(np.intp)
                rows, values = rows[parents], values.flatten()
            else:
                values = values.flatten()[values.type.get_field_index(part)]
        return rows, values

    def values(self, name: str) -> list[Any]:
        return list(self.leaves(name)[1].to_pylist())

    def rows_with(self, name: str, pattern: str) -> set[int]:
        """Where some value of a text field matches a regular expression, in any case."""
        rows, values = self.leaves(name)
        matches = pc.match_substring_regex(values, pattern, ignore_case=True)
        return set(rows[pc.indices_nonzero(matches).to_pylist()].tolist())


def place_of(collection: Collection) -> Place | None:
    scores = collection.scores and collection.scores.folder
    return Place(collection.name, collection.episodes, scores) if collection.episodes else None


def evaluation_name(checkpoint: str, split: str) -> str:
    return f"{checkpoint} on {split}"


def places(run: Run) -> list[Place]:
    """The latest first: the evaluations from the final one back, and then the collections."""
    evaluated = [
        Place(evaluation_name(checkpoint, split), by_name[checkpoint].folder)
        for checkpoint in CHECKPOINTS
        for split, by_name in run.evaluations.items()
        if checkpoint in by_name
    ]
    return [*filter(None, map(place_of, run.collections)), *evaluated][::-1]


def outlines(place: Place) -> Iterator[tuple[Path, list[Outline]]]:
    """Shard by shard, in the order of their rows."""
    grades = read_grades(place.episodes)
    for path in shards(place.episodes):
        columns = Columns(path, NAMING_COLUMNS)
        named = list(zip(*map(columns.values, NAMING_COLUMNS), strict=True))
        scores = _stored_scores(place.scores / path.name) if place.scores else {}
        if not all(name in scores for name, *_ in named):
            scores = _graded(path, grades)
        found = [
            Outline(place.name, name, task, family, _told(query, opening), ending, *scores[name])
            for name, task, family, query, opening, ending in named
        ]
        yield path, found


def _told(query: str, opening: str | None) -> str:
    return f"{query}\n{opening}".strip() if opening else query


_Scores = dict[str, tuple[bool | None, float | None, tuple[float, ...]]]


def _stored_scores(path: Path) -> _Scores:
    if not path.exists():
        return {}
    names = ("episode_id", "correct", "total", *REWARD_PARTS)
    rows = zip(*map(Columns(path, names).values, names), strict=True)
    return {
        name: (correct, total, tuple(part or 0.0 for part in parts))
        for name, correct, total, *parts in rows
    }


def _graded(path: Path, grades: Grades) -> _Scores:
    episodes = (Episode(**row, steps=()) for row in read_table(path, GRADING_COLUMNS).to_pylist())
    return {episode.id: (outcome(episode, grades), None, ()) for episode in episodes}


def accuracy_by_family(episodes: Path, scores: Path | None) -> dict[str, dict[str, int]]:
    """How many of each family's graded episodes are `correct`, of their `total`."""
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"correct": 0, "total": 0})
    for _, found in outlines(Place("", episodes, scores)):
        for item in found:
            if item.correct is not None and not item.is_extra:
                counts[item.family]["correct"] += item.correct
                counts[item.family]["total"] += 1
    return dict(counts)
