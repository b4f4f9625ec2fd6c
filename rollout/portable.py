"""An export's description of its agent: all that it takes to act as in training, anywhere."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from plangrad.checkpoints import Checkpoint, find_adapter
from plangrad.config import CollectConfig, Config, ToolsConfig
from plangrad.config.base import Trait
from plangrad.config.loader import config_from, keys_with
from plangrad.data import read_corpus
from plangrad.data.logs.entries import BadRecord
from plangrad.data.logs.formats.schemas import read_tools
from plangrad.errors import UserError
from plangrad.files import atomic, write_json
from plangrad.manifest import FORMAT_VERSION, check_version, read_manifest
from plangrad.records import ESCALATE, Briefing, ToolSchema
from plangrad.rollout.caps import has_prices

AGENT_FILE = "agent.json"
CORPUS_FILE = "corpus.jsonl"
BUILT_IN_CORPUS = "almanac:corpus"
SECTIONS = ("agent", "tools", "controller", "env")


class Export(NamedTuple):
    config: Config
    policy: Checkpoint
    weights: Checkpoint
    """The policy as it is best loaded: as one model, which needs no base."""
    briefing: Briefing | None = None
    """Of the logs that it was trained on."""
    system: str | None = None
    """Its whole system prompt."""
    tools: tuple[ToolSchema, ...] = ()


def write_agent(
    config: Config, prompting: dict[str, Any], stop_ids: Sequence[int], folder: Path
) -> None:
    """Files that the agent needs are copied into `folder`, and listed under `files`."""
    settings = config.model_dump(mode="json", include=set(SECTIONS))
    # Caches, servers and a job's caps belong to the machine that trained it.
    for section, _, name in (key.partition(".") for key in keys_with(Trait.TUNING)):
        settings.get(section, {}).pop(name, None)
    if not has_prices(config.model_copy(update={"collect": CollectConfig()})):
        del settings["agent"]["episode_dollars"]  # It was for a teacher.
    files = _copy_corpus(config.tools, folder) | _copy_models(config, folder)
    settings["tools"]["corpus"] = BUILT_IN_CORPUS
    for section, _, name in (key.partition(".") for key in files):
        del settings[section][name]
    description = {
        "format_version": FORMAT_VERSION,
        "base_model": config.model.name,
        "dtype": config.model.exact().dtype,
        **prompting,
        "stop_ids": stop_ids,
        **settings,
        "files": files,
    }
    write_json(folder / AGENT_FILE, description)


def read_export(folder: Path, overrides: Sequence[str] = ()) -> Export:
    """`folder` is an export, a part of one, or a run that has one."""
    nearby = (folder, folder / "export", *([folder / ".."] if _has_agent(folder) else []))
    places = [place for place in nearby if _has_agent(place) and (place / "adapter").is_dir()]
    if not places:
        cause = "holds no export: name the whole folder that `plangrad export` writes"
        raise UserError(f"{folder}: {cause if folder.exists() else 'no such folder'}")
    folder, path = places[0], places[0] / AGENT_FILE
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"])
        document = _as_config(stored, folder)
        briefing = stored.get("briefing") and Briefing.model_validate(stored["briefing"])
        tools = read_tools(stored.get("tool_schemas"))
    except (ValueError, KeyError, TypeError, AttributeError, BadRecord) as error:
        raise UserError(f"{path} is damaged: export again") from error
    config = config_from(document, str(path), overrides)
    if manifest := read_manifest(folder):
        manifest.verify(folder, within=folder / "merged")
    policy = Checkpoint(config.model.name, find_adapter(folder))
    weights = Checkpoint(str(folder / "merged")) if (folder / "merged").is_dir() else policy
    if "tool_schemas" not in stored:  # Format version 1.
        functions = (name.partition(":")[2] for name in config.tools.functions)
        tools = tuple(ToolSchema(name=n) for n in (*config.tools.enabled, *functions, ESCALATE))
    return Export(config, policy, weights, briefing, stored.get("system_prompt"), tools)


def _has_agent(folder: Path) -> bool:
    return (folder / AGENT_FILE).is_file()


def _as_config(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    document = {section: dict(stored.get(section, {})) for section in SECTIONS}
    document["model"] = {"name": stored["base_model"], "dtype": stored.get("dtype", "auto")}
    # An export without `files` names the built-in corpus by where it was installed.
    if PurePath(str(document["tools"].get("corpus"))).match("configs/almanac/corpus.jsonl"):
        document["tools"]["corpus"] = BUILT_IN_CORPUS
    for key, place in stored.get("files", {}).items():
        section, _, name = key.partition(".")
        document[section][name] = str(folder / place)
    return document


def _copy_corpus(tools: ToolsConfig, folder: Path) -> dict[str, str]:
    if not tools.uses_corpus or tools.corpus == ToolsConfig().corpus:
        return {}
    with atomic(folder / CORPUS_FILE) as temporary, temporary.open("w", encoding="utf-8") as file:
        for document in read_corpus(tools.corpus):
            print(json.dumps(document.model_dump()), file=file)
    return {"tools.corpus": CORPUS_FILE}


def _copy_models(config: Config, folder: Path) -> dict[str, str]:
    """Frozen models that are folders. Those of the Hub and of servers can be had anywhere."""
    places: dict[str, str] = {}
    files = {}
    for name, source in config.agent:
        key = f"agent.{name}"
        if key in keys_with(Trait.MODEL) and isinstance(source, str) and Path(source).is_dir():
            if source not in places:
                places[source] = f"models/{name}"
                shutil.copytree(source, folder / places[source], dirs_exist_ok=True)
            files[key] = places[source]
    return files
