"""Metrics go to the run folder's metrics.jsonl and to W&B."""

import json
import netrc
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlparse

from plangrad import processes
from plangrad.config import Config
from plangrad.console import say
from plangrad.errors import first_line
from plangrad.files import atomic, digest
from plangrad.manifest import FORMAT_VERSION

METRICS = "metrics.jsonl"


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    return False


class Artifact(NamedTuple):
    name: str
    kind: str
    folder: Path
    """W&B gets a reference to it, and no copy."""
    files: Sequence[Path]
    """These alone are uploaded."""
    inputs: Sequence[str]
    """The names of the artifacts that it was made from."""
    facts: Mapping[str, Any]


class Tracker:
    """A run folder is one W&B run, however many commands and resumes it takes.

    Each section of metrics has its own step field, as rounds and updates do not go in step.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.uses_wandb = config.track.wandb and processes.is_main()
        self._run: Any = None
        self._step = 0
        self._sections: set[str] = set()
        self._artifacts: set[str] = set()

    def log(self, section: str, step: int, metrics: Mapping[str, float]) -> None:
        if not processes.is_main():
            return
        row = {f"{section}/{name}": value for name, value in {"step": step, **metrics}.items()}
        self._append({"format_version": FORMAT_VERSION, **row})
        if self._started():
            if section not in self._sections:
                self._sections.add(section)
                self._run.define_metric(f"{section}/*", step_metric=f"{section}/step")
            self._send(row)

    def table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows and self._started():
            import wandb

            data = [list(row.values()) for row in rows]
            self._send({f"tables/{name}": wandb.Table(columns=list(rows[0]), data=data)})

    def artifact(self, item: Artifact) -> None:
        if not self._started():
            return
        import wandb

        for name in () if self._run.offline else set(item.inputs) - self._artifacts:
            with suppress(wandb.Error):  # It may come from a run that W&B never saw.
                self._run.use_artifact(f"{name}:latest")
        artifact = wandb.Artifact(item.name, item.kind, metadata=dict(item.facts))
        for path in item.files:
            artifact.add_file(str(path), policy="immutable", skip_cache=True)
        artifact.add_reference(item.folder.resolve().as_uri(), name="folder", checksum=False)
        self._run.log_artifact(artifact)
        self._artifacts.update([item.name, *item.inputs])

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

    def _send(self, row: Mapping[str, Any]) -> None:
        # W&B drops a row whose own step goes back, and offline it forgets the last one on a
        # resume. The size of metrics.jsonl only grows.
        path = self._config.out / METRICS
        self._step = max(self._step + 1, path.stat().st_size if path.exists() else 0)
        self._run.log(row, step=self._step, commit=True)

    def _started(self) -> bool:
        if self.uses_wandb and self._run is None:
            self._start()
        return self.uses_wandb

    def _start(self) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        out = self._config.out.resolve()
        mode: Any = os.environ.get("WANDB_MODE") or ("online" if _logged_in() else "offline")
        import wandb

        try:
            self._run = wandb.init(
                project=self._config.track.project,
                id=os.environ.get("WANDB_RUN_ID") or _run_id(out),
                resume="allow" if mode == "online" else None,
                name=out.name,
                dir=out,
                mode=mode,
                config=self._config.model_dump(mode="json"),
                allow_val_change=True,
                settings=wandb.Settings(console="off", silent=mode == "offline"),
            )
        except wandb.Error as error:
            self.uses_wandb = False
            say(f"W&B did not start ({first_line(error)}); metrics are in {out / METRICS}")


def _run_id(out: Path) -> str:
    """A folder that is copied, or deleted and made again, is another run."""
    seed = out / "wandb" / "seed"
    if not seed.exists():
        with atomic(seed) as temporary:
            temporary.write_text(uuid.uuid4().hex)
    return digest([str(out), seed.read_text()])
