"""What the checks read: above all the latest round's episodes, as earlier faults may be mended."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from plangrad.config.loader import FIELDS
from plangrad.eval.diagnosis.finding import Example, first_few
from plangrad.eval.outlines import Columns, Outline, outlines, place_of
from plangrad.eval.runs import SUMMARY, Collection, Output, Run

EQUAL_DIGITS = 9


class Attempts(NamedTuple):
    """The graded or scored episodes of one task."""

    episodes: Sequence[Outline]

    @property
    def family(self) -> str:
        return self.episodes[0].family

    @property
    def right(self) -> int:
        return sum(bool(episode.correct) for episode in self.episodes)

    @property
    def earnings(self) -> set[float]:
        """The distinct returns before our own costs, which teach nothing without a success."""
        return {
            round(e.part("outcome") + e.part("custom"), EQUAL_DIGITS)
            if e.parts
            else bool(e.correct)
            for e in self.episodes
        }


@dataclass(frozen=True)
class Evidence:
    run: Run

    def setting(self, key: str) -> Any:
        """An import has no config, and an older run lacks newer keys: both get the default."""
        section, _, name = key.rpartition(".")
        values = self.run.config.get(section, {}) if section else self.run.config
        return values.get(name, FIELDS[key].default)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Empty before the run has been evaluated."""
        return self.run.summary if (self.run.folder / SUMMARY).exists() else {}

    @cached_property
    def trained(self) -> list[Output]:
        return [output for output in self.run.of_kind("train") if output.manifest.complete]

    @property
    def slower(self) -> str:
        return f"`train.learning_rate={self.setting('train.learning_rate') / 3:.1g}`"

    @cached_property
    def collections(self) -> list[Collection]:
        """Those of the last round that has been scored, or else of the last."""
        found = [item for item in self.run.collections if item.episodes]
        found = [item for item in found if item.scores and item.scores.manifest.complete] or found
        return [item for item in found if _round(item) == _round(found[-1])]

    @cached_property
    def shards(self) -> list[tuple[Path, list[Outline]]]:
        places = filter(None, map(place_of, self.collections))
        return [shard for place in places for shard in outlines(place)]

    @cached_property
    def episodes(self) -> list[Outline]:
        return [episode for _, found in self.shards for episode in found]

    @cached_property
    def tasks(self) -> list[Attempts]:
        rated = (
            [e for e in found if e.correct is not None or e.total is not None]
            for _, found in self.shards
        )
        return [
            Attempts(list(group))
            for found in rated
            for _, group in groupby(found, lambda e: e.task)
        ]

    @cached_property
    def families(self) -> dict[str, list[Attempts]]:
        found = defaultdict(list)
        for task in self.tasks:
            found[task.family].append(task)
        return found

    @cached_property
    def repeated_tasks(self) -> set[str]:
        """The ids of the tasks at which all attempts wrote the same replies."""
        ways = defaultdict(set)
        for columns, found in self.columns("steps[].text"):
            rows, texts = columns.leaves("steps[].text")
            for row, steps in groupby(
                zip(rows.tolist(), texts.to_pylist(), strict=True), itemgetter(0)
            ):
                ways[found[row].task].add(hash(tuple(text for _, text in steps)))
        return {task for task, distinct in ways.items() if len(distinct) == 1}

    @property
    def is_own_play(self) -> bool:
        """The episodes were sampled from the planner, and so its settings shaped them."""
        by_another = self.setting("collect.teacher") or self.setting("collect.planner") != "model"
        return not by_another and not any(episode.is_logged for episode in self.episodes[:1])

    def columns(self, *names: str) -> Iterator[tuple[Columns, list[Outline]]]:
        return ((Columns(path, names), found) for path, found in self.shards)

    def matching(self, name: str, pattern: str) -> list[Outline]:
        """The episodes in which some value of a text field matches."""
        return [
            found[row]
            for columns, found in self.columns(name)
            for row in sorted(columns.rows_with(name, pattern))
        ]


def examples_of(episodes: Iterable[Outline]) -> list[Example]:
    """From different families where there are several, and otherwise from different tasks."""
    by_family: dict[str, dict[str, Outline]] = defaultdict(dict)
    for episode in episodes:
        by_family[episode.family].setdefault(episode.task, episode)
    commonest = sorted((tasks.values() for tasks in by_family.values()), key=len, reverse=True)
    in_turn = filter(None, chain.from_iterable(zip_longest(*commonest)))
    return first_few(Example(episode.place, episode.id) for episode in in_turn)


def _round(collection: Collection) -> str:
    return collection.name.partition("/")[0]
