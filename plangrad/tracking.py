"""Metrics go to the run folder's metrics.jsonl and to W&B."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from plangrad import processes
from plangrad.config import Config
from plangrad.console import say
from plangrad.errors import first_line
from plangrad.files import atomic, digest
from plangrad.manifest import FORMAT_VERSION
from plangrad.sharing import hosts_in, shareable, shareable_text

METRICS = "metrics.jsonl"
FLUSH_SECONDS = 0.5
MOST_FAMILIES = 50


class Artifact(NamedTuple):
    name: str
    kind: str
    files: Sequence[Path]
    inputs: Sequence[str]
    """The names of the artifacts that it was made from."""
    facts: Mapping[str, Any]


def family_accuracies(by_family: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """A metric for each of the largest families, from its `correct` and `total`."""
    largest = sorted(by_family.items(), key=lambda item: -item[1]["total"])[:MOST_FAMILIES]
    shares = {f"accuracy/{name}": counts["correct"] / counts["total"] for name, counts in largest}
    return shares if len(by_family) > 1 else {}


class Tracker:
    """A run folder is one W&B run, however many commands and resumes it takes.

    Each section of metrics has its own step field, as rounds and updates do not go in step.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._metrics = config.out / METRICS
        self.uses_wandb = config.track.wandb and processes.is_main()
        self._run: Any = None
        self._step = self._first_step = 0
        self._sent = 0
        """How many bytes of metrics.jsonl W&B has been given."""
        self._sections: set[str] = set()
        self._artifacts: set[str] = set()

    def log(self, section: str, step: int, metrics: Mapping[str, float]) -> None:
        if not processes.is_main():
            return
        row = {f"{section}/{name}": value for name, value in {"step": step, **metrics}.items()}
        self._append({"format_version": FORMAT_VERSION, **row})
        if self._started():
            self._send_new_rows()

    def table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows and self._started():
            import wandb

            hosts = hosts_in(self._config.model_dump(mode="json"))
            data = [
                [shareable_text(v, hosts) if isinstance(v, str) else v for v in row.values()]
                for row in rows
            ]
            self._send({f"tables/{name}": wandb.Table(columns=list(rows[0]), data=data)})

    def artifact(self, item: Artifact) -> None:
        if not self._started():
            return
        import wandb

        for name in () if self._run.offline else set(item.inputs) - self._artifacts:
            with suppress(wandb.Error):  # It may come from a run that W&B never saw.
                self._run.use_artifact(f"{name}:latest")
        artifact = wandb.Artifact(item.name, item.kind, metadata=shareable(dict(item.facts)))
        for path in item.files:
            if path.suffix == ".json":
                with artifact.new_file(path.name, encoding="utf-8") as file:
                    json.dump(shareable(json.loads(path.read_bytes())), file, indent=2)
            else:
                artifact.add_file(str(path), policy="immutable", skip_cache=True)
        self._run.log_artifact(artifact)
        self._artifacts.update([item.name, *item.inputs])

    def close(self, failed: bool = False) -> None:
        if self.uses_wandb and self._run is None and self._has_unsent_rows():
            self._start()
        if self._run is not None:
            self._run.finish(exit_code=int(failed))
            with atomic(_receipt(self._config.out)) as temporary:
                temporary.write_text(str(self._sent))

    def _append(self, row: dict[str, float]) -> None:
        with self._metrics.open("ab+") as file:
            # A full disk can leave half a row, which would spoil this one too.
            if file.tell() and not (file.seek(-1, os.SEEK_END) and file.read(1) == b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            file.write(json.dumps(row).encode() + b"\n")

    def _has_unsent_rows(self) -> bool:
        out = self._config.out
        was_tracked = _seed(out).exists() and self._metrics.exists()
        return was_tracked and _received(out) < self._metrics.stat().st_size

    def _send_new_rows(self) -> None:
        """metrics.jsonl is the record, so the rows of a killed command are sent again."""
        with suppress(FileNotFoundError), self._metrics.open("rb") as file:
            file.seek(self._sent)
            for line in (line for line in file if line.endswith(b"\n")):
                self._sent += len(line)
                with suppress(json.JSONDecodeError):
                    self._send_row(json.loads(line))

    def _send_row(self, row: dict[str, float]) -> None:
        row.pop("format_version", None)
        for section in {key.partition("/")[0] for key in row} - self._sections:
            self._sections.add(section)
            self._run.define_metric(f"{section}/*", step_metric=f"{section}/step")
        self._send(row)

    def _send(self, row: Mapping[str, Any]) -> None:
        # W&B's own step is the row's place in metrics.jsonl. It only grows across commands, and a
        # row that is sent twice has the same one, so W&B keeps it once.
        self._step = max(self._step + 1, self._sent)
        if self._step >= self._first_step:
            self._run.log(row, step=self._step, commit=True)

    def _started(self) -> bool:
        if self.uses_wandb and self._run is None:
            self._start()
        return self.uses_wandb

    def _start(self) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        try:
            self._run = _open_run(self._config)
        except wandb.Error as error:
            say(f"W&B did not start ({first_line(error)}); metrics are in {self._metrics}")
        self.uses_wandb = self._run is not None
        if self.uses_wandb:
            # Online, W&B knows how far the run has come.
            self._first_step = self._run.step if self._run.resumed else 0
            self._sent = _received(self._config.out)
            self._send_new_rows()


def _open_run(config: Config) -> Any:
    """As W&B's own settings say, from its files and variables. None where they disable it."""
    import wandb

    own, out = wandb.setup().settings, config.out.resolve()
    if own.mode == "disabled":
        return None
    # Left to itself, W&B would stop to ask for a login.
    mode = own.mode if "mode" in own.model_fields_set or _has_login(own) else "offline"
    offline = mode in ("offline", "dryrun")
    names_project = "project" in config.track.model_fields_set
    return wandb.init(
        project=config.track.project if names_project else own.project or config.track.project,
        id=own.run_id or _run_id(out),
        resume=None if offline else "allow",
        name=own.run_name or out.name,
        dir=out,
        config=shareable(config.model_dump(mode="json")),
        allow_val_change=True,
        settings=wandb.Settings(
            mode=mode,
            console="off",
            silent=offline or own.silent,
            x_transaction_log_flush_interval=FLUSH_SECONDS,
            # These hold the command line, this machine's paths and the repository's address.
            x_disable_meta=True,
            disable_git=True,
            save_code=False,
        ),
    )


def _has_login(settings: Any) -> bool:
    from wandb.sdk.lib.wbauth import read_netrc_auth

    given = settings.api_key or settings.identity_token_file
    return bool(given or read_netrc_auth(host=settings.base_url))


def _seed(out: Path) -> Path:
    return out / "wandb" / "seed"


def _run_id(out: Path) -> str:
    """A folder that is copied, or deleted and made again, is another run."""
    if not _seed(out).exists():
        with atomic(_seed(out)) as temporary:
            temporary.write_text(uuid.uuid4().hex)
    return digest([str(out.resolve()), _seed(out).read_text()])


def _receipt(out: Path) -> Path:
    """Written once W&B has safely closed, with how much of metrics.jsonl it has."""
    return out / "wandb" / f"received-{_run_id(out)}"


def _received(out: Path) -> int:
    try:
        return int(_receipt(out).read_text())
    except (FileNotFoundError, ValueError):
        return 0
