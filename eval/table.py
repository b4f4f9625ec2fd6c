"""Summaries and comparisons as Markdown, which reads well in a terminal and pastes anywhere."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

CHECKPOINTS = ("base", "warmstart", "final")
SPLITS = ("suite", "heldout")
LOGS = "logs"
"""What stands for a set's name where `eval.heldout` is stored episodes."""
SENTENCES = {
    "better": "Verdict: {candidate} is better than {baseline}.",
    "worse": "Verdict: {candidate} is worse than {baseline}.",
    "cannot tell": "Verdict: cannot tell {candidate} from {baseline}.",
}
LISTED, QUERY_WIDTH = 5, 80


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def share_cell(figures: Mapping[str, Any]) -> str:
    low, high = figures["interval"]
    return f"{figures['accuracy']:.0%} [{100 * low:.0f}, {100 * high:.0f}]"


def accuracy_cell(figures: Mapping[str, Any]) -> str:
    return f"{figures['correct']}/{figures['total']} {share_cell(figures)}"


def score_cell(figures: Mapping[str, Any]) -> str:
    low, high = figures["score_interval"]
    return f"{figures['score']:.4g} [{low:.4g}, {high:.4g}]"


def normalised_cell(figures: Mapping[str, Any]) -> str:
    low, high = figures["normalised_interval"]
    return f"{figures['normalised_score']:.1f} [{low:.1f}, {high:.1f}]"


def has_scores(columns: Iterable[Mapping[str, Any]]) -> bool:
    """Whether the mean outcome says anything that accuracy does not."""
    return any(column.get("score", column["accuracy"]) != column["accuracy"] for column in columns)


def difference_cell(figures: Mapping[str, Any]) -> str:
    """In points of accuracy, or in the units of the score."""
    low, high = figures["interval"]
    if figures.get("measure") == "score":
        return f"{figures['difference']:+.3g} [{low:+.3g}, {high:+.3g}]"
    return f"{100 * figures['difference']:+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"


def unit_of(figures: Mapping[str, Any]) -> str:
    return "in score" if figures.get("measure") == "score" else "points"


def render(summary: Mapping[str, Any]) -> str:
    names = [name for name in CHECKPOINTS if name in summary]
    blocks = []
    for split in SPLITS:
        columns = {name: summary[name][split] for name in names if split in summary[name]}
        if columns:
            blocks.append(markdown_table([[split, *columns], *_rows(list(columns.values()))]))
            blocks += training_figures(columns)
    lines = [
        f"{pair}, {split}: {difference_cell(figures)} {unit_of(figures)} "
        f"({figures['won']} won, {figures['lost']} lost)"
        for pair, by_split in summary["differences"].items()
        for split, found in by_split.items()
        for figures in filter(None, [found, found.get("score")])
    ]
    return "\n\n".join([*blocks, "\n".join([*lines, "Brackets are 95% intervals."])])


def training_figures(figures: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        f"This is a training figure: {name} was trained on {found['trained_on']} of these queries."
        for name, found in figures.items()
        if found.get("trained_on")
    ]


def _rows(columns: Sequence[Mapping[str, Any]]) -> Iterator[list[str]]:
    yield ["all", *map(accuracy_cell, columns)]
    if has_scores(columns):
        yield ["score", *map(score_cell, columns)]
    if all("normalised_score" in column for column in columns):
        yield ["normalised score", *map(normalised_cell, columns)]
    for key, suffix in (("by_wording", " wording"), ("by_family", "")):
        parts = sorted({part for column in columns for part in column[key]})
        for part in parts if len(parts) > 1 else ():
            found = (column[key].get(part) for column in columns)
            yield [part + suffix, *(accuracy_cell(item) if item else "-" for item in found)]
    for key, style in (("turns", ".1f"), ("parse_rate", ".0%"), ("tool_success", ".0%")):
        cells = (format(column[key], style) if key in column else "-" for column in columns)
        yield [key.replace("_", " "), *cells]
    for key in ("errors", "ungraded", "judged", "overflowed"):
        if any(column.get(key) for column in columns):
            yield [key, *(f"{column.get(key, 0):.4g}" for column in columns)]


def render_comparison(comparison: Mapping[str, Any]) -> str:
    measure = f"pass@{comparison['k']}" if comparison["k"] > 1 else "accuracy"
    rows = [["planner", measure, "by seed", "turns", "tokens"]]
    for planner in comparison["planners"]:
        seeds = " ".join(f"{share:.0%}" for share in planner["by_seed"])
        costs = f"{planner['turns']:.1f}", f"{planner['tokens']:,.0f}"
        rows.append([planner["name"], share_cell(planner), seeds, *costs])
    if all(len(planner["by_seed"]) == 1 for planner in comparison["planners"]):
        rows = [[*row[:2], *row[3:]] for row in rows]
    if comparison["measure"] == "score":
        scores = ["score", *map(score_cell, comparison["planners"])]
        rows = [[row[0], score, *row[1:]] for row, score in zip(rows, scores, strict=True)]
    heading = f"{comparison['set']}: {comparison['queries']} queries. Brackets are 95% intervals."
    if comparison["left_out"]:
        heading += f" {comparison['left_out']} more are not graded for every planner."
    blocks = [heading, markdown_table(rows)]
    blocks += training_figures({planner["name"]: planner for planner in comparison["planners"]})
    for pair in comparison["comparisons"]:
        blocks += _pair(pair)
    return "\n\n".join(blocks)


def _pair(pair: Mapping[str, Any]) -> Iterator[str]:
    parts = [("all", pair), *(pair["by_family"].items() if len(pair["by_family"]) > 1 else ())]
    rows = [[pair["candidate"], unit_of(pair), "won", "lost", "p", "verdict"]]
    for name, part in parts:
        counts = str(part["won"]), str(part["lost"]), f"{part['p_value']:.2g}"
        rows.append([name, difference_cell(part), *counts, part["verdict"]])
    yield markdown_table(rows)
    for word, sign in (("Won", 1), ("Lost", -1)):
        found = [item for item in pair["changed"] if sign * (item["after"] - item["before"]) > 0]
        yield from _listing(word, found)
    families = Counter(item["family"] for item in pair["still_wrong"]).most_common()
    tally = ", ".join(f"{family} {count}" for family, count in families)
    yield from _listing("Still wrong" + f" ({tally})" * (len(families) > 1), pair["still_wrong"])
    sentence = SENTENCES[pair["verdict"]].format(**pair)
    regressed = f" It is clearly worse on {', '.join(pair['regressed'])}."
    yield sentence + (regressed if pair["regressed"] else "")


def _listing(heading: str, tasks: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    lines = [f"  {task['id']}  {shorten(task['query'], QUERY_WIDTH)}" for task in tasks[:LISTED]]
    if len(tasks) > LISTED:
        lines.append(f"  and {len(tasks) - LISTED} more, which --json lists")
    if tasks:
        yield "\n".join([f"{heading}:", *lines])


def shorten(text: str, width: int) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else line[: width - 1] + "…"
