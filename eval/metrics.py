"""Running totals over episodes, so that metrics need no more memory than one shard."""

from collections import defaultdict
from collections.abc import Iterable

from plangrad.records import PLANNER, Episode, Group

REWARD_PARTS = ("outcome", "step_quality", "efficiency", "escalation", "custom")


class Means:
    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, name: str, values: Iterable[float | None]) -> None:
        for value in values:
            if value is not None:
                self._sums[name] += value
                self._counts[name] += 1

    def add_behaviour(self, episode: Episode) -> None:
        calls = [call.result for step in episode.steps for call in step.calls]
        decisions = [step for step in episode.steps if step.actor == PLANNER]
        self.add("turns", [len(decisions)])
        self.add("parse_rate", (step.action is not None for step in decisions))
        self.add("tool_success", (result.ok for result in calls if not result.outage))
        self.add("escalated", [episode.ending == "escalated"])
        self.add("overflowed", [episode.ending == "overflow"])

    def add_group(self, group: Group) -> None:
        planned = group.without_extras()
        for episode in planned.episodes:
            self.add_behaviour(episode)
        self.add("reward", (score.total for score in planned.scores))
        for part in REWARD_PARTS:
            self.add(part, (getattr(score, part) for score in planned.scores))
        self.add("accuracy", (score.correct for score in planned.scores))
        self.add("unscored", (score.status != "scored" for score in group.scores))
        self.add("mixed_groups", [group.has_mixed_outcomes])

    def result(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._sums.items()}
