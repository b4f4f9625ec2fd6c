"""The tasks to learn from."""

from pathlib import Path
from typing import Annotated

from plangrad.config.base import Section, Trait, UserPath
from plangrad.config.sources import Source


class TasksConfig(Section):
    train: Annotated[Source, Trait.SOURCE] = Path("almanac:train")
    """The tasks to collect episodes on."""
    dev: Annotated[Source | None, Trait.SOURCE] = None
    """The tasks on which the final checkpoint is picked; null takes the last checkpoint."""
    folder: Annotated[UserPath | None, Trait.INPUT] = None
    """A local copy of the config's Hub data set; if it names none, where its data paths start."""
