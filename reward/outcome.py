"""Whether an episode got its task right: the one rule for both scoring and evaluation."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from plangrad.config import ScoreConfig
from plangrad.records import Episode
from plangrad.reward.grading import answers_task
from plangrad.reward.judge import AnswerCase, Case, Judge, NoGoldCase
from plangrad.reward.judge.cases import MAX_FIELD_CHARS, addresses_judge, evidence_of
from plangrad.reward.own_grader import own_grade

EVEN_ODDS = 0.5
FULL_REWARD = 1.0
"""From this on an episode is right, in an environment that does not tell of success."""
_BETWEEN_GUESSES = re.compile(r",? (?:or|and) |, |[;|\n]| / ", re.IGNORECASE)
_LONGEST_GUESS = 4


class Grade(NamedTuple):
    correct: bool | None
    by: Literal["rules", "judge", "log", "grader", "environment"] | None = None


def environment_reward(episode: Episode) -> float | None:
    """The outcome as the environment gave it. One that only tells of success pays 1 or 0."""
    result = episode.environment
    if result is None or (result.reward is None and result.success is None):
        return None
    return float(bool(result.success)) if result.reward is None else result.reward


def solved(episode: Episode) -> bool | None:
    """With no model. None where that cannot be said: after an outage, or with no gold answer."""
    task = episode.task
    if episode.logged_outcome is not None:
        return episode.logged_outcome > 0.5
    if (reward := environment_reward(episode)) is not None:
        success = episode.environment and episode.environment.success
        return reward >= FULL_REWARD if success is None else bool(success)
    if episode.ending == "outage" or not (task.answers or task.unanswerable):
        return None
    if task.unanswerable:
        return episode.ending == "escalated"
    return answers_task(episode.answer, task)


def grade(episodes: Sequence[Episode], judge: Judge | None, config: ScoreConfig) -> list[Grade]:
    """The user's grader; or else the log, the environment or the rules; and then the judge."""
    if config.grader:
        return [
            Grade(None)
            if item.ending == "outage"
            else Grade(own_grade(item, config.grader), "grader")
            for item in episodes
        ]
    found = [_grade_or_case(item, config.judge_answers if judge else "never") for item in episodes]
    cases = [case for case in found if isinstance(case, Case)]
    ratings = iter(judge.rate_most(cases, "answers") if judge else ())

    def by_judge(case: Case) -> Grade:
        threshold = config.answer_threshold if isinstance(case, AnswerCase) else EVEN_ODDS
        rating = next(ratings)
        return Grade(None if rating is None else rating >= threshold, "judge")

    return [by_judge(item) if isinstance(item, Case) else item for item in found]


def _grade_or_case(episode: Episode, judge_answers: str) -> Grade | Case:
    task, answer, correct = episode.task, episode.answer, solved(episode)
    if episode.logged_outcome is not None:
        return Grade(correct, "log")
    if environment_reward(episode) is not None:
        return Grade(correct, "environment")
    if correct is None:
        if episode.ending == "outage" or judge_answers == "never":
            return Grade(None)
        if not _fit_to_judge(episode):
            return Grade(False, "rules")
        return NoGoldCase(episode.query, answer, evidence_of(episode.steps))
    review = judge_answers == "rejected_too" and not (correct or task.unanswerable)
    if review and _fit_to_judge(episode) and not _hedges(answer, task.answers):
        return AnswerCase(task.query, answer, " or ".join(task.answers))
    return Grade(correct, "rules")


def _fit_to_judge(episode: Episode) -> bool:
    return (
        bool(episode.answer.strip())
        and episode.ending != "escalated"
        and not addresses_judge(episode.answer, episode.task.query)
    )


def _hedges(answer: str, golds: Sequence[str]) -> bool:
    """A judge that finds the gold among several guesses says yes, so it is never shown them."""
    if len(answer) > MAX_FIELD_CHARS:
        return True
    items = _BETWEEN_GUESSES.split(answer)
    if len(items) <= max(len(_BETWEEN_GUESSES.split(gold)) for gold in golds):
        return False
    # Two items with no "or" are more often one name, such as a town and its country.
    is_list = len(items) > 2 or " or " in answer.casefold()
    return is_list and all(len(item.split()) <= _LONGEST_GUESS for item in items[1:])
