"""The vocabulary that every stage shares. Stored shards have exactly these fields."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

ANSWER = "answer"
ESCALATE = "escalate"
PLAN = "plan"
PLANNER = "planner"
USER = "user"
CRITIC = "critic"
GENERATOR = "generator"
LOGGED_PREFIX = "log/"
"""How the id of an episode from another agent's log starts."""
EXTRA_PREFIX = "extra-"
"""How the last part of an episode's id starts, if it was added to a group with no success."""

JsonObject = Annotated[
    dict[str, Any],
    BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value),
    PlainSerializer(json.dumps, return_type=str),
]
"""Stored as JSON text, so that every shard has one schema whatever the keys."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Task(Record):
    """A query and what counts as getting it right. The agent is only ever handed `query`."""

    id: str
    query: str
    answers: tuple[str, ...] = ()
    """The gold answer and its aliases."""
    options: tuple[str, ...] = ()
    """Of a multiple-choice task, in order and without their letters. `answers` has the text."""
    parts: tuple[str, ...] = ()
    """Of a gold answer that has several. All are needed, in any order."""
    unanswerable: bool = False
    """The right move is to escalate."""
    family: str = "all"
    template: str | None = None
    """Tasks that share a template tend to be right or wrong together; intervals allow for it."""
    wording: Literal["seen", "unseen"] | None = None
    """Whether some training task is phrased in the same way."""
    evidence: tuple[str, ...] = ()
    """Titles of the documents that support the answer: labels for auditing the judge."""
    info: JsonObject = {}
    """The task's other columns. They reach graders, rewards and environments, never the planner."""


class Document(Record):
    """One page of a corpus. Search sees `summary` where there is one, and `text` otherwise."""

    title: str
    text: str
    summary: str | None = None


class Action(Record):
    """What the planner asked for: a tool, a specialist, `plan`, `answer` or `escalate`."""

    tool: str
    input: str = ""
    reasoning: str = ""

    @property
    def is_final(self) -> bool:
        return self.tool in (ANSWER, ESCALATE)


class Demonstration(Record):
    query: str
    actions: tuple[Action, ...]
    untaught: tuple[int, ...] = ()
    """Places, from 0, of actions that are shown but not taught."""
    info: JsonObject = {}
    """The row's columns, for an environment's reset."""


class ToolResult(Record):
    ok: bool
    output: str = ""
    error: str | None = None
    outage: bool = False
    """The failure was the infrastructure's and not the planner's."""


class ToolCall(Record):
    tool: str
    input: str
    result: ToolResult
    stateful: bool = False
    """An environment took it, so repeating it or getting nothing back is no fault."""


class ToolSchema(Record):
    """A tool as a logged agent was told of it."""

    name: str
    description: str = ""
    parameters: JsonObject = {}

    @property
    def text_parameter(self) -> str | None:
        """Its only parameter, whose text needs no name beside it."""
        names = self.parameters.get("properties")
        return next(iter(names)) if isinstance(names, dict) and len(names) == 1 else None


class Briefing(Record):
    """What an imported episode's agent was shown. Where it says nothing, the config holds."""

    system: str | None = None
    tools: tuple[ToolSchema, ...] = ()
    memory_turns: int | None = None
    is_logged: bool = False
    """Another agent's. It saw all its turns, and its system prompt does not list `tools`."""


class Verdict(Record):
    """The verifier's word on a step, given inside the loop."""

    helped: bool
    go_on: bool = True
    feedback: str = ""


Finish = Literal["stop", "length", "rejected"]


class Sample(Record):
    """The exact tokens of one decision, so that text is never tokenised again for training."""

    prompt_ids: tuple[int, ...]
    token_ids: tuple[int, ...]
    logprobs: tuple[float, ...] | None
    """Of each token at `temperature` (at 1 when greedy), among those that its mask allowed."""
    temperature: float
    finish: Finish
    masks: tuple[str, ...] = ()
    """The distinct sets of tokens that a constraint allowed, as `plangrad.lm.masks` packs them."""
    mask_ids: tuple[int, ...] = ()
    """For each token, its set's place in `masks`, or -1 if it was forced. Empty if all are free."""

    @classmethod
    def given(cls, prompt: Sequence[int], reply: Sequence[int]) -> Self:
        """A reply that no policy of ours sampled, and so has no log-probs."""
        ids: dict[str, Any] = {"prompt_ids": tuple(prompt), "token_ids": tuple(reply)}
        return cls(**ids, logprobs=None, temperature=1.0, finish="stop")


class Loop(Record):
    """One of the runs of turns that a pattern is made of. A prompt shows its own loop alone."""

    number: int
    role: str
    """Which instructions and tools it has: `solve`, `plan`, `route`, or a specialist's name."""
    brief: str
    """What its prompts open with, in place of the bare query."""


