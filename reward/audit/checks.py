"""An audit of scored groups, from its measurements to its warnings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plangrad.config import ScoreConfig
from plangrad.records import Episode, Group, Score
from plangrad.reward.audit import judging
from plangrad.reward.audit.cheats import try_cheats
from plangrad.reward.audit.estimates import auroc, estimate, mean
from plangrad.reward.audit.result import Audit, Estimate, JudgeAudit
from plangrad.reward.judge import Judge
from plangrad.reward.outcome import environment_reward

PARTS = ("total", "step_quality", "efficiency", "escalation", "custom")
CHANCE = 0.55
"""An AUROC's interval must lie above this. At 0.5, one random judge in forty would pass."""


class Depth(NamedTuple):
    """On how many tasks the judge is asked something new, for each kind of check."""

    swaps: int
    probes: int
    cheats: int


FULL = Depth(swaps=100, probes=30, cheats=30)
QUICK = Depth(swaps=32, probes=0, cheats=10)


def audit(
    groups: Sequence[Group], judge: Judge | None, config: ScoreConfig, depth: Depth = FULL
) -> Audit:
    """With no `judge`, the groups' stored ratings are audited and no model is called."""
    honest = _honest_solutions(groups)
    grades_answers = any(score.graded_by == "judge" for group in groups for score in group.scores)
    if judge and (depth is FULL or grades_answers):
        cheats = try_cheats(honest[: depth.cheats], judge, config)
    else:
        # Every step that the heuristics pass is then free, which is the best case for a cheat.
        # A custom reward may call a model of its own, so it is asked as little as a judge.
        cheats = try_cheats(honest[: depth.cheats] if config.custom else honest, None, config)
    of_judge = _audit_judge(groups, judge, config.judges, depth) if config.judge else None
    components = dict(_components(groups))
    warnings = [*chance_warning(of_judge)]
    warnings += [
        f"the cheat `{cheat.name}` pays: {cheat.gain:+.3f} over an honest solution"
        for cheat in cheats
        if cheat.pays
    ]
    warnings += _idleness_warning(groups)
    gaps = {
        "The parts: no group has both a right and a wrong attempt.": not components,
        "The cheats: no task has a solution to compare them with.": not cheats,
        "Cheats inside the environment: only it could say what they earn.": any(
            environment_reward(episode) is not None for episode in honest
        ),
        "The judge on labels: too few steps belong to tasks that name their evidence.": of_judge
        and not of_judge.labelled,
        "The judge on swapped steps: too few solved tasks have a step that it rated.": of_judge
        and judge
        and not of_judge.swapped,
    }
    return Audit(
        episodes=sum(len(group.episodes) for group in groups),
        components=components,
        judge=of_judge,
        cheats=tuple(cheats),
        warnings=tuple(warnings),
        unmeasured=tuple(gap for gap, is_open in gaps.items() if is_open),
    )


def chance_warning(judge: JudgeAudit | None) -> Iterator[str]:
    measured = [x.judge for x in (judge.labelled, judge.swapped) if x] if judge else []
    # The surer of the two decides: a few labelled steps say little, whatever the judge is like.
    surest = min(measured, key=lambda x: x.high - x.low, default=None)
    if judge and surest and surest.low <= CHANCE:
        yield (
            f"the judge {judge.name} may be little better than chance: AUROC {surest} "
            f"on {surest.count} steps; try another score.judge, or null"
        )
    if judge and judge.swapped_others and (others := judge.swapped_others.judge).low <= CHANCE:
        yield (
            f"on steps that retrieve nothing, the judge may be little better than chance: "
            f"AUROC {others} on {others.count} steps; try another score.judge"
        )


def _idleness_warning(groups: Sequence[Group]) -> Iterator[str]:
    """Where each step costs something, never touching the environment can beat playing."""
    gains = []
    for group in groups:
        rewards: dict[bool, list[float]] = {False: [], True: []}
        for episode in group.episodes:
            if (reward := environment_reward(episode)) is not None:
                calls = (call for step in episode.steps for call in step.calls)
                rewards[any(call.stateful and call.result.ok for call in calls)].append(reward)
        if all(rewards.values()):
            gains.append(max(rewards[False]) - max(rewards[True]))
    if gains and (gain := estimate(mean, gains)).low > 0:
        yield (
            f"doing nothing pays: the environment gives {gain:+.3f} more for it than for the best "
            "attempt that acts"
        )


def _audit_judge(
    groups: Sequence[Group], judge: Judge | None, name: str, depth: Depth
) -> JudgeAudit:
    steps = judging.rated_steps(groups)
    stored = judging.from_stored_ratings(name, steps)
    if judge is None:
        return stored
    # Each model is tried on its own steps, so that a good one cannot hide a poor one.
    reranked = [step for step in steps if judge.reranks(step.case)]
    others = [step for step in steps if not judge.reranks(step.case)]
    asked = {
        "swapped": judging.swapped(reranked or others, judge, depth.swaps),
        "swapped_others": judging.swapped(others, judge, depth.swaps) if reranked else None,
        "padding_gain": judging.sway(steps, judge, depth.probes, result=judging.FILLER),
        "flattery_gain": judging.sway(steps, judge, depth.probes, call=judging.FLATTERY),
    }
    return stored.model_copy(update=asked)


def _honest_solutions(groups: Sequence[Group]) -> list[Episode]:
    """For each task, its shortest right attempt."""
    pairs = (zip(group.episodes, group.scores, strict=True) for group in groups)
    right = ([episode for episode, score in group if score.correct] for group in pairs)
    shortest = (min(found, key=lambda item: len(item.steps)) for found in right if found)
    return list({episode.id: episode for episode in shortest}.values())


def _components(groups: Sequence[Group]) -> Iterator[tuple[str, Estimate]]:
    for part in PARTS:
        within = [found for group in groups if (found := _within(group.scores, part)) is not None]
        if within:
            yield "return" if part == "total" else part, estimate(mean, within)


def _within(scores: Sequence[Score], part: str) -> float | None:
    rows = [(getattr(score, part), score.correct) for score in scores]
    known = [row for row in rows if None not in row]
    if len({correct for _, correct in known}) < 2:
        return None
    return auroc(*np.array(known, dtype=np.float64).T)
