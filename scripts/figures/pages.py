"""The marked blocks of the manual. All that lies between a block's two marks is generated."""

import re
from collections.abc import Collection
from pathlib import Path

from plangrad.errors import UserError
from plangrad.files import atomic
from scripts.figures.workspace import Machine

PAGES = ("docs/results.md", "docs/benchmarks.md", "docs/speed.md", "README.md")


def _find(checkout: Path, name: str) -> tuple[Path, re.Match[str]]:
    marked = re.compile(rf"<!-- results: {re.escape(name)} -->\n(.*?)<!-- end -->", re.DOTALL)
    for page in PAGES:
        if found := marked.search((checkout / page).read_text(encoding="utf-8")):
            if "<!-- results:" in found[1]:
                raise UserError(f"{page}: the block of {name} lacks its <!-- end -->")
            return checkout / page, found
    raise UserError(f"no page has a block that opens with <!-- results: {name} -->")


def read_block(checkout: Path, name: str) -> str:
    return _find(checkout, name)[1][1].strip()


def write_block(checkout: Path, name: str, block: str) -> None:
    page, found = _find(checkout, name)
    before, after = found.string[: found.start(1)], found.string[found.end(1) :]
    with atomic(page) as temporary:
        temporary.write_text(f"{before}{block}\n{after}", encoding="utf-8")


def caption(name: str, commit: str, machines: Collection[Machine]) -> str:
    places = (
        f"{threads} thread{'s' * (threads > 1)} of {processor}, {cores} vCPU"
        for processor, cores, threads in sorted(machines)
    )
    return f"*Part `{name}`, at commit `{commit}`, on {' and '.join(places)}.*"


def commit_of(block: str) -> str | None:
    found = re.search(r"^\*Part .*?commit `(\w+)`", block, re.MULTILINE)
    return found[1] if found else None
