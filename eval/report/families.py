"""Each family's figures, the weakest first."""

from collections.abc import Mapping, Sequence
from typing import Any

from plangrad.eval.outlines import Place, accuracy_by_family

MOST_FAMILIES = 40


def weakest_first(by_family: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Empty where there is only one, as it would repeat the whole."""
    ranked = sorted(by_family, key=lambda name: (by_family[name]["score"], name))
    return ranked[:MOST_FAMILIES] if len(ranked) > 1 else []


def in_training(places: Sequence[Place]) -> dict[str, Any] | None:
    """Of the last collection that has graded episodes."""
    for place in reversed(places):
        by_family = {
            name: {**counts, "score": counts["correct"] / counts["total"]}
            for name, counts in accuracy_by_family(place.episodes, place.scores).items()
        }
        if by_family:
            families = weakest_first(by_family)
            return {"source": place.name, "by_family": by_family, "families": families}
    return None
