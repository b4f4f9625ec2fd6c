"""What W&B gets of a finished job, beside its metrics: a table, and an artifact."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from plangrad.checkpoints import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from plangrad.eval.outlines import Place
from plangrad.eval.picking import Picked, pick_groups
from plangrad.eval.replay import gold_answer, replay
from plangrad.eval.summary import outcome, read_grades
from plangrad.manifest import MANIFEST, finished_manifest, read_manifest
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import Episode
from plangrad.store import read_all
from plangrad.tracking import Artifact, Tracker

KINDS = {
    "collect": "episodes",
    "score": "scores",
    "eval": "evaluation",
    "estimate": "estimate",
    "export": "export",
}
EPISODE_ROWS, RESULT_ROWS, LONGEST_CELL = 64, 1_000, 4_000


def track(tracker: Tracker, job: Job, name: str) -> None:
    manifest = read_manifest(job.folder)
    if not (manifest and manifest.complete):
        return
    files = [job.folder / MANIFEST]
    if job.stage == "select":
        files += [job.folder / "adapter" / file for file in (ADAPTER_CONFIG, ADAPTER_WEIGHTS)]
    inputs = [_artifact_name(other) for other in job.needs]
    facts = {"job": name, "inputs": inputs, **manifest.facts}
    tracker.artifact(Artifact(_artifact_name(job), _kind(job), files, inputs, facts))
    if job.stage == "score":
        groups = pick_groups(Place(name, job.needs[0].folder, job.folder), EPISODE_ROWS, 1)
        _log_table(tracker, "episodes", name, islice((p for g in groups for p in g), EPISODE_ROWS))
    elif job.stage == "eval":
        checkpoint, split = job.label
        _log_table(tracker, f"{split}_{checkpoint}", name, _evaluated(job.folder))


def _kind(job: Job) -> str:
    return KINDS.get(job.stage, "adapter")


def _artifact_name(job: Job) -> str:
    """From the output itself, so that a run which trains on it elsewhere gives the same name."""
    manifest = finished_manifest(job.folder)
    return f"{_kind(job)}-{manifest.fingerprint[:6]}{(manifest.content or '')[:6]}"


def _evaluated(folder: Path) -> Iterable[Picked]:
    grades = read_grades(folder)
    episodes = islice(read_all(folder, Episode), RESULT_ROWS)
    return (Picked(episode, outcome(episode, grades)) for episode in episodes)


def _log_table(tracker: Tracker, table: str, place: str, episodes: Iterable[Picked]) -> None:
    rows = [
        {
            "id": picked.episode.id,
            "family": picked.episode.task.family,
            "query": picked.episode.query[:LONGEST_CELL],
            "gold": gold_answer(picked),
            "answer": picked.episode.answer[:LONGEST_CELL],
            "correct": picked.correct,
            "return": picked.score.total if picked.score else None,
            "turns": len(picked.episode.steps),
            "replay": replay(place, picked, None)[:LONGEST_CELL],
        }
        for picked in episodes
    ]
    tracker.table(table, rows)
