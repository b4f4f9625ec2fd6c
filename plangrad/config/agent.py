"""The agent around the planner."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from plangrad.config.base import (
    Condition,
    Count,
    ImportPath,
    Positive,
    Section,
    Trait,
    Weight,
    keys,
    unset,
)
from plangrad.config.endpoint import Endpoint, ModelSource
from plangrad.errors import UserError

PatternName = Literal[
    "react",
    "router",
    "plan_execute",
    "supervisor",
    "reflect",
    "reflect+router",
    "reflect+plan_execute",
    "reflect+supervisor",
]
SpecialistName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
CountFromZero = Annotated[int, Field(ge=0, strict=True)]


class Specialist(Section):
    tools: Annotated[tuple[str, ...], Field(min_length=1)]
    description: str | None = None
    """How the supervisor's prompt lists it; null names its tools."""
    instructions: str | None = None
    """The start of its system prompt; null is `agent.instructions`."""


def _an_endpoint(source: str | Endpoint) -> str | Endpoint:
    if isinstance(source, str):
        raise ValueError("should be like {url: http://localhost:8000/v1, model: NAME}")
    return source


Served = Annotated[ModelSource, AfterValidator(_an_endpoint)]


class AgentConfig(Section):
    program: Annotated[ImportPath | None, Trait.CODE] = None
    """Your own agent in place of our loop, as `module:function`. It gets a query and a base URL."""
    program_timeout_s: Annotated[Positive, Trait.TUNING] = 300.0
    """A program that goes so long without calling the model is hung: an outage of that episode."""
    pattern: PatternName = "react"
    """How the agent is put together. `reflect` wraps `react`, or the pattern after the `+`."""
    instructions: Annotated[str, Trait.TEXT] = "Answer the question with tools, one a turn."
    """The start of the system prompt. The tool list and the reply format follow it."""
    action_format: Literal["line", "json", "native"] = "line"
    """How the planner writes an action. `native` is the model's own way to call tools."""
    thinking: bool = False
    """Let a reasoning model think before each reply. Its thoughts are trained on with the reply."""
    reply_rules: Annotated[str | None, Trait.TEXT] = None
    """The end of the system prompt, after the tool list; null describes the action format."""
    max_calls: Count = 1
    """Tool calls in one turn."""
    constrained: bool = False
    """Sample only replies that parse, and that fit a tool's schema or are valid actions."""
    max_turns: Count = 10
    """Turns of one loop before an answer is forced."""
    memory_turns: CountFromZero = 5
    """How many of the latest turns a prompt shows; 0 shows the query and the latest result."""
    patience: Count = 3
    """The verifier forces an answer after this many useless turns in a row."""
    argument_retries: CountFromZero = 3
    """Further tries, in one loop, after arguments that do not fit a tool's schema."""
    max_new_tokens: Count = 128
    """Limit on one reply of any model in the loop, with its thought; 2,048 with `thinking`."""
    answer_template: Annotated[str, Field(pattern=r"\{answer\}"), Trait.TEXT] = "{answer}"
    """The template generator's text. It is what gets graded, so keep it to one short sentence."""
    generator_model: Annotated[ModelSource | None, Trait.MODEL] = None
    """A frozen causal LM that writes the answer, in place of the template, and summarises notes."""
    verifier_model: Annotated[ModelSource | None, Trait.MODEL] = None
    """A frozen judge that says, after the rules, whether a turn helped and whether to go on."""
    step_turns: Count = 3
    """Turns for one step of a plan."""
    replans: CountFromZero = 1
    """New plans after a failed step."""
    notes_chars: Annotated[int, Field(ge=100)] = 1200
    """Earlier results that are handed from one loop to the next are summarised beyond this."""
    revisions: Count = 2
    """The most times that `reflect` sends a draft back."""
    critic_model: Annotated[ModelSource | None, Trait.MODEL] = None
    """The frozen causal LM that reviews a draft; null is the planner's own model."""
    specialists: dict[SpecialistName, Specialist] = Field(default={})
    """By name, each with `tools`; empty is a `researcher` that looks things up and an `analyst`."""
    specialist_model: Annotated[ModelSource | None, Trait.MODEL] = None
    """A frozen causal LM that plays the specialists; with null the planner does, and learns to."""
    server: Annotated[Served | None, Trait.MODEL, Trait.TUNING] = None
    """A vLLM server of `model.name`, which samples the planner in place of this process."""
    server_logprobs: Annotated[Literal["raw", "processed"], Trait.TUNING] = "raw"
    """`processed` if the server runs with `--logprobs-mode processed_logprobs`."""
    concurrency: Annotated[Count, Trait.TUNING] = 256
    """Episodes in flight in each process; by default 8 with `env.mcp`, and 64 with a program."""
    episode_turns: Count | None = None
    """Cap on an episode's steps, over all its loops."""
    episode_tokens: Count | None = None
    """Cap on an episode's prompt tokens and new tokens, over all its models."""
    episode_seconds: Positive | None = None
    """Cap on the time from an episode's start."""
    episode_dollars: Positive | None = None
    """Cap on what an episode spends at endpoints with prices."""
    job_turns: Annotated[Count | None, Trait.TUNING] = None
    """No episode starts once a collection or an evaluation has this many steps."""
    job_tokens: Annotated[Count | None, Trait.TUNING] = None
    """The same, for tokens."""
    job_seconds: Annotated[Positive | None, Trait.TUNING] = None
    """The same, for the time since this command took the job up."""
    job_dollars: Annotated[Positive | None, Trait.TUNING] = None
    """The same, for dollars."""

    @model_validator(mode="before")
    @classmethod
    def _leave_room_to_think(cls, given: Any) -> Any:
        thinks = isinstance(given, dict) and given.get("thinking") is True
        return {"max_new_tokens": 2048} | given if thinks else given

    @model_validator(mode="after")
    def _masks_need_logits(self) -> Self:
        # Not a condition, by which a later `server` would switch a recipe's constraint off.
        if self.constrained and self.server:
            raise UserError(
                "agent.constrained cannot apply with agent.server: a server does not say "
                "which tokens it masked, so its log-probs could not be trained on"
            )
        return self


