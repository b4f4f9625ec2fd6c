"""What goes wrong inside episodes: errors, and limits that cut them short."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean

from plangrad.eval.diagnosis.evidence import Evidence, examples_of
from plangrad.eval.diagnosis.finding import EXAMPLES, Example, Finding, of
from plangrad.eval.outlines import Outline
from plangrad.eval.table import shorten
from plangrad.rollout.executor import CUT_MARK
from plangrad.rollout.tools.base import UNKNOWN_TOOL

NOTABLE_SHARE, FEWEST = 0.05, 4
"""A symptom is reported once this share of all episodes, and so many, seem spoilt by it."""
ERROR_WIDTH = 90
CALL_FIELDS = tuple(f"steps[].calls[].{name}" for name in ("tool", "result.error", "result.outage"))
PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\d+(?:\.\d+)?""")
STOPPED = "With collect.stop_at_error, each of these episodes ended there."
CAPS = ("turns", "tokens", "seconds", "dollars")
LIMITS = {
    "forced": (
        "ran out of turns",
        "If their steps were getting somewhere, raise `agent.max_turns` or `agent.patience`.",
    ),
    "overflow": (
        "outgrew the model's context",
        "Lower `agent.memory_turns` or `tools.max_output_chars`.",
    ),
    "capped": ("reached a cap", "Raise the `agent.episode_…` cap that you have set."),
}


def tool_errors(evidence: Evidence) -> Iterator[Finding]:
    by_kind: dict[tuple[str, str], dict[tuple[str, str], Outline]] = defaultdict(dict)
    wordings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for columns, found in evidence.columns(*CALL_FIELDS):
        rows = columns.leaves(CALL_FIELDS[0])[0].tolist()
        for row, tool, error, outage in zip(rows, *map(columns.values, CALL_FIELDS), strict=True):
            if error and not outage:
                kind = UNKNOWN_TOOL if error.startswith(UNKNOWN_TOOL) else tool, _pattern(error)
                by_kind[kind][found[row].key] = found[row]
                wordings[kind][error] += 1
    affected = list({k: e for episodes in by_kind.values() for k, e in episodes.items()}.values())
    if evidence.setting("collect.planner") == "random" or not (weight := _harm(evidence, affected)):
        return
    commonest = sorted(by_kind, key=lambda kind: -len(by_kind[kind]))[:EXAMPLES]
    lines = [
        f"{len(by_kind[tool, pattern]):,} × {tool}: "
        + shorten(wordings[tool, pattern].most_common(1)[0][0], ERROR_WIDTH)
        for tool, pattern in commonest
    ]
    change = (
        f"Add a demonstration that calls {commonest[0][0]} rightly where these go wrong, and make "
        "sure that the tool's description and its error say what it takes."
    )
    if commonest[0][0] == UNKNOWN_TOOL:
        change = "Set `agent.constrained=true`, which allows only the tools that there are."
    first = (next(iter(by_kind[kind].values())) for kind in commonest)
    yield Finding(
        "tool errors",
        f"A tool call failed in {of(len(affected), len(evidence.episodes))} episodes.",
        [
            *lines,
            *(
                [STOPPED]
                if evidence.setting("collect.stop_at_error")
                else _contrast(evidence, affected)
            ),
        ],
        change,
        list(dict.fromkeys(Example(*episode.key) for episode in first)),
        weight,
    )


@cache
def _pattern(error: str) -> str:
    """Errors that differ only in what they quote or count are of one kind."""
    return PARTICULARS.sub("…", shorten(error, ERROR_WIDTH))


