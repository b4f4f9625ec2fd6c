"""Warm start: replay demonstrations in the real environment, and imitate them."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from plangrad.config import Config
from plangrad.config.base import is_built_in
from plangrad.console import counted, say
from plangrad.errors import RESUME, UserError
from plangrad.lm.model import context_length, load_chat
from plangrad.pipelines.commands.cli import launch
from plangrad.pipelines.jobs.context import Context, Facts
from plangrad.pipelines.jobs.heldout import demonstrations, query_keys, record_training
from plangrad.pipelines.jobs.outages import is_widespread
from plangrad.pipelines.jobs.outputs import scratch_folder
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import USER, Demonstration, Episode, Sample
from plangrad.rollout.factory import AgentFactory
from plangrad.rollout.toolbox import build_executor
from plangrad.train.harness import Harness
from plangrad.train.imitation import imitate, masked_sequences


def execute(context: Context, job: Job) -> Facts:
    config = context.config.for_warmstart()
    is_held_out, offered = context.held_out(job), demonstrations(config)
    allowed = [item for item in offered if not is_held_out(item)]
    with closing(AgentFactory(config, build_executor(config.tools, config.out))) as factory:
        taught = _playable(allowed, factory, config)[: config.warmstart.limit]
        episodes = list(_without_outages(factory.replay(taught), config))
        rows = [
            row for item in episodes for row in masked_sequences(_samples(item, factory, config))
        ]
    context.free_planner()
    log = partial(context.tracker.log, "warmstart")
    harness = Harness(config, context.name(job), scratch_folder(config.out, job), log, keep=1)
    facts = imitate(harness, rows, config.warmstart, job.policy, job.folder)
    record_training(job, query_keys(taught, config))
    return facts | {"demonstrations": len(episodes), "held_out": len(offered) - len(allowed)}


def _playable(
    items: list[Demonstration], factory: AgentFactory, config: Config
) -> list[Demonstration]:
    """The pack's demonstrations teach the reply format to any agent that has some of its tools."""
    if not is_built_in(config.warmstart.demonstrations):
        return items
    tools = factory.tools
    kept = [item for item in items if all(a.is_final or a.tool in tools for a in item.actions)]
    if not kept:
        raise UserError(
            "warmstart.demonstrations: each of the almanac's calls a tool that this agent lacks; "
            "name your own, or null"
        )
    if left_out := len(items) - len(kept):
        say(f"warmstart: {left_out} demonstrations call tools that this agent lacks: left out")
    return kept


def _without_outages(episodes: list[Episode], config: Config) -> Iterator[Episode]:
    source = config.warmstart.demonstrations
    lost = [episode.id for episode in episodes if episode.ending == "outage"]
    if is_widespread(len(lost), len(episodes)):
        raise UserError(f"{source}, demonstration {lost[0]}: a tool or a server is down; {RESUME}")
    if lost:
        count = counted(len(lost), "demonstration")
        say(f"{source}: {count} met an outage and cannot be taught, such as number {lost[0]}")
    return (episode for episode in episodes if episode.ending != "outage")


def _has_failed(episode: Episode) -> bool:
    """A reward can have any scale, so only one of nothing at all says so by itself."""
    if (result := episode.environment) is None or result.success:
        return False
    earned_nothing = result.reward == 0 and not any(step.reward for step in episode.steps)
    return earned_nothing or result.success is False


def _samples(episode: Episode, factory: AgentFactory, config: Config) -> list[Sample]:
    """The steps to teach, once it is clear that the agent could have taken them."""
    place = f"{config.warmstart.demonstrations}, demonstration {episode.id}"
    decided = [step for step in episode.steps if step.actor != USER]
    if not decided or not (decided[-1].is_final or episode.ending in ("done", "truncated")):
        ended = "`done`, " if config.env.kind else ""
        raise UserError(
            f"{place}: no {ended}`answer` or `escalate` within agent.max_turns and patience"
        )
    if _has_failed(episode):
        raise UserError(f"{place}: the environment counts it as a failure; mend it, or take it out")
    known = [*factory.tools, *(tool.name for tool in episode.tools)]
    for call, taught in ((call, step.taught) for step in decided for call in step.calls):
        if call.tool not in {*known, *factory.team}:
            has_own = config.env.kind or episode.from_program
            offered = f"the tools ({', '.join(known)})" if has_own else "tools.enabled"
            raise UserError(f"{place}: {call.tool} is not among {offered}")
        if taught and not call.result.ok:
            say(f"{place}: {call.tool} failed ({call.result.error}), so it is shown but not taught")
    chat, longest = load_chat(config.model.name), context_length(config.model.name)
    steps = factory.tokenised(episode, chat).steps
    worked = (step for step in steps if all(call.result.ok for call in step.calls))
    samples = [step.sample for step in worked if step.sample and step.taught]
    if any(len(sample.token_ids) > config.agent.max_new_tokens for sample in samples):
        raise UserError(f"{place}: an action is longer than agent.max_new_tokens")
    if any(len(sample.prompt_ids + sample.token_ids) > longest for sample in samples):
        raise UserError(f"{place}: it is longer than the model's {longest} tokens")
    return samples


if __name__ == "__main__":
    launch("warmstart")
