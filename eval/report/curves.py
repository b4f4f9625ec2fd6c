"""Which curves a run has to show."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from plangrad.eval.report.charts import line_chart, moving_mean
from plangrad.eval.runs import Run
from plangrad.eval.table import has_scores

SMOOTHED_UPDATES = 10
STAGES = {"warmstart": "warm start", "final": "training"}


def charts(run: Run, figures: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """`figures` are each checkpoint's, on one set."""
    # The manifests also have the rounds that were copied from another run, and never logged.
    scored = [output.manifest.facts for output in run.of_kind("score")]
    first_rounds = sum(output.folder.parent.name == "round-1" for output in run.of_kind("score"))
    across = "collection" if first_rounds > 1 else "round"

    def by_round(key: str) -> dict[int, float]:
        return {n: facts[key] for n, facts in enumerate(scored, 1) if facts.get(key) is not None}

    curves = run.curves()
    if len(scored) > 1:
        found = [
            line_chart("Accuracy while collecting", across, by_round("accuracy"), ".0%"),
            line_chart("Reward", across, by_round("reward"), ".2f"),
        ]
    else:  # One collection is one point, and no curve.
        gain = moving_mean(curves["train/reward_gain"], SMOOTHED_UPDATES)
        found = [
            _by_checkpoint(figures),
            line_chart("Estimated reward gain", "update", gain, "z.2f"),
        ]
    found.append(
        line_chart("KL to the reference", "update", curves["train/kl"], ".2g")
        or line_chart("Loss", "update", curves["train/loss"], ".2g")
    )
    return [chart for chart in found if chart]


def _by_checkpoint(figures: Mapping[str, Mapping[str, Any]]) -> dict[str, Any] | None:
    """Each stage is credited with its own gain."""
    measure = "score" if has_scores(figures.values()) else "accuracy"
    values = {name: found[measure] for name, found in figures.items() if found["total"]}
    title, style = ("Mean score", ".3g") if measure == "score" else ("Accuracy", ".0%")
    chart = line_chart(title, "checkpoint", dict(enumerate(values.values())), style, list(values))
    if chart is None or len(values) < 2:
        return None
    gains = [
        f"{STAGES[name]} {now - then:+.3g}"
        if measure == "score"
        else f"{STAGES[name]} {100 * (now - then):+z.1f}"
        for (_, then), (name, now) in pairwise(values.items())
    ]
    points = chart["line"].split()
    lead_in = 1 if "warmstart" in list(values)[1:] else 0
    lines = {"lead_in": " ".join(points[: 2 * lead_in]), "line": " ".join(points[lead_in:])}
    return chart | lines | {"range": ", ".join(gains)}
