"""All of a round's episodes as one graph, in which each distinct state and decision occurs once.

A state is a prompt, so episodes of any task meet wherever the planner could not tell them apart.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from plangrad.lm.bellman import END, Transitions
from plangrad.records import Sample
from plangrad.train.returns import levelled, step_rewards
from plangrad.train.trajectories import Decision, Trajectory


class Edge(NamedTuple):
    state: int
    reply: tuple[int, ...]


class DecisionGraph:
    """States and decisions are numbered in the order in which they were first seen."""

    def __init__(self, groups: Iterable[Sequence[Trajectory]]) -> None:
        self._states: dict[bytes, int] = {}
        self._edges: dict[Edge, int] = {}
        self._steps: Counter[tuple[int, int, float, int, int]] = Counter()
        self._tasks: dict[str, int] = {}
        self._first_seen_in: list[int] = []
        self._last_states: dict[int, Edge] = {}
        self.names: dict[tuple[str, str], int] = {}
        """Decisions by a stored step's `state` and `text`."""
        for group in groups:
            for trajectory in levelled(group):
                self._add(trajectory)
        self._prompts = list(self._states)
        self.edges = list(self._edges)

    @property
    def state_count(self) -> int:
        return len(self._prompts)

    def transitions(self) -> Transitions:
        states, actions, rewards, following, tasks = zip(*self._steps, strict=True)
        columns = states, actions, rewards, following, list(self._steps.values()), tasks
        return Transitions(*map(torch.tensor, columns))

    def unanswered(self) -> list[Edge]:
        """An empty reply for each state that episodes were only ever cut off in."""
        answered = {edge.state for edge in self.edges}
        return [edge for state, edge in self._last_states.items() if state not in answered]

    def sample(self, edge: Edge) -> Sample:
        return Sample.given(array("i", self._prompts[edge.state]), edge.reply)

    def by_task(self) -> list[list[int]]:
        """All decisions, each under the task that first met its state: they share most tokens."""
        found: dict[int, list[int]] = {}
        for number, edge in enumerate(self.edges):
            found.setdefault(self._first_seen_in[edge.state], []).append(number)
        return list(found.values())

    def _add(self, trajectory: Trajectory) -> None:
        task = self._tasks.setdefault(trajectory.task, len(self._tasks))
        edges = [self._edge(step, task) for step in trajectory.states]
        following = [*(edge.state for edge in edges[1:]), END]
        if trajectory.after:
            self._last_states[edges[-1].state] = edges[-1]
        steps = zip(trajectory.steps, edges, step_rewards(trajectory), following, strict=False)
        for step, edge, reward, then in steps:
            number = self._edges.setdefault(edge, len(self._edges))
            self.names[step.state, step.text] = number
            self._steps[edge.state, number, reward, then, task] += 1

    def _edge(self, step: Decision, task: int) -> Edge:
        # Four bytes a token, since all the distinct prompts stay in memory.
        prompt = array("i", step.sample.prompt_ids).tobytes()
        if prompt not in self._states:
            self._states[prompt] = len(self._states)
            self._first_seen_in.append(task)
        return Edge(self._states[prompt], step.sample.token_ids)
