"""Deals the subjects out to the splits, draws each split's tasks and renders the files."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

from plangrad.records import Demonstration, Document, Record, Task

from .demonstrations import TEMPLATES
from .facts import Almanac, compile_almanac
from .families import FAMILIES, FAMILY_OF, KINDS
from .kinds import Kind, Problem
from .suite import SUITE, Entry

Pool = Literal["train", "dev", "test"]
Wording = Literal["seen", "unseen"]

DEAL: tuple[Pool, ...] = ("train", "test", "train", "dev", "train", "test", "train")
MAX_DRAWS = 10_000


@dataclass(frozen=True)
class Item:
    task: Task
    problem: Problem

    @property
    def solution(self) -> Demonstration:
        return Demonstration(query=self.task.query, actions=self.problem.actions)


@dataclass(frozen=True)
class Pack:
    corpus: list[Document]
    splits: dict[str, list[Item]]


class Dealer:
    """Never repeats a query, and keeps each subject and each set of numbers to one pool."""

    def __init__(self, almanac: Almanac) -> None:
        self.subjects = almanac.subjects
        self.random = random.Random(0)
        self.queries: set[str] = set()
        self.pool_of_problem: dict[str, Pool] = {}
        self.pool_of_owner: dict[str, Pool] = {}
        for entry in SUITE:
            for subject in self._problem_of(entry).subjects:
                self.pool_of_owner[subject.owner] = "test"
        for category in ("country", "element", "word", "secret", "event"):
            owners = [s.owner for s in self.subjects[category] if s.owner not in self.pool_of_owner]
            self.random.shuffle(owners)
            self.pool_of_owner.update(zip(owners, cycle(DEAL)))

    def suite(self) -> list[Item]:
        items = []
        for index, entry in enumerate(SUITE):
            problem = self._problem_of(entry)
            templates = problem.kind.templates().items()
            template = next((t for t, text in templates if problem.fill(text) == entry.query), None)
            self._claim(problem, entry.query, "test")
            wording: Wording = "seen" if template else "unseen"
            items.append(_item(f"suite-{index:04}", entry.query, problem, template, wording))
        return items

    def split(self, name: str, pool: Pool, rounds: list[Wording | None]) -> list[Item]:
        """Each round has one task of every family, so that any slice of the file is balanced."""
        streams = {
            (family, dev): self._templates(kinds, dev=dev)
            for family, kinds in FAMILIES.items()
            for dev in (False, True)
        }
        slots = [(wording, family) for wording in rounds for family in FAMILIES]
        return [
            self.draw(
                f"{name}-{index:04}", next(streams[family, wording == "unseen"]), pool, wording
            )
            for index, (wording, family) in enumerate(slots)
        ]

    def draw(self, task_id: str, template: str, pool: Pool, wording: Wording | None = None) -> Item:
        kind = KINDS[template.partition(".")[0]]
        text = kind.templates(dev=wording == "unseen")[template]
        candidates = [
            [s for s in self.subjects[category] if self.pool_of_owner[s.owner] == pool]
            for category in kind.about
        ]
        for _ in range(MAX_DRAWS):
            subjects = tuple(self.random.choice(options) for options in candidates)
            chosen = {slot: self.random.choice(options) for slot, options in kind.choices.items()}
            problem = Problem(kind, subjects, chosen)
            query = problem.fill(text)
            unrelated = len({subject.owner for subject in subjects}) == len(subjects)
            if unrelated and problem.is_tidy and self._claim(problem, query, pool):
                return _item(task_id, query, problem, template, wording)
        raise ValueError(f"{template} has run out of new queries in the {pool} pool")

    def _templates(self, kinds: list[Kind], *, dev: bool) -> Iterator[str]:
        """Takes the kinds in turn, and uses all of a kind's wordings before it repeats one."""
        orders = [list(kind.templates(dev=dev)) for kind in kinds]
        for order in orders:
            self.random.shuffle(order)
        return map(next, cycle([cycle(order) for order in orders]))

    def _claim(self, problem: Problem, query: str, pool: Pool) -> bool:
        identity = f"{problem.kind.name} {sorted(problem.slots.items())}"
        if query in self.queries or self.pool_of_problem.setdefault(identity, pool) != pool:
            return False
        self.queries.add(query)
        return True

    def _problem_of(self, entry: Entry) -> Problem:
        kind = KINDS[entry.kind]
        subjects = tuple(
            {subject.name: subject for subject in self.subjects[category]}[name]
            for category, name in zip(kind.about, entry.subjects, strict=True)
        )
        return Problem(kind, subjects, entry.chosen)


def build() -> Pack:
    almanac = compile_almanac()
    dealer = Dealer(almanac)
    # The frozen sets are drawn first, so that changing the later ones cannot disturb them.
    splits = {
        "suite": dealer.suite(),
        "heldout": dealer.split("heldout", "test", ["seen"] * 25),
        "dev": dealer.split("dev", "dev", ["seen", "unseen"] * 6),
        "train": dealer.split("train", "train", [None] * 150),
        "demonstrations": [dealer.draw(template, template, "train") for template in TEMPLATES],
    }
    return Pack(almanac.pages, splits)


def render(pack: Pack) -> dict[str, str]:
    """The text of each file, by its path in the repository."""
    files = {"configs/almanac/corpus.jsonl": _jsonl(pack.corpus)}
    for name, items in pack.splits.items():
        records = [item.solution if name == "demonstrations" else item.task for item in items]
        files[f"configs/almanac/{name}.jsonl"] = _jsonl(records)
    solved = [item for name in ("dev", "heldout", "suite") for item in pack.splits[name]]
    files["tests/data/almanac_solutions.jsonl"] = _jsonl(item.solution for item in solved)
    return files


def _item(
    task_id: str, query: str, problem: Problem, template: str | None, wording: Wording | None
) -> Item:
    task = Task(
        id=task_id,
        query=query,
        answers=problem.answers,
        unanswerable=not problem.answers,
        family=FAMILY_OF[problem.kind.name],
        template=template,
        wording=wording,
    )
    return Item(task, problem)


def _jsonl(records: Iterable[Record]) -> str:
    return "".join(record.model_dump_json(exclude_defaults=True) + "\n" for record in records)
