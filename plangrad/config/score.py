"""The judge, and the weights of the reward."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from plangrad.config.base import (
    Condition,
    Fraction,
    ImportPath,
    Positive,
    Section,
    Trait,
    Weight,
    keys,
    unset,
)
from plangrad.config.endpoint import ModelSource

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
STEP_ONLY_JUDGES = ("google/flan-t5-small", "google/flan-t5-base")
"""They cannot tell a right answer with no gold, and training on their word makes planners worse."""
PLACEHOLDER = re.compile(r"\{(\w+)\}")


def _fields(required: str, *optional: str) -> AfterValidator:
    def check(rubric: str) -> str:
        if not {required} <= set(PLACEHOLDER.findall(rubric)) <= {required, *optional}:
            others = " and ".join(f"{{{name}}}" for name in optional)
            raise ValueError(f"should hold {{{required}}}, and may hold {others}")
        return rubric

    return AfterValidator(check)


class ScoreConfig(Section):
    judge: Annotated[ModelSource | None, Trait.MODEL] = "google/flan-t5-base"
    """A frozen causal or encoder-decoder model, or an endpoint; null leaves steps unscored."""
    reranker: Annotated[str | None, Trait.MODEL] = None
    """A cross-encoder that rates retrieved text for the judge. The default judge comes with one."""
    retrievers: Annotated[tuple[str, ...], Field(min_length=1)] = ("search", "scrape")
    """The tools whose results the reranker rates."""
    outcome: Weight = 1.0
    """Reward for a right answer, or for escalating an unanswerable task."""
    step_quality: Weight = 0.2
    """The most that poor steps can cost."""
    efficiency: Weight = 0.05
    """The most that tool turns can cost."""
    overrun: Weight = 0.0
    """The most that turns can cost which follow the judge's rating that there was enough."""
    escalation: Weight = 0.3
    """The cost of escalating a task that has an answer."""
    grader: Annotated[ImportPath | None, Trait.CODE] = None
    """Your own `module:function` of an answer and its task. It says what is right, everywhere."""
    custom: Annotated[ImportPath | None, Trait.CODE] = None
    """Your own reward function, as `module:function`. Its value is added to the return."""
    custom_weight: Positive = 1.0
    """What that value is multiplied by."""
    judge_answers: Literal["never", "without_gold", "rejected_too"] = "without_gold"
    """Which answers the judge grades. For flan-t5-small and -base, the default is `never`."""
    answer_threshold: Fraction = 0.15
    """The probability from which it overrules the rules. The default suits flan-t5, on NQ301."""
    step_rubric: Annotated[str, _fields("result", "query", "call"), Trait.TEXT] = (
        "Question: {query}\nTool call: {call}\nResult: {result}\n"
        "Does the result help to answer the question? Answer yes or no."
    )
    """The judge's question about a step. Yes means that it was useful."""
    stop_rubric: Annotated[str, _fields("results", "query"), Trait.TEXT] = (
        "Question: {query}\nFound so far: {results}\n"
        "Is this enough to answer the question? Answer yes or no."
    )
    """Its question after a step. Yes means that there is no need to go on."""
    answer_rubric: Annotated[str, _fields("answer", "query", "gold"), Trait.TEXT] = (
        'Premise: The answer to the question "{query}" is {gold}.\n'
        'Hypothesis: The answer to the question "{query}" is {answer}.\n'
        "Does the premise entail the hypothesis? Answer yes or no."
    )
    """Its question about an answer that the rules reject. Yes means that it is right."""
    no_gold_rubric: Annotated[str, _fields("answer", "query", "results"), Trait.TEXT] = (
        "Question: {query}\nEvidence: {results}\nProposed answer: {answer}\n"
        "Is the proposed answer correct? Answer yes or no."
    )
    """Its question about an answer to a task with no gold. Yes means that it is right."""

    @property
    def judges(self) -> str:
        """The models, as a message names them."""
        return " and ".join(str(model) for model in (self.reranker, self.judge) if model)

    @property
    def judges_answers(self) -> bool:
        return bool(self.judge) and self.judge_answers != "never"

    @property
    def judge_defaults(self) -> dict[str, Any]:
        """Values for the keys that were not set, and whose defaults depend on the judge."""
        named, defaults = self.model_fields_set, {}
        # Whoever names a judge, or its question about a step, wants it to rate the steps.
        if named.isdisjoint(("judge", "reranker", "step_rubric")):
            defaults["reranker"] = DEFAULT_RERANKER
        asks_for_answers = not named.isdisjoint(("judge_answers", "no_gold_rubric"))
        if self.judge in STEP_ONLY_JUDGES and not (asks_for_answers or self.grader):
            defaults["judge_answers"] = "never"
        return defaults


WEIGHTS = keys("score", "outcome step_quality efficiency overrun escalation custom_weight")

CONDITIONS = (
    Condition("score.judge", bool, keys("score", "overrun judge_answers answer_threshold")),
    Condition("score.judge", bool, keys("score", "reranker retrievers")),
    Condition("score.reranker", bool, ("score.retrievers",)),
    Condition(
        "score.judge", bool, keys("score", "step_rubric stop_rubric answer_rubric no_gold_rubric")
    ),
    Condition("score.grader", unset, keys("score", "judge_answers no_gold_rubric")),
    Condition("score.overrun", bool, ("score.stop_rubric",)),
    Condition("score.custom", bool, ("score.custom_weight",)),
    Condition(
        "score.judge_answers",
        lambda v: v == "rejected_too",
        keys("score", "answer_threshold answer_rubric"),
    ),
    Condition("score.judge_answers", lambda v: v != "never", ("score.no_gold_rubric",)),
)