def unparsable_replies(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.is_own_play:
        return
    too_long = evidence.matching("steps[].sample.finish", "^length$")
    limit = evidence.setting("agent.max_new_tokens")
    what = f"had a reply cut off at {limit} tokens"
    change = (
        f"Set `agent.max_new_tokens={2 * limit}`. If the replies only ramble, add demonstrations "
        "or lower `collect.temperature` instead."
    )
    yield from _symptom(evidence, "replies cut off", too_long, what, change)
    explained = {episode.key for episode in too_long}
    others = [e for e in evidence.matching("steps[].parse_error", ".") if e.key not in explained]
    change = "Add demonstrations to `warmstart.demonstrations`, or set `agent.constrained=true`."
    yield from _symptom(evidence, "unparsable", others, "had a reply that did not parse", change)


def cut_off(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.is_own_play:
        return
    has_cap = any(evidence.setting(f"agent.episode_{name}") for name in CAPS)
    for ending, (what, change) in LIMITS.items():
        if ending == "capped" and not has_cap:  # `collect.stop_at_error` ends them so too.
            continue
        ended = [episode for episode in evidence.episodes if episode.ending == ending]
        yield from _symptom(evidence, "episodes cut off", ended, what, change)
    cut = evidence.matching("steps[].calls[].result.output", f"{re.escape(CUT_MARK)}$")
    limit = evidence.setting("tools.max_output_chars")
    what = f"had a result cut at {limit:,} characters"
    change = f"Set `tools.max_output_chars={2 * limit}`, or have the tool return less."
    yield from _symptom(evidence, "results cut off", cut, what, change)


def unscored(evidence: Evidence) -> Iterator[Finding]:
    outages = [episode for episode in evidence.episodes if episode.ending == "outage"]
    change = "Mend the service that failed, or raise `tools.retries` or its time limit."
    yield from _symptom(evidence, "outages", outages, "ended in an outage", change)
    # Only the scoring stage leaves parts; before it, no episode has a return yet.
    left = [e for e in evidence.episodes if e.parts and e.total is None and e.ending != "outage"]
    what = "have no score, and are not trained on"
    change = "Give their tasks a gold answer or a logged reward, or set `score.grader`."
    yield from _symptom(evidence, "unscored", left, what, change)


def _symptom(
    evidence: Evidence, kind: str, affected: Sequence[Outline], what: str, change: str
) -> Iterator[Finding]:
    if weight := _harm(evidence, affected):
        headline = f"{of(len(affected), len(evidence.episodes))} episodes {what}."
        failed = [episode for episode in affected if not episode.correct]
        facts = [*_contrast(evidence, affected), *_where(evidence, affected)]
        yield Finding(kind, headline, facts, change, examples_of(failed), weight)


def _harm(evidence: Evidence, affected: Sequence[Outline]) -> float:
    """The share of all episodes that the symptom seems to spoil, or 0 if that is not notable.

    Episodes that have it but do as well as the others count for nothing.
    """
    spoilt = float(sum(not episode.correct for episode in affected))
    if (rates := _accuracies(evidence, affected)) and rates[1]:
        spoilt = len(affected) * (1 - rates[0] / rates[1])
    count = len(evidence.episodes)
    return spoilt / count if spoilt >= max(FEWEST, NOTABLE_SHARE * count) else 0.0


def _accuracies(evidence: Evidence, affected: Sequence[Outline]) -> tuple[float, float] | None:
    """Of the affected episodes, and of the others."""
    names = {episode.key for episode in affected}
    sides: dict[bool, list[bool]] = {True: [], False: []}
    for episode in evidence.episodes:
        if episode.correct is not None:
            sides[episode.key in names].append(episode.correct)
    return (fmean(sides[True]), fmean(sides[False])) if all(sides.values()) else None


def _contrast(evidence: Evidence, affected: Sequence[Outline]) -> list[str]:
    rates = _accuracies(evidence, affected)
    if rates is None:
        return []
    return [f"{rates[0]:.0%} of these were right, against {rates[1]:.0%} of the others."]


def _where(evidence: Evidence, affected: Sequence[Outline]) -> list[str]:
    tasks = f"They are attempts at {len({episode.task for episode in affected}):,} of the tasks"
    ((family, count),) = Counter(episode.family for episode in affected).most_common(1)
    return [
        f"{tasks}, and {count:,} are in {family}." if len(evidence.families) > 1 else f"{tasks}."
    ]
