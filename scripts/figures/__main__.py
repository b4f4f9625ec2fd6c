"""Makes the manual's measured tables, all from one commit. The same command goes on after a stop.

Each part runs its commands in FOLDER, and rewrites its own block of a page. Other parts can run
beside it in the same folder, each with OMP_NUM_THREADS=1.
"""

import argparse
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from plangrad.errors import UserError
from plangrad.eval.table import markdown_table
from scripts.figures import pages
from scripts.figures.headlines import write_headlines
from scripts.figures.parts import PARTS
from scripts.figures.workspace import ROOT, Workspace, begin, has_product_of


def listing(checkout: Path) -> str:
    rows = [["part", "processor minutes", "first runs", "reads from --data", "its block is from"]]
    for name, part in PARTS.items():
        commit = pages.commit_of(pages.read_block(checkout, name))
        origin = commit or "no run"
        if commit and not has_product_of(checkout, commit):
            origin += ", other code"
        rows.append([name, f"{part.minutes:g}", part.needs, ", ".join(part.data), origin])
    return markdown_table(rows)


def check_inputs(names: Sequence[str], checkout: Path, data: Path | None) -> None:
    """Before anything runs, since a queue of parts can take hours."""
    for name in names:
        if name not in PARTS:
            raise UserError(f"{name} is not a part: --list shows them")
        pages.read_block(checkout, name)
        for item in PARTS[name].data:
            if not (data and (data / item).exists()):
                raise UserError(f"{name} needs --data, a folder that holds {item}")


def make(name: str, work: Workspace) -> str:
    part = PARTS[name]
    if part.needs:
        make(part.needs, work.afresh())
    return part.make(work)


def make_all(names: Sequence[str], folder: Path, checkout: Path, data: Path | None) -> bool:
    """A part that fails does not hold up the others."""
    check_inputs(names, checkout, data)
    commit, failed = begin(folder, checkout), []
    for name in names:
        work = Workspace(folder.resolve(), checkout, commit, (data or folder).resolve())
        try:
            block = f"{make(name, work)}\n\n{pages.caption(name, commit, work.machines)}"
        except Exception as error:
            failed.append(name)
            cause = error if isinstance(error, UserError) else traceback.format_exc()
            print(f"{name}: {cause}", file=sys.stderr)
            continue
        with work.lock("pages"):
            pages.write_block(checkout, name, block)
            write_headlines(checkout)
        print(block, end="\n\n", flush=True)
    if failed:
        print(f"Not made: {' '.join(failed)}", file=sys.stderr)
    return not failed


def main(argv: Sequence[str] | None = None, checkout: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(prog="scripts/results", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="for the runs")
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all of them")
    parser.add_argument("--data", type=Path, metavar="DIR", help="public data, as --list names it")
    parser.add_argument("--list", action="store_true", help="show the parts, and run nothing")
    parser.add_argument(
        "--headlines", action="store_true", help="only copy figures from the pages to the README"
    )
    given = parser.parse_intermixed_args(argv)
    if not (given.folder or given.list or given.headlines):
        parser.error("name a FOLDER")
    try:
        if given.list:
            print(listing(checkout))
        elif given.headlines:
            write_headlines(checkout)
        elif not make_all(given.parts or list(PARTS), given.folder, checkout, given.data):
            return 1
    except UserError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
