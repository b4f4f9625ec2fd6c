"""What one loop hands on to the next."""

import re
from collections.abc import Iterable

from plangrad.records import GENERATOR, Step
from plangrad.rollout.attempt import Attempt

SENTENCE_BREAK = re.compile(r"(?<=[.!?]) ")


def findings(steps: Iterable[Step]) -> list[str]:
    """The results of the steps that helped, on one line each."""
    return [
        " ".join(f"{call.tool}({call.input}): {call.result.output}".split())
        for step in steps
        if step.verdict and step.verdict.helped
        for call in step.calls
    ]


async def briefed(attempt: Attempt, brief: str, notes: list[str], *closing: str) -> str:
    """`brief`, then the notes, then `closing`. Notes that have grown long are replaced."""
    notes[:] = dict.fromkeys(notes)
    if sum(map(len, notes)) > attempt.agent.settings.notes_chars:
        notes[:] = [await _summary(attempt, notes)]
    known = ["Known so far:", *(f"- {note}" for note in notes)] if notes else []
    return "\n".join([brief, *known, *closing])


async def _summary(attempt: Attempt, notes: list[str]) -> str:
    room = attempt.agent.settings.notes_chars
    if attempt.agent.generator is None:
        return _nearest_sentences(notes, attempt.query, room)
    request = f"Question: {attempt.query}\nSum up, briefly, what the notes say that bears on it."
    prompt = "\n".join(["Notes:", *notes, request])
    return " ".join((await attempt.consult(GENERATOR, attempt.agent.generator, prompt)).split())[
        :room
    ]


def _nearest_sentences(notes: list[str], query: str, room: int) -> str:
    """Each note's share of the room goes to its sentences that have most words of the query."""
    wanted, share = _words(query), max(room // len(notes) - 1, 1)
    kept = []
    for note in notes:
        ranked = sorted(SENTENCE_BREAK.split(note), key=lambda part: -len(wanted & _words(part)))
        kept.append(" ".join(ranked)[:share])
    return " ".join(kept)[:room]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
