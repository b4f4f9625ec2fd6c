"""Ranks checkpoints by the estimates from logs and by a real evaluation, and compares the ranks.

    python -m scripts.rank_estimates RECIPE LOGS OUT --along RUN --at 0.8 1 1.5 2 [key=value ...]

The real evaluation is on `eval.suite`. `--along` makes checkpoints from a run's adapters: at 0 is
the base model, at 1 its first adapter (the warm start's, if it has one), and at 2 the final one
after a warm start. Between and beyond these, the weights are mixed linearly. `--checkpoints` adds
others. A rerun goes on from where the last one stopped.
"""

import argparse
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load_file, save_file
from scipy.stats import spearmanr

import plangrad
from plangrad.checkpoints import ADAPTER_CONFIG, ADAPTER_WEIGHTS, find_adapter
from plangrad.eval.estimate_table import METHODS
from plangrad.eval.estimates import Profile, profile
from plangrad.eval.estimators import Estimate
from plangrad.eval.readings import read_readings
from plangrad.eval.table import markdown_table

FEWEST_RANKED = 3


class Result(NamedTuple):
    name: str
    measured: float
    profile: Profile


def mix(run: Path, position: float, folder: Path) -> Path:
    adapters = [
        find_adapter(run / name) for name in ("warmstart", "final") if (run / name).is_dir()
    ]
    stops = [load_file(adapter / ADAPTER_WEIGHTS) for adapter in adapters]
    stops.insert(0, {key: weight * ("lora_B" not in key) for key, weight in stops[0].items()})
    start = min(int(position), len(stops) - 2)
    before, after = stops[start : start + 2]
    folder.mkdir(parents=True, exist_ok=True)
    mixed = {key: weight.lerp(after[key], position - start) for key, weight in before.items()}
    save_file(mixed, folder / ADAPTER_WEIGHTS)
    shutil.copyfile(adapters[-1] / ADAPTER_CONFIG, folder / ADAPTER_CONFIG)
    return folder


def measure(name: str, recipe: str, overrides: Sequence[str]) -> Result:
    run = plangrad.run(recipe, overrides, stage="eval")
    folder, manifest = run.estimates["final"]
    found = profile(read_readings(folder), manifest.facts["max_turns"])
    return Result(name, run.summary["final"]["suite"]["score"], found)


def _cell(estimate: Estimate) -> str:
    """Unlike a run's own table, it shows what an estimate was even where it is withheld."""
    low, high = estimate.interval()
    interval = f"[{low:.2f}, {high:.2f}]" if estimate.is_covered else "(cannot tell)"
    return f"{estimate.value[0]:.2f} {interval}"


def _signs(found: Profile) -> dict[str, float]:
    good, bad, margin = (found.means[k][0] for k in ("agreement_good", "agreement_bad", "margin"))
    return {"same action, good less bad": good - bad, "likelihood margin": margin}


def checkpoint_table(results: Sequence[Result]) -> str:
    methods = results[0].profile.estimates
    header = [word for method in methods for word in (METHODS[method], "coverage")]
    rows = [["checkpoint", "measured", *header, *_signs(results[0].profile)]]
    for name, measured, found in results:
        cells = (x for e in found.estimates.values() for x in (_cell(e), f"{e.coverage:.0%}"))
        rows.append(
            [name, f"{measured:.2f}", *cells, *map("{:+.3f}".format, _signs(found).values())]
        )
    return markdown_table(rows)


def _spearman(pairs: Sequence[tuple[float, float]]) -> str:
    if len(pairs) < FEWEST_RANKED:
        return "-"
    # Rounded, so that checkpoints which act alike are tied.
    found = spearmanr([[round(value, 9) for value in pair] for pair in pairs]).statistic
    return "-" if math.isnan(found) else f"{found:.2f}"


def correlation_table(results: Sequence[Result]) -> str:
    rows = [["estimator", "Spearman", "covered", "Spearman, covered", "interval holds measured"]]
    for method in results[0].profile.estimates:
        pairs = [(result.measured, result.profile.estimates[method]) for result in results]
        covered = [(measured, found) for measured, found in pairs if found.is_covered]
        hits = sum(low <= real <= high for real, e in covered for low, high in [e.interval()])
        of_all, of_covered = (
            _spearman([(real, e.value[0]) for real, e in part]) for part in (pairs, covered)
        )
        counts = f"{len(covered)} of {len(pairs)}", f"{hits} of {len(covered)}"
        rows.append([METHODS[method], of_all, counts[0], of_covered, counts[1]])
    for sign in _signs(results[0].profile):
        ranked = [(result.measured, _signs(result.profile)[sign]) for result in results]
        rows.append([sign, _spearman(ranked), "", "", ""])
    return markdown_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recipe")
    parser.add_argument("logs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--along", type=Path, metavar="RUN")
    parser.add_argument("--at", type=float, nargs="+", default=[])
    parser.add_argument("--checkpoints", nargs="+", default=[])
    arguments = parser.parse_intermixed_args()
    if bool(arguments.along) != bool(arguments.at) or not (arguments.at or arguments.checkpoints):
        parser.error("give --along with --at, or --checkpoints")
    checkpoints = {
        f"at {at:g}": mix(arguments.along, at, arguments.out / "adapters" / f"{at:g}")
        for at in arguments.at
    } | {name: name for name in arguments.checkpoints}
    shared = [f"eval.heldout={arguments.logs}", "track.wandb=false", *arguments.overrides]
    results = []
    for name, checkpoint in checkpoints.items():
        out = arguments.out / "-".join(Path(name).parts).strip("/-").replace(" ", "-")
        overrides = [*shared, f"eval.checkpoint={checkpoint}", f"out={out}"]
        results.append(measure(name, arguments.recipe, overrides))
    print(checkpoint_table(results), correlation_table(results), sep="\n\n")


if __name__ == "__main__":
    main()
