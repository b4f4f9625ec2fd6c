"""The prompt format that a config describes, and stored episodes as that format would show them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from plangrad.config import AgentConfig
from plangrad.data.logs.views import View
from plangrad.errors import UserError
from plangrad.lm.chat import Chat
from plangrad.records import PLAN, PLANNER, USER, Briefing, Episode, Loop, Sample, Step
from plangrad.rollout.prompts.actions import ParseError
from plangrad.rollout.prompts.formats import (
    ActionFormat,
    JsonFormat,
    LineFormat,
    NativeFormat,
    ToolSpec,
)
from plangrad.rollout.prompts.memory import Memory, PromptFormat
from plangrad.rollout.prompts.native import NativePrompt
from plangrad.rollout.prompts.roles import ROUTE, SOLVE, roles
from plangrad.rollout.tools.base import Tool

Prompt = PromptFormat[ActionFormat]


def prompt_format(config: AgentConfig, tools: Mapping[str, Tool]) -> Prompt:
    cast = roles(config, tools)
    # The first role has the tools, whose names no later role may take over.
    offers = {k: v for role in reversed(cast.values()) for k, v in role.offers.items()}
    settings = cast, config.memory_turns, config.thinking
    if config.action_format == "native":
        return NativePrompt(NativeFormat(offers, config.max_calls), *settings)
    kind = JsonFormat if config.action_format == "json" else LineFormat
    return PromptFormat(kind(offers, config.max_calls, config.reply_rules), *settings)


def toolless_format(config: AgentConfig) -> Prompt:
    """For requests, each of which brings its own tools."""
    return prompt_format(config.model_copy(update={"specialists": {}}), {})


def briefed(prompt: Prompt, briefing: Briefing | None) -> Prompt:
    """As an imported episode's agent was prompted. Only the main loop takes on its words."""
    if briefing is None:
        return prompt
    main = prompt.roles[SOLVE].briefed(briefing)
    logged = main.logged_tools or {}
    # Replies are parsed into lower-case names.
    offers = {**logged, **{name.lower(): offer for name, offer in logged.items()}}
    window = prompt.memory_turns if briefing.memory_turns is None else briefing.memory_turns
    return replace(
        _offering(prompt, offers),
        roles={**prompt.roles, SOLVE: main},
        memory_turns=None if briefing.is_logged else window,
    )


def prompt_of(episode: Episode | View, prompt: Prompt) -> Prompt:
    """The format that a stored episode is trained under, or that a request is answered under."""
    own = briefed(prompt, episode.briefing)
    named = {tool: ToolSpec("", {}, "", name) for tool, name in episode.argument_names.items()}
    return _offering(own, named)


def _offering(prompt: Prompt, more: Mapping[str, ToolSpec]) -> Prompt:
    """With a format that can write and parse calls to these tools too."""
    known: Any = prompt.format
    return replace(prompt, format=replace(known, offers={**known.offers, **more}))


def first_prompt(
    config: AgentConfig,
    tools: Mapping[str, Tool],
    query: str,
    chat: Chat,
    briefing: Briefing | None = None,
) -> str:
    inner = config.pattern.rpartition("+")[2]
    role = {"plan_execute": PLAN, "supervisor": ROUTE}.get(inner, SOLVE)
    memory = Memory(query, loop=Loop(number=1, role=role, brief=query))
    return briefed(prompt_format(config, tools), briefing).render(memory, chat)


def memories(episode: Episode, prompt: Prompt) -> Iterator[Memory | None]:
    """What the planner knew at each step; None at the steps of others."""
    loops: dict[Loop | None, list[Step]] = defaultdict(list)
    for step in episode.steps:
        memory = None
        if step.actor == PLANNER:
            # Episodes that were stored without `forced` show it by their ending.
            ends_plain_run = step is episode.steps[-1] and step.loop is None
            forced = step.forced or (ends_plain_run and episode.ending == "forced")
            earlier, valid = copy(loops[step.loop]), step.valid_actions
            memory = Memory(episode.query, earlier, forced, step.loop, valid, episode.opening)
            if memory.role not in prompt.roles:
                raise UserError(
                    f"episode {episode.id} has a {memory.role}, who is not among agent.specialists"
                )
        yield memory
        if step.actor in (PLANNER, USER):
            loops[step.loop].append(step)


def posed(view: View, prompt: Prompt) -> tuple[Prompt, Memory]:
    return prompt_of(view, prompt), Memory(view.query, list(view.steps), view.must_answer)


def situations(episode: Episode, prompt: Prompt) -> Iterator[tuple[Prompt, Memory] | None]:
    """What each step's prompt is built from; None at the steps of others."""
    usual = prompt_of(episode, prompt)
    for step, memory in zip(episode.steps, memories(episode, usual), strict=True):
        if step.request:
            yield posed(View.model_validate(step.request), prompt)
        else:
            yield None if memory is None else (usual, memory)


def tokenised(episode: Episode, prompt: Prompt, chat: Chat) -> Episode:
    """With a sample for each of the planner's steps. Only a log's own ids can have log-probs."""
    # A step's text holds no thought, and under a prompt to think it would teach skipping one.
    found, steps = situations(episode, replace(prompt, thinking=False)), []
    is_a_log = episode.is_logged or episode.system
    for step, situation in zip(episode.steps, found, strict=True):
        if situation:
            own, memory = situation
            prompt_ids = own.encode(memory, chat)
            if not (is_a_log and _ids_fit(step, prompt_ids, own, chat)):
                sample = Sample.given(prompt_ids, own.encode_reply(step, chat))
                step = step.model_copy(update={"sample": sample})
        steps.append(step)
    return episode.model_copy(update={"steps": tuple(steps)})


def _ids_fit(step: Step, prompt_ids: tuple[int, ...], prompt: Prompt, chat: Chat) -> bool:
    """A log does not name its tokenizer, so its ids must spell this prompt and this action."""
    sample = step.sample
    if not sample or max((*sample.prompt_ids, *sample.token_ids)) >= len(chat.tokenizer):
        return False
    if chat.prompt_text(sample.prompt_ids) != chat.prompt_text(prompt_ids):
        return False
    try:
        said = prompt.format.parse(prompt.read(sample.token_ids, chat))
        meant = prompt.format.parse(prompt.reply(step))
    except ParseError:
        return False
    return [(a.tool, a.input) for a in said] == [(a.tool, a.input) for a in meant]
