"""The episode browser's data. Steps and lines of prompts repeat, so each is kept once."""

import json
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from plangrad.eval.conduct import UsualTools, symptoms
from plangrad.eval.picking import Picked
from plangrad.eval.replay import (
    OUTCOMES,
    Decode,
    describe_step,
    gold_answer,
    return_figures,
    step_figures,
)
from plangrad.reward.outcome import environment_reward

MOST_BYTES = 8_000_000
LONGEST_TEXT = 4_000
LARGEST_GROUP = 64
DIGITS = 4


@dataclass
class Source:
    """A collection or an evaluation, with those of its groups that were picked."""

    name: str
    total: int
    decode: Decode | None
    groups: list[list[Picked]] = field(default_factory=list)
    split: str | None = None
    checkpoint: str | None = None
    named: Container[str] = ()
    """Episodes that are shown even where their group is too large to show whole."""


def browser_data(sources: Sequence[Source], usual: UsualTools) -> dict[str, Any]:
    pool = _Pool()
    episodes: list[dict[str, Any]] = []
    listed = []
    for number, source in enumerate(sources):
        # What one source leaves of its share goes to the next.
        limit, before = MOST_BYTES * (number + 1) / len(sources), len(episodes)
        for group in source.groups:
            is_named = any(picked.episode.id in source.named for picked in group)
            if pool.size > limit and len(episodes) > before and not is_named:
                break
            first = len(episodes)
            shown = sorted(group, key=lambda picked: picked.episode.id not in source.named)
            for picked in shown[:LARGEST_GROUP] if len(group) > LARGEST_GROUP else group:
                episodes.append(_episode(picked, source, usual, pool))
                episodes[-1] |= {"source": number, "group": first}
                pool.size += len(json.dumps(episodes[-1]))
        names = {name: getattr(source, name) for name in ("name", "total", "split", "checkpoint")}
        listed.append(names | {"shown": len(episodes) - before})
    return {"sources": listed, "episodes": episodes, "pool": [*map(json.loads, pool.places)]}


class _Pool:
    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self.size = 0

    def place(self, value: Any) -> int:
        text = json.dumps(_clipped(value))
        if text not in self.places:
            self.places[text] = len(self.places)
            self.size += len(text)
        return self.places[text]


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _clipped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped(item) for item in value]
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        return f"{value[:LONGEST_TEXT]} [{len(value) - LONGEST_TEXT:,} more: see plangrad show]"
    return value


def _episode(picked: Picked, source: Source, usual: UsualTools, pool: _Pool) -> dict[str, Any]:
    episode, task = picked.episode, picked.episode.task
    steps = []
    for turn, step in enumerate(episode.steps):
        prompt = None
        if source.decode and step.sample:
            lines = source.decode(step.sample.prompt_ids).split("\n")
            prompt = pool.place([pool.place(line) for line in lines])
        lesson = picked.step_lesson(turn)
        numbers = {"paid": step.reward, "advantage": lesson.advantage, "value": lesson.value}
        known = {name: round(x, DIGITS) for name, x in numbers.items() if x is not None}
        words = {"figures": step_figures(picked, turn), "skipped": bool(lesson.skipped)}
        figures = pool.place({**known, **words})
        steps.append([pool.place(describe_step(step)), figures, prompt])
    failed = picked.correct is False or episode.ending == "outage"
    about = {"id": task.id, "query": episode.query, "family": task.family}
    about["gold"] = gold_answer(picked)
    total = picked.score.total if picked.score else None
    return {
        "id": episode.id,
        "task": pool.place(about),
        "system": pool.place(episode.system),
        "steps": steps,
        "answer": _clipped(episode.answer),
        "outcome": OUTCOMES[picked.correct],
        "cause": symptoms(episode).cause(usual) if failed else None,
        "score": environment_reward(episode),
        "total": None if total is None else round(total, DIGITS),
        "return": pool.place(return_figures(picked)),
        "note": pool.place(picked.lesson.note),
    }
