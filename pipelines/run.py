"""Runs the jobs of one stage, or of all of them, skipping those that are finished."""

import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from plangrad import processes
from plangrad.config import Config
from plangrad.console import counted, say
from plangrad.errors import UserError
from plangrad.eval.runs import Run
from plangrad.manifest import finished_manifest
from plangrad.pipelines.commands.cli import launch
from plangrad.pipelines.jobs import outputs, rescore
from plangrad.pipelines.jobs.activity import announced, record_command
from plangrad.pipelines.jobs.outages import is_widespread
from plangrad.pipelines.jobs.plan import Job, plan
from plangrad.pipelines.jobs.preflight import check_inputs
from plangrad.tracking import Tracker

if TYPE_CHECKING:
    from plangrad.pipelines.jobs.context import Context

STAGES = ("run", "warmstart", "collect", "score", "train", "eval", "export")
LEARN = "learn"
"""Every job up to the final checkpoint, so that a sweep's trials meet no test set."""
MODULES = {"select": "jobs.selection", "estimate": "jobs.estimation"}
"""The jobs that have no command of their own."""
HEADLINES: dict[str, Callable[[dict[str, Any]], str]] = {
    "warmstart": lambda f: ", ".join(counted(f[f"{n}s"], n) for n in ("example", "update")),
    "collect": lambda f: f"{counted(f['episodes'], 'episode')} of {counted(f['tasks'], 'task')}",
    "score": lambda f: f"reward {f['reward']:.2f}, accuracy {f['accuracy']:.0%}",
    "train": lambda f: counted(f["updates"], "update"),
    "select": lambda f: f"the final checkpoint is {f['chosen']}",
    "eval": lambda f: f"{f['correct']} of {f['total']} correct",
    "estimate": lambda f: f"read {counted(f['episodes'], 'logged episode')}",
    "export": lambda _: "adapter and merged model reload as trained",
}


def with_inputs(jobs: Sequence[Job], wanted: Sequence[Job]) -> list[Job]:
    """`wanted`, and all of `jobs` that they build on, in order."""
    found = set(wanted)
    for job in reversed(jobs):
        if job in found:
            found.update(job.needs)
    return [job for job in jobs if job in found]


def jobs_for(command: str, config: Config) -> tuple[list[Job], list[Job]]:
    """The jobs that a command asks for; and those with all that they build on."""
    jobs = plan(config)
    wanted = [job for job in jobs if command in ("run", job.command)]
    if command == LEARN:
        wanted = [job for job in jobs if job.command not in ("eval", "export")]
    if not wanted:
        cause = {
            "warmstart": "warmstart.demonstrations is not set",
            "collect": "train.episodes takes the place of a collection",
            "eval": "neither eval.suite nor eval.heldout is set",
        }
        raise UserError(f"nothing to do: {cause[command]}")
    involved = with_inputs(jobs, wanted)
    return [job for job in involved if job in wanted or job.stage == "select"], involved


def run_stage(command: str, config: Config, *, redo: bool = False) -> Run:
    """`command` is one of `STAGES`, or `LEARN`."""
    wanted, involved = jobs_for(command, config)
    warnings = check_inputs(config, wanted)
    with outputs.exclusive(config.out), _Runner(config, redo) as runner:
        if redo:
            processes.on_main(lambda: outputs.clear_all_stale(config))
        elif command == "score":
            involved = rescore.make_way(involved, config)
            wanted = [job for job in wanted if job in involved]
        processes.on_main(lambda: outputs.clear_stale(involved, config.out, redo))
        processes.on_main(lambda: record_command(command, config))
        for warning in warnings:
            say(warning)
        waiting = [job for job in involved if not runner.finish(job, may_run=job in wanted)]
        _explain_waiting(wanted, waiting)
        processes.on_main(lambda: _conclude(command, config, wanted, runner.unfinished))
        if runner.errors:
            message = f"an outage ended {counted(runner.errors, 'evaluation episode')}"
            if runner.unfinished:
                raise UserError(f"{message}: run again to retry them")
            say(f"{message}. They count as errors, and not as wrong; a rerun tries them again")
    return Run(config.out)


