"""One thing that is wrong with a run."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

EXAMPLES, NAMES = 3, 4


class Example(NamedTuple):
    place: str
    episode: str


class Finding(NamedTuple):
    kind: str
    headline: str
    evidence: Sequence[str]
    change: str
    """What to try. Settings and commands stand in backticks."""
    examples: Sequence[Example]
    weight: float
    """Roughly the share of the run that is at stake. It only orders the findings."""


def first_few(examples: Iterable[Example]) -> list[Example]:
    return list(islice(examples, EXAMPLES))


def of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}"


def listed(names: Sequence[str]) -> str:
    if len(names) > NAMES:
        names = [*names[:NAMES], f"{len(names) - NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
