"""From the names that `compare` is given to evaluations that can be compared."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from plangrad.checkpoints import Checkpoint, find_checkpoint
from plangrad.config import Config
from plangrad.config.loader import load_config
from plangrad.console import say
from plangrad.errors import UserError
from plangrad.eval.runs import Output, Run, is_run, output_at, run_around
from plangrad.eval.table import CHECKPOINTS, LOGS, SPLITS
from plangrad.pipelines.jobs.plan import starting_policy

EVALUATIONS = Path("runs/evaluations")
"""Checkpoints that have no stored evaluation get one here."""
KINDS = ("eval", "estimate")
SETS = ("heldout", "suite", LOGS)
"""In the order in which they are preferred: what was measured comes first."""


class Named(NamedTuple):
    name: str
    path: Path
    run: Run | None
    checkpoint: str | None = None
    """Which of the run's own it is, where it was named as one."""

    def weights(self) -> Checkpoint:
        if self.run and self.checkpoint == "base":
            return starting_policy(self.run.parsed_config())
        if self.run and self.checkpoint == "final" and self.run.config["eval"]["checkpoint"]:
            return find_checkpoint(self.run.config["eval"]["checkpoint"])
        place = "warmstart" if self.checkpoint == "warmstart" else ""
        return find_checkpoint(str(self.path.resolve() / place))

    def stored(self) -> dict[str, Output]:
        """Its evaluations and its estimate from logs, by set."""
        if (output := output_at(self.path)) and output.manifest.kind in KINDS:
            return {output.label[1]: output}
        if self.run is None:
            return {}
        if self.checkpoint is None:
            found = (self.run.evaluations_of(self.weights(), kind=kind) for kind in KINDS)
            return {split: output for by_set in found for split, output in by_set.items()}
        return _of_checkpoint(self.run, self.checkpoint)


def _of_checkpoint(run: Run, name: str) -> dict[str, Output]:
    by_set = run.evaluations | {LOGS: run.estimates}
    return {split: found[name] for split, found in by_set.items() if name in found}


def find_contenders(
    names: Sequence[str], split: str | None, k: int, config_name: str | None
) -> tuple[str, list[list[Output]]]:
    """The set on which to compare them, and for each name the outputs of its seeds on it."""
    if k < 1:
        raise UserError("-k is at least 1")
    sides = [[_planner(part) for part in _seeds(name)] for name in names]
    for name, side in zip(names, sides, strict=True):
        if len({(planner.path.resolve(), planner.checkpoint) for planner in side}) < len(side):
            raise UserError(f"{name} names one seed twice")
    planners = [planner for side in sides for planner in side]
    stored = {planner.name: {} if config_name else planner.stored() for planner in planners}
    for planner in planners:
        if not stored[planner.name]:
            config = load_config(config_name) if config_name else _config_for(planners)
            stored[planner.name] = _evaluate(planner, config, split)
    shared = [name for name in SETS if all(name in found for found in stored.values())]
    split = split or next(iter(shared), SPLITS[0])
    if split == LOGS and (k > 1 or len(planners) > len(names)):
        raise UserError("an estimate from logs is of one checkpoint: it has no seeds and no pass@k")
    _check(stored, split, k)
    return split, [[stored[planner.name][split] for planner in side] for side in sides]


def _seeds(name: str) -> list[str]:
    return [name] if Path(name).exists() else [part for part in name.split(",") if part] or [name]


def _planner(name: str) -> Named:
    place, _, checkpoint = name.rpartition(":")
    if Path(name).exists() or checkpoint not in CHECKPOINTS:
        place, checkpoint = name, ""
    path = Path(place).expanduser()
    if not place or not path.is_dir():
        raise UserError(f"{place}: no such folder")
    if is_run(path):
        return Named(name, path, Run(path), checkpoint or "final")
    if checkpoint:
        raise UserError(f"{path} is not a run, so it has no {checkpoint} checkpoint")
    return Named(name, path, run_around(path))


def _config_for(planners: Sequence[Named]) -> Config:
    for planner in planners:
        if planner.run:
            return planner.run.parsed_config()
    raise UserError("these checkpoints lie in no run: say how to evaluate them with --config")


def _evaluate(planner: Named, config: Config, split: str | None) -> dict[str, Output]:
    from plangrad.pipelines.run import run_stage

    weights = planner.weights()
    wanted = "heldout" if split == LOGS else split
    unwanted = {other: None for other in SPLITS if wanted not in (None, other)}
    settings = {"checkpoint": str(weights.adapter or weights.model), **unwanted}
    update = {
        "out": EVALUATIONS / weights.identity,
        "eval": config.eval.model_copy(update=settings),
        "track": config.track.model_copy(update={"wandb": False}),
    }
    say(f"{planner.name} has no stored evaluation: making one in {update['out']}")
    return _of_checkpoint(run_stage("eval", config.model_copy(update=update)), "final")


def _check(stored: dict[str, dict[str, Output]], split: str, k: int) -> None:
    first = next(iter(stored))
    for name, by_set in stored.items():
        if split not in by_set:
            lacks = "estimate from logs" if split == LOGS else f"evaluation on eval.{split}"
            hint = "; --set logs compares estimates" if LOGS in by_set else ""
            raise UserError(f"{name} has no {lacks}{hint}")
        folder, manifest = found = by_set[split]
        if not manifest.complete:
            raise UserError(f"{folder} is unfinished or met an outage: run `plangrad eval` again")
        manifest.verify(folder)
        for key, value in stored[first][split].suite.items():
            if found.suite[key] != value:
                cause = "the queries differ" if key == "tasks" else f"{key} differs"
                raise UserError(
                    f"{first} and {name} were evaluated on different suites ({cause}); "
                    "--config evaluates them on one"
                )
        if (samples := found.suite["eval.samples"] or 1) < k:
            raise UserError(f"pass@{k} needs eval.samples of {k} or more, and {name} has {samples}")
