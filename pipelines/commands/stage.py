"""`plangrad run`, and each stage on its own."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from plangrad.console import printable, say
from plangrad.errors import RESUME, UserError

if TYPE_CHECKING:
    from plangrad.config import Config
    from plangrad.eval.runs import Run

NEARLY_FULL_BYTES = 1 << 20
# Each library that writes has its own exception for a full disk. The last sign is torch.save's.
FULL_DISK_SIGNS = ("No space left", "quota exceeded", "File too large", "inline_container.cc")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a YAML or JSON file, or a recipe such as quickstart")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as out=runs/a")
    parser.add_argument("--dry-run", action="store_true", help="show config, prompt and work")
    parser.add_argument("--redo", action="store_true", help="move stale outputs aside")


def run(arguments: Namespace) -> int:
    from plangrad.config.loader import load_config

    config = load_config(arguments.config, arguments.overrides)
    if arguments.dry_run:
        from plangrad.pipelines.commands.dry_run import dry_run

        dry_run(arguments.command, config)
        return 0
    from plangrad.pipelines.run import run_stage

    try:
        finished = run_stage(arguments.command, config, redo=arguments.redo)
    except Exception as error:
        if _disk_is_full(config.out, error):
            raise UserError(
                f"{config.out}: the disk is full; free some space and {RESUME}"
            ) from error
        raise
    if arguments.command in ("run", "eval"):
        _show_results(finished, config)
    if arguments.command == "run":
        _show_findings(finished)
        say(f"The report is {config.out / 'report.html'}")
    return 0


def _show_results(finished: "Run", config: "Config") -> None:
    from plangrad.eval.estimate_table import render_estimates
    from plangrad.eval.table import accuracy_cell, render

    if not (config.eval.suite or config.eval.heldout):
        say("Nothing was evaluated: name tasks of your own in eval.heldout.")
        return
    if finished.evaluations:
        print(printable(render(finished.summary)), flush=True)
        for split, figures in finished.summary.get("unconstrained", {}).items():
            print(f"Without its grammar, final gets {accuracy_cell(figures)} on {split}.")
        places = config.out / "summary.json", config.out / "eval"
        say("These figures are in {}, and every answer is under {}.".format(*places))
    if finished.estimates:
        print(printable(render_estimates(finished.summary["estimates"])), flush=True)
        say(f"These estimates are in {config.out / 'summary.json'}.")


def _show_findings(finished: "Run") -> None:
    from plangrad.eval.diagnosis import diagnose
    from plangrad.eval.diagnosis.text import first_lines

    say(f"\n{first_lines(diagnose(finished), finished.folder)}")


def _disk_is_full(out: Path, error: Exception) -> bool:
    if any(sign in f"{error} {error.__context__}" for sign in FULL_DISK_SIGNS):
        return True
    return out.is_dir() and shutil.disk_usage(out).free < NEARLY_FULL_BYTES
