"""`plangrad sweep CONFIG key=a,b …`"""

import json
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

from plangrad.console import counted, printable, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a YAML or JSON file, or a recipe such as quickstart")
    about = "values to try in every combination; a key with one value holds for all trials"
    parser.add_argument("overrides", nargs="+", metavar="key=a,b", help=about)
    parser.add_argument("--redo", action="store_true", help="move stale outputs aside")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(arguments: Namespace) -> int:
    from plangrad.pipelines.analysis.sweep import run_sweep
    from plangrad.pipelines.analysis.trials import plan_sweep

    sweep = plan_sweep(arguments.config, arguments.overrides)
    result = run_sweep(sweep, redo=arguments.redo)
    print(json.dumps(result, indent=2) if arguments.json else printable(_table(result)), flush=True)
    best = result["trials"][0]
    command = ["plangrad", "run", arguments.config, *sweep.fixed, *best["settings"]]
    say(f"To test and export the best: {shlex.join([*command, 'out=' + best['out']])}")
    return 0


def _table(result: Mapping[str, Any]) -> str:
    from plangrad.eval.table import difference_cell, markdown_table, score_cell, share_cell

    cell = score_cell if result["measure"] == "score" else share_cell
    rows = [["trial", result["measure"], "against the best", "verdict", "turns"]]
    for trial in result["trials"]:
        pair = trial["against_best"]
        against = [difference_cell(pair), pair["verdict"]] if pair else ["", ""]
        rows.append([trial["name"], cell(trial), *against, f"{trial['turns']:.1f}"])
    made = counted(result["collections"], "collection")
    heading = f"{result['queries']} dev queries, from {made}. Brackets are 95% intervals."
    leaks = [
        f"This is a training figure: {trial['name']} was trained on {count} of these queries."
        for trial in result["trials"]
        if (count := trial["trained_on"])
    ]
    return "\n\n".join([heading, markdown_table(rows), *leaks])
