"""A kind of question: what it is about, how it is worded and how the tools solve it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Literal

from plangrad.records import ANSWER, ESCALATE, Action

from .facts import Facts, Subject

Style = Literal["", "casual", "dev"]

# Facts, page facts and missing facts are all asked for in these same frames, so that only the
# attribute tells the planner which it has been given.
FRAMES = (
    "What is the {attribute} of {{name}}?",
    "Look up the {attribute} of {{name}}.",
    "Can you tell me {{name}}'s {attribute}?",
    "For {{name}}, find the {attribute}.",
    "I need the {attribute} for {{name}}, please.",
    "{{name}}: what is its {attribute}?",
)
CASUAL_FRAMES = (
    "{{name}} {attribute}",
    "{attribute} of {{name}}?",
    "I'm writing something about {{name}} and could use its {attribute}",
    "would you happen to know the {attribute} in {{name}}",
    "We were talking about {{name}} and nobody knew the {attribute}. Do you?",
)
DEV_FRAMES = ("Any idea what {attribute} is listed for {{name}}?",)


@dataclass(frozen=True)
class Kind:
    """Strings here are formats. Their slots are the subject's facts and the drawn `choices`."""

    name: str
    calls: Sequence[tuple[str, str]]
    """The reference solution's tools and inputs."""
    answer: str | Callable[[SimpleNamespace], object] | None
    """None where the right move is to escalate."""
    wordings: Sequence[str] = ()
    casual_wordings: Sequence[str] = ()
    """Terse or chatty, as people type. Only training has them."""
    dev_wordings: Sequence[str] = ()
    """Kept out of training, so that the dev split can measure new wordings too."""
    about: Sequence[str] = ()
    """The category of each subject. The second subject's slots end in 2."""
    choices: Mapping[str, Sequence[object]] = field(default_factory=dict)
    aliases: Sequence[str] = ()
    decimals: int = 0
    """A computed answer must be positive and exact to this many places, or it is drawn again."""

    def templates(self, style: Style = "") -> dict[str, str]:
        """The wordings by id."""
        wordings = {"": self.wordings, "casual": self.casual_wordings, "dev": self.dev_wordings}
        return {f"{self.name}.{style}{index}": text for index, text in enumerate(wordings[style])}


@dataclass(frozen=True)
class Problem:
    """A kind with its slots filled, before it is put into words."""

    kind: Kind
    subjects: tuple[Subject, ...]
    chosen: Facts

    @property
    def slots(self) -> Facts:
        slots = dict(self.chosen)
        for subject, suffix in zip(self.subjects, ("", "2"), strict=False):
            slots |= {key + suffix: value for key, value in subject.facts.items()}
        return slots

    @property
    def value(self) -> object:
        answer = self.kind.answer
        if callable(answer):
            return answer(SimpleNamespace(**self.slots))
        return answer and self.fill(answer)

    @property
    def is_tidy(self) -> bool:
        value = self.value
        if isinstance(value, int | float):
            return value > 0 and abs(value - round(value, self.kind.decimals)) < 1e-6
        return True

    @property
    def answers(self) -> tuple[str, ...]:
        value = self.value
        if value is None:
            return ()
        gold = f"{value:.2f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
        return (gold, *(alias.format(gold) for alias in self.kind.aliases))

    @property
    def actions(self) -> tuple[Action, ...]:
        calls = [Action(tool=tool, input=self.fill(text)) for tool, text in self.kind.calls]
        if not self.answers:
            return (*calls, Action(tool=ESCALATE))
        return (*calls, Action(tool=ANSWER, input=self.answers[0]))

    def fill(self, text: str) -> str:
        return text.format(**self.slots)


def framed(attribute: str, frames: Sequence[str] = FRAMES) -> list[str]:
    return [frame.format(attribute=attribute) for frame in frames]


def search(keywords: str) -> tuple[str, str]:
    return "search", keywords


def scrape(title: str) -> tuple[str, str]:
    return "scrape", title


def calculator(expression: str) -> tuple[str, str]:
    return "calculator", expression


def python(code: str) -> tuple[str, str]:
    return "python", code
