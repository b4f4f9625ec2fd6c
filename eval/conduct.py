"""How a planner goes about its tasks: the tools that it calls, and why it fails."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from plangrad.records import PLANNER, Episode
from plangrad.reward.grading import is_correct
from plangrad.reward.outcome import environment_reward
from plangrad.rollout.tools.base import UNKNOWN_TOOL

CAUSES = {
    "unparsable": "half or more of the replies did not parse",
    "wrong tool": "it left out a tool that right answers in this family use, or used none",
    "bad input": "it called the usual tools, but no result held the answer",
    "wrong answer from good evidence": "a tool's result held the gold answer",
    "out of turns": "it ran out of turns, context or budget",
    "cut off": "the environment cut it off before it came to an end",
    "stopped at an error": "its last call failed, and it was not allowed another",
    "gave up": "it escalated a task that has an answer",
    "should have escalated": "it answered a task that has no answer",
    "goal not met": "it came to an end in a state that the environment does not count as right",
    "other": "it was graded wrong, with no gold answer to explain why",
    "outage": "a tool, a server or the environment failed; not counted as wrong",
}
USUAL_SHARE = 0.8
LONGEST_BARE_RESULT = 40

UsualTools = Mapping[str, frozenset[str]]


class Symptoms(NamedTuple):
    family: str
    tools: frozenset[str]
    plain_cause: str | None
    """None where it takes other episodes to tell a wrong tool from a bad input."""

    def cause(self, usual: UsualTools) -> str:
        fitting = self.tools and self.tools >= usual.get(self.family, frozenset())
        return self.plain_cause or ("bad input" if fitting else "wrong tool")


def symptoms(episode: Episode) -> Symptoms:
    """Of an episode that was not right."""
    return Symptoms(episode.task.family, _tools(episode), _plain_cause(episode))


def _tools(episode: Episode) -> frozenset[str]:
    return frozenset(call.tool for step in episode.steps for call in step.calls)


def _plain_cause(episode: Episode) -> str | None:
    task, ending = episode.task, episode.ending
    parsed = [step.action is not None for step in episode.steps if step.actor == PLANNER]
    if ending == "outage":
        return "outage"
    if parsed and 2 * sum(parsed) <= len(parsed):
        return "unparsable"
    if ending == "escalated":
        return "gave up"
    if episode.answer and task.unanswerable:
        return "should have escalated"
    if episode.answer and _saw_gold(episode):
        return "wrong answer from good evidence"
    if ending == "truncated":
        return "cut off"
    if ending == "capped" and episode.steps and episode.steps[-1].met_error:
        return "stopped at an error"
    if episode.cut_off:
        return "out of turns"
    if environment_reward(episode) is not None:
        return "goal not met"
    return None if task.answers else "other"


def _saw_gold(episode: Episode) -> bool:
    answers = episode.task.answers
    whole = "|".join(rf"(?<![\w.,]){re.escape(answer)}(?![.,]?\w)" for answer in answers)
    return bool(answers) and any(
        re.search(whole, output, re.IGNORECASE)
        or (len(output) <= LONGEST_BARE_RESULT and is_correct(output, answers))
        for output in (call.result.output for step in episode.steps for call in step.calls)
    )


@dataclass
class Conduct:
    """Running counts over one planner's episodes."""

    episodes: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    failed_calls: Counter[str] = field(default_factory=Counter)
    right: Counter[tuple[str, frozenset[str]]] = field(default_factory=Counter)
    wrong: Counter[Symptoms] = field(default_factory=Counter)

    def add(self, episode: Episode, correct: bool | None) -> None:
        self.episodes += 1
        for call in (call for step in episode.steps for call in step.calls):
            invented = (call.result.error or "").startswith(UNKNOWN_TOOL)
            name = UNKNOWN_TOOL if invented else call.tool
            self.calls[name] += 1
            self.failed_calls[name] += not call.result.ok
        if correct:
            self.right[episode.task.family, _tools(episode)] += 1
        elif correct is False or episode.ending == "outage":
            self.wrong[symptoms(episode)] += 1

    def causes(self, usual: UsualTools) -> Counter[str]:
        found: Counter[str] = Counter()
        for item, count in self.wrong.items():
            found[item.cause(usual)] += count
        return found


def usual_tools(conducts: Iterable[Conduct]) -> UsualTools:
    """For each family, the tools that most of its right episodes call."""
    totals: Counter[str] = Counter()
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for conduct in conducts:
        for (family, tools), count in conduct.right.items():
            totals[family] += count
            uses[family].update(dict.fromkeys(tools, count))
    return {
        family: frozenset(tool for tool, n in counts.items() if n >= USUAL_SHARE * totals[family])
        for family, counts in uses.items()
    }
