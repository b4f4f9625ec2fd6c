"""Every setting, with its type, default and meaning. docs/config.md is generated from here."""

from pathlib import Path
from typing import Annotated

from plangrad.config import agent, collect, model, results, score, tools, train, warmstart
from plangrad.config.agent import AgentConfig, ControllerConfig
from plangrad.config.base import PACK, SHIPPED, Count, Section, Seed, Trait, UserPath, is_built_in
from plangrad.config.collect import CollectConfig
from plangrad.config.env import EnvConfig
from plangrad.config.model import ModelConfig
from plangrad.config.results import EvalConfig, ExportConfig, TrackConfig
from plangrad.config.score import ScoreConfig
from plangrad.config.tasks import TasksConfig
from plangrad.config.tools import ToolsConfig
from plangrad.config.train import TrainConfig
from plangrad.config.warmstart import WarmstartConfig

__all__ = [
    "CONDITIONS",
    "SHIPPED",
    "AgentConfig",
    "CollectConfig",
    "Config",
    "ControllerConfig",
    "EnvConfig",
    "EvalConfig",
    "ExportConfig",
    "ModelConfig",
    "ScoreConfig",
    "TasksConfig",
    "ToolsConfig",
    "TrackConfig",
    "TrainConfig",
    "WarmstartConfig",
]

CONDITIONS = [
    item
    for part in (train, warmstart, model, tools, agent, collect, score, results)
    for item in part.CONDITIONS
]


class Config(Section):
    out: Annotated[UserPath, Trait.TEXT] = Path("runs/default")
    """The run folder. The default is `runs/` and the config's name."""
    seed: Seed = 0
    """Seeds the adapter, the sampling and the order of the data."""
    rounds: Count = 1
    """1 is strictly offline; each further round collects again with the newest adapter."""
    shard_tasks: Count = 64
    """Tasks in one shard: the unit of work for a process, and the most that a kill can lose."""
    reuse: tuple[UserPath, ...] = ()
    """Other runs, whose finished outputs are copied where the settings are the same."""
    model: ModelConfig = ModelConfig()
    tasks: TasksConfig = TasksConfig()
    env: EnvConfig = EnvConfig()
    tools: ToolsConfig = ToolsConfig()
    agent: AgentConfig = AgentConfig()
    warmstart: WarmstartConfig = WarmstartConfig()
    collect: CollectConfig = CollectConfig()
    score: ScoreConfig = ScoreConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    controller: ControllerConfig = ControllerConfig()
    export: ExportConfig = ExportConfig()
    track: TrackConfig = TrackConfig()

    @property
    def candidates(self) -> int:
        """How many checkpoints compete to be the final one."""
        return self.eval.candidates if self.tasks.dev else 1

    def unconstrained(self) -> "Config":
        agent = self.agent.model_copy(update={"constrained": False})
        return self.model_copy(update={"agent": agent})

    def for_warmstart(self) -> "Config":
        """As the warm start sees it: with its own seed, and its demonstrations' own corpus."""
        changes: dict[str, object] = {}
        if self.warmstart.seed is not None:
            unseeded = self.warmstart.model_copy(update={"seed": None})
            changes |= {"seed": self.warmstart.seed, "warmstart": unseeded}
        if is_built_in(self.warmstart.demonstrations):
            changes["tools"] = self.tools.model_copy(update={"corpus": PACK / "corpus.jsonl"})
        return self.model_copy(update=changes)
