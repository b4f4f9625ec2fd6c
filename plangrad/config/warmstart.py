"""The imitation of demonstrations, before RL."""

from typing import Annotated

from plangrad.config.base import (
    Condition,
    Count,
    Section,
    Seed,
    Trait,
    Weight,
    keys,
)
from plangrad.config.sources import Source


class WarmstartConfig(Section):
    demonstrations: Annotated[Source | None, Trait.SOURCE] = None
    """Queries with their actions, which the real tools replay; null skips the warm start."""
    limit: Count | None = None
    """Use only the first so many demonstrations."""
    epochs: Count = 3
    """Passes over the demonstrations."""
    learning_rate: Weight = 8e-4
    """Peak learning rate: reached after a tenth of the updates, and falling linearly to zero."""
    batch_size: Count = 1
    """Demonstrations for each update, in each process."""
    seed: Seed | None = None
    """Fix this so that runs with different seeds share one warm start; null is the run's seed."""


CONDITIONS = (
    Condition(
        "warmstart.demonstrations",
        bool,
        keys("warmstart", "limit epochs learning_rate batch_size seed"),
    ),
)
