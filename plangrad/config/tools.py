"""The planner's tools."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from plangrad.config.base import (
    Condition,
    Count,
    Positive,
    Role,
    Section,
)
from plangrad.config.sources import Source

ToolName = Literal["search", "scrape", "calculator", "python"]


class ToolsConfig(Section):
    enabled: tuple[ToolName, ...] = ("search", "scrape", "calculator", "python")
    """The tools that the planner is offered."""
    corpus: Annotated[Source, Role.SOURCE] = Path("almanac:corpus")
    """The documents behind `search` and `scrape`."""
    search_hits: Count = 2
    """Passages that one search returns."""
    timeout_s: Positive = 5.0
    """Time limit of one call."""
    max_output_chars: Annotated[int, Field(ge=20)] = 1000
    """A longer result is cut."""


CONDITIONS = (
    Condition("tools.enabled", lambda v: "search" in str(v), ("tools.search_hits",)),
    Condition(
        "tools.enabled", lambda v: "search" in str(v) or "scrape" in str(v), ("tools.corpus",)
    ),
)
