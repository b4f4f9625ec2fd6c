"""The trials of a sweep: every combination of the values given, each checked before any runs."""

import json
import math
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from plangrad.config import Config
from plangrad.config.base import Trait, is_built_in
from plangrad.config.loader import keys_with, load_config, out_folder, parse_value
from plangrad.config.sources import Source
from plangrad.errors import UserError
from plangrad.files import digest

MOST_TRIALS, LONGEST_NAME = 64, 80
BUILT_IN_DEV = "almanac:dev"
MEASURING = ("eval.", "export.", "track.", "tasks.dev", "score.grader", "reuse")
"""Keys that say how a trial is measured or kept, which must be the same for all."""


class Trial(NamedTuple):
    settings: tuple[str, ...]
    """Its own overrides, as key=value."""
    config: Config


class Sweep(NamedTuple):
    folder: Path
    base: Path
    """The config's own run folder, whose finished outputs are used."""
    fixed: Sequence[str]
    trials: Sequence[Trial]
    dev: Source


def plan_sweep(source: str, overrides: Sequence[str]) -> Sweep:
    keys = [override.partition("=")[0] for override in overrides]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise UserError(f"{twice} is given twice: write its values as {twice}=a,b")
    choices = {override: _choices(override) for override in overrides}
    swept = [options for options in choices.values() if len(options) > 1]
    fixed = [override for override, options in choices.items() if len(options) == 1]
    if not swept:
        raise UserError("nothing to sweep: give a key several values, as in train.kl=0,0.05")
    if (count := math.prod(map(len, swept))) > MOST_TRIALS:
        raise UserError(f"that makes {count} trials, and a sweep has at most {MOST_TRIALS}")
    base = out_folder(source, fixed)
    named = base if base.name not in ("", "..") else base.resolve()
    folder = named.with_name(f"{named.name}-sweep")
    fixed = [override for override in fixed if not override.startswith("out=")]
    trials = [
        Trial(own, load_config(source, [*fixed, *own, f"out={folder / _name(own)}"]))
        for own in product(*swept)
    ]
    if trials[0].config.eval.checkpoint:
        raise UserError("eval.checkpoint cannot apply in a sweep, which evaluates its own trials")
    return Sweep(folder, base, fixed, trials, _dev_tasks(source, fixed, trials[0]))


def _choices(override: str) -> list[str]:
    """Commas part the values, unless they stand in brackets or quotes, or in a key of free text."""
    key, _, text = override.partition("=")
    if "," not in text or key in keys_with(Trait.TEXT):
        return [override]
    values = parse_value(f"[{text}]", f"command line: {key}")
    if not isinstance(values, list) or len(values) == 1:
        return [override]
    if key.startswith(MEASURING):
        raise UserError(f"{key} cannot be swept: every trial is measured in the same way")
    if any(values.count(value) > 1 for value in values):
        raise UserError(f"{key} has the same value twice")
    return [f"{key}={_written(value)}" for value in values]


def _written(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w./:+-]*\w", value)
    return value if is_plain and parse_value(value, "") == value else json.dumps(value, default=str)


def _name(settings: Sequence[str]) -> str:
    """It follows from the settings alone, so that a wider sweep finds its earlier trials."""
    plain = "+".join(sorted(settings))
    safe = re.sub(r"[^a-z0-9_.=+-]+", "_", plain.lower())[:LONGEST_NAME]
    return safe if safe == plain else f"{safe}-{digest(plain)[:6]}"


def _dev_tasks(source: str, fixed: Sequence[str], trial: Trial) -> Source:
    config = trial.config
    if config.tasks.dev:
        return config.tasks.dev
    if is_built_in(config.eval.suite) or is_built_in(config.eval.heldout):
        with_dev = load_config(source, [*fixed, *trial.settings, f"tasks.dev={BUILT_IN_DEV}"])
        assert with_dev.tasks.dev
        return with_dev.tasks.dev
    raise UserError(
        "a sweep ranks its trials on tasks.dev, so that the test sets stay unseen: name a file, "
        "or a part of one, as in tasks.dev.path=tasks.csv tasks.dev.part=[0.5,0.7]"
    )
