"""Finding episodes by what happened in them, and listing them a line each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from plangrad.eval.outlines import Columns, Outline, Place, outlines
from plangrad.eval.replay import OUTCOMES
from plangrad.eval.table import markdown_table, shorten

TOOL_FIELD = "steps[].calls[].tool"
TEXT_FIELDS = (
    *("id", "task.family", "task.query", "task.answers[]", "opening", "answer"),
    *("steps[].text", "steps[].parse_error"),
    *("steps[].calls[].result.output", "steps[].calls[].result.error"),
)
QUERY_WIDTH = 60


@dataclass(frozen=True)
class Filter:
    """An episode must pass all that is set."""

    correct: bool | None = None
    family: str | None = None
    tool: str | None = None
    text: str | None = None
    """Each of its words must stand somewhere in the episode, in any case."""

    def passing(self, place: Place) -> Iterator[Outline]:
        for path, found in outlines(place):
            rows = {
                row
                for row, episode in enumerate(found)
                if self.correct in (None, episode.correct) and self.family in (None, episode.family)
            }
            yield from (found[row] for row in sorted(rows and self._by_content(path, rows)))

    def _by_content(self, path: Path, rows: set[int]) -> set[int]:
        if self.tool:
            rows &= Columns(path, [TOOL_FIELD]).rows_with(TOOL_FIELD, f"^{_literal(self.tool)}$")
        if rows and self.text:
            columns = Columns(path, TEXT_FIELDS)
            for word in map(_literal, self.text.split()):
                rows &= {row for name in TEXT_FIELDS for row in columns.rows_with(name, word)}
        return rows


def _literal(text: str) -> str:
    return re.escape(text.encode(errors="replace").decode())


def tools_called(among: Sequence[Place]) -> set[str]:
    paths = (path for place in among for path, _ in outlines(place))
    return {tool for path in paths for tool in Columns(path, [TOOL_FIELD]).values(TOOL_FIELD)}


def as_table(episodes: Sequence[Outline]) -> str:
    columns = {
        "episode": [episode.id for episode in episodes],
        "from": [episode.place for episode in episodes],
        "family": [episode.family for episode in episodes],
        "outcome": [f"{OUTCOMES[episode.correct]} ({episode.ending})" for episode in episodes],
        "return": ["" if e.total is None else f"{e.total:+.2f}" for e in episodes],
        "query": [shorten(episode.query, QUERY_WIDTH) for episode in episodes],
    }
    shown = [[name, *cells] for name, cells in columns.items() if set(cells) - {"", "all"}]
    return markdown_table(list(zip(*shown, strict=True)))
