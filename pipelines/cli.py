"""The `plangrad` command. Heavy imports wait until a command needs them."""

import argparse
import io
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from plangrad.console import printable
from plangrad.errors import UserError, first_line

STAGES = {
    "run": "all the stages below, in order",
    "warmstart": "imitate demonstrations",
    "collect": "sample groups of episodes",
    "score": "rate the episodes",
    "train": "learn from the scored episodes",
    "eval": "measure checkpoints on the suite and the held-out set",
    "export": "write the adapter and the merged model",
}
NEARLY_FULL_BYTES = 1 << 20
RESUME = "the same command goes on from here"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plangrad", description="Offline RL for the planner of a tool-using LLM agent."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in STAGES.items():
        stage = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        stage.add_argument("config", help="a YAML or JSON file, or a recipe: quickstart, smoke, 7b")
        stage.add_argument("overrides", nargs="*", metavar="key=value", help="such as out=runs/a")
        stage.add_argument("--dry-run", action="store_true", help="show config, prompt and work")
        stage.add_argument("--redo", action="store_true", help="move stale outputs aside")
    tool = commands.add_parser("tool", help="run one tool, and print its result as JSON")
    tool.add_argument("name", help="search, scrape, calculator or python")
    tool.add_argument("input")
    tool.add_argument("overrides", nargs="*", metavar="key=value", help="such as tools.corpus=FILE")
    tasks = commands.add_parser("tasks", help="print a task file as it is read")
    tasks.add_argument("file", type=Path)
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    if argv[:1] == ["tool"] and len(argv) > 2 and "--" not in argv:
        argv = ["tool", "--", *argv[1:]]  # An input such as -3*4 is no flag.
    arguments, rest = parser.parse_known_args(argv)
    # argparse alone refuses overrides that follow a flag.
    if any(item.startswith("-") or "overrides" not in arguments for item in rest):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.overrides = [*getattr(arguments, "overrides", ()), *rest]
    return arguments


def _run_stage(arguments: argparse.Namespace) -> int:
    from plangrad.config_loader import load_config

    config = load_config(arguments.config, arguments.overrides)
    if arguments.dry_run:
        from plangrad.pipelines.dry_run import dry_run

        dry_run(arguments.command, config)
        return 0
    from plangrad.pipelines.run import run

    try:
        run(arguments.command, config, redo=arguments.redo)
    except Exception as error:
        # Each library that writes has its own exception for this, and some do not name the cause.
        is_full = config.out.is_dir() and shutil.disk_usage(config.out).free < NEARLY_FULL_BYTES
        # The last sign is torch.save's.
        signs = ("No space left", "quota exceeded", "File too large", "inline_container.cc")
        if is_full or any(sign in f"{error} {error.__context__}" for sign in signs):
            raise UserError(
                f"{config.out}: the disk is full; free some space and {RESUME}"
            ) from error
        raise
    return 0


def _run_tool(arguments: argparse.Namespace) -> int:
    from plangrad.config_loader import load_config
    from plangrad.rollout.toolbox import build_executor

    for override in arguments.overrides:
        if not override.startswith("tools."):
            raise UserError(f"command line: only tools.* keys apply here, and not {override!r}")
    with closing(build_executor(load_config(None, arguments.overrides).tools)) as executor:
        result = executor.run(arguments.name, arguments.input)
    print(result.model_dump_json(ensure_ascii=True))
    return 0 if result.ok else 1


def _print_tasks(arguments: argparse.Namespace) -> int:
    from plangrad.rollout.readers import read_tasks

    for task in read_tasks(arguments.file):
        print(task.model_dump_json(ensure_ascii=True))
    return 0


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(number: int, frame: object) -> NoReturn:
    raise _Terminated


def _complain(message: str) -> None:
    print(f"plangrad: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else list(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that are not UTF-8.
    command = {"tool": _run_tool, "tasks": _print_tasks}.get(arguments.command, _run_stage)
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return command(arguments)
    except UserError as error:
        _complain(str(error))
        return 2
    except KeyboardInterrupt as stop:
        _complain(f"stopped; {RESUME}")
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else first_line(error))
        return 2
    finally:
        signal.signal(signal.SIGTERM, previous)


def launch(stage: str) -> NoReturn:
    """For `accelerate launch -m plangrad.pipelines.STAGE`."""
    sys.exit(main([stage, *sys.argv[1:]]))
