"""One sampler for many clients: a request joins at the next pass, and leaves when it hangs up."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from plangrad.eventloop import on_calling_thread
from plangrad.lm.constraint import Guide
from plangrad.lm.model import LanguageModel
from plangrad.lm.sampler import Sampler
from plangrad.records import Sample

PASSES_IN_FLIGHT = 64
"""Requests wait while the prompts that are being answered would fill this many passes."""

Watcher = Callable[[tuple[int, ...]], Awaitable[None]]


@dataclass(eq=False)
class Job:
    prompt: tuple[int, ...]
    seed: str
    guide: Callable[[], Guide | None]
    temperature: float
    max_new_tokens: int
    tokens: tuple[int, ...] = ()
    outcome: Sample | Exception | None = None
    has_moved: asyncio.Event = field(default_factory=asyncio.Event)
    is_wanted: bool = True
    runs_alone: bool = False


class Engine:
    """Passes run on the thread that waits in `eventloop.run`, while the loop takes requests."""

    def __init__(self, lm: LanguageModel) -> None:
        self._lm = lm
        self._sampler = self._new_sampler()
        self._waiting = deque[Job]()
        self._running: set[Job] = set()
        self._driver: asyncio.Task[None] | None = None

    async def sample(self, job: Job, watch: Watcher | None = None) -> Sample:
        """`watch` is shown the tokens so far. A slow one misses some, and holds up nobody."""
        self._waiting.append(job)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            while job.outcome is None:
                await job.has_moved.wait()
                job.has_moved.clear()
                if watch and job.outcome is None:
                    await watch(job.tokens)
        finally:
            job.is_wanted = False
        if isinstance(job.outcome, Exception):
            raise job.outcome
        return job.outcome

    async def _drive(self) -> None:
        while self._waiting or self._running:
            gone = {job for job in self._running if not job.is_wanted}
            self._running -= gone
            joining = self._admit()
            try:
                await on_calling_thread(partial(self._one_pass, gone, joining))
            except Exception as error:
                self._start_again(error)
            for job in self._running:
                job.has_moved.set()
            self._running = {job for job in self._running if job.outcome is None}

    def _admit(self) -> list[Job]:
        room = PASSES_IN_FLIGHT * self._lm.max_tokens - sum(len(j.prompt) for j in self._running)
        joining: list[Job] = []
        is_closed = any(job.runs_alone for job in self._running)
        while self._waiting and not is_closed:
            job = self._waiting[0]
            if job.is_wanted:
                if self._running and (job.runs_alone or len(job.prompt) > room):
                    break
                self._running.add(job)
                joining.append(job)
                room, is_closed = room - len(job.prompt), job.runs_alone
            self._waiting.popleft()
        return joining

    def _one_pass(self, gone: set[Job], joining: list[Job]) -> None:
        for job in gone:
            self._sampler.cancel(job)
        for job in joining:
            self._sampler.submit(
                job,
                job.prompt,
                job.seed,
                job.guide(),
                temperature=job.temperature,
                max_new_tokens=job.max_new_tokens,
            )
        for key, sample in self._sampler.step():
            cast(Job, key).outcome = sample
        for job in self._running:
            if job.outcome is None:
                job.tokens = self._sampler.tokens(job)

    def _start_again(self, error: Exception) -> None:
        """One request may have caused it. So each is tried alone, and fails only then."""
        self._sampler = self._new_sampler()
        if len(self._running) == 1:
            next(iter(self._running)).outcome = error
            return
        for job in self._running:
            job.runs_alone = True
        self._waiting.extendleft(self._running)
        self._running = set()

    def _new_sampler(self) -> Sampler:
        return Sampler(self._lm, temperature=0, max_new_tokens=1)
