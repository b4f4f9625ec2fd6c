"""Defaults that depend on other keys. Above all, the built-in pack goes only with its own tasks."""

from pathlib import Path, PurePath
from typing import Any

from plangrad.config import Config
from plangrad.config.base import is_built_in
from plangrad.config.sources import PART_OF_TRAINING_LOGS, PART_OF_TRAINING_TASKS
from plangrad.errors import UserError
from plangrad.manifest import read_manifest


def dependent_defaults(config: Config) -> dict[str, Any]:
    """Values for keys that no layer has set."""
    defaults = _pack_defaults(config)
    has_own_tools = config.env.kind or config.agent.program
    if has_own_tools and "enabled" not in config.tools.model_fields_set:
        defaults["tools.enabled"] = []
    if has_own_tools and "judge" not in config.score.model_fields_set:
        defaults["score.judge"] = None  # Its questions are about looking things up.
    else:
        defaults |= {f"score.{key}": value for key, value in config.score.judge_defaults.items()}
    gives_raw_logprobs = config.agent.server and config.agent.server_logprobs == "raw"
    if gives_raw_logprobs and "temperature" not in config.collect.model_fields_set:
        defaults["collect.temperature"] = 1.0  # At any other, they are not what was sampled from.
    return defaults


def _pack_defaults(config: Config) -> dict[str, Any]:
    """Values for the keys that were left to default to the pack, where the tasks are not its."""
    source = _source_of_tasks(config)
    if source == "pack":
        return {}
    unnamed = {"suite", "heldout"} - config.eval.model_fields_set
    defaults: dict[str, Any] = {f"eval.{split}": None for split in unnamed}
    named = [getattr(config.eval, split) for split in {"suite", "heldout"} - unnamed]
    if "heldout" in unnamed and not any(named):
        is_file = source == "file"
        defaults["eval.heldout"] = PART_OF_TRAINING_TASKS if is_file else PART_OF_TRAINING_LOGS
    if source != "solved" and not any(map(is_built_in, [*named, config.tasks.dev])):
        defaults |= _without_corpus(config)
    return defaults


def _without_corpus(config: Config) -> dict[str, Any]:
    tools = config.tools
    if "corpus" in tools.model_fields_set or not tools.uses_corpus:
        return {}
    needs_corpus = {"search": "corpus" in tools.search_from, "scrape": tools.scrape_from != "web"}
    asks_for_search = (
        needs_corpus["search"] and {"search_from", "search_hits"} & tools.model_fields_set
    )
    if "enabled" in tools.model_fields_set or asks_for_search:
        raise UserError(
            "tools.corpus is not set, so there is nothing to search for your tasks: name your "
            "documents, or almanac:corpus for the built-in ones"
        )
    return {"tools.enabled": [name for name in tools.enabled if not needs_corpus.get(name)]}


def _source_of_tasks(config: Config) -> str:
    """`pack`, a user's `file`, other stored `episodes`, or queries that an export has `solved`."""
    if "train" in config.tasks.model_fields_set or not config.train.episodes:
        return "pack" if is_built_in(config.tasks.train) else "file"
    found = {_source_of_episodes(folder) for folder in config.train.episodes}
    return next(source for source in ("pack", "solved", "episodes") if source in found)


def _source_of_episodes(folder: Path) -> str:
    places = (".", "episodes", "round-1/episodes", "round-1/scores-1")
    manifest = next(filter(None, (read_manifest(folder / place) for place in places)), None)
    if manifest is None:
        return "pack"  # The plan says what is wrong with the folder.
    if "solved_queries" in manifest.settings:
        return "solved"
    if not manifest.config:
        return "episodes"
    sets = [manifest.config["tasks"]["train"]]
    if manifest.kind == "score":  # That run borrowed its episodes too, and settled this then.
        sets = [manifest.config["eval"][split] for split in ("suite", "heldout")]
    paths = (item["path"] if isinstance(item, dict) else item for item in sets)
    return "pack" if any(path and is_built_in(PurePath(path)) for path in paths) else "episodes"