class Step(Record):
    actor: str = PLANNER
    """Only the planner's steps are scored and trained on."""
    state: str
    """Equal for steps that were decided from the same prompt."""
    text: str
    action: Action | None
    """None where `text` did not parse; `parse_error` then says why."""
    parse_error: str | None = None
    calls: tuple[ToolCall, ...] = ()
    verdict: Verdict | None = None
    sample: Sample | None = None
    loop: Loop | None = None
    """None in a plain run on the query."""
    forced: bool = False
    """The prompt said that no turns were left."""
    taught: bool = True
    """False for a step that later prompts show, and that is never itself trained on."""
    valid_actions: tuple[Action, ...] = ()
    """All that the environment allowed here. Empty where it gave no list."""
    state_key: str | None = None
    """The environment's own name for the state in which the step was decided."""
    reward: float | None = None
    """What the environment paid for this step."""
    request: JsonObject = {}
    """What a user's agent showed the model, as a `View`, if that was not the episode so far."""

    @property
    def actions(self) -> tuple[Action, ...]:
        """`action`, and the calls that were made beside it."""
        others = (Action(tool=call.tool, input=call.input) for call in self.calls[1:])
        return (self.action, *others) if self.action else ()

    @property
    def is_final(self) -> bool:
        """It ends its loop, which need not end the episode."""
        return self.action is not None and self.action.is_final

    @property
    def met_error(self) -> bool:
        return self.parse_error is not None or not all(call.result.ok for call in self.calls)

    @property
    def is_plan(self) -> bool:
        return self.action is not None and self.loop is not None and self.loop.role == PLAN


Ending = Literal[
    "answered", "escalated", "forced", "overflow", "outage", "capped", "done", "truncated"
]
"""`forced`: the turns ran out. `overflow`: the prompt outgrew the model's context. `capped`: the
episode reached a cap on turns, tokens, seconds or dollars. `done` and `truncated`: the environment
ended it, or cut it off."""


class EnvironmentResult(Record):
    """What an environment said of an episode when it was over."""

    reward: float | None = None
    """The outcome: `get_reward()`, or else the sum of the steps' rewards."""
    success: bool | None = None
    state_key: str | None = None
    """Of the state after the last step."""


class Usage(Record):
    """What an episode took, over all the models in its loop."""

    model_calls: int = 0
    prompt_tokens: int = 0
    new_tokens: int = 0
    dollars: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class Episode(Record):
    id: str
    task: Task
    steps: tuple[Step, ...]
    answer: str
    ending: Ending
    usage: Usage = Usage()
    system: str | None = None
    """An imported episode's own system prompt."""
    logged_outcome: float | None = None
    """An imported episode's reward or verdict. Like a gold answer, it is for scoring alone."""
    tools: tuple[ToolSchema, ...] = ()
    """An imported episode's own tools."""
    argument_names: JsonObject = {}
    """By tool that has no schema in `tools`: what a log calls the one text that is its input."""
    memory_turns: int | None = None
    """The window that our own agent had, in an episode that came back from a transcript."""
    opening: str = ""
    """What the environment's `reset` returned."""
    environment: EnvironmentResult | None = None
    """None where the tools had no state."""
    from_program: bool = False
    """`agent.program` played it, so `system` and `tools` are that agent's."""

    @property
    def query(self) -> str:
        """All that the planner was told at the start."""
        return "\n".join(filter(None, [self.task.query, self.opening]))

    @property
    def cut_off(self) -> bool:
        """It was stopped at a limit, so its last state still has a value."""
        return self.ending in ("forced", "overflow", "capped", "truncated")

    @property
    def is_logged(self) -> bool:
        """It is another agent's. A transcript of our own agent keeps the id that it had."""
        return self.from_program or self.id.startswith(LOGGED_PREFIX)

    @property
    def is_extra(self) -> bool:
        """Only hard tasks have these, so a policy's accuracy is measured without them."""
        is_ours = not self.id.startswith(LOGGED_PREFIX)
        return is_ours and self.id.rpartition("/")[2].startswith(EXTRA_PREFIX)

    @property
    def briefing(self) -> Briefing:
        return Briefing(**{name: getattr(self, name) for name in Briefing.model_fields})

    @property
    def lacks_ids(self) -> bool:
        return any(step.actor == PLANNER and step.sample is None for step in self.steps)


class StepScore(Record):
    quality: float | None
    """From -0.5 to 1. None where nothing scored the step: that is not a score of 0."""
    source: str
    """The heuristic that fired, `judge`, or `unscored`."""
    reward: float = 0.0
    """This step's share of the episode's `step_quality` and `efficiency`, and `paid`."""
    paid: float = 0.0
    """The part of the episode's `outcome` that the environment paid at this step."""
    go_on: float | None = None
    """The judge's probability that more steps were needed after this one."""


class Score(Record):
    """An episode's return and its weighted parts. They are None unless `status` is `scored`."""

    episode_id: str
    status: Literal["scored", "unscored", "outage"]
    correct: bool | None = None
    outcome: float | None = None
    step_quality: float | None = None
    efficiency: float | None = None
    escalation: float | None = None
    custom: float | None = None
    total: float | None = None
    graded_by: Literal["rules", "judge", "log", "grader", "environment"] | None = None
    steps: tuple[StepScore, ...] = ()


@dataclass(frozen=True)
class Group:
    """The attempts of one policy at one task, with their scores in the same order."""

    episodes: tuple[Episode, ...]
    scores: tuple[Score, ...]

    @property
    def has_mixed_outcomes(self) -> bool:
        return {True, False} <= {score.correct for score in self.scores}

    def without_extras(self) -> "Group":
        planned = [not episode.is_extra for episode in self.episodes]
        return Group(tuple(compress(self.episodes, planned)), tuple(compress(self.scores, planned)))
