"""Runs many episodes at once, each a coroutine that reads as if it had the models to itself.

What is local is worked off in batches, in an order that follows from the tokens and never from the
clock. What is remote runs in threads, and its episode goes on whenever the reply comes.
"""

from collections.abc import Callable, Coroutine, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")
Job = Coroutine[Any, Any, None]


class Worker(Protocol):
    urgent: bool
    """It finishes all that it was asked at once, so its episodes can join the next model pass."""

    def work(self) -> bool:
        """Do some of what was asked, and say whether there was anything to do."""


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A result that an episode awaits: from `worker`, or else from a thread."""

    future: Future[T]
    worker: Worker | None = None

    def __await__(self) -> Generator["Pending[T]", None, T]:
        yield self
        return self.future.result()


class Batch(Generic[T, R]):
    """Gathers what episodes ask, and answers it all with one call."""

    urgent = True

    def __init__(self, answer: Callable[[list[T]], Sequence[R]]) -> None:
        self._answer = answer
        self._asked: dict[Future[R], T] = {}

    def ask(self, item: T) -> Pending[R]:
        future = Future[R]()
        self._asked[future] = item
        return Pending(future, self)

    def work(self) -> bool:
        asked, self._asked = self._asked, {}
        if asked:
            for future, result in zip(asked, self._answer(list(asked.values())), strict=True):
                future.set_result(result)
        return bool(asked)


def run_jobs(jobs: Iterator[Job], concurrency: int) -> None:
    """A job is taken from `jobs` as soon as there is room for it."""
    ready = SimpleQueue[Job]()
    running: set[Job] = set()
    workers: dict[Worker, None] = {}

    def resume(job: Job) -> None:
        try:
            pending = job.send(None)
        except StopIteration:
            running.remove(job)
            return
        if pending.worker:
            workers.setdefault(pending.worker)
        pending.future.add_done_callback(lambda _: ready.put(job))

    def work(*, urgent: bool) -> bool:
        return sum(worker.work() for worker in workers if worker.urgent == urgent) > 0

    while True:
        if not ready.empty():
            resume(ready.get())
        elif work(urgent=True):
            continue
        elif len(running) < concurrency and (job := next(jobs, None)):
            running.add(job)
            resume(job)
        elif not running:
            return
        elif not work(urgent=False):
            resume(ready.get())
