"""What becomes of a trained planner: evaluation, export and tracking."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from plangrad.config.base import Condition, Count, Positive, Section, Trait
from plangrad.config.sources import Source

HubName = Annotated[str, Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")]


def _rising(points: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if len(points) == 1 or any(a[0] >= b[0] or a[1] >= b[1] for a, b in pairwise(points)):
        raise ValueError("should be two or more pairs, which rise in both numbers")
    return points


class EvalConfig(Section):
    suite: Annotated[Source | None, Trait.SOURCE] = Path("almanac:suite")
    """The fixed queries to report on. With tasks of your own, the default is null."""
    heldout: Annotated[Source | None, Trait.SOURCE] = Path("almanac:heldout")
    """A larger set, or logs. Your own `tasks.train` or `train.episodes` give a part by default."""
    limit: Count | None = None
    """Use only the first so many tasks of each set."""
    samples: Count = 1
    """Episodes for each task. With 1 it is greedy; with more they are sampled, for pass@k."""
    temperature: Positive = 1.0
    """Of sampled evaluations."""
    score_scale: Annotated[tuple[tuple[float, float], ...], AfterValidator(_rising)] = ()
    """Pairs of a mean outcome and its score on a published scale, which is linear between them."""
    checkpoint: str | None = None
    """Evaluate this adapter, export, run or model alone, in place of the run's own."""
    candidates: Count = 3
    """How many of the latest checkpoints are tried on `tasks.dev`."""


class ExportConfig(Section):
    checkpoint: str | None = None
    """Export this adapter, export or run, in place of the run's final checkpoint."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """Of the merged model. The export fails if rounding would drown the adapter's effect."""
    push: Annotated[HubName | None, Trait.TUNING] = None
    """Upload the merged model to this Hub repository, and the adapter to `NAME-adapter`."""


class TrackConfig(Section):
    wandb: bool = True
    """Log to W&B as well as to `metrics.jsonl`."""
    project: Annotated[str, Trait.TEXT] = "plangrad"
    """The W&B project."""


CONDITIONS = (
    Condition("tasks.dev", bool, ("eval.candidates",)),
    Condition("eval.samples", lambda samples: samples != 1, ("eval.temperature",)),
    Condition("eval.samples", lambda samples: samples == 1, ("controller.samples",)),
    Condition("track.wandb", bool, ("track.project",)),
)
