"""The folder in which the parts run. It belongs to one commit, and runs each command once."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from plangrad.errors import UserError
from plangrad.eval.runs import Run
from plangrad.files import digest, write_json
from plangrad.lm.linear import has_bfloat16

ROOT = Path(__file__).resolve().parents[2]
PRODUCT = ("plangrad", "configs", "eval", "pipelines", "reward", "rollout", "train")
STAMP = "commit.json"
FORMAT_VERSION = 1
WANDB_NOTICE = re.compile(r"^\[INFO\] .*\n", re.MULTILINE)
"""With W&B offline, transformers prints such a line among a command's results."""


class Machine(NamedTuple):
    processor: str
    cores: int
    threads: int


def this_machine() -> Machine:
    info, cores = Path("/proc/cpuinfo"), os.cpu_count() or 1
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    threads = int(os.environ.get("OMP_NUM_THREADS", cores))
    name = named[1].strip() if named else platform.machine()
    # A cloud gives CPUs of several generations one name, and `model.dtype=fastest` differs by them.
    return Machine(f"{name} {'with' if has_bfloat16() else 'without'} bfloat16", cores, threads)


def _git(checkout: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=checkout, capture_output=True, text=True)


def has_product_of(checkout: Path, commit: str) -> bool:
    """Whether the files that make the figures are as that commit has them."""
    return not _git(
        checkout, "diff", "--quiet", commit, "--", *PRODUCT, "constraints.txt"
    ).returncode


def _check_product(folder: Path, checkout: Path, commit: str) -> None:
    if not has_product_of(checkout, commit):
        raise UserError(
            f"{folder} was begun with the product of commit {commit}, and this checkout has "
            "other code: go back to that commit, or name a new folder"
        )


def begin(folder: Path, checkout: Path) -> str:
    """The commit that all of the folder's figures are from."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / STAMP).exists():
            if any(not path.name.startswith(".") for path in folder.iterdir()):
                raise UserError(f"{folder} holds files from unknown code: name a new folder")
            if not has_product_of(checkout, "HEAD"):
                raise UserError("each table names its commit, so commit the product's code first")
            head = _git(checkout, "rev-parse", "--short", "HEAD").stdout.strip()
            write_json(folder / STAMP, {"format_version": FORMAT_VERSION, "commit": head})
    commit = str(json.loads((folder / STAMP).read_bytes())["commit"])
    _check_product(folder, checkout, commit)
    return commit


@dataclass(frozen=True)
class Workspace:
    """One part's view of the folder. Commands start in it, so their paths are relative to it."""

    folder: Path
    checkout: Path
    commit: str
    data: Path
    machines: set[Machine] = field(default_factory=set)
    """What this part's commands ran on, now or before."""
    seconds: list[float | None] = field(default_factory=list)
    """The wall time of each. None where it went on after a stop."""

    def afresh(self) -> "Workspace":
        return replace(self, machines=set(), seconds=[])

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder / "commands" / f"{name}.lock")

    def command(self, *words: str | Path, inside: Path | None = None) -> str:
        """What it printed. If another process is running the same command, this waits for it."""
        line = [str(word) for word in words]
        record = self.folder / "commands" / f"{digest(line)}.json"
        with self.lock(record.stem):
            if not record.exists():
                write_json(record, self._execute(line, inside or self.folder, record))
        stored = json.loads(record.read_bytes())
        self.machines.add(Machine(*stored["machine"]))
        self.seconds.append(stored["seconds"])
        return WANDB_NOTICE.sub("", stored["output"])

    def _execute(self, line: list[str], inside: Path, record: Path) -> dict[str, Any]:
        _check_product(self.folder, self.checkout, self.commit)
        mark = record.with_suffix(".begun")
        is_resumed = mark.exists()
        mark.touch()
        print(f"$ {shlex.join(line)}", file=sys.stderr, flush=True)
        program, started = sys.executable if line[0] == "python" else line[0], time.monotonic()
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        ended = subprocess.run(
            [program, *line[1:]], cwd=inside, env=environment, stdout=subprocess.PIPE, text=True
        )
        if ended.returncode:
            raise UserError(f"`{shlex.join(line)}` ended with status {ended.returncode}")
        seconds = time.monotonic() - started
        print(f"That took {seconds:.0f} s.", file=sys.stderr, flush=True)
        return {
            "format_version": FORMAT_VERSION,
            "command": line,
            "machine": this_machine(),
            "seconds": None if is_resumed else seconds,
            "output": ended.stdout,
        }

    def module(self, name: str, *arguments: str | Path, inside: Path | None = None) -> str:
        return self.command("python", "-m", name, *arguments, inside=inside)

    def stage(self, stage: str, recipe: str, out: str, *settings: str) -> Run:
        self.module("plangrad", stage, recipe, *settings, f"out={out}")
        return Run(self.folder / out)

    def evaluate(self, recipe: str, out: str, checkpoint: str, *settings: str) -> Run:
        """That checkpoint alone, which the run then calls `final`."""
        return self.stage("eval", recipe, out, f"eval.checkpoint={checkpoint}", *settings)
