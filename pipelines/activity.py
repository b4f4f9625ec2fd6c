"""Which job is running in a run folder. It has a lock of its own, so asking never blocks a run."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plangrad import processes

MARKER = ".running"


@contextmanager
def announced(out: Path, job_name: str) -> Iterator[None]:
    """The lock goes with the process, so a killed job does not seem to be running."""
    if not processes.is_main():
        yield
        return
    with (out / MARKER).open("w", encoding="utf-8") as file:
        print(job_name, end="", file=file, flush=True)
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def running_job(out: Path) -> str | None:
    with suppress(OSError), (out / MARKER).open(encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None
