"""Plays episodes: a pattern comes to a draft, and the generator writes the answer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from plangrad import eventloop
from plangrad.console import Advance
from plangrad.errors import Outage
from plangrad.records import Episode, Task
from plangrad.rollout.attempt import Agent, Attempt, Draft
from plangrad.rollout.caps import Budget
from plangrad.rollout.environments.base import Environment
from plangrad.rollout.patterns import pattern_named
from plangrad.rollout.planners.base import EndEpisode
from plangrad.rollout.prompts.memory import observation
from plangrad.rollout.scheduler import run_episodes


def play(
    agent: Agent,
    tasks: Mapping[str, Task],
    advance: Advance = lambda count: None,
    budget: Budget | None = None,
    finished: dict[str, Episode] | None = None,
) -> list[Episode]:
    """An episode for each id, which is also its seed, until `budget` is spent.

    Each goes into `finished` as it ends, so that an error need not lose the others.
    """
    budget = budget or Budget()
    finished = {} if finished is None else finished

    async def episode(name: str, task: Task) -> None:
        finished[name] = played = await _episode(agent, name, task)
        budget.spend(played.usage, len(played.steps))
        advance(1)

    def waiting() -> Iterator[Callable[[], Awaitable[None]]]:
        for name, task in tasks.items():
            if budget.reached():
                return
            yield partial(episode, name, task)

    eventloop.run(run_episodes(waiting(), agent.settings.concurrency))
    return [finished[name] for name in tasks if name in finished]


async def _episode(agent: Agent, name: str, task: Task) -> Episode:
    if agent.program:
        return await agent.program(name, task)
    environment = agent.environment(name)
    attempt = Attempt(agent, environment, task.query, name, Budget.of(agent.settings, "episode"))
    episode = Episode(id=name, task=task, steps=(), answer="", ending="outage")
    try:
        with suppress(Outage):
            async with agent.in_step():
                await environment.open()
                episode = episode.model_copy(update={"opening": await environment.reset(task.info)})
            attempt.query, attempt.opening = episode.query, episode.opening
            ending, answer = await _solve(attempt)
            async with agent.in_step():
                result = await environment.result()
            ending = environment.status.ending or ending
            outcome = {"ending": ending, "answer": answer, "environment": result}
            episode = episode.model_copy(update=outcome)
    except BaseException:
        await _close(environment)
        raise
    async with agent.in_step():
        await _close(environment)
    return episode.model_copy(update={"steps": tuple(attempt.steps), "usage": attempt.budget.usage})


async def _close(environment: Environment) -> None:
    """To the end, even if the episode is cancelled meanwhile. A failure here spoils no result."""
    closing = asyncio.ensure_future(environment.close())
    with suppress(Outage):
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:
            await asyncio.gather(closing, return_exceptions=True)
            raise


async def _solve(attempt: Attempt) -> Draft:
    try:
        draft = await pattern_named(attempt.agent.settings.pattern)(attempt, attempt.query)
        if draft.ending == "escalated" or (attempt.environment.status.ending and not draft.answer):
            return draft
        return draft._replace(answer=await _generate(attempt, draft.answer))
    except EndEpisode as end:
        return Draft(end.ending)


async def _generate(attempt: Attempt, draft: str) -> str:
    agent = attempt.agent
    if agent.generator is None:
        return draft and agent.settings.answer_template.replace("{answer}", draft)
    lines = [
        "Notes:",
        *(observation(step) for step in attempt.steps if step.calls),
        *([f"Draft answer: {draft}"] if draft else []),
        f"Question: {attempt.query}",
        "Give the answer alone, in a few words.",
    ]
    answer, usage = await agent.generator.write("\n".join(lines))
    attempt.budget.spend(usage)
    return answer