class ControllerConfig(Section):
    samples: Count = 1
    """Actions to choose among on each turn of the final evaluation and of `solve`; 1 is off."""
    temperature: Positive = 1.0
    """Of all the candidates but the first, which is the greedy one."""
    value_weight: Weight = 1.0
    """Of the critic's action value. At 0 the checkpoint needs no critic."""
    heuristic_weight: Weight = 0.5
    """Of the rules' score for an action, from -0.5 to 0."""


def _in_pattern(part: str, names: str) -> Condition:
    return Condition("agent.pattern", lambda v: part in str(v), keys("agent", names))


OF_OUR_LOOP = (
    *keys("agent", "pattern constrained memory_turns patience argument_retries answer_template"),
    *keys("agent", "generator_model verifier_model server"),
    *keys("env", "factory gymnasium mcp"),
    *keys("tools", "functions cache"),
    "collect.planner",
    "controller.samples",
)

CONDITIONS = (
    Condition("agent.program", unset, OF_OUR_LOOP),
    Condition("agent.program", bool, ("agent.program_timeout_s",)),
    Condition("agent.generator_model", unset, ("agent.answer_template",)),
    Condition("agent.pattern", lambda v: "router" not in str(v), keys("agent", "max_turns")),
    Condition("agent.pattern", lambda v: v not in ("react", "router"), ("agent.notes_chars",)),
    _in_pattern("plan_execute", "step_turns replans"),
    _in_pattern("reflect", "revisions critic_model"),
    _in_pattern("supervisor", "specialists specialist_model"),
    Condition("agent.action_format", lambda v: v != "native", ("agent.reply_rules",)),
    Condition("agent.server", bool, ("agent.server_logprobs",)),
    Condition(
        "controller.samples",
        lambda v: v != 1,
        keys("controller", "temperature value_weight heuristic_weight"),
    ),
)
