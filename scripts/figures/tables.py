"""Tables of finished runs, and of what other scripts print."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from plangrad.eval.runs import UNCONSTRAINED, Run
from plangrad.eval.summary import Evaluation, difference, evaluate_folder
from plangrad.eval.table import difference_cell, markdown_table

Rows = list[list[str]]
"""The first is the header."""
Planners = Mapping[str, Evaluation]
BASE, WARM = "base", "warm start"


def evaluation(run: Run, checkpoint: str = "final", split: str = "heldout") -> Evaluation:
    return evaluate_folder(run.evaluations[split][checkpoint].folder)


def checkpoints(run: Run, split: str = "heldout") -> dict[str, Evaluation]:
    names = {BASE: "base", WARM: "warmstart", "GRPO": "final"}
    return {label: evaluation(run, name, split) for label, name in names.items()}


def without_grammar(run: Run) -> Evaluation:
    (found,) = (output for output in run.of_kind("eval") if output.label[0] == UNCONSTRAINED)
    return evaluate_folder(found.folder)


def share(figures: Mapping[str, Any]) -> str:
    low, high = figures["interval"]
    return f"{figures['accuracy']:.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def _score(figures: Mapping[str, Any]) -> str:
    return "{:.2f} [{:.2f}, {:.2f}]".format(figures["score"], *figures["score_interval"])


def _score_gain(figures: Mapping[str, Any]) -> str:
    figures = figures.get("score", figures)
    return "{:+.2f} [{:+.2f}, {:+.2f}]".format(figures["difference"], *figures["interval"])


def standings(planners: Planners, baselines: Planners, *, scores: bool = False) -> Rows:
    """A baseline that is among the planners is set against only those that follow it."""
    result, gain = (_score, _score_gain) if scores else (share, difference_cell)
    total = next(iter(planners.values())).figures()["total"]
    measure = f"mean score in {total:,} games" if scores else f"right, of {total:,}"
    rows, ahead = [["planner", measure, *(f"against {name}" for name in baselines)]], set(planners)
    for name, found in planners.items():
        gains = (
            "" if other in ahead else gain(difference(baseline, found))
            for other, baseline in baselines.items()
        )
        rows.append([name, result(found.figures()), *gains])
        ahead.remove(name)
    return rows


def learning(run: Run, split: str = "heldout") -> Rows:
    planners = checkpoints(run, split)
    return standings(planners, {WARM: planners[WARM]})


def side_by_side(tables: Mapping[str, Rows]) -> Rows:
    """Standings of the same planners, by the name of their set of tasks."""
    rows = [row[:1] for row in next(iter(tables.values()))]
    for name, (header, *body) in tables.items():
        named = [["", f"{name}: {header[1]}", *header[2:]], *body]
        rows = [row + more[1:] for row, more in zip(rows, named, strict=True)]
    return rows


def by_family(planners: Planners) -> Rows:
    """A column for each planner, which is set against the first."""
    baseline, first = next(iter(planners.items()))
    gains = [difference_cell(difference(first, found)) for found in planners.values()]
    figures = [found.figures() for found in planners.values()]
    rows = [
        ["right answers", *planners],
        [f"all {figures[0]['total']}", *(str(column["correct"]) for column in figures)],
        [f"against {baseline}", "", *gains[1:]],
    ]
    for family, part in figures[0]["by_family"].items():
        counts = (str(column["by_family"][family]["correct"]) for column in figures)
        rows.append([f"`{family}`, of {part['total']}", *counts])
    return [*rows, ["queries escalated", *(f"{column['escalated']:.1%}" for column in figures)]]


def minutes(run: Run, clock: str = "processor_seconds") -> dict[str, float]:
    """By stage, as the run's manifests have them, so that a stop and a rerun add nothing."""
    spent = Counter[str]()
    for output in run.outputs:
        spent[output.manifest.kind] += output.manifest.facts[clock]
    return {stage: seconds / 60 for stage, seconds in spent.items() if stage != "select"}


def with_cost(rows: Rows, run: Run) -> str:
    spent = minutes(run)
    cost = f"{sum(spent.values()):.1f} processor minutes, {spent['eval']:.1f} of them in evaluation"
    return f"{markdown_table(rows)}\n\nThe recipe takes {cost}."


def rows_of(text: str) -> Rows:
    lines = (line.strip("|").split("|") for line in text.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line] for line in lines if "".join(line).strip(" -")]


def as_markdown(output: str) -> str:
    """Tables stay as they are, and every other line becomes an item of a list."""
    lines, before = [], ""
    for line in output.strip().splitlines():
        if line and before and line.startswith("|") != before.startswith("|"):
            lines.append("")
        lines.append(f"- {line}" if line and not line.startswith("|") else line)
        before = line
    return "\n".join(lines)
