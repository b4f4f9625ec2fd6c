"""An export's description of its agent: all that it takes to act as in training."""

from collections.abc import Sequence
from pathlib import Path

from plangrad.config import Config
from plangrad.files import write_json
from plangrad.manifest import FORMAT_VERSION


def write_agent(config: Config, system: str, stop_ids: Sequence[int], folder: Path) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "base_model": config.model.name,
        "system_prompt": system,
        "stop_ids": stop_ids,
        **config.model_dump(mode="json", include={"agent", "tools"}),
    }
    write_json(folder / "agent.json", description)
