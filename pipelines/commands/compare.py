"""`plangrad compare BASELINE CANDIDATE …`"""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from plangrad.console import printable, say


def add_arguments(parser: ArgumentParser) -> None:
    kinds = "a run, RUN:base, RUN:warmstart or a checkpoint; commas join several seeds"
    parser.add_argument("baseline", help=kinds)
    parser.add_argument("candidates", nargs="+", metavar="candidate", help="the same kinds")
    parser.add_argument(
        "--set", choices=("heldout", "suite", "logs"), help="the default is the first that all have"
    )
    parser.add_argument("-k", type=int, default=1, help="compare pass@k; it needs eval.samples")
    parser.add_argument("--config", help="evaluate every planner with this config or recipe")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument(
        "--gate", action="store_true", help="exit with 1 unless better, and no family is worse"
    )


def run(arguments: Namespace) -> int:
    from plangrad.eval.comparison import Contender, compare
    from plangrad.eval.estimate_table import render_estimates
    from plangrad.eval.estimates import estimates_of
    from plangrad.eval.summary import evaluate_folder
    from plangrad.eval.table import LOGS, render_comparison
    from plangrad.manifest import FORMAT_VERSION
    from plangrad.pipelines.analysis.contenders import find_contenders

    names = [arguments.baseline, *arguments.candidates]
    split, found = find_contenders(names, arguments.set, arguments.k, arguments.config)
    sides = list(zip(names, found, strict=True))
    result: dict[str, Any] = {"format_version": FORMAT_VERSION, "set": split}
    if split == LOGS:
        pairs = [(arguments.baseline, name) for name in arguments.candidates]
        result |= estimates_of({name: output for name, (output,) in sides}, pairs)
    else:
        contenders = [
            Contender(n, [evaluate_folder(o.folder) for o in seeds]) for n, seeds in sides
        ]
        result |= compare(contenders, arguments.k)
    render = render_estimates if split == LOGS else render_comparison
    print(json.dumps(result, indent=2) if arguments.json else printable(render(result)))
    if not arguments.gate:
        return 0
    failed = [pair["candidate"] for pair in result["comparisons"] if not pair["passes_gate"]]
    say(f"The gate is not passed by {', '.join(failed)}." if failed else "The gate is passed.")
    return 1 if failed else 0
