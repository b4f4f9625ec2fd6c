"""What becomes of a trained planner: evaluation, export and tracking."""

from pathlib import Path
from typing import Annotated, Literal

from plangrad.config.base import (
    Condition,
    Count,
    Role,
    Section,
)
from plangrad.config.sources import Source


class EvalConfig(Section):
    suite: Annotated[Source | None, Role.SOURCE] = Path("almanac:suite")
    """The fixed queries to report on."""
    heldout: Annotated[Source | None, Role.SOURCE] = Path("almanac:heldout")
    """A larger set, for narrower intervals."""
    limit: Count | None = None
    """Use only the first so many tasks of each set."""
    checkpoint: str | None = None
    """Evaluate this adapter, export, run or model alone, in place of the run's own."""
    candidates: Count = 3
    """How many of the latest checkpoints are tried on `tasks.dev`."""


class ExportConfig(Section):
    checkpoint: str | None = None
    """Export this adapter, export or run, in place of the run's final checkpoint."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """Of the merged model. The export fails if rounding would drown the adapter's effect."""


class TrackConfig(Section):
    wandb: bool = True
    """Log to W&B as well as to `metrics.jsonl`."""
    project: Annotated[str, Role.TEXT] = "plangrad"
    """The W&B project."""


CONDITIONS = (
    Condition("tasks.dev", bool, ("eval.candidates",)),
    Condition("track.wandb", bool, ("track.project",)),
)
