"""The prompt format that a config describes, and stored episodes as that format would show them."""

from collections import defaultdict
from collections.abc import Mapping

from plangrad.config import AgentConfig
from plangrad.errors import UserError
from plangrad.lm.chat import Chat
from plangrad.records import PLAN, PLANNER, USER, Episode, Loop, Sample, Step
from plangrad.rollout.prompts.formats import ActionFormat, JsonFormat, LineFormat, NativeFormat
from plangrad.rollout.prompts.memory import Memory, PromptFormat
from plangrad.rollout.prompts.native import NativePrompt
from plangrad.rollout.prompts.roles import ROUTE, SOLVE, roles
from plangrad.rollout.tools.base import Tool


def prompt_format(config: AgentConfig, tools: Mapping[str, Tool]) -> PromptFormat[ActionFormat]:
    cast = roles(config, tools)
    # The first role has the tools, whose names no later role may take over.
    offers = {k: v for role in reversed(cast.values()) for k, v in role.offers.items()}
    if config.action_format == "native":
        return NativePrompt(NativeFormat(offers, config.max_calls), cast, config.memory_turns)
    kind = JsonFormat if config.action_format == "json" else LineFormat
    return PromptFormat(kind(offers, config.max_calls), cast, config.memory_turns)


def first_prompt(config: AgentConfig, tools: Mapping[str, Tool], query: str, chat: Chat) -> str:
    inner = config.pattern.rpartition("+")[2]
    role = {"plan_execute": PLAN, "supervisor": ROUTE}.get(inner, SOLVE)
    memory = Memory(query, loop=Loop(number=1, role=role, brief=query))
    return prompt_format(config, tools).render(memory, chat)


def tokenised(episode: Episode, prompt: PromptFormat[ActionFormat], chat: Chat) -> Episode:
    """With a sample for each of the planner's steps, which has no log-probs."""
    loops: dict[Loop | None, list[Step]] = defaultdict(list)
    steps = []
    for step in episode.steps:
        if step.actor == PLANNER:
            # Episodes that were stored without `forced` show it by their ending.
            ends_plain_run = step is episode.steps[-1] and step.loop is None
            forced = step.forced or (ends_plain_run and episode.ending == "forced")
            memory = Memory(episode.task.query, loops[step.loop], forced, step.loop, episode.system)
            if memory.role not in prompt.roles:
                raise UserError(
                    f"episode {episode.id} has a {memory.role}, who is not among agent.specialists"
                )
            sample = Sample.given(prompt.encode(memory, chat), prompt.encode_reply(step, chat))
            step = step.model_copy(update={"sample": sample})
        if step.actor in (PLANNER, USER):
            loops[step.loop].append(step)
        steps.append(step)
    return episode.model_copy(update={"steps": tuple(steps)})
