"""Scored episodes, reduced to what learning needs and cut into updates."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from plangrad.records import Episode, Record, Sample, Score, Step, StepScore, Task
from plangrad.store import ScoredShard


class Decision(Record):
    """One planner step."""

    state: str
    reward: float
    sample: Sample
    text: str = ""
    cost: float = 0.0
    """The part of `reward` that is our own costs."""
    start_logprobs: tuple[float, ...] | None = None
    """Under the policy that this round starts from."""
    reference_logprobs: tuple[float, ...] | None = None
    features: tuple[float, ...] = ()
    """What the critic sees of the state and then of the action, under the starting policy."""
    value: float = 0.0
    """The state's value, from a critic that was fitted on other tasks."""


class Trajectory(Record):
    total: float
    """The episode's return."""
    correct: bool
    steps: tuple[Decision, ...]
    task: str = ""
    step_costs: float = 0.0
    """The part of the return that is `step_quality` and `efficiency`. It is at most 0."""
    escalation: float = 0.0
    after: Decision | None = None
    """For a critic: the state in which the episode was cut off, with an empty reply."""

    @property
    def states(self) -> tuple[Decision, ...]:
        return (*self.steps, self.after) if self.after else self.steps

    @property
    def value_after(self) -> float:
        return self.after.value if self.after else 0.0

    @property
    def costs(self) -> float:
        return self.step_costs + self.escalation

    @property
    def earned(self) -> float:
        """The return before our own costs: the outcome, and any reward of the user's."""
        return self.total - self.costs

    @property
    def final_reward(self) -> float:
        """The part of the return that belongs to no step: the outcome, and any escalation."""
        return self.total - sum(step.reward for step in self.steps)


def to_trajectory(
    episode: Episode, score: Score, decide: Callable[[Step], Decision | None]
) -> Trajectory | None:
    """`decide` gives None for a step that is not trained on.

    Such a step's reward goes to the decision that led to it, or else to the first.
    """
    decisions: list[Decision] = []
    ratings: list[list[StepScore]] = [[]]
    for step, rated in zip(episode.steps, score.steps, strict=True):
        if step.taught and (decision := decide(step)):
            if decisions:
                ratings.append([])
            decisions.append(decision)
        ratings[-1].append(rated)
    if score.total is None or not decisions:
        return None

    def rewarded(decision: Decision, own: Sequence[StepScore]) -> Decision:
        reward, paid = sum(rated.reward for rated in own), sum(rated.paid for rated in own)
        return decision.model_copy(update={"reward": reward, "cost": reward - paid})

    return Trajectory(
        total=score.total,
        correct=bool(score.correct),
        steps=tuple(map(rewarded, decisions, ratings)),
        task=episode.task.id,
        step_costs=(score.step_quality or 0.0) + (score.efficiency or 0.0),
        escalation=score.escalation or 0.0,
    )


def has_value_left(episode: Episode, score: Score) -> bool:
    """Whether it was cut off with its outcome still open.

    A state's value already includes the outcome, so none is added to an episode that was given
    one where it stood. Nor is there more to come after an answer, or after a last chance at one.
    """
    last = episode.steps[-1]
    had_last_chance = last.forced or (episode.ending == "forced" and episode.environment is None)
    given = (score.outcome or 0.0) + (score.custom or 0.0) - sum(step.paid for step in score.steps)
    is_settled = score.correct or last.is_final or had_last_chance or abs(given) > 1e-9
    return episode.cut_off and not is_settled


class Update(Record):
    """The groups behind one optimiser step."""

    groups: tuple[tuple[Trajectory, ...], ...]

    @property
    def trajectories(self) -> list[Trajectory]:
        return [trajectory for group in self.groups for trajectory in group]

    @property
    def decisions(self) -> list[Decision]:
        return [step for trajectory in self.trajectories for step in trajectory.steps]

    @property
    def states(self) -> list[Decision]:
        return [state for trajectory in self.trajectories for state in trajectory.states]

    def with_field(self, name: str, values: Sequence[object]) -> "Update":
        """A copy in which each of `states`, in order, has its next value."""
        remaining = iter(values)

        def filled(item: Trajectory) -> Trajectory:
            states = [state.model_copy(update={name: next(remaining)}) for state in item.states]
            after = states.pop() if item.after else None
            return item.model_copy(update={"steps": tuple(states), "after": after})

        return Update(groups=tuple(tuple(map(filled, group)) for group in self.groups))


class EpisodeSource(NamedTuple):
    shards: Sequence[ScoredShard]
    policy: str | None
    """The checkpoint whose own log-probs are stored. None for a server, whose kernels differ."""
    tokenise: Callable[[Episode], Episode] | None = None
    """Given where the stored ids are absent, or are another tokenizer's."""


@dataclass(frozen=True)
class TrainingData:
    collections: Sequence[EpisodeSource]
    max_step_tokens: int
    seed: str
    start_policy: str | None = None
    reference_policy: str | None = None
    excluded: Callable[[Task], bool] = lambda task: False
    """True for a task that is kept for evaluation."""
    next_prompt: Callable[[Episode, EpisodeSource], Sample] | None = None
    """What the planner would have been shown after an episode. Given where there is a critic."""

    @property
    def is_on_policy(self) -> bool:
        return all(source.policy == self.start_policy for source in self.collections)

    def groups(self, counts: Counter[str]) -> Iterator[tuple[Trajectory, ...]]:
        """Shuffled, with one shard in memory at a time. `counts` tallies what is left out."""
        shuffle = random.Random(self.seed).shuffle
        shards = [(source, shard) for source in self.collections for shard in source.shards]
        shuffle(shards)
        for source, shard in shards:
            groups = shard.groups()
            shuffle(groups)
            for group in groups:
                if self.excluded(group.episodes[0].task):
                    counts["held_out_groups"] += 1
                    continue
                pairs = zip(group.episodes, group.scores, strict=True)
                found = (self._trajectory(*pair, source, counts) for pair in pairs)
                if trajectories := tuple(item for item in found if item):
                    counts["groups"] += 1
                    yield trajectories

    def _trajectory(
        self, episode: Episode, score: Score, source: EpisodeSource, counts: Counter[str]
    ) -> Trajectory | None:
        if score.total is None:
            counts["unscored_episodes"] += 1
            return None
        if source.tokenise:
            episode = source.tokenise(episode)
        found = to_trajectory(episode, score, partial(self._decision, source, counts))
        if found and self.next_prompt and has_value_left(episode, score):
            sample = self.next_prompt(episode, source)
            if len(sample.prompt_ids) < self.max_step_tokens:
                counts["cut_off_episodes"] += 1
                after = Decision(state="", reward=0.0, sample=sample)
                return found.model_copy(update={"after": after})
        return found

    def _decision(self, source: EpisodeSource, counts: Counter[str], step: Step) -> Decision | None:
        if (sample := step.sample) is None:
            return None
        if len(sample.prompt_ids) + len(sample.token_ids) > self.max_step_tokens:
            counts["overlong_steps"] += 1
            return None
        stored: dict[str | None, tuple[float, ...] | None] = (
            {source.policy: sample.logprobs} if source.policy else {}
        )
        return Decision(
            state=step.state,
            reward=0.0,
            sample=sample,
            text=step.text,
            start_logprobs=stored.get(self.start_policy),
            reference_logprobs=stored.get(self.reference_policy),
        )
