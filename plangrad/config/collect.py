"""The collecting of episodes."""

from typing import Annotated, Literal

from pydantic import Field

from plangrad.config.base import (
    Condition,
    Count,
    Fraction,
    ImportPath,
    Positive,
    Section,
    Trait,
    keys,
    unset,
)
from plangrad.config.endpoint import ModelSource
from plangrad.config.env import KINDS


class CollectConfig(Section):
    tasks: Count | None = None
    """Tasks in each round, taken in file order from where the last round stopped; null is all."""
    group_size: Count = 8
    """Episodes for each task."""
    extra_episodes: Annotated[int, Field(ge=0)] = 0
    """Further episodes for each task on which all were wrong. They run their prompts again."""
    stop_at_error: bool = False
    """End an episode at its first failed call or unreadable reply. Evaluation always goes on."""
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
    Condition("agent.program", unset, ("collect.stop_at_error",)),
    # Where an environment charges for steps, an error would be the cheapest way out.
    *(Condition(f"env.{kind}", unset, ("collect.stop_at_error",)) for kind in KINDS),
    Condition("rounds", lambda v: v != 1, ("collect.revisit",)),
    Condition("collect.tasks", bool, ("collect.revisit",)),
)
