"""A conversation that comes one request at a time, and the episode that its requests add up to.

A request is read as an import reads a log, so a planner is prompted as it was trained.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field

from plangrad.data.logs.chat import dialogue_of
from plangrad.data.logs.messages import LoggedCall, Message
from plangrad.records import (
    USER,
    Briefing,
    Episode,
    JsonObject,
    Record,
    Step,
    ToolSchema,
)


class View(Record):
    """All that a model is shown for one step."""

    briefing: Briefing
    query: str
    steps: tuple[Step, ...] = ()
    argument_names: JsonObject = Field(default={})
    must_answer: bool = False


def read_view(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> View:
    """An agent with no tools reads the replies itself, so nothing is looked for in their text."""
    # The agent goes on after this result, which an import would know from the next reply.
    goes_on = messages[-1].role == "tool"
    following = [Message("assistant", calls=[LoggedCall("next", {})])] if goes_on else []
    dialogue = dialogue_of([*messages, *following], tools, plain_text=not tools)
    system = "\n\n".join(dialogue.system) or None
    return View(
        briefing=Briefing(system=system, tools=tuple(tools), is_logged=True),
        query=dialogue.query or "",
        steps=tuple(dialogue.steps[: -1 if goes_on else None]),
        argument_names=dialogue.argument_names,
    )


def read_reply(reply: Message, tools: Sequence[ToolSchema]) -> Step:
    """The step that a reply is, before any result has come."""
    is_as_meant = reply.sample is not None or not tools
    return dialogue_of([Message("user", "?"), reply], tools, plain_text=is_as_meant).steps[0]


def extended(episode: Episode, view: View, step: Step) -> Episode:
    """With `step`, and with what `view` tells of the steps before it.

    Where the agent has rewritten its history, the step keeps the view that it was decided in.
    """
    known: dict[str, Any] = {"argument_names": view.argument_names | episode.argument_names}
    if not episode.steps:
        known |= briefing_fields(view.briefing)
    steps = (*(_with_results(own, view) for own in episode.steps), *_user_turns(episode, view))
    episode = episode.model_copy(update=known | {"steps": steps})
    follows = (
        (episode.briefing, episode.query) == (view.briefing, view.query)
        and episode.argument_names == view.argument_names
        and list(map(_as_shown, steps)) == list(map(_as_shown, view.steps))
    )
    request = {} if follows else view.model_dump(mode="json", exclude_defaults=True)
    step = step.model_copy(update={"request": request, "forced": view.must_answer})
    return episode.model_copy(update={"steps": (*steps, step)})


def briefing_fields(briefing: Briefing) -> dict[str, Any]:
    """As an episode holds them."""
    return {name: value for name, value in briefing if name != "is_logged"}


def _with_results(step: Step, view: View) -> Step:
    if step.calls or step.action is None:
        return step
    shown = next((s for s in reversed(view.steps) if s.calls and _is_same(s, step)), None)
    if shown is None:
        return step
    return step.model_copy(update={"calls": shown.calls, "verdict": shown.verdict})


def _user_turns(episode: Episode, view: View) -> Iterator[Step]:
    """What the user has said since the episode's last step."""
    replies = [place for place, step in enumerate(view.steps) if step.actor != USER]
    if replies and episode.steps and _is_same(view.steps[replies[-1]], episode.steps[-1]):
        yield from view.steps[replies[-1] + 1 :]


def _is_same(shown: Step, step: Step) -> bool:
    """Clients often leave the reasoning out of a reply that they send back."""
    if shown.action is None or step.action is None:
        return shown.text == step.text
    return (shown.action.tool, shown.action.input) == (step.action.tool, step.action.input)


def _as_shown(step: Step) -> object:
    return step.actor, step.action or step.text, step.calls, step.parse_error, step.verdict
