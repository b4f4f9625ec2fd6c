"""The judge, and the weights of the reward."""

from typing import Annotated

from plangrad.config.base import Condition, Role, Section, Weight
from plangrad.config.endpoint import ModelSource


class ScoreConfig(Section):
    judge: Annotated[ModelSource | None, Role.MODEL] = "google/flan-t5-base"
    """A frozen causal or encoder-decoder model that rates steps; null leaves them unscored."""
    outcome: Weight = 1.0
    """Reward for a right answer, or for escalating an unanswerable task."""
    step_quality: Weight = 0.2
    """The most that poor steps can cost."""
    efficiency: Weight = 0.05
    """The most that tool turns can cost."""
    escalation: Weight = 0.3
    """The cost of escalating a task that has an answer."""


CONDITIONS: tuple[Condition, ...] = ()
