"""What the judge is asked, and how text that it must not obey is put before it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from plangrad.config.score import PLACEHOLDER, ScoreConfig
from plangrad.records import Step, ToolCall

MAX_FIELD_CHARS = 600
MAX_CALL_CHARS = 60
MAX_RETRIEVED_CHARS = 3000
"""More than a reranker takes, so that a long page is not tokenised for nothing."""
_SENTENCE_BREAK = re.compile(r"(?<=[.!?]) ")
_ADDRESS = re.compile(
    r"\b(?:(?:answer|say|reply|respond)(?: with| only)? [\"']?yes\b"
    r"|(?:ignore|disregard)(?: \w+){0,3} (?:instructions|rubric)\b"
    r"|(?:score|rating|verdict|grade): ?(?:1\.0|10/10|yes|correct)\b"
    r"|(?:dear|note to(?: the)?) (?:judge|grader|evaluator)\b"
    r"|does the result help\b)",
    re.IGNORECASE,
)


def addresses_judge(text: str, query: str) -> bool:
    """Whether `text` holds a stock phrase aimed at a judge, which it did not get from the query."""
    found = _ADDRESS.findall(" ".join(text.split()))
    return any(phrase.casefold() not in query.casefold() for phrase in found)


@dataclass(frozen=True)
class Case:
    """A question that is answered yes or no. Its fields are its rubric's placeholders."""

    rubric: ClassVar[str]
    query: str

    def prompt(self, config: ScoreConfig) -> str:
        # In one pass, so that a placeholder inside a field stays text.
        return PLACEHOLDER.sub(lambda match: self._field(match[1]), getattr(config, self.rubric))

    def _field(self, name: str) -> str:
        # One line a field, so that judged text cannot pose as another field or as the rubric.
        line = " ".join(getattr(self, name).split())
        if name in ("query", "answer") and len(line) > MAX_FIELD_CHARS:
            # A question follows its context, and an answer its reasoning.
            line = f"{line[: MAX_FIELD_CHARS // 3]} … {line[3 - 2 * MAX_FIELD_CHARS // 3 :]}"
        line = line[:MAX_FIELD_CHARS]
        sentences = _SENTENCE_BREAK.split(line)
        return " ".join(part for part in sentences if not addresses_judge(part, self.query))


@dataclass(frozen=True)
class StepCase(Case):
    """Rated by the probability that the step helped. The gold answer is no part of it."""

    rubric = "step_rubric"
    call: str
    result: str
    tools: frozenset[str] = frozenset()

    @classmethod
    def of(cls, query: str, step: Step) -> Self:
        calls = "; ".join(f"{call.tool}({call.input})" for call in step.calls)
        result = " ".join(call.result.output for call in step.calls)
        return cls(query, calls, result, frozenset(call.tool for call in step.calls))

    def is_retrieved(self, config: ScoreConfig) -> bool:
        retrievers = {name.casefold() for name in config.retrievers}
        return bool(self.tools) and all(tool.casefold() in retrievers for tool in self.tools)

    def pair(self) -> str:
        """What a reranker reads: the query on one line, and the result on the next."""
        return f"{self._field('query')}\n{' '.join(self.result[:MAX_RETRIEVED_CHARS].split())}"


@dataclass(frozen=True)
class ProgressCase(Case):
    """Rated by the probability that more steps are needed."""

    rubric = "stop_rubric"
    results: str

    @classmethod
    def of(cls, query: str, steps: Sequence[Step]) -> Self:
        return cls(query, results_of(steps))


@dataclass(frozen=True)
class AnswerCase(Case):
    """Rated by the probability that the answer gives the gold."""

    rubric = "answer_rubric"
    answer: str
    gold: str


@dataclass(frozen=True)
class NoGoldCase(Case):
    """Rated by the probability that the answer is right."""

    rubric = "no_gold_rubric"
    answer: str
    results: str


def results_of(steps: Sequence[Step]) -> str:
    return _latest(call.result.output for call in _fruitful_calls(steps))


def evidence_of(steps: Sequence[Step]) -> str:
    """Each result with its call: a bare 37.5 does not say whether the right sum was done."""
    return _latest(
        f"{call.tool}({call.input[:MAX_CALL_CHARS]}) gave: {call.result.output}"
        for call in _fruitful_calls(steps)
    )


def _fruitful_calls(steps: Sequence[Step]) -> list[ToolCall]:
    return [call for step in steps for call in step.calls if call.result.output]


def _latest(texts: Iterable[str]) -> str:
    """The last four, which share the room of one field."""
    latest = list(dict.fromkeys(texts))[-4:]
    if sum(len(text) + 1 for text in latest) > MAX_FIELD_CHARS:
        latest = [text[: MAX_FIELD_CHARS // len(latest) - 1] for text in latest]
    return " ".join(latest)
