"""Reads a few of a run's episodes, without paying for the rest."""

import random
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from plangrad.eval.outlines import Place, places
from plangrad.eval.runs import Run
from plangrad.eval.summary import outcome, read_grades
from plangrad.records import Episode, Group, Score
from plangrad.store import read_shard, read_table, shards


class StepLesson(NamedTuple):
    """What training made of one step."""

    advantage: float | None = None
    credit: float = 0.0
    """The part of a GRPO advantage that is the step's own, and not the whole episode's."""
    value: float | None = None
    """Of the state that it was decided in."""
    weight: float | None = None
    skipped: str = ""
    """Why it was not trained on."""


class Lesson(NamedTuple):
    """What training made of one episode. `steps` has one for each of its steps, or none."""

    steps: Sequence[StepLesson] = ()
    note: str = ""
    """A sentence, where the episode or its group was not trained on, or may not have been."""


Lessons = Callable[[Place, Group], dict[str, Lesson]]
"""For a scored group, by the id of each episode."""


class Picked(NamedTuple):
    episode: Episode
    correct: bool | None
    score: Score | None = None
    lesson: Lesson = Lesson()

    def step_lesson(self, turn: int) -> StepLesson:
        return self.lesson.steps[turn] if self.lesson.steps else StepLesson()


def no_lessons(place: Place, group: Group) -> dict[str, Lesson]:
    return {}


def count_episodes(folder: Path) -> int:
    return sum(len(_column(path, "id")) for path in shards(folder))


def pick_groups(
    place: Place, wanted: int, most_shards: int, lessons: Lessons = no_lessons
) -> Iterator[list[Picked]]:
    """Whole groups at random, until they hold `wanted` episodes."""
    draw = random.Random(place.name)
    paths = shards(place.episodes)
    paths = draw.sample(paths, min(len(paths), most_shards))
    for left, path in zip(range(len(paths), 0, -1), paths, strict=True):
        groups, chosen, share = _group_rows(path), [], wanted / left
        for rows in draw.sample(groups, len(groups)):
            if share > 0:
                chosen.append(rows)
                share, wanted = share - len(rows), wanted - len(rows)
        yield from _read_groups(place, path, sorted(chosen), lessons)


def groups_with(place: Place, names: Container[str], lessons: Lessons) -> Iterator[list[Picked]]:
    """The groups that hold any of these episodes."""
    for path in shards(place.episodes):
        if rows := {row for row, name in enumerate(_column(path, "id")) if name in names}:
            groups = [group for group in _group_rows(path) if not rows.isdisjoint(group)]
            yield from _read_groups(place, path, groups, lessons)


def find_episodes(
    among: Sequence[Place], names: Sequence[str], lessons: Lessons
) -> list[tuple[Place, Picked]]:
    """In the order of `names`. Each checkpoint's attempt at a query has the query's id."""
    found = [
        (place, picked)
        for place in among
        for group in groups_with(place, set(names), lessons)
        for picked in group
        if picked.episode.id in names
    ]
    return sorted(found, key=lambda pair: names.index(pair[1].episode.id))


def example_id(run: Run) -> str | None:
    paths = (path for place in reversed(places(run)) for path in shards(place.episodes))
    return next((name for path in paths for name in _column(path, "id")), None)


def _group_rows(path: Path) -> list[list[int]]:
    tasks = _column(path, "task.id")
    return [list(rows) for _, rows in groupby(range(len(tasks)), tasks.__getitem__)]


def _read_groups(
    place: Place, path: Path, groups: Sequence[Sequence[int]], lessons: Lessons
) -> Iterator[list[Picked]]:
    wanted = [row for rows in groups for row in rows]
    remaining = iter(read_shard(path, Episode, wanted))
    scored = place.scores and place.scores / path.name
    scores = read_shard(scored, Score, wanted) if scored and scored.exists() else []
    by_id, grades = {score.episode_id: score for score in scores}, read_grades(place.episodes)
    for rows in groups:
        episodes = tuple(next(remaining) for _ in rows)
        if not all(episode.id in by_id for episode in episodes):
            yield [Picked(episode, outcome(episode, grades)) for episode in episodes]
            continue
        group = Group(episodes, tuple(by_id[episode.id] for episode in episodes))
        found = lessons(place, group)
        yield [
            Picked(episode, score.correct, score, found.get(episode.id, Lesson()))
            for episode, score in zip(group.episodes, group.scores, strict=True)
        ]


def _column(path: Path, name: str) -> list[str]:
    return list(read_table(path, [name]).flatten()[name].to_pylist())
