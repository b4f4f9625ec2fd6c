"""Deals the subjects out to the splits, draws each split's tasks and renders the files."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Literal, get_args

from plangrad.records import Demonstration, Document, Record, Task

from . import free
from .demonstrations import DEMONSTRATIONS
from .facts import Almanac, Facts, compile_almanac
from .families import FAMILIES, FAMILY_OF, KINDS
from .kinds import Kind, Problem, Style
from .suite import SUITE
from .typing_habits import as_typed

Pool = Literal["train", "dev", "test"]
Wording = Literal["seen", "unseen"]

DEAL: tuple[Pool, ...] = ("train", "test", "train", "dev", "train", "test", "train")
MAX_DRAWS = 10_000
WORDINGS = {
    template: text
    for kind in KINDS.values()
    for style in get_args(Style)
    for template, text in kind.templates(style).items()
} | {f"{kind}.free": text for kind, text in free.WORDINGS.items()}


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
            for subject in self._problem(entry.kind, entry.subjects, entry.chosen).subjects:
                self.pool_of_owner[subject.owner] = "test"
        for category in ("country", "element", "word", "secret", "event"):
            owners = [s.owner for s in self.subjects[category] if s.owner not in self.pool_of_owner]
            self.random.shuffle(owners)
            self.pool_of_owner.update(zip(owners, cycle(DEAL)))

    def suite(self) -> list[Item]:
        items = []
        for index, entry in enumerate(SUITE):
            problem = self._problem(entry.kind, entry.subjects, entry.chosen)
            templates = problem.kind.templates().items()
            template = next((t for t, text in templates if problem.fill(text) == entry.query), None)
            self._claim(problem, entry.query, "test")
            wording: Wording = "seen" if template else "unseen"
            items.append(_item(f"suite-{index:04}", entry.query, problem, template, wording))
        return items

    def demonstrations(self) -> list[Item]:
        items = []
        for template, names, chosen in DEMONSTRATIONS:
            problem = self._problem(template.partition(".")[0], names, chosen)
            query = problem.fill(WORDINGS[template])
            self._claim(problem, query, "train")
            items.append(_item(template, query, problem, template, None))
        return items

    def split(self, name: str, pool: Pool, rounds: list[Style]) -> list[Item]:
        """Each round has one task of every family, so that any slice of the file is balanced."""
        styles: tuple[Style, ...] = ("", "casual" if "casual" in rounds else "dev")
        streams = {
            (family, style): self._templates(kinds, style)
            for family, kinds in FAMILIES.items()
            for style in styles
        }
        labels: dict[Style, Wording] = {} if pool == "train" else {"": "seen", "dev": "unseen"}
        slots = [(style, family) for style in rounds for family in FAMILIES]
        return [
            self.draw(f"{name}-{index:04}", next(streams[family, style]), pool, labels.get(style))
            for index, (style, family) in enumerate(slots)
        ]

    def retyped(self, item: Item) -> Item:
        query = as_typed(item.task.query, self.random)
        if not self._claim(item.problem, query, "train"):
            return item
        return Item(item.task.model_copy(update={"query": query}), item.problem)

    def draw(self, task_id: str, template: str, pool: Pool, wording: Wording | None = None) -> Item:
        kind = KINDS[template.partition(".")[0]]
        candidates = [
            [s for s in self.subjects[category] if self.pool_of_owner[s.owner] == pool]
            for category in kind.about
        ]
        for _ in range(MAX_DRAWS):
            subjects = tuple(self.random.choice(options) for options in candidates)
            chosen = {slot: self.random.choice(options) for slot, options in kind.choices.items()}
            problem = Problem(kind, subjects, chosen)
            query = problem.fill(WORDINGS[template])
            unrelated = len({subject.owner for subject in subjects}) == len(subjects)
            if unrelated and problem.is_tidy and self._claim(problem, query, pool):
                return _item(task_id, query, problem, template, wording)
        raise ValueError(f"{template} has run out of new queries in the {pool} pool")

    def _templates(self, kinds: list[Kind], style: Style) -> Iterator[str]:
        """Takes the kinds in turn, and uses all of a kind's wordings before it repeats one."""
        orders = [list(kind.templates(style)) for kind in kinds]
        for order in orders:
            self.random.shuffle(order)
        return map(next, cycle([cycle(order) for order in orders]))

    def _claim(self, problem: Problem, query: str, pool: Pool) -> bool:
        identity = f"{problem.kind.name} {sorted(problem.slots.items())}"
        if query in self.queries or self.pool_of_problem.setdefault(identity, pool) != pool:
            return False
        self.queries.add(query)
        return True

    def _problem(self, kind_name: str, names: Sequence[str], chosen: Facts) -> Problem:
        kind = KINDS[kind_name]
        subjects = tuple(
            {subject.name: subject for subject in self.subjects[category]}[name]
            for category, name in zip(kind.about, names, strict=True)
        )
        return Problem(kind, subjects, chosen)


def build() -> Pack:
    almanac = compile_almanac()
    dealer = Dealer(almanac)
    # The frozen sets are drawn first, so that changing the later ones cannot disturb them.
    splits = {
        "suite": dealer.suite(),
        "heldout": dealer.split("heldout", "test", [""] * 25),
        "dev": dealer.split("dev", "dev", ["", "dev"] * 6),
        "train": dealer.split("train", "train", [""] * 150),
        "demonstrations": dealer.demonstrations(),
        "dev-free": [
            dealer.draw(f"free-{index:04}", f"{kind}.free", "dev", "unseen")
            for index, kind in enumerate(free.WORDINGS)
        ],
    }
    casual = [dealer.retyped(item) for item in dealer.split("casual", "train", ["casual"] * 37)]
    splits["train"] = _every_fifth_round(casual, among=splits["train"])
    return Pack(almanac.pages, splits)


def _every_fifth_round(items: list[Item], among: list[Item]) -> list[Item]:
    size, mixed = len(FAMILIES), []
    for start in range(0, len(among), 4 * size):
        mixed += among[start : start + 4 * size] + items[start // 4 : start // 4 + size]
    return mixed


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
