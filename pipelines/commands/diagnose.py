"""`plangrad diagnose DIR`"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from plangrad.console import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run, or imported episodes")
    parser.add_argument("--all", action="store_true", help="do not stop at the first five")
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")


def run(arguments: Namespace) -> int:
    from plangrad.eval.diagnosis import diagnose
    from plangrad.eval.diagnosis.text import in_full
    from plangrad.eval.runs import open_run
    from plangrad.manifest import FORMAT_VERSION

    findings = diagnose(open_run(arguments.folder))
    if arguments.json:
        rows = [f._asdict() | {"examples": [x._asdict() for x in f.examples]} for f in findings]
        print(json.dumps({"format_version": FORMAT_VERSION, "findings": rows}, indent=2))
    else:
        print(printable(in_full(findings, arguments.folder, everything=arguments.all)))
    return 0