def _conclude(command: str, config: Config, jobs: Sequence[Job], unfinished: bool) -> None:
    """What is made from finished jobs, and is no job itself. Each part has slow imports."""
    if evaluations := [job for job in jobs if job.command == "eval"]:
        from plangrad.pipelines.jobs.results import write_summary

        write_summary(evaluations, config.out, config.eval.score_scale)
    if command == "run":
        from plangrad.pipelines.analysis.inspection import write_report

        write_report(Run(config.out))
    for job in jobs:
        if job.stage == "export" and not unfinished:  # A card is written once, with its results.
            from plangrad.pipelines.jobs.shipping import ship

            ship(config, job)


def _explain_waiting(wanted: Sequence[Job], waiting: Sequence[Job]) -> None:
    blocked = [job for job in wanted if job in waiting]
    if blocked:
        first = waiting[0]
        message = f"{blocked[0].folder} needs {first.folder}: run `plangrad {first.stage}` first"
        if len(blocked) == len(wanted):
            raise UserError(message)
        say(message)


def _is_done(job: Job, *, may_run: bool) -> bool:
    """A finished evaluation is taken up again for the episodes that met an outage."""
    if outputs.state(job) != "done":
        return False
    return not (may_run and finished_manifest(job.folder).facts.get("errors"))


class _Runner:
    def __init__(self, config: Config, redo: bool) -> None:
        self._config = config
        self._redo = redo
        self._tracker = Tracker(config)
        self._context: Context | None = None
        self.errors = 0
        self.unfinished = False
        """So many episodes of an evaluation met an outage that its figure means nothing."""

    def finish(self, job: Job, *, may_run: bool) -> bool:
        """Get a job finished, by the cheapest means. False if it has to wait."""
        config, name = self._config, job.folder.relative_to(self._config.out).as_posix()
        # Again, because an input may have just been made anew.
        processes.on_main(lambda: outputs.clear_stale([job], config.out, self._redo))
        if processes.on_main(lambda: _is_done(job, may_run=may_run)):
            if may_run:
                processes.on_main(partial(self._verify, [job]))
                say(f"{name}: already done")
        elif twin := processes.on_main(lambda: outputs.find_twin(job, config)):
            processes.on_main(lambda: outputs.copy_twin(twin, job, config))
            say(f"{name}: copied from {twin}")
            if job.stage == "score":
                processes.on_main(lambda: rescore.carry_audit(twin, config.out))
        elif may_run and all(outputs.state(other) == "done" for other in job.needs):
            with announced(config.out, name):
                facts = self._execute(job)
            say(f"{name}: {headline(job.stage, facts)} ({facts['seconds']:.0f} s)")
            if self._tracker.uses_wandb:
                from plangrad.pipelines.jobs.lineage import track

                track(self._tracker, job, name)
        else:
            return False
        scratch = outputs.scratch_folder(config.out, job)
        processes.on_main(lambda: shutil.rmtree(scratch, ignore_errors=True))
        return True

    def _execute(self, job: Job) -> dict[str, Any]:
        if job.stage != "score":  # Stored ratings are weighed anew with no model, and no torch.
            from plangrad.lm.runtime import set_up_libraries

            set_up_libraries()
        if self._context is None:
            from plangrad.pipelines.jobs.context import Context

            self._context = Context(self._config, self._tracker)
        episodes = [other for scores in job.inputs("score") for other in scores.needs]
        processes.on_main(partial(self._verify, [*job.needs, *episodes]))
        manifest = processes.on_main(lambda: outputs.begin(job, self._config))
        started, processor = time.monotonic(), time.process_time()
        stage = import_module(f"plangrad.pipelines.{MODULES.get(job.stage, job.stage)}")
        facts: dict[str, Any] = stage.execute(self._context, job)
        facts["seconds"] = round(time.monotonic() - started, 1)
        facts["processor_seconds"] = round(time.process_time() - processor, 1)
        if job.stage in ("train", "select", "export"):
            self._context.record_training(job, learned=bool(facts.get("updates")))
        errors = facts.get("errors", 0)
        complete = not is_widespread(errors, facts.get("episodes", 0))
        self.errors += errors
        self.unfinished |= not complete
        processes.on_main(lambda: manifest.seal(job.folder, facts, complete=complete))
        return facts

    @staticmethod
    def _verify(jobs: Sequence[Job]) -> None:
        for job in jobs:
            finished_manifest(job.folder).verify(job.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._context:
            self._context.close()
        self._tracker.close(failed=failure is not None)


def headline(stage: str, facts: dict[str, Any]) -> str:
    try:
        return HEADLINES[stage](facts)
    except (KeyError, TypeError):
        return "done"


if __name__ == "__main__":
    launch("run")
