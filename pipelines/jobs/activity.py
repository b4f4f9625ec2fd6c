"""What a run tells `status`: its last command's config, and which job is running."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from plangrad import processes
from plangrad.config import Config
from plangrad.files import write_json
from plangrad.manifest import FORMAT_VERSION

LAST_COMMAND = "last-command.json"
MARKER = ".running"
"""It has a lock of its own, so that asking can never turn a job away."""


def record_command(command: str, config: Config) -> None:
    stored = {"command": command, "config": config.model_dump(mode="json")}
    write_json(config.out / LAST_COMMAND, {"format_version": FORMAT_VERSION, **stored})


def last_config(out: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((out / LAST_COMMAND).read_bytes())["config"])
    return None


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
