"""The collecting of episodes."""

from typing import Annotated, Literal

from plangrad.config.base import (
    Condition,
    Count,
    Fraction,
    ImportPath,
    Positive,
    Section,
    Trait,
    keys,
)
from plangrad.config.endpoint import ModelSource


class CollectConfig(Section):
    tasks: Count | None = None
    """Tasks in each round, taken in file order from where the last round stopped; null is all."""
    group_size: Count = 8
    """Episodes for each task."""
    temperature: Positive = 0.75
    """Of sampling. At 1, a small model writes much junk, whose gradient drowns the signal."""
    revisit: Annotated[Fraction, Trait.INPUT] = 0.0
    """Share of a later round given to tasks whose rewards still varied in the round before."""
    planner: Literal["model", "random"] = "model"
    """`random` collects with no model, uniformly from an environment's valid actions."""
    action_weights: Annotated[ImportPath | None, Trait.CODE] = None
    """Your function of the messages and the valid actions, which says how likely each one is."""
    teacher: Annotated[ModelSource | None, Trait.MODEL] = None
    """Another model that plays the planner while collecting. Evaluation and export never use it."""


CONDITIONS = (
    Condition("collect.planner", lambda v: v == "model", keys("collect", "teacher temperature")),
    Condition("collect.planner", lambda v: v == "random", ("collect.action_weights",)),
    Condition("agent.pattern", lambda v: v == "react", ("collect.planner",)),
    Condition("rounds", lambda v: v != 1, ("collect.revisit",)),
    Condition("collect.tasks", bool, ("collect.revisit",)),
)
