"""The reward mix: an episode's outcome, less bounded costs for its steps.

Every term but the outcome is a cost, so one more step never earns more. While the costs' weights
add up to less than the outcome's, a wrong answer never outranks a right one.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from plangrad.config import ScoreConfig
from plangrad.errors import UserError
from plangrad.records import Episode, Score, Step, StepScore
from plangrad.reward.heuristics import BEST_QUALITY, WORST_QUALITY, find_fault
from plangrad.reward.judge import Case, Judge
from plangrad.reward.outcome import solved

SATURATION = 0.75
MAX_FAILED_SHARE = 0.25


def bounded_costs(amounts: Sequence[float]) -> list[float]:
    """Costs for amounts >= 0, each >= 0, whose sum 1 - 0.75^total stays below 1 at any length."""
    remaining = [SATURATION**total for total in accumulate(amounts, initial=0.0)]
    return [before - after for before, after in pairwise(remaining)]


def score_episodes(
    episodes: Sequence[Episode], judge: Judge | None, weights: ScoreConfig
) -> list[Score]:
    """Heuristics first; then the judge, once for each distinct step that they leave open."""
    cases = list(
        dict.fromkeys(
            _case(episode, step)
            for episode in episodes
            if episode.ending != "outage"
            for turn, step in enumerate(episode.steps)
            if step.calls and not find_fault(episode.steps[:turn], step)
        )
    )
    ratings = dict(zip(cases, judge.rate(cases), strict=True)) if judge else {}
    failed = sum(rating is None for rating in ratings.values())
    if failed > max(2, MAX_FAILED_SHARE * len(cases)):
        raise UserError(f"score.judge gave no verdict on {failed} of {len(cases)} steps")
    return [_score(episode, ratings, weights) for episode in episodes]


def _case(episode: Episode, step: Step) -> Case:
    calls = "; ".join(f"{call.tool}({call.input})" for call in step.calls)
    return Case(episode.task.query, calls, " ".join(call.result.output for call in step.calls))


def _rate_step(episode: Episode, turn: int, ratings: Mapping[Case, float | None]) -> StepScore:
    step = episode.steps[turn]
    if fault := find_fault(episode.steps[:turn], step):
        return StepScore(quality=fault.quality, source=fault.name)
    rating = ratings.get(_case(episode, step)) if step.calls else None
    return StepScore(quality=rating, source="unscored" if rating is None else "judge")


def _shortfall(step: StepScore) -> float:
    """From 0 for a perfect or unscored step to 1 for the worst."""
    if step.quality is None:
        return 0.0
    return (BEST_QUALITY - step.quality) / (BEST_QUALITY - WORST_QUALITY)


def _score(episode: Episode, ratings: Mapping[Case, float | None], weights: ScoreConfig) -> Score:
    if episode.ending == "outage":
        return Score(episode_id=episode.id, status="outage")
    rated = [_rate_step(episode, turn, ratings) for turn in range(len(episode.steps))]
    correct = solved(episode)
    if correct is None:
        return Score(episode_id=episode.id, status="unscored", steps=tuple(rated))
    quality = [-weights.step_quality * cost for cost in bounded_costs([*map(_shortfall, rated)])]
    turns = [0.0 if step.is_final else 1.0 for step in episode.steps]
    efficiency = [-weights.efficiency * cost for cost in bounded_costs(turns)]
    gave_up = episode.ending == "escalated" and not correct
    parts: dict[str, Any] = {
        "outcome": weights.outcome * correct,
        "step_quality": sum(quality),
        "efficiency": sum(efficiency),
        "escalation": -weights.escalation if gave_up else 0.0,
    }
    steps = tuple(
        step.model_copy(update={"reward": for_quality + for_efficiency})
        for step, for_quality, for_efficiency in zip(rated, quality, efficiency, strict=True)
    )
    total = sum(parts.values())
    return Score(
        episode_id=episode.id, status="scored", correct=correct, total=total, steps=steps, **parts
    )
