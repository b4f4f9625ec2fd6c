"""What the logs that a planner learns from told their agent."""

from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.data.logs.briefings import usual_briefing
from plangrad.eval.runs import run_around
from plangrad.pipelines.jobs.plan import collections_in
from plangrad.records import Briefing
from plangrad.rollout.portable import AGENT_FILE, read_export


def training_briefing(config: Config) -> Briefing | None:
    if config.agent.program and not config.train.episodes:
        return usual_briefing([config.out / "round-1" / "episodes"])
    return usual_briefing(
        job.folder for source in config.train.episodes for job in collections_in(source)
    )


def checkpoint_briefing(checkpoint: Checkpoint) -> Briefing | None:
    """Of weights that lie in another export or another run."""
    if checkpoint.adapter is None:
        return None
    if (checkpoint.adapter.parent / AGENT_FILE).is_file():
        return read_export(checkpoint.adapter.parent).briefing
    run = run_around(checkpoint.adapter)
    borrowed = [found.episodes for found in run.collections if found.episodes] if run else []
    return usual_briefing(borrowed)
