"""A planner with no model, which draws from the environment's valid actions."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from plangrad.errors import UserError, first_line
from plangrad.files import digest
from plangrad.imports import import_function
from plangrad.records import Action, Step, Usage
from plangrad.rollout.planners.base import Choice, EndEpisode
from plangrad.rollout.prompts.formats import ActionFormat
from plangrad.rollout.prompts.memory import Memory, PromptFormat

KEY = "collect.action_weights"


@dataclass(frozen=True)
class RandomPlanner:
    prompt: PromptFormat[ActionFormat]
    action_weights: str | None = None
    """The user's function that says how likely each action is. Without it, all are alike."""

    async def decide(self, memory: Memory, seed: str) -> Choice:
        if memory.must_answer:
            raise EndEpisode("forced")
        offers = self.prompt.roles[memory.role].offers
        # It cannot make an input up.
        whole = [
            action
            for action in memory.valid_actions
            if action.input or not offers[action.tool].schema.get("required")
        ]
        if not whole:
            raise UserError(
                "collect.planner=random needs an environment whose valid_actions lists what can "
                "be done, with its input, until it is done"
            )
        action = self._draw(memory, whole, random.Random(seed))
        state, text = digest(self.prompt.request(memory)), self.prompt.format.write([action])
        return Choice(Step(state=state, text=text, action=action), (action,), Usage())

    @cached_property
    def _weigh(self) -> Callable[..., Iterable[float]]:
        return import_function(str(self.action_weights), KEY)

    def _draw(self, memory: Memory, actions: Sequence[Action], draw: random.Random) -> Action:
        if self.action_weights is None:
            return draw.choice(actions)
        messages = [message._asdict() for message in self.prompt.messages(memory)]
        try:
            weights = [float(weight) for weight in self._weigh(messages, actions)]
            if len(weights) != len(actions) or min(weights) < 0:
                raise ValueError(f"it must give {len(actions)} weights, of which none is negative")
            return draw.choices(actions, weights)[0]
        except Exception as error:
            raise UserError(f"{KEY}: {self.action_weights}: {first_line(error)}") from error
