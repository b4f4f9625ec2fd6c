"""What people see while a stage runs. It goes to standard error; results go to standard output."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from plangrad import processes
from plangrad.secrets import redact

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
LOG_INTERVAL_S = 30
ESTIMATE_FROM = 0.05  # Batched episodes end in bursts, so the first few say nothing of the pace.

Advance = Callable[[int], None]


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """For a noun whose plural adds an s."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def say(message: str) -> None:
    if processes.is_main():
        print(printable(redact(message)), file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Advance]:
    """A bar with the time left; in a log file, a line now and then."""
    if not (sys.stderr.isatty() and processes.is_main()):
        yield _line_progress(description, total)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def _line_progress(description: str, total: int) -> Advance:
    started = shown = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        now = time.monotonic()
        if 0 < done < total and now - shown >= LOG_INTERVAL_S:
            shown = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            estimate = f", {left} left" if done >= ESTIMATE_FROM * total else ""
            say(f"{description}: {done}/{total}{estimate}")

    return advance
