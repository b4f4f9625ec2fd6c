"""Stored episodes to a JSONL file of chat logs, one shard at a time."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from plangrad.data.logs.chat import NOTES
from plangrad.data.logs.entries import BadRecord
from plangrad.data.logs.folders import episode_folders, scores_beside
from plangrad.data.logs.formats.schemas import read_tools
from plangrad.data.logs.writing import transcript
from plangrad.errors import UserError
from plangrad.files import atomic
from plangrad.manifest import Manifest
from plangrad.records import Episode, Score
from plangrad.store import read_shard, shards

Grades = Callable[[Path], Callable[[Episode], bool | None]]
"""From the folder of an evaluation to its verdict on each episode."""


def write_transcripts(
    folder: Path, out: Path, grades: Grades, argument_names: Mapping[str, str]
) -> int:
    """`argument_names` are those of the built-in tools, for runs that stored no schemas."""
    folders, count = episode_folders(folder), 0
    if out.exists() and not _may_replace(out):
        raise UserError(f"{out} holds something else: name a new file")
    with atomic(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        for episodes, manifest in folders.items():
            for record in _records(episodes, manifest, grades, argument_names):
                # As ASCII, since some readers end a line at U+2028.
                print(json.dumps(record), file=file)
                count += 1
    return count


def _may_replace(out: Path) -> bool:
    """Earlier transcripts can be written again. The log that they came from cannot."""
    if not out.is_file():
        return False
    with out.open("rb") as file:
        line = file.readline()
    return not line or f'"{NOTES}": {{"format_version"'.encode() in line


def _records(
    folder: Path, manifest: Manifest, grades: Grades, argument_names: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    scored, briefing = scores_beside(folder, manifest), _briefing(manifest)
    graded = grades(folder) if manifest.kind == "eval" else None
    for shard in shards(folder):
        scores = {s.episode_id: s for s in read_shard(scored / shard.name, Score)} if scored else {}
        for episode in read_shard(shard, Episode):
            names = {} if episode.is_logged else argument_names
            has_own = episode.is_logged or episode.system
            briefed = episode if has_own else episode.model_copy(update=briefing)
            try:
                record = transcript(briefed, scores.get(episode.id), names)
            except BadRecord as error:
                raise UserError(f"{shard}, episode {episode.id}: {error}") from None
            yield record | {"correct": graded(episode)} if graded else record


def _briefing(manifest: Manifest) -> dict[str, Any]:
    """How a run prompted the episodes that it collected. An import's carry their own."""
    found = {
        "system": manifest.facts.get("system_prompt"),
        "tools": read_tools(manifest.facts.get("tool_schemas")),
        "memory_turns": manifest.setting("agent.memory_turns"),
    }
    return {name: value for name, value in found.items() if value or value == 0}
