"""Estimates from logs in words, the same for the terminal, the model card and the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from plangrad.console import counted
from plangrad.eval.estimators import FEWEST_TASKS, LEAST_COVERAGE
from plangrad.eval.table import SENTENCES, markdown_table, training_figures

Figures = Mapping[str, Any]
METHODS = {"importance": "importance sampling", "fitted": "fitted values"}
AGREEMENTS = {"agreement": "same action", "tool_agreement": "same tool"}


class Described(NamedTuple):
    """All of it is plain text."""

    heading: str
    rows: list[list[str]]
    """The first is the header."""
    notes: list[str]
    verdicts: list[str]


def described(estimates: Figures) -> Described:
    planners = estimates["planners"]
    heading = (
        f"Estimates from {counted(estimates['episodes'], 'logged episode')} of "
        f"{counted(estimates['tasks'], 'task')}, {estimates['good']} of them good. No tool was "
        "run, so nothing here is a measured accuracy."
    )
    rows = [["from logs", *(planner["name"] for planner in planners)], *_rows(planners)]
    verdicts = [_verdict(pair) for pair in estimates["comparisons"]]
    return Described(heading, rows, list(_notes(estimates)), verdicts)


def render_estimates(estimates: Figures) -> str:
    heading, rows, notes, verdicts = described(estimates)
    return "\n\n".join([heading, markdown_table(rows), "\n".join(notes), *verdicts])


def _cell(figure: Figures | None, style: str, missing: str = "-") -> str:
    if figure is None:
        return missing
    ends = ", ".join(format(end, style) for end in figure["interval"] or ())
    return format(figure["value"], style) + (f" [{ends}]" if ends else "")


def _rows(planners: Sequence[Figures]) -> Iterator[list[str]]:
    for key, words in AGREEMENTS.items():
        for kind in ("good", "bad"):
            cells = (_cell(planner[f"{key}_{kind}"], ".0%") for planner in planners)
            yield [f"{words}, {kind} episodes", *cells]
    yield ["likelihood margin", *(_cell(planner["margin"], "+z.3f") for planner in planners)]
    for method, words in METHODS.items():
        found = [planner["by_method"].get(method) for planner in planners]
        if any(found):
            cells = (_cell(f["estimate"], "z.2f", "cannot tell") if f else "-" for f in found)
            yield [f"outcome, estimated by {words}", *cells]
            yield ["its coverage", *(_coverage(f) if f else "-" for f in found)]


def _coverage(figures: Figures) -> str:
    return f"{figures['coverage']:.0%}, {counted(round(figures['effective_tasks']), 'task')}"


def _notes(estimates: Figures) -> Iterator[str]:
    temperature = estimates["temperature"]
    acting = f"sampling at temperature {temperature:g}" if temperature else "acting greedily"
    yield (
        f"The logged agent's mean outcome is {_cell(estimates['logged_outcome'], 'z.2f')}. "
        f"The estimates are of each planner {acting}. Brackets are 95% intervals."
    )
    yield "The margin is the log-probability per token of good episodes, less that of bad ones."
    yield "Coverage is the share of a planner's own episodes that the logs show from start to end."
    causes = {"ungraded": "with no outcome", "too_long": "too long for the model's context"}
    for key, cause in causes.items():
        if estimates[key]:
            yield f"Left out: {counted(estimates[key], 'episode')} {cause}."
    yield from training_figures({planner["name"]: planner for planner in estimates["planners"]})


def _verdict(pair: Figures) -> str:
    sentence = SENTENCES[pair["verdict"]].format(**pair).replace("Verdict", "Estimated verdict", 1)
    if pair["method"]:
        change = _cell(pair["estimate"], "+z.2f")
        reason = f"The outcome differs by {change}, by {METHODS[pair['method']]}."
    else:
        reason = (
            f"The logs cover too little ({_coverage(pair)}, where {LEAST_COVERAGE:.0%} and "
            f"{FEWEST_TASKS} are needed)."
        )
    margin = pair["margin"] and f"The margin differs by {_cell(pair['margin'], '+z.3f')}."
    return " ".join(filter(None, [sentence, reason, margin]))
