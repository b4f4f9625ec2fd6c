"""summary.json, from the stored evaluation episodes and readings of logs."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from plangrad.console import say
from plangrad.eval.estimates import estimates_of
from plangrad.eval.runs import SUMMARY, UNCONSTRAINED, Output, output_at
from plangrad.eval.summary import Evaluation, evaluate_folder, summarise
from plangrad.eval.table import CHECKPOINTS, LOGS
from plangrad.files import write_json
from plangrad.pipelines.jobs.outputs import set_aside
from plangrad.pipelines.jobs.plan import Job

Scale = Sequence[tuple[float, float]]


def write_summary(jobs: Sequence[Job], out: Path, scale: Scale = ()) -> None:
    """`scale` is `eval.score_scale`."""
    evaluations: dict[str, dict[str, Evaluation]] = defaultdict(dict)
    estimates: dict[str, Output] = {}
    sources: dict[str, list[str]] = {"episodes": []}
    for job in jobs:
        if (output := output_at(job.folder)) and output.manifest.files:
            output.manifest.verify(job.folder)
            name, split = job.label
            if split == LOGS:
                estimates[name] = output
            else:
                evaluations[name][split] = evaluate_folder(job.folder)
            listed = sources.setdefault("readings" if split == LOGS else "episodes", [])
            listed.append(job.folder.relative_to(out).as_posix())
    free = evaluations.pop(UNCONSTRAINED, {})
    summary: dict[str, Any] = summarise(evaluations) | sources
    if free:
        summary[UNCONSTRAINED] = {split: found.figures() for split, found in free.items()}
    for name in (*CHECKPOINTS, UNCONSTRAINED) if scale else ():
        for figures in summary.get(name, {}).values():
            figures |= _normalised(figures, scale)
    if estimates:
        summary["estimates"] = estimates_of(estimates)
    path = out / SUMMARY
    if path.exists() and not _only_adds_to(path, sources):
        say(f"{path} was of another evaluation: moved to {set_aside(path, out)}")
    write_json(path, summary)


def _normalised(figures: Mapping[str, Any], scale: Scale) -> dict[str, Any]:
    """Beyond the scale's ends, its first and last lines go on."""
    from scipy.interpolate import make_interp_spline

    scaled = make_interp_spline(*zip(*scale, strict=True), k=1)
    score, *interval = scaled([figures["score"], *figures["score_interval"]]).tolist()
    return {"normalised_score": score, "normalised_interval": interval}


def _only_adds_to(path: Path, sources: Mapping[str, Sequence[str]]) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        earlier = json.loads(path.read_bytes())
        folders = {*earlier["episodes"], *earlier.get("readings", ())}
        return folders <= {folder for listed in sources.values() for folder in listed}
    return False
