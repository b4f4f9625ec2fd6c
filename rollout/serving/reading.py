"""A request as the planner is to see it: as a log, or as a turn of the loop that trained it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile

from plangrad.config import AgentConfig
from plangrad.data.logs.entries import BadRecord
from plangrad.data.logs.finishing import is_finishing
from plangrad.data.logs.formats.turns import read_turns
from plangrad.data.logs.messages import LoggedCall, Message
from plangrad.data.logs.views import View, read_reply, read_view
from plangrad.records import ESCALATE, USER, Briefing, Step, ToolSchema
from plangrad.reward.verifier import HeuristicVerifier, Turn
from plangrad.rollout.prompts.building import toolless_format
from plangrad.rollout.prompts.memory import FORCE_ANSWER
from plangrad.rollout.prompts.roles import SOLVE
from plangrad.rollout.serving.menu import as_written
from plangrad.rollout.serving.wire import ApiError, ChatRequest, Reply


@dataclass(frozen=True)
class OwnLoop:
    """Our loop, as far as a planner that was trained in it depends on it."""

    settings: AgentConfig
    system: str
    """The whole system prompt."""
    tools: Sequence[ToolSchema]
    stateful: Collection[str] = ()
    """The tools of an environment, which may well be called twice alike."""
    has_verifier: bool = True

    def has(self, tools: Sequence[ToolSchema]) -> bool:
        own = {tool.name for tool in self.tools}
        return all(tool.name in own or is_finishing(LoggedCall(tool.name, {})) for tool in tools)

    def view(self, request: ChatRequest) -> View:
        messages = [_as_written(message) for message in request.messages]
        told_to_answer = messages[-1].role == "user" and messages[-1].text == FORCE_ANSWER
        logged = read_view(messages[: -1 if told_to_answer else None] or messages, request.tools)
        steps = self._verified(logged) if self.has_verifier else logged.steps
        allowed, must_call = request.options.allowed_tools()
        is_denied_tools = bool(request.tools) and not allowed
        must_answer = told_to_answer or is_denied_tools or self._is_out_of_turns(steps)
        theirs = {tool.name: tool for tool in request.tools}
        briefing = Briefing(
            system=self._system(logged.briefing.system),
            tools=tuple(theirs.get(tool.name, tool) for tool in self.tools),
            memory_turns=self.settings.memory_turns,
        )
        known = {"briefing": briefing, "steps": steps, "must_answer": must_answer and not must_call}
        return logged.model_copy(update=known)

    def _system(self, given: str | None) -> str:
        """The request's own words take the place of `agent.instructions`."""
        instructions = toolless_format(self.settings).roles[SOLVE].instructions
        listing = self.system.removeprefix(instructions)
        return (given or instructions).removesuffix(listing) + listing

    def _verified(self, view: View) -> tuple[Step, ...]:
        verifier, steps = HeuristicVerifier(self.settings.patience), list[Step]()
        for step in view.steps:
            if step.calls and step.action and step.action.tool != ESCALATE:
                calls = (
                    c.model_copy(update={"stateful": c.tool in self.stateful}) for c in step.calls
                )
                step = step.model_copy(update={"calls": tuple(calls)})
                verdict = verifier.verdict(Turn(view.query, steps, step))
                # A transcript of our own has it at the end of the result already.
                if verdict.feedback and step.calls[-1].result.output.endswith(verdict.feedback):
                    verdict = verdict.model_copy(update={"feedback": ""})
                step = step.model_copy(update={"verdict": verdict})
            steps.append(step)
        return tuple(steps)

    def _is_out_of_turns(self, steps: Sequence[Step]) -> bool:
        """They are counted from the user's last message, so that a long chat can go on."""
        turns = list(takewhile(lambda step: step.actor != USER, reversed(steps)))
        if not (turns and self.has_verifier):
            return False
        most = 1 if "router" in self.settings.pattern else self.settings.max_turns
        return len(turns) >= most or (turns[0].verdict is not None and not turns[0].verdict.go_on)


def view_of(request: ChatRequest, loop: OwnLoop | None = None) -> View:
    with _refusing():
        if loop and loop.has(request.tools):
            return loop.view(request)
        return read_view(request.messages, request.tools)


def step_of(reply: Reply, request: ChatRequest, view: View) -> tuple[Message, Step]:
    """The reply as it will be read when the client sends it back."""
    with _refusing():
        message = read_turns([reply.message])[-1]
        # Our own planner has to learn from what it sampled, even where that ran too long.
        taught = reply.sample is not None or reply.finish_reason != "length"
        message = replace(message, sample=reply.sample, taught=taught and message.taught)
        written = message if view.briefing.is_logged else _as_written(message)
        return message, read_reply(written, request.tools)


def _as_written(message: Message) -> Message:
    return replace(message, calls=[as_written(call) for call in message.calls])


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (BadRecord, RecursionError) as error:
        raise ApiError(f"messages: {error}", param="messages") from None
