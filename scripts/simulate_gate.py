"""Prints the error rates of `compare --gate`: python scripts/simulate_gate.py"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from plangrad.eval.comparison import Contender, compare
from plangrad.eval.summary import Evaluation, Graded
from plangrad.eval.table import markdown_table
from plangrad.records import Task

FAMILIES = 8
# Near one half, where chance matters most.
BASELINE = 0.425


class Case(NamedTuple):
    """A planner is right where a normal variable is low. These are shares of its variance."""

    query: float = 0.0
    """Common to both planners: how hard the query is."""
    template: float = 0.0
    """Common to one planner's queries of a template."""
    template_size: int = 1
    improved_families: int = FAMILIES


CASES = {
    "errors mostly shared": Case(query=0.9),
    "errors partly shared": Case(query=0.6),
    "independent errors": Case(),
    "gains in 3 families of 8": Case(query=0.6, improved_families=3),
    "templates of 5 queries": Case(query=0.6, template=0.3, template_size=5),
}


@cache
def _tasks(queries: int, template_size: int) -> list[Task]:
    templates = (number // template_size for number in range(queries))
    return [
        Task(id=str(number), query="", family=str(template % FAMILIES), template=str(template))
        for number, template in enumerate(templates)
    ]


def simulate(case: Case, gain: float, queries: int, trials: int) -> list[dict[str, Any]]:
    """What `plangrad compare` would say of each of many pairs of planners."""
    draw = np.random.default_rng(0).standard_normal
    tasks = _tasks(queries, case.template_size)
    improved = np.array([int(task.family) < case.improved_families for task in tasks])
    accuracies = BASELINE, BASELINE + improved * gain / improved.mean()

    def planner(accuracy: Any, hardness: Any) -> Contender:
        by_template = draw(queries).repeat(case.template_size)[:queries]
        luck = np.sqrt(1 - case.query - case.template) * draw(queries)
        load = np.sqrt(case.query) * hardness + np.sqrt(case.template) * by_template + luck
        rights = (load < special.ndtri(accuracy)).tolist()
        graded = [Graded(task, right, 1) for task, right in zip(tasks, rights, strict=True)]
        return Contender("", [Evaluation(graded, 0, 0, {"turns": 0, "tokens": 0})])

    hardnesses = (draw(queries) for _ in range(trials))
    return [compare([planner(each, hardness) for each in accuracies]) for hardness in hardnesses]


def gate_rate(case: Case, gain: float, queries: int, trials: int) -> float:
    results = simulate(case, gain, queries, trials)
    return float(np.mean([result["comparisons"][0]["passes_gate"] for result in results]))


def _coverage(figures: list[dict[str, Any]], truth: float) -> str:
    low, high = np.array([each["interval"] for each in figures]).T
    return f"{np.mean((low <= truth) & (truth <= high)):.1%}, {100 * np.mean(high - low):.0f} wide"


def main(trials: int = 1000) -> None:
    rows = [["case", "accuracy, 50", "difference, 50", "equal passes, 200", "+15 passes, 200"]]
    for name, case in CASES.items():
        small = simulate(case, 0.15, 50, trials)
        accuracy = _coverage([result["planners"][0] for result in small], BASELINE)
        difference = _coverage([result["comparisons"][0] for result in small], 0.15)
        rates = (f"{gate_rate(case, gain, 200, trials):.1%}" for gain in (0, 0.15))
        rows.append([name, accuracy, difference, *rates])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
