"""One episode in the making, and the parts that every pattern is composed of."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from plangrad.config import AgentConfig
from plangrad.config.agent import Specialist
from plangrad.errors import Outage
from plangrad.files import digest
from plangrad.records import (
    ANSWER,
    ESCALATE,
    PLAN,
    USER,
    Action,
    Ending,
    Episode,
    Loop,
    Step,
    Task,
    Usage,
    Verdict,
)
from plangrad.reward.verifier import Turn
from plangrad.rollout.caps import Budget
from plangrad.rollout.environments import MakeEnvironment
from plangrad.rollout.environments.base import Environment, Transition
from plangrad.rollout.planners.base import EndEpisode, Planner, Writer
from plangrad.rollout.prompts.memory import Memory
from plangrad.rollout.prompts.roles import ROUTE, SOLVE, Role

Perform = Callable[[Sequence[Action]], Awaitable[Transition]]
NOT_OVER = "it is not over: take one of the valid actions"


class Draft(NamedTuple):
    """How a loop, or a whole pattern, came out."""

    ending: Ending
    answer: str = ""


@dataclass(frozen=True)
class Agent:
    """What all the episodes of a batch share."""

    settings: AgentConfig
    roles: Mapping[str, Role]
    team: Mapping[str, Specialist]
    planner: Planner
    environment: MakeEnvironment
    in_step: Callable[[], AbstractAsyncContextManager[None]]
    """Around the work of an environment, so that its speed cannot change what is sampled."""
    verify: Callable[[Turn], Awaitable[tuple[Verdict, Usage]]]
    generator: Writer | None = None
    reviewer: Writer | None = None
    specialist: Planner | None = None
    """It plays the specialists, if the planner does not."""
    program: Callable[[str, Task], Awaitable[Episode]] | None = None
    """Plays an episode with the user's own agent, in place of our loop."""
    stops_at_error: bool = False


@dataclass(eq=False)
class Attempt:
    """It holds the query and never the task, so nothing in the loop can see a gold answer."""

    agent: Agent
    environment: Environment
    query: str
    seed: str
    budget: Budget
    opening: str = ""
    """The end of `query` that came from the environment."""
    steps: list[Step] = field(default_factory=list)
    _loops: int = 0

    def open(self, role: str, brief: str) -> Memory:
        """The empty memory of a new loop."""
        self._loops += 1
        is_plain = (self._loops, role, brief) == (1, SOLVE, self.query)
        loop = None if is_plain else Loop(number=self._loops, role=role, brief=brief)
        return Memory(self.query, loop=loop, opening=self.opening)

    async def decide(self, memory: Memory) -> tuple[Step, tuple[Action, ...]]:
        """The planner's next step, which is not yet among `steps`."""
        self._check_can_go_on()
        planner = self.agent.specialist if self._is_frozen(memory) else None
        seed = f"{self.seed}/{len(self.steps)}"
        memory.valid_actions = () if memory.must_answer else self._valid_actions(memory)
        step, actions, usage = await (planner or self.agent.planner).decide(memory, seed)
        self.budget.spend(usage, turns=1)
        known: dict[str, object] = {
            "loop": memory.loop,
            "forced": memory.must_answer,
            "valid_actions": memory.valid_actions,
            "state_key": self.environment.status.state_key,
        }
        listed = {action.tool for action in memory.valid_actions}
        if listed and step.is_final and actions[0].tool not in listed:
            # Walking out would be the best move in a game in which every step costs something.
            return step.model_copy(update=known | {"action": None, "parse_error": NOT_OVER}), ()
        return step.model_copy(update=known), actions

    async def turn(self, memory: Memory, perform: Perform | None = None) -> Step:
        """Plan, execute, verify, remember. `perform` takes the place of the environment."""
        step, actions = await self.decide(memory)
        # Its place is taken now: a specialist's steps follow the step that called on it.
        place = len(self.steps)
        self.steps.append(self._as_recorded(memory, step))
        if not step.is_final:
            wanted = () if memory.must_answer else actions
            transition = await (perform(wanted) if perform else self._act(wanted, memory))
            step = step.model_copy(update={"calls": transition.calls, "reward": transition.reward})
            verdict, usage = await self.agent.verify(Turn(self.query, memory.steps, step))
            self.budget.spend(usage)
            step = step.model_copy(update={"verdict": verdict})
            self.steps[place] = self._as_recorded(memory, step)
        memory.steps.append(step)
        for call in step.calls:
            if call.result.outage:
                raise Outage(call.result.error or call.tool)
        return step

    async def tell_user(self, memory: Memory, answer: str) -> bool:
        """Hand on the answer that was the last step, and say whether a reply came."""
        if not self.environment.has_user:
            return False
        async with self.agent.in_step():
            transition = await self.environment.respond(answer)
        memory.steps[-1] = self.steps[-1].model_copy(update={"reward": transition.reward})
        self.steps[-1] = memory.steps[-1]
        if text := transition.reply:
            reply = Step(actor=USER, state=digest(text), text=text, action=None, loop=memory.loop)
            memory.steps.append(reply)
            self.steps.append(reply)
        return bool(text)

    def can_answer(self, memory: Memory) -> bool:
        valid = self._valid_actions(memory)
        return not valid or any(action.is_final for action in valid)

    async def consult(self, actor: str, model: Writer, prompt: str) -> str:
        """A frozen model's reply. It is a step of the episode, but never one to train on."""
        self._check_can_go_on()
        text, usage = await model.write(prompt)
        self.budget.spend(usage, turns=1)
        self.steps.append(Step(actor=actor, state=digest(prompt), text=text, action=None))
        return text

    async def _act(self, actions: Sequence[Action], memory: Memory) -> Transition:
        """A turn with no calls waits for the others too, so that episodes keep their order."""
        async with nullcontext() if self.environment.is_live(actions) else self.agent.in_step():
            return await self.environment.step(actions, self.agent.roles[memory.role].offers)

    def _valid_actions(self, memory: Memory) -> tuple[Action, ...]:
        """The environment's list, as far as it concerns this loop."""
        listed = self.environment.status.valid_actions
        if not listed or memory.role in (PLAN, ROUTE):
            return ()
        offers = self.agent.roles[memory.role].offers
        own = [action for action in listed if action.tool in offers]
        if memory.role in self.agent.team:  # A specialist can always report back.
            own += [Action(tool=ANSWER), Action(tool=ESCALATE)]
        return tuple(dict.fromkeys(own))

    def _check_can_go_on(self) -> None:
        if ending := self.environment.status.ending:
            raise EndEpisode(ending)
        gives_up = self.agent.stops_at_error and self.steps and self.steps[-1].met_error
        if gives_up or self.budget.reached():
            raise EndEpisode("capped")

    def _is_frozen(self, memory: Memory) -> bool:
        return self.agent.specialist is not None and memory.role in self.agent.team

    def _as_recorded(self, memory: Memory, step: Step) -> Step:
        if self._is_frozen(memory):
            return step.model_copy(update={"actor": memory.role, "sample": None})
        return step


Pattern = Callable[[Attempt, str], Awaitable[Draft]]
