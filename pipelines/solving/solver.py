"""A planner put to use: what `plangrad solve` and `plangrad.load_agent` share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from plangrad.checkpoints import Checkpoint
from plangrad.config.loader import load_config
from plangrad.config.sources import selection
from plangrad.console import say
from plangrad.data.row import Place, Row
from plangrad.data.tasks import query_id, tasks_with_rows
from plangrad.errors import UserError
from plangrad.pipelines.solving.log import SolvedLog
from plangrad.records import Episode, Task
from plangrad.rollout.portable import Export, read_export
from plangrad.rollout.toolbox import build_executor
from plangrad.textfile import storable

if TYPE_CHECKING:
    from plangrad.lm.model import LanguageModel
    from plangrad.rollout.factory import AgentFactory

Query = str | Mapping[str, Any]
"""In an environment, it can be a whole task: the columns that `reset` gets."""
SETTABLE = ("agent.", "tools.", "env.", "controller.", "model.dtype=", "model.max_tokens=")


def open_planner(planner: Path | None, overrides: Sequence[str]) -> Export:
    if planner:
        return read_export(planner.expanduser(), overrides)
    config = load_config(None, overrides)
    say(f"no planner was given: this is the untrained base model, {config.model.name}")
    return Export(config, Checkpoint(config.model.name), Checkpoint(config.model.name))


class Solver:
    """Answers as the final evaluation does: greedily, and with the controller if one is set."""

    def __init__(self, planner: Path | None, overrides: Sequence[str], log: Path | None) -> None:
        allowed = SETTABLE if planner else (*SETTABLE, "model.name=")
        for override in overrides:
            if "=" not in override:
                raise UserError(
                    f"{override!r} is not key=value; a query of several words is quoted"
                )
            if not override.startswith(allowed) or override.startswith("agent.job_"):
                raise UserError(f"{override.partition('=')[0]} does not apply to solving a query")
        self._overridden = {override.partition("=")[0] for override in overrides}
        self.config, self._policy, self._weights, self._briefing, *_ = open_planner(
            planner, overrides
        )
        self._log = log and SolvedLog(log.expanduser(), self.config)
        self._executor = build_executor(self.config.tools)

    def solve(self, query: Query, expect: Sequence[str] | str = ()) -> Episode:
        """`expect` is the right answer, or its aliases. It is for the log, and never the agent."""
        return self._play([self._task(query, [expect] if isinstance(expect, str) else expect)])[0]

    def solve_all(self, queries: Sequence[Query]) -> list[Episode]:
        """In one batch, which is much faster than one by one."""
        return self._play([self._task(query, ()) for query in queries])

    def close(self) -> None:
        vars(self).get("_factory", self._executor).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _task(self, query: Query, answers: Sequence[str]) -> Task:
        golds = tuple(filter(None, (storable(text).strip() for text in answers)))
        if isinstance(query, str) and not (query := storable(query).strip()):
            raise UserError("the query is empty")
        if self.config.env.kind:
            columns = {"query": query} if isinstance(query, str) else query
            place = Path("the query")
            row = Row(Place(place, "row 1"), columns.items())
            ((task, _),) = tasks_with_rows(selection(place), [row], for_environment=True)
            return task.model_copy(update={"answers": golds or task.answers})
        if not isinstance(query, str):
            raise UserError("a query is text: only an environment takes a task's columns")
        return Task(id=query_id(query), query=query, answers=golds)

    def _play(self, tasks: Sequence[Task]) -> list[Episode]:
        from plangrad.lm.model import load_chat
        from plangrad.rollout.agent import play

        agent = self._factory.policy_agent(self._policy, lambda: self._lm, 0, controlled=True)
        episodes = play(agent, {uuid4().hex: task for task in tasks})
        if self._log:
            tokenizer = load_chat(self._weights.model).identity
            prompt = self._factory.prompt
            prompting = {"system_prompt": prompt.system, "tool_schemas": prompt.tool_schemas}
            self._log.add(episodes, tokenizer, prompting)
        return episodes

    @cached_property
    def _factory(self) -> "AgentFactory":
        from plangrad.rollout.factory import AgentFactory
        from plangrad.rollout.prompts.building import briefed

        factory, briefing = AgentFactory(self.config, self._executor), self._briefing
        if briefing and "agent.instructions" in self._overridden:
            briefing = briefing.model_copy(update={"system": None})
        factory.prompt = briefed(factory.prompt, briefing)
        if "agent.memory_turns" in self._overridden:
            factory.prompt = replace(factory.prompt, memory_turns=self.config.agent.memory_turns)
        return factory

    @cached_property
    def _lm(self) -> "LanguageModel":
        from plangrad.lm.adapters import load_for_sampling

        return load_for_sampling(self.config.model.exact(), self._weights)
