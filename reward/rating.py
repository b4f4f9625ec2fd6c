"""Rating episodes: all of a score that may need a model, and none of its weights."""

from collections.abc import Iterator, Mapping, Sequence

from plangrad.config import ScoreConfig
from plangrad.records import PLANNER, USER, Episode, Score, Step, StepScore
from plangrad.reward.heuristics import ADDRESSED, Fault, find_fault
from plangrad.reward.judge import Case, Judge, ProgressCase, StepCase
from plangrad.reward.judge.cases import MAX_FIELD_CHARS, addresses_judge
from plangrad.reward.outcome import grade

Unrated = tuple[Fault | StepCase | None, ProgressCase | None]
"""What decides a step's quality, and what decides its go-on rating."""


def rate_episodes(
    episodes: Sequence[Episode], judge: Judge | None, config: ScoreConfig
) -> list[Score]:
    """Scores with no return yet. The judge sees each distinct step that heuristics leave open."""
    pending = [list(_pending(episode, go_on=bool(config.overrun))) for episode in episodes]
    parts = (part for steps in pending for step in steps for part in step)
    cases: list[Case] = list(dict.fromkeys(part for part in parts if isinstance(part, Case)))
    ratings = dict(zip(cases, judge.rate_most(cases, "steps"), strict=True)) if judge else {}
    return [
        Score(episode_id=episode.id, status="outage")
        if episode.ending == "outage"
        else Score(
            episode_id=episode.id,
            status="unscored",
            correct=correct,
            graded_by=graded_by,
            steps=tuple(_step_score(step, ratings, judge) for step in steps),
        )
        for episode, steps, (correct, graded_by) in zip(
            episodes, pending, grade(episodes, judge, config), strict=True
        )
    ]


def met_outage(step: Step) -> bool:
    return any(call.result.outage for call in step.calls)


def question_at(episode: Episode, turn: int) -> str:
    """The query, and in a conversation the user's latest turn as well."""
    said = [step.text for step in episode.steps[:turn] if step.actor == USER]
    return f"{episode.query[: MAX_FIELD_CHARS // 2]} {said[-1]}" if said else episode.query


def _pending(episode: Episode, *, go_on: bool) -> Iterator[Unrated]:
    for turn, step in enumerate(() if episode.ending == "outage" else episode.steps):
        fault = find_fault(episode.steps[:turn], step)
        if step.actor != PLANNER or not step.calls or met_outage(step):
            yield fault, None
            continue
        query = question_at(episode, turn)
        if any(addresses_judge(call.input, query) for call in step.calls):
            fault = ADDRESSED
        progress = ProgressCase.of(query, episode.steps[: turn + 1]) if go_on else None
        yield fault or StepCase.of(query, step), progress


def _step_score(
    step: Unrated, ratings: Mapping[Case, float | None], judge: Judge | None
) -> StepScore:
    subject, progress = step
    go_on = ratings.get(progress) if progress else None
    if isinstance(subject, Fault):
        return StepScore(quality=subject.quality, source=subject.name, go_on=go_on)
    if not (judge and subject) or (rating := ratings[subject]) is None:
        return StepScore(quality=None, source="unscored", go_on=go_on)
    source = "reranker" if judge.reranks(subject) else "judge"
    return StepScore(quality=rating, source=source, go_on=go_on)
