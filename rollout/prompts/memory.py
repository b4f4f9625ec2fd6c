"""What the agent knows in one loop, and the prompt that shows it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, TypeVar

from plangrad.data.action_lines import quote_markers
from plangrad.lm.chat import Chat, Message
from plangrad.records import ANSWER, USER, Action, Loop, Step, ToolResult
from plangrad.rollout.prompts.formats import ActionFormat
from plangrad.rollout.prompts.roles import SOLVE, Role

F = TypeVar("F", bound=ActionFormat, covariant=True)

FORCE_ANSWER = "No turns left: answer now."
GO_ON = "Go on."


@dataclass(eq=False)
class Memory:
    """It holds the query and never the task, so nothing in the loop can see a gold answer."""

    query: str
    steps: list[Step] = field(default_factory=list)
    must_answer: bool = False
    loop: Loop | None = None
    valid_actions: tuple[Action, ...] = ()
    """All that the environment allows now. Empty where it gives no list."""
    opening: str = ""
    """The end of `query`: what the environment showed before the first turn."""

    @property
    def role(self) -> str:
        return self.loop.role if self.loop else SOLVE

    def window(self, turns: int | None) -> tuple[str, list[Step]]:
        """The opening message and the latest turns. What a user said is never forgotten."""
        places = [place for place, step in enumerate(self.steps) if step.actor != USER]
        brief = self.loop.brief if self.loop else self.query
        if turns == 0:
            return self._present(brief), []
        start = places[-(turns or len(places)) :][0] if places else len(self.steps)
        return quote_markers("\n".join([brief, *_said(self.steps[:start])])), self.steps[start:]

    def _present(self, brief: str) -> str:
        """With no history, the latest result takes the place of the environment's opening.

        A turn that failed shows no state, so its error follows the result before it.
        """
        own = [step for step in self.steps if step.actor != USER]
        worked = (step for step in reversed(own) if any(call.result.ok for call in step.calls))
        latest = next(worked, None)
        told = [brief.removesuffix(self.opening).rstrip() if latest else brief, *_said(self.steps)]
        seen = [latest] if latest else []
        seen += [step for step in own[-1:] if step is not latest]
        return "\n".join(filter(None, [*map(quote_markers, told), *map(observation, seen)]))


def _said(steps: Sequence[Step]) -> list[str]:
    return [step.text for step in steps if step.actor == USER]


def shown(result: ToolResult) -> str:
    return (result.output or "No results.") if result.ok else f"Error: {result.error}"


def remarks(step: Step) -> list[str]:
    """What the loop itself has to say about a step."""
    error = step.parse_error and f"Error: {step.parse_error}"
    return [line for line in (error, step.verdict and step.verdict.feedback) if line]


def observation(step: Step) -> str:
    return quote_markers("\n".join([*(shown(call.result) for call in step.calls), *remarks(step)]))


@dataclass(frozen=True)
class PromptFormat(Generic[F]):
    """Actions are the assistant's text, and observations the user's."""

    format: F
    roles: Mapping[str, Role]
    memory_turns: int | None
    """None shows all the turns, and 0 only the latest result."""
    thinking: bool = False

    @property
    def system(self) -> str:
        return self.system_of(Memory(""))

    @property
    def tool_schemas(self) -> list[dict[str, Any]]:
        """The main loop's tools, as a chat completion takes them."""
        functions = (
            {"name": name, "description": offer.description, "parameters": offer.schema}
            for name, offer in self.roles[SOLVE].listed.items()
            if name != ANSWER
        )
        return [{"type": "function", "function": function} for function in functions]

    def system_of(self, memory: Memory) -> str:
        role = self.roles[memory.role]
        if role.is_whole:
            return role.instructions
        listed = (offer.line for offer in role.listed.values())
        return "\n".join([role.instructions, *listed, *self.format.rules()])

    def messages(self, memory: Memory) -> list[Message]:
        opening, steps = memory.window(self.memory_turns)
        messages = [Message("system", self.system_of(memory))]
        heard = [opening]
        for step in steps:
            if step.actor == USER:
                heard.append(quote_markers(step.text))
            else:
                messages += [_from_user(heard), Message("assistant", self.reply(step))]
                heard = [observation(step)]
        return [*messages, _from_user([*heard, FORCE_ANSWER] if memory.must_answer else heard)]

    def reply(self, step: Step) -> str:
        return self.format.write(step.actions) if step.action else step.text

    def request(self, memory: Memory) -> dict[str, Any]:
        """The prompt as fields of a chat completion."""
        return {"messages": [message._asdict() for message in self.messages(memory)]}

    def chat(self, plain: Chat) -> Chat:
        return plain.thinking if self.thinking else plain

    def read(self, tokens: Sequence[int], chat: Chat) -> str:
        """The text of a sampled reply that the format is to parse: it leaves out a thought."""
        return chat.decode(self.chat(chat).after_thought(tokens) or ())

    def render(self, memory: Memory, chat: Chat) -> str:
        return self.chat(chat).render(self.messages(memory))

    def encode(self, memory: Memory, chat: Chat) -> tuple[int, ...]:
        return _encode(self.chat(chat), tuple(self.messages(memory)))

    def encode_reply(self, step: Step, chat: Chat) -> tuple[int, ...]:
        return chat.encode_reply(self.reply(step))


def _from_user(parts: Sequence[str]) -> Message:
    return Message("user", "\n".join(filter(None, parts)) or GO_ON)


@lru_cache(maxsize=256)
def _encode(chat: Chat, messages: tuple[Message, ...]) -> tuple[int, ...]:
    """The episodes of a group are mostly in the same few states."""
    return chat.encode(messages)
