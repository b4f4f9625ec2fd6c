"""The briefing that most episodes of some collections had."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from plangrad.records import LOGGED_PREFIX, Briefing
from plangrad.store import read_table, shards

COLUMNS = ["id", "from_program", "system", "tools", "memory_turns"]


def usual_briefing(collections: Iterable[Path]) -> Briefing | None:
    """None where most were collected here, and so were prompted as a config says."""
    counts = Counter[str]()
    for shard in (path for folder in collections for path in shards(folder)):
        for row in read_table(shard, COLUMNS).to_pylist():
            is_logged = row.pop("id").startswith(LOGGED_PREFIX) | row.pop("from_program", False)
            counts[Briefing(**row, is_logged=is_logged).model_dump_json()] += 1
    usual = Briefing.model_validate_json(counts.most_common(1)[0][0]) if counts else Briefing()
    return None if usual == Briefing() else usual
