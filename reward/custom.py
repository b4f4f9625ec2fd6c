"""A user's own reward function: `score.custom`."""

import math
import reprlib
from collections.abc import Sequence
from numbers import Real

from plangrad.errors import UserError, first_line
from plangrad.imports import import_function
from plangrad.records import Episode


def custom_rewards(episodes: Sequence[Episode], path: str | None) -> list[float | None]:
    if path is None:
        return [None] * len(episodes)
    function = import_function(path, "score.custom")

    def reward(episode: Episode) -> float | None:
        try:
            value = function(episode)
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise UserError(f"score.custom: {path} failed on {episode.id}: {cause}") from error
        if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
            raise UserError(
                f"score.custom: {path} gave {reprlib.repr(value)} for {episode.id}; "
                "it must return a finite number or None"
            )
        return None if value is None else float(value)

    return [None if episode.ending == "outage" else reward(episode) for episode in episodes]
