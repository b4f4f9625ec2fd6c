"""Each family's figures, the weakest first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from plangrad.eval.outlines import Place, outlines

MOST_FAMILIES = 40


def weakest_first(by_family: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """None where there is only one, as it would repeat the whole."""
    ranked = sorted(by_family, key=lambda name: (by_family[name]["score"], name))
    return ranked[:MOST_FAMILIES] if len(ranked) > 1 else []


def in_training(places: Sequence[Place]) -> dict[str, Any] | None:
    """Of the last collection that has graded episodes."""
    for place in reversed(places):
        graded = (e for _, found in outlines(place) for e in found if e.correct is not None)
        counts = Counter((episode.family, episode.correct) for episode in graded)
        totals = {name: counts[name, True] + counts[name, False] for name, _ in counts}
        by_family = {
            name: {"correct": counts[name, True], "total": n, "score": counts[name, True] / n}
            for name, n in totals.items()
        }
        if by_family:
            families = weakest_first(by_family)
            return {"source": place.name, "by_family": by_family, "families": families}
    return None
