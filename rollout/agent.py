"""The agent's loop: plan, execute, verify, remember; then generate the answer."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plangrad.console import Advance
from plangrad.records import ANSWER, ESCALATE, Ending, Episode, Step, Task, ToolCall
from plangrad.reward.verifier import Verifier
from plangrad.rollout.executor import Executor
from plangrad.rollout.generator import Draft, Generator
from plangrad.rollout.memory import Memory
from plangrad.rollout.planner import ContextOverflow, Planner


class Attempt(NamedTuple):
    steps: tuple[Step, ...]
    answer: str
    ending: Ending


@dataclass(frozen=True)
class Agent:
    planner: Planner
    executor: Executor
    verifier: Verifier
    generator: Generator
    max_turns: int
    concurrency: int

    def solve(
        self, queries: Mapping[str, str], advance: Advance = lambda count: None
    ) -> dict[str, Attempt]:
        """One attempt for each query, keyed by its seed.

        A new episode starts as soon as another ends. That order follows from the tokens alone and
        never from the clock, so equal seeds give equal attempts.
        """
        seeds = {Memory(query): seed for seed, query in queries.items()}
        waiting = deque(seeds)
        endings: dict[Memory, Ending] = {}

        def go_on(memory: Memory) -> None:
            ending = _ending(memory) or self._ask(memory, seeds[memory])
            if ending:
                endings[memory] = ending
                advance(1)

        while len(endings) < len(seeds):
            in_flight = len(seeds) - len(waiting) - len(endings)
            if waiting and in_flight < self.concurrency:
                go_on(waiting.popleft())
                continue
            decisions = self.planner.poll()
            for (memory, _), step in zip(decisions, self._execute(decisions), strict=True):
                self._remember(memory, step)
                go_on(memory)
        answers = self._write_answers([m for m in seeds if endings[m] in ("answered", "forced")])
        return {
            seed: Attempt(tuple(memory.steps), answers.get(memory, ""), endings[memory])
            for memory, seed in seeds.items()
        }

    def _ask(self, memory: Memory, seed: str) -> Ending | None:
        memory.must_answer = must_answer(memory.steps, self.max_turns)
        try:
            self.planner.ask(memory, f"{seed}/{len(memory.steps)}")
        except ContextOverflow:
            return "overflow"
        return None

    def _execute(self, decisions: Sequence[tuple[Memory, Step]]) -> list[Step]:
        """Run the decisions' tool calls side by side, each distinct call once."""
        wanted = [
            None
            if memory.must_answer or step.action is None or step.is_final
            else (step.action.tool, step.action.input)
            for memory, step in decisions
        ]
        distinct = list(dict.fromkeys(call for call in wanted if call))
        results = self.executor.run_all(distinct)
        calls = {
            call: (ToolCall(tool=call[0], input=call[1], result=result),)
            for call, result in zip(distinct, results, strict=True)
        }
        return [
            step.model_copy(update={"calls": calls[call]}) if call else step
            for (_, step), call in zip(decisions, wanted, strict=True)
        ]

    def _remember(self, memory: Memory, step: Step) -> None:
        if not step.is_final:
            verdict = self.verifier.check(memory.query, memory.steps, step)
            step = step.model_copy(update={"verdict": verdict})
        memory.steps.append(step)

    def _write_answers(self, memories: Sequence[Memory]) -> dict[Memory, str]:
        finals = [memory.steps[-1].action for memory in memories]
        drafts = [
            Draft(memory, action.input if action and action.tool == ANSWER else "")
            for memory, action in zip(memories, finals, strict=True)
        ]
        return dict(zip(memories, self.generator.write(drafts), strict=True))


def must_answer(steps: Sequence[Step], max_turns: int) -> bool:
    """Whether the turn after `steps` is the forced answer."""
    verdict = steps[-1].verdict if steps else None
    return len(steps) >= max_turns or (verdict is not None and not verdict.go_on)


def _ending(memory: Memory) -> Ending | None:
    if not memory.steps:
        return None
    step = memory.steps[-1]
    if any(call.result.outage for call in step.calls):
        return "outage"
    if step.action and step.action.tool == ESCALATE:
        return "escalated"
    if memory.must_answer:
        return "forced"
    return "answered" if step.is_final else None


def play(
    agent: Agent, tasks: Mapping[str, Task], advance: Advance = lambda count: None
) -> list[Episode]:
    """An episode for each id, which is also its seed. Tasks meet their episodes only afterwards."""
    attempts = agent.solve({name: task.query for name, task in tasks.items()}, advance)
    return [Episode(id=name, task=task, **attempts[name]._asdict()) for name, task in tasks.items()]
