"""Draws a run's learning curve: python scripts/plot_curve.py RUN docs/curve.svg"""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def main(run: Path, target: Path) -> None:
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rounds = {row["collect/step"] - 1: row for row in rows if "collect/step" in row}
    summary = json.loads((run / "summary.json").read_text())
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for key, label in (("accuracy", "accuracy"), ("reward", "reward")):
        values = [row[f"collect/{key}"] for row in rounds.values()]
        axes.plot(list(rounds), values, marker=".", label=f"{label} on training tasks, sampled")
    ends = [summary[name]["heldout"] for name in ("warmstart", "final")]
    below = [end["accuracy"] - end["interval"][0] for end in ends]
    above = [end["interval"][1] - end["accuracy"] for end in ends]
    axes.errorbar(
        [0, len(rounds)],
        [end["accuracy"] for end in ends],
        yerr=[below, above],
        fmt="ko",
        capsize=3,
        label="held-out accuracy, greedy, with 95% interval",
    )
    axes.set(xlabel="rounds of RL after the warm start", ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right", fontsize="small")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "plangrad"}):
        figure.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
