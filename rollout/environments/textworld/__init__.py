"""Four games of TextWorldExpress, each with a tool. See docs/benchmarks.md."""

from plangrad.rollout.environments.textworld.game import TextWorld

__all__ = ["TextWorld"]
