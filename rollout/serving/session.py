"""One episode of `agent.program`, as its server sees it."""

import asyncio
import contextvars
import math
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from plangrad import eventloop
from plangrad.config import AgentConfig
from plangrad.data.logs.views import extended
from plangrad.errors import Outage, UserError
from plangrad.files import digest
from plangrad.records import ANSWER, ESCALATE, PLANNER, Ending, EnvironmentResult, Episode, Task
from plangrad.rollout.caps import Budget
from plangrad.rollout.planners.base import EndEpisode
from plangrad.rollout.serving.app import (
    Headers,
    Outlet,
    Service,
    send_reply,
)
from plangrad.rollout.serving.reading import step_of, view_of
from plangrad.rollout.serving.wire import TOO_LONG, ApiError, ChatRequest, Reply, Responder, Say
from plangrad.textfile import storable

KEY = "agent.program"
OVER = "this episode is over"


class Session(Service):
    """It answers the program, keeps the steps, and holds the episode to its caps."""

    def __init__(self, settings: AgentConfig, respond: Responder, name: str, task: Task) -> None:
        self.episode = Episode(
            id=name, task=task, steps=(), answer="", ending="outage", from_program=True
        )
        self.calls = 0
        self.has_overflowed = False
        self.stopped_by: Exception | None = None
        self._settings, self._respond = settings, respond
        self._budget = Budget.of(settings, "episode")
        self._answering: set[asyncio.Task[Reply]] = set()
        self._stirred = asyncio.Event()
        # The episode's own, which knows the thread that the model runs on.
        self._context = contextvars.copy_context()

    async def chat(self, request: ChatRequest, headers: Headers, out: Outlet) -> None:
        async def answer(key: str, stream: Say | None) -> Reply:
            task = asyncio.create_task(self._answer(request, stream), context=self._context.copy())
            self._answering.add(task)
            try:
                return await task
            except ApiError:
                raise
            except Exception as error:  # Left to the program, ours would count as the planner's.
                self.stopped_by = self.stopped_by or error
                raise ApiError(OVER) from None
            except asyncio.CancelledError as error:
                if eventloop.is_interruption(error):
                    raise
                raise ApiError(OVER) from None
            finally:
                self._answering.discard(task)
                self._stirred.set()

        await send_reply(request, out, answer)

    async def wait_for(self, running: asyncio.Future[Any]) -> None:
        """Until the program ends, or the episode has to."""
        running.add_done_callback(lambda _: self._stirred.set())
        patience = self._settings.program_timeout_s
        try:
            async with eventloop.time_limit(self._settings.episode_seconds or math.inf):
                while not (running.done() or self.stopped_by):
                    self._stirred.clear()
                    with suppress(eventloop.Overdue):
                        async with eventloop.time_limit(patience):
                            await self._stirred.wait()
                    if not (self._stirred.is_set() or self._answering):
                        self.stopped_by = Outage(f"no call to the model for {patience:g} s")
        except eventloop.Overdue:
            self.stopped_by = EndEpisode("capped")

    def close(self) -> None:
        for task in self._answering:
            task.cancel()

    def returned(self, value: object) -> Episode:
        place = f"{KEY}, task {self.episode.task.id}"
        actions = [step.action for step in self.episode.steps if step.actor == PLANNER]
        if not actions and self.has_overflowed:
            return self.ended("overflow")
        if not actions:
            raise UserError(
                f"{place}: it returned with no reply from the base URL that it was given"
            )
        last = actions[-1]
        answer = last.input if last and last.tool == ANSWER else ""
        result, value = None, value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str):
            answer = storable(value).strip()
        elif isinstance(value, Real) and math.isfinite(value):
            success = value if isinstance(value, bool) else None
            result = EnvironmentResult(reward=float(value), success=success)
        elif value is not None:
            shown = str(value)[:40] if isinstance(value, Real) else f"a {type(value).__name__}"
            raise UserError(f"{place}: it returned {shown}, which is neither text nor a reward")
        ending = "escalated" if last and last.tool == ESCALATE else "answered"
        return self._finished(ending=ending, answer=answer, environment=result)

    def ended(self, ending: Ending) -> Episode:
        """With no answer and no reward. It has failed, even where no gold answer can say so."""
        task = self.episode.task
        is_gradable = ending == "outage" or task.answers or task.unanswerable
        result = None if is_gradable else EnvironmentResult(success=False)
        return self._finished(ending=ending, environment=result)

    def _finished(self, **outcome: object) -> Episode:
        return self.episode.model_copy(update={"usage": self._budget.usage, **outcome})

    async def _answer(self, request: ChatRequest, stream: Say | None) -> Reply:
        view, turn = view_of(request), self.calls
        # As in our own loop, there is one more call than turns, for the answer.
        if turn > self._settings.max_turns or self._budget.reached():
            raise EndEpisode("capped")
        self.calls += 1
        try:
            reply = await self._respond(request, view, f"{self.episode.id}/{turn}", stream)
        except ApiError as error:
            self.has_overflowed = error.code == TOO_LONG
            raise
        self.has_overflowed = False
        self._budget.spend(reply.usage, turns=1)
        state = digest(reply.sample.prompt_ids if reply.sample else view.model_dump_json())
        step = step_of(reply, request, view)[1].model_copy(update={"state": state})
        self.episode = extended(self.episode, view, step)
        return reply
