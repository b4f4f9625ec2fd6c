"""Trains a sweep's trials, sharing all that they have in common, and ranks them on dev tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.console import say
from plangrad.eval.comparison import Contender, compare
from plangrad.eval.runs import Run, is_run
from plangrad.eval.summary import evaluate_folder
from plangrad.manifest import FORMAT_VERSION
from plangrad.pipelines.analysis.trials import Sweep
from plangrad.pipelines.jobs.plan import plan
from plangrad.pipelines.run import LEARN, run_stage

START = "before RL"
OF_A_COMPARISON = ("measure", "difference", "interval", "verdict")


def run_sweep(sweep: Sweep, *, redo: bool = False) -> dict[str, Any]:
    contenders, runs = [], []
    for number, (settings, config) in enumerate(sweep.trials, 1):
        say(f"trial {number} of {len(sweep.trials)}: {' '.join(settings)}")
        others = [sweep.base, *sorted(set(sweep.folder.glob("*")) - {config.out})]
        shared = config.model_copy(update={"reuse": (*config.reuse, *filter(is_run, others))})
        runs.append(run_stage(LEARN, shared, redo=redo))
        final = Checkpoint(config.model.name, config.out / "final" / "adapter")
        contenders.append(_on_dev(" ".join(settings), final, config, sweep, config.out / "dev"))
    return _ranked(sweep, contenders, _start(sweep)) | {"collections": _collections(runs)}


def _start(sweep: Sweep) -> Contender | None:
    """The policy that RL began from, if all trials began from the same."""
    starts = [
        next(job.policy for job in plan(trial.config) if job.stage == "train")
        for trial in sweep.trials
    ]
    if len({start.identity for start in starts}) > 1:
        return None
    return _on_dev(START, starts[0], sweep.trials[0].config, sweep, sweep.folder / "start")


def _on_dev(name: str, weights: Checkpoint, config: Config, sweep: Sweep, out: Path) -> Contender:
    """In a folder apart, so that a trial's own summary never shows dev tasks as its suite."""
    chosen = {"checkpoint": str(weights.adapter or weights.model), "suite": sweep.dev}
    changes = {
        "out": out,
        "eval": config.eval.model_copy(update=chosen | {"heldout": None}),
        "score": sweep.trials[0].config.score,  # One judge grades all, where there is no gold.
        "track": config.track.model_copy(update={"wandb": False}),
    }
    if name == START:  # It has no critic for a controller to ask.
        changes["controller"] = Config().controller
    evaluated = run_stage("eval", config.model_copy(update=changes))
    return Contender(name, [evaluate_folder(evaluated.evaluations["suite"]["final"].folder)])


def _ranked(sweep: Sweep, trials: Sequence[Contender], start: Contender | None) -> dict[str, Any]:
    """A tie goes to the trial that was named first."""
    everyone = [*trials, *filter(None, [start])]
    scores = {planner["name"]: planner["score"] for planner in compare(everyone)["planners"]}
    order = sorted(trials, key=lambda contender: -scores[contender.name])
    result = compare([*order, *everyone[len(trials) :]])
    places = {" ".join(trial.settings): trial for trial in sweep.trials}
    rows = []
    for planner, pair in zip(result["planners"], [None, *result["comparisons"]], strict=True):
        trial = places.get(planner["name"])
        against = pair and {key: pair[key] for key in OF_A_COMPARISON}
        where = {"settings": trial.settings, "out": str(trial.config.out)} if trial else {}
        rows.append(planner | where | {"against_best": against})
    figures = {key: result[key] for key in ("measure", "queries")}
    return {"format_version": FORMAT_VERSION, **figures, "trials": rows}


def _collections(runs: Sequence[Run]) -> int:
    """How many distinct ones the trials made between them."""
    return len({o.manifest.fingerprint for run in runs for o in run.of_kind("collect")})
