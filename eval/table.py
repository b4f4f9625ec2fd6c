"""A summary as Markdown, which reads well in a terminal and pastes into a report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

CHECKPOINTS = ("base", "warmstart", "final")
SPLITS = ("suite", "heldout")


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def accuracy_cell(figures: Mapping[str, Any]) -> str:
    low, high = figures["interval"]
    share = f"{figures['accuracy']:.0%} [{100 * low:.0f}, {100 * high:.0f}]"
    return f"{figures['correct']}/{figures['total']} {share}"


def difference_cell(figures: Mapping[str, Any]) -> str:
    low, high = figures["interval"]
    return f"{100 * figures['difference']:+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"


def render(summary: Mapping[str, Any]) -> str:
    names = [name for name in CHECKPOINTS if name in summary]
    blocks = []
    for split in SPLITS:
        columns = {name: summary[name][split] for name in names if split in summary[name]}
        if columns:
            blocks.append(markdown_table([[split, *columns], *_rows(list(columns.values()))]))
    lines = [
        f"{pair}, {split}: {difference_cell(figures)} points "
        f"({figures['won']} won, {figures['lost']} lost)"
        for pair, by_split in summary["differences"].items()
        for split, figures in by_split.items()
    ]
    return "\n\n".join([*blocks, "\n".join([*lines, "Brackets are 95% intervals."])])


def _rows(columns: Sequence[Mapping[str, Any]]) -> Iterator[list[str]]:
    yield ["all", *map(accuracy_cell, columns)]
    for key, suffix in (("by_wording", " wording"), ("by_family", "")):
        parts = sorted({part for column in columns for part in column[key]})
        for part in parts if len(parts) > 1 else ():
            found = (column[key].get(part) for column in columns)
            yield [part + suffix, *(accuracy_cell(item) if item else "-" for item in found)]
    for key, style in (("turns", ".1f"), ("parse_rate", ".0%"), ("tool_success", ".0%")):
        cells = (format(column[key], style) if key in column else "-" for column in columns)
        yield [key.replace("_", " "), *cells]
    for key in ("errors", "ungraded", "overflowed"):
        if any(column.get(key) for column in columns):
            yield [key, *(f"{column.get(key, 0):.4g}" for column in columns)]
