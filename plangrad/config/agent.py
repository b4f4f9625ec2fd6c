"""The agent around the planner, and the collecting of its episodes."""

from typing import Annotated

from pydantic import Field

from plangrad.config.base import Condition, Count, Fraction, Positive, Role, Section, Weight, unset


class AgentConfig(Section):
    instructions: Annotated[str, Role.TEXT] = "Answer the question with tools, one a turn."
    """The start of the system prompt. The tool list and the reply format follow it."""
    max_turns: Count = 10
    """Turns before an answer is forced."""
    memory_turns: Count = 5
    """How many of the latest turns a prompt shows."""
    patience: Count = 3
    """The verifier forces an answer after this many useless turns in a row."""
    max_new_tokens: Count = 128
    """Limit on one reply of the planner or the generator."""
    answer_template: Annotated[str, Field(pattern=r"\{answer\}"), Role.TEXT] = "{answer}"
    """The template generator's text. It is what gets graded, so keep it to one short sentence."""
    generator_model: Annotated[str | None, Role.MODEL] = None
    """A frozen causal LM that writes the answer from memory, in place of the template."""
    concurrency: Annotated[Count, Role.TUNING] = 256
    """Episodes in flight at once, in each process."""


class CollectConfig(Section):
    tasks: Count | None = None
    """Tasks in each round, taken in file order from where the last round stopped; null is all."""
    group_size: Count = 8
    """Episodes for each task."""
    temperature: Positive = 1.0
    """Sampling temperature."""
    revisit: Annotated[Fraction, Role.INPUT] = 0.0
    """Share of a later round given to tasks whose rewards still varied in the round before."""


class ControllerConfig(Section):
    samples: Count = 1
    """Actions to choose among on each turn of the final evaluation and of `solve`; 1 is off."""
    temperature: Positive = 1.0
    """Of all the candidates but the first, which is the greedy one."""
    value_weight: Weight = 1.0
    """Of the critic's action value. At 0 the checkpoint needs no critic."""
    heuristic_weight: Weight = 0.5
    """Of the rules' score for an action, from -0.5 to 0."""


CONDITIONS = (
    Condition("agent.generator_model", unset, ("agent.answer_template",)),
    Condition("rounds", lambda v: v != 1, ("collect.revisit",)),
    Condition("collect.tasks", bool, ("collect.revisit",)),
)
