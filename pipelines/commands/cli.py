"""The `plangrad` command. Heavy imports wait until a command needs them."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from plangrad import processes
from plangrad.console import printable
from plangrad.errors import RESUME, UserError, first_line
from plangrad.secrets import redact


class Command(NamedTuple):
    module: str
    """In `commands/`. It has `add_arguments(parser)` and `run(arguments) -> exit status`."""
    summary: str


COMMANDS = {
    "run": Command("stage", "all the stages below, in order"),
    "warmstart": Command("stage", "imitate demonstrations"),
    "collect": Command("stage", "sample groups of episodes"),
    "score": Command("stage", "rate the episodes"),
    "train": Command("stage", "learn from the scored episodes"),
    "eval": Command("stage", "measure checkpoints on the suite and the held-out set"),
    "export": Command("stage", "write the adapter and the merged model"),
    "solve": Command("solve", "answer a query with a trained planner"),
    "serve": Command("serve", "put a planner behind an OpenAI-compatible server"),
    "status": Command("status", "say which stages are done, stale or running"),
    "diagnose": Command("diagnose", "say what holds a run back, and what to try"),
    "report": Command("report", "write a run's report.html"),
    "show": Command("show", "list a run's episodes, or replay some"),
    "compare": Command("compare", "say whether one planner is better than another"),
    "sweep": Command("sweep", "try settings on one collection, and rank them on dev tasks"),
    "audit": Command("audit", "check that the reward is right"),
    "import": Command("import_logs", "turn an agent's logs into episodes"),
    "transcripts": Command("transcripts", "write episodes as chat JSONL"),
    "stats": Command("stats", "count a folder's episodes, steps and tool calls"),
    "tasks": Command("tasks", "print tasks as they are read"),
    "tool": Command("tool", "run one tool, and print its result as JSON"),
}


def _parse(argv: Sequence[str]) -> tuple[Any, argparse.Namespace]:
    """The command's module, which is the only one imported, and its arguments."""
    overview = argparse.ArgumentParser(
        prog="plangrad", description="Offline RL for the planner of a tool-using LLM agent."
    )
    commands = overview.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.summary)
    name = overview.parse_args(argv[:1]).command
    module = import_module(f"plangrad.pipelines.commands.{COMMANDS[name].module}")
    summary = COMMANDS[name].summary
    parser = argparse.ArgumentParser(
        f"plangrad {name}", description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(command=name)
    module.add_arguments(parser)
    if name == "tool" and len(argv) > 2 and "--" not in argv:
        return module, parser.parse_args(["--", *argv[1:]])  # An input such as -3*4 is no flag.
    return module, parser.parse_intermixed_args(argv[1:])


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(number: int, frame: object) -> NoReturn:
    raise _Terminated


def _complain(message: str) -> None:
    line = " ".join(redact(message).splitlines())
    print(f"plangrad: {printable(line)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    command, arguments = _parse(sys.argv[1:] if argv is None else list(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that are not UTF-8.
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        status = int(command.run(arguments))
        processes.leave()
        return status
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
    """For `accelerate launch`, which takes a stage by module or by path."""
    # Started by path, our `score.py` and its neighbours would hide the user's own.
    stages = Path(__file__).resolve().parents[1]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != stages]
    sys.exit(main([stage, *sys.argv[1:]]))
