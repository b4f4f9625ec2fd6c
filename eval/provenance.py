"""How a run made some weights, for their model card. Only what really shaped them is named."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from plangrad.checkpoints import ADAPTER_WEIGHTS
from plangrad.config.base import is_built_in
from plangrad.console import counted
from plangrad.eval.picking import count_episodes
from plangrad.eval.runs import Collection, Output, Run, public_name
from plangrad.files import file_digest
from plangrad.records import Score
from plangrad.sharing import shareable
from plangrad.store import read_all

Row = tuple[str, str]
COSTS = {
    "step_quality": "less at most {step_quality} for poor steps",
    "efficiency": "less at most {efficiency} for tool turns",
    "overrun": "less at most {overrun} for turns after there was enough",
    "escalation": "less {escalation} for a needless escalation",
}


class Stage(NamedTuple):
    output: Output
    updates: int
    """Of the stage's updates, those that the weights hold."""


def training_rows(run: Run, adapter: Path) -> list[Row]:
    """Labels and their text. There are none if the run did not make these weights."""
    stages = _stages(run, file_digest(adapter / ADAPTER_WEIGHTS))
    if not stages:
        return []
    rows = []
    if start := stages[0].output.manifest.config["model"]["adapter"]:
        rows.append(("started from", f"the adapter {source_name(start)}"))
    learning = [stage for stage in stages if stage.updates]
    for output, updates in (s for s in learning if s.output.manifest.kind == "warmstart"):
        lessons = source_name(output.manifest.config["warmstart"]["demonstrations"])
        rows.append(("warm start", f"imitation of {lessons}, {counted(updates, 'update')}"))
    if rounds := [stage for stage in learning if stage.output.manifest.kind == "train"]:
        rows += _reinforcement_rows(run, rounds)
    return rows if learning else [*rows, ("training", "none: the run made no update")]


def source_name(value: Any) -> str:
    """A data source as code: by its Hub name, or else by the last part of its path."""
    given = value if isinstance(value, dict) else {"path": value}
    path = Path(given["path"] or "")
    in_pack = is_built_in(path) and path.suffix  # Format version 1 has its installed path.
    name = given.get("hub") or (f"almanac:{path.stem}" if in_pack else path.name)
    words = _code(" ".join(filter(None, (name, given.get("subset"), given.get("split")))))
    if families := given.get("families"):
        words += f", only {', '.join(map(_code, families))}"
    part = given.get("part")
    return f"{words} (part {part[0]:g} to {part[1]:g})" if part else words


def _stages(run: Run, weights: str) -> list[Stage]:
    """Up to the one that made these weights, which may be a snapshot from part of the way."""
    stages = []
    for output in run.of_kind("warmstart", "train"):
        files, facts = output.manifest.files, output.manifest.facts
        places = [Path(name).parent for name, sha in files.items() if sha == weights]
        snapshots = [int(place.name) for place in places if place.parent.name == "snapshots"]
        stages.append(Stage(output, min(snapshots, default=facts.get("updates", 0))))
        if places:
            return stages
    return []


def _reinforcement_rows(run: Run, rounds: Sequence[Stage]) -> Iterator[Row]:
    config = rounds[-1].output.manifest.config
    updates = counted(sum(stage.updates for stage in rounds), "update")
    algorithm = config["train"]["algorithm"].upper()
    yield "algorithm", f"{algorithm}, {counted(len(rounds), 'round')}, {updates}"
    for output, kept in rounds:
        facts, name = output.manifest.facts, output.folder.parent.name
        if kept < facts["updates"]:
            yield name, f"the checkpoint after update {kept} of {facts['updates']}"
        if facts.get("stopped"):
            yield name, f"stopped early: {facts['stopped']}"
    yield "seed", str(config["seed"])
    used = [c for c in run.collections if c.scores and any(r.built_on(c.scores) for r, _ in rounds)]
    if used:
        yield "data", _data(used, config)
        yield from _reward_rows([c.scores for c in used if c.scores])


def _data(used: Sequence[Collection], config: dict[str, Any]) -> str:
    folders = [collection.episodes for collection in used if collection.episodes]
    count = f"{sum(map(count_episodes, folders)):,}" if len(folders) == len(used) else "stored"
    stored, origins = config["train"]["episodes"], []
    # Stored episodes take the place of the first round's collection.
    if stored and any(collection.name.startswith("round-1/") for collection in used):
        origins.append(f"from {', '.join(map(source_name, stored))}")
    if any("/" not in collection.name for collection in used):
        tasks = config["tasks"]["train"]
        origins.append(f"on the tasks of {source_name(tasks)}" if tasks else "that the run played")
        if teacher := config["collect"]["teacher"]:
            origins.append(f"with {_model_name(teacher)} as teacher")
    environment = config.get("env", {})
    if name := environment.get("factory") or environment.get("gymnasium"):
        origins.append(f"in the environment {_code(shareable(name))}")
    return f"{count} episodes {', '.join(origins)}".rstrip()


def _reward_rows(scored: Sequence[Output]) -> Iterator[Row]:
    """A weight that cost no episode anything is left out, as is a judge that was never asked."""
    settings = scored[-1].manifest.config["score"]
    used: set[str | None] = set()
    for score in (score for output in scored for score in read_all(output.folder, Score)):
        used.update(part for part in (*COSTS, "custom") if getattr(score, part, None))
        used.add(score.graded_by)
        used.update(f"{step.source} steps" for step in score.steps)
    if "efficiency" in used:  # A score holds both costs of turns as one.
        used.add("overrun")
    terms = []
    if settings["outcome"] and not used.isdisjoint(("rules", "judge", "grader")):
        terms.append(f"{settings['outcome']} for a right outcome")
    if settings["outcome"] and "log" in used:
        terms.append(f"{settings['outcome']} times the outcome that its log or environment gave")
    terms += [text.format(**settings) for p, text in COSTS.items() if p in used and settings.get(p)]
    if "custom" in used:
        terms.append(f"plus {_code(shareable(settings['custom']))}")
    yield "reward", ", ".join(terms)
    if settings.get("grader"):
        yield "grader", _code(shareable(settings["grader"]))
    if "judge steps" in used and (settings["step_quality"] or settings.get("overrun")):
        yield "judge of steps", _model_name(settings["judge"])
    if "reranker steps" in used and settings["step_quality"]:
        yield "judge of retrieved text", _model_name(settings["reranker"])
    if "judge" in used:
        yield "judge of answers", _model_name(settings["judge"])


def _model_name(model: Any) -> str:
    """An endpoint by its model alone: its address may be private."""
    return _code(public_name(model["model"] if isinstance(model, dict) else model))


def _code(text: str) -> str:
    return "`" + " ".join(re.sub(r"[`|]", " ", text).split()) + "`"
