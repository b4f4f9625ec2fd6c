"""What an output depends on, and how a stored output differs from what a config asks for."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

from plangrad.checkpoints import model_identity
from plangrad.config import CONDITIONS, Config, EnvConfig
from plangrad.config.base import Trait
from plangrad.config.loader import FIELDS, keys_with
from plangrad.data import content_identity, source_identity
from plangrad.data.logs.folders import SERVED
from plangrad.files import digest, file_digest
from plangrad.imports import code_identity, import_function, module_identity
from plangrad.manifest import Manifest

Settings = dict[str, Any]

ACTING = ("model.name", "model.dtype", "tools", "agent", "env", "shard_tasks")
PROMPTING = (
    "agent.instructions",
    "agent.memory_turns",
    "agent.action_format",
    "agent.max_calls",
    "agent.pattern",
    "agent.specialists",
    "agent.thinking",
    "agent.reply_rules",
    "env",
    "tools.enabled",
    "tools.functions",
    "tools.scrape_from",
)
"""The keys that decide how an episode is shown to the planner."""
PROMPTING_A_REQUEST = tuple(key for key in PROMPTING if key.startswith("agent."))
"""A request to our server brings its own tools."""
METHOD = "method"
METHODS = {"score": 2, "train": 3, "eval": 2, "export": 2}
"""Raise a stage's number when our code changes what it makes from the same settings."""


def settings_of(config: Config, *prefixes: str) -> Settings:
    """The resolved values of these keys and sections. Data, models and code count by content."""
    values = config.model_dump(mode="json")
    left_out = {*keys_with(Trait.TUNING), *keys_with(Trait.INPUT), *_idle_keys(config)}
    settings: Settings = {}
    for key in FIELDS.keys() - left_out:
        if key not in prefixes and key.rpartition(".")[0] not in prefixes:
            continue
        value = attrgetter(key)(config)
        if value and key in keys_with(Trait.SOURCE):
            settings[key] = (content_identity if key == "tools.corpus" else source_identity)(value)
        elif value and key in keys_with(Trait.MODEL):
            settings[key] = model_identity(value) if isinstance(value, str) else str(value)
        else:
            section, _, name = key.rpartition(".")
            settings[key] = (values[section] if section else values)[name]
        if value and key in keys_with(Trait.CODE):
            paths = [value] if isinstance(value, str) else value
            sources = (code_identity(import_function(path, key), path) for path in paths)
            settings[f"{key}.source"] = list(sources)
    if "env" in prefixes and (source := _environment_source(config.env)):
        settings["env.source"] = source
    return dict(sorted(settings.items()))


def _environment_source(env: EnvConfig) -> str | None:
    """Of the module that registers a Gymnasium environment, or the files that start a server."""
    if env.gymnasium and ":" in env.gymnasium:
        return module_identity(env.gymnasium.partition(":")[0])
    words = shlex.split(env.mcp or "")
    files = [file_digest(Path(word)) for word in words[1:] if Path(word).is_file()]
    modules = [module_identity(name) for flag, name in pairwise(words) if flag == "-m"]
    return digest([files, modules]) if files or modules else None


def _idle_keys(config: Config) -> Iterator[str]:
    for switch, test, keys in CONDITIONS:
        yield from () if test(attrgetter(switch)(config)) else keys
    yield from () if config.tools.uses_corpus else ["tools.corpus"]


def stored_setting(manifest: Manifest, key: str) -> Any:
    """A key that is newer than the output counts as having had its default."""
    section, _, name = key.rpartition(".")
    if key in FIELDS and not manifest.has(key):
        defaults = Config().model_dump(mode="json")
        return (defaults[section] if section else defaults)[name]
    return manifest.setting(key)


def differences(manifest: Manifest, wanted: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """By key, the value then and the value now. Inputs are compared by their content, elsewhere."""
    keys = wanted.keys() | (manifest.settings.keys() - FIELDS.keys())
    pairs = {key: (stored_setting(manifest, key), wanted.get(key)) for key in sorted(keys)}
    return {key: pair for key, pair in pairs.items() if key != "inputs" and pair[0] != pair[1]}


def has_other_prompts(collection: Manifest, config: Config) -> bool:
    """Whether its stored prompts are not those that this config's agent would be shown."""
    wanted = settings_of(
        config, *(PROMPTING_A_REQUEST if SERVED in collection.settings else PROMPTING)
    )
    return bool(differences(collection, wanted).keys() & wanted)
