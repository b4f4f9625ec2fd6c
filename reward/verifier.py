"""The verifier runs inside the loop: did that step help, and should the planner go on?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Protocol

from plangrad.records import Step, Verdict
from plangrad.reward.heuristics import REPEATED, find_fault


class Verifier(Protocol):
    def check(self, query: str, earlier: Sequence[Step], step: Step) -> Verdict: ...


@dataclass(frozen=True)
class HeuristicVerifier:
    patience: int

    def check(self, query: str, earlier: Sequence[Step], step: Step) -> Verdict:
        fault = find_fault(earlier, step)
        if fault is None:
            return Verdict(helped=True)
        useless = list(takewhile(_did_not_help, reversed(earlier)))
        return Verdict(
            helped=False,
            go_on=len(useless) + 1 < self.patience,
            feedback="You already tried this." if fault is REPEATED else "",
        )


def _did_not_help(step: Step) -> bool:
    return step.verdict is not None and not step.verdict.helped
