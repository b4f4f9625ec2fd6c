"""Metrics go to the run folder's metrics.jsonl and to W&B."""

import json
import netrc
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlparse

from plangrad import processes
from plangrad.config import Config
from plangrad.console import say
from plangrad.errors import first_line
from plangrad.files import digest
from plangrad.manifest import FORMAT_VERSION

METRICS = "metrics.jsonl"


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    return False


class Tracker:
    """Each section of metrics has its own step field, since W&B's restarts on a resume."""

    def __init__(self, config: Config, job_type: str) -> None:
        self._config = config
        self._job_type = job_type
        self._use_wandb = config.track.wandb
        self._run: Any = None
        self._sections: set[str] = set()

    def log(self, section: str, step: int, metrics: Mapping[str, float]) -> None:
        if not processes.is_main():
            return
        row = {f"{section}/{name}": value for name, value in {"step": step, **metrics}.items()}
        self._append({"format_version": FORMAT_VERSION, **row})
        if self._use_wandb and self._run is None:
            self._start()
        if self._run is not None:
            if section not in self._sections:
                self._sections.add(section)
                self._run.define_metric(f"{section}/*", step_metric=f"{section}/step")
            self._run.log(row)

    def close(self) -> None:
        if self._run is not None:
            self._run.finish()

    def _append(self, row: dict[str, float]) -> None:
        with (self._config.out / METRICS).open("ab+") as file:
            # A full disk can leave half a row, which would spoil this one too.
            if file.tell() and not (file.seek(-1, os.SEEK_END) and file.read(1) == b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            file.write(json.dumps(row).encode() + b"\n")

    def _start(self) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        out = self._config.out.resolve()
        mode: Any = os.environ.get("WANDB_MODE") or ("online" if _logged_in() else "offline")
        import wandb

        try:
            self._run = wandb.init(
                project=self._config.track.project,
                group=f"{out.name}-{digest(str(out))[:6]}",
                job_type=self._job_type,
                name=f"{out.name}-{self._job_type}",
                dir=out,
                mode=mode,
                config=self._config.model_dump(mode="json"),
                settings=wandb.Settings(console="off", silent=mode == "offline"),
            )
        except wandb.Error as error:
            self._use_wandb = False
            say(f"W&B did not start ({first_line(error)}); metrics are in {out / METRICS}")
