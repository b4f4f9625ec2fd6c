"""Limits on what an episode, or a whole job, may take."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from plangrad.config import AgentConfig, Config
from plangrad.config.endpoint import Endpoint
from plangrad.errors import UserError
from plangrad.records import Usage

MEASURES = ("turns", "tokens", "seconds", "dollars")
MCP_SERVERS = 8
"""Each episode has a process of its own, so by default fewer are in flight."""
PROGRAMS = 64
"""Each episode has a thread and a connection of its own."""


@dataclass
class Budget:
    caps: Mapping[str, float] = field(default_factory=dict)
    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, config: AgentConfig, scope: Literal["episode", "job"], shares: int = 1) -> Self:
        """Processes work side by side, so each has a share of all but the time."""
        caps = {measure: getattr(config, f"{scope}_{measure}") for measure in MEASURES}
        return cls({k: cap if k == "seconds" else cap / shares for k, cap in caps.items() if cap})

    def spend(self, usage: Usage, turns: int = 0) -> None:
        self.usage += usage
        self.turns += turns

    def reached(self) -> str | None:
        """The measure whose cap is reached, if any."""
        spent = {
            "turns": self.turns,
            "tokens": self.usage.prompt_tokens + self.usage.new_tokens,
            "seconds": time.monotonic() - self.started,
            "dollars": self.usage.dollars,
        }
        return next((measure for measure, cap in self.caps.items() if spent[measure] >= cap), None)


def endpoints(config: Config) -> list[Endpoint]:
    """Those that the agent's loop may call."""
    values = [config.collect.teacher, *(value for _, value in config.agent)]
    return [value for value in values if isinstance(value, Endpoint)]


def has_prices(config: Config) -> bool:
    return any(endpoint.input_price or endpoint.output_price for endpoint in endpoints(config))


def check_caps(config: Config) -> None:
    for key in ("episode_dollars", "job_dollars"):
        if getattr(config.agent, key) and not has_prices(config):
            raise UserError(f"agent.{key} cannot apply while no endpoint in the loop has a price")


def episodes_in_flight(config: Config) -> int:
    """They all finish after a job's cap is reached, so under one none waits in a server's queue."""
    queues = endpoints(config) if Budget.of(config.agent, "job").caps else []
    limits = [config.agent.concurrency, *(endpoint.concurrency for endpoint in queues)]
    if config.env.mcp and "concurrency" not in config.agent.model_fields_set:
        # A server at a URL may keep one state for all its clients.
        limits.append(1 if config.env.mcp_is_url else MCP_SERVERS)
    if config.agent.program and "concurrency" not in config.agent.model_fields_set:
        limits.append(PROGRAMS)
    return min(limits)
