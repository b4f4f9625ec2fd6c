"""`plangrad status DIR`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run folder")


def run(arguments: Namespace) -> int:
    from plangrad.console import printable
    from plangrad.eval.runs import open_run
    from plangrad.eval.table import markdown_table
    from plangrad.pipelines.jobs.status import job_states

    rows = job_states(open_run(arguments.folder))
    print(printable(markdown_table([("job", "state", ""), *rows])))
    return 0
