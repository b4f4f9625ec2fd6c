"""Every setting, with its type, default and meaning. docs/config.md is generated from here."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

SHIPPED = Path(str(files("plangrad.configs")))


def _locate(path: Path) -> Path:
    pack, colon, part = str(path).partition(":")
    return SHIPPED / pack / f"{part}.jsonl" if colon and pack == "almanac" else path.expanduser()


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


UserPath = Annotated[Path, AfterValidator(_locate)]
"""A path from the working folder, or `almanac:NAME` for a file of the built-in task pack."""
Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_bool)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_refuse_bool)]
Weight = Annotated[float, Field(ge=0), BeforeValidator(_refuse_bool)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_refuse_bool)]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
ToolName = Literal["search", "scrape", "calculator", "python"]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
    )


class ModelConfig(Section):
    name: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The planner's base: any causal LM, by Hub name or folder."""
    adapter: UserPath | None = None
    """An adapter, export or run to start from, in place of a new adapter."""
    lora_rank: Count = 16
    """Rank of a new adapter, which covers every linear layer."""
    lora_alpha: Count = 32
    """A new adapter's effect is scaled by `lora_alpha / lora_rank`."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on CUDA and float32 elsewhere."""
    max_tokens: Count | None = None
    """Token budget of one forward pass; null is 1,024 on a CPU and 8,192 on a GPU."""
    activation_checkpointing: bool = False
    """Recompute activations in the backward pass, to train in less memory."""

    def named(self, name: str) -> "ModelConfig":
        """Another model, run with the same precision and token budget."""
        return self.model_copy(update={"name": name})


class TasksConfig(Section):
    train: UserPath = Path("almanac:train")
    """The tasks to collect episodes on."""
    dev: UserPath | None = None
    """The tasks on which the final checkpoint is picked; null takes the last checkpoint."""


class ToolsConfig(Section):
    enabled: tuple[ToolName, ...] = ("search", "scrape", "calculator", "python")
    """The tools that the planner is offered."""
    corpus: UserPath = Path("almanac:corpus")
    """The documents behind `search` and `scrape`."""
    search_hits: Count = 2
    """Passages that one search returns."""
    timeout_s: Positive = 5.0
    """Time limit of one call."""
    max_output_chars: Annotated[int, Field(ge=20)] = 1000
    """A longer result is cut."""


class AgentConfig(Section):
    instructions: str = "Answer the question with tools, one a turn."
    """The start of the system prompt. The tool list and the reply format follow it."""
    max_turns: Count = 10
    """Turns before an answer is forced."""
    memory_turns: Count = 5
    """How many of the latest turns a prompt shows."""
    patience: Count = 3
    """The verifier forces an answer after this many useless turns in a row."""
    max_new_tokens: Count = 128
    """Limit on one reply of the planner or the generator."""
    answer_template: Annotated[str, Field(pattern=r"\{answer\}")] = "{answer}"
    """The template generator's text. It is what gets graded, so keep it to one short sentence."""
    generator_model: str | None = None
    """A frozen causal LM that writes the answer from memory, in place of the template."""
    concurrency: Count = 256
    """Episodes in flight at once, in each process."""


class WarmstartConfig(Section):
    demonstrations: UserPath | None = None
    """Queries with their actions, which the real tools replay; null skips the warm start."""
    limit: Count | None = None
    """Use only the first so many demonstrations."""
    epochs: Count = 3
    """Passes over the demonstrations."""
    learning_rate: Weight = 1e-3
    """Peak learning rate: reached after a tenth of the updates, and falling linearly to zero."""
    batch_size: Count = 1
    """Demonstrations for each update, in each process."""


class CollectConfig(Section):
    tasks: Count | None = None
    """Tasks in each round, taken in file order from where the last round stopped; null is all."""
    group_size: Count = 8
    """Episodes for each task."""
    temperature: Positive = 1.0
    """Sampling temperature."""
    revisit: Fraction = 0.0
    """Share of a later round given to tasks whose rewards still varied in the round before."""


class ScoreConfig(Section):
    judge: str | None = "google/flan-t5-base"
    """A frozen causal or encoder-decoder model that rates steps; null leaves them unscored."""
    outcome: Weight = 1.0
    """Reward for a right answer, or for escalating an unanswerable task."""
    step_quality: Weight = 0.2
    """The most that poor steps can cost."""
    efficiency: Weight = 0.05
    """The most that tool turns can cost."""
    escalation: Weight = 0.3
    """The cost of escalating a task that has an answer."""


Algorithm = Literal["grpo", "ppo", "rft", "dpo"]


class TrainConfig(Section):
    algorithm: Algorithm = "grpo"
    """`rft` and `dpo` are baselines that run through TRL."""
    episodes: tuple[UserPath, ...] = ()
    """Other runs, or their episode folders, to train on in place of a first collection."""
    replay_rounds: Annotated[int, Field(ge=0)] = 0
    """Also train on the collections of this many earlier rounds."""
    learning_rate: Weight = 2e-4
    """AdamW's peak learning rate."""
    decay: Fraction = 0.0
    """The share of the learning rate that is lost, linearly, by the end of the last round."""
    epochs: Count = 1
    """Passes over each round's data."""
    batch_size: Count = 4
    """Groups for each update over all processes; for `rft` and `dpo`, examples in each."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this norm."""
    max_step_tokens: Count = 8192
    """A longer step, prompt included, is dropped and counted."""
    save_every: Count = 20
    """Updates between checkpoints."""
    min_spread: Weight = 0.25
    """Returns closer than this count as equal. The default is all that steps can cost."""
    clip: Positive = 0.2
    """The ratio is clipped to 1 ± this."""
    kl: Weight = 0.01
    """Weight of the KL term to the reference."""
    reference: Literal["start", "round"] = "start"
    """The reference is the policy that RL began from, or that this round began from."""
    average: Literal["token", "step", "episode"] = "token"
    """The unit that gets equal weight in the loss."""
    max_importance: Annotated[float, Field(ge=1)] = 2.0
    """Importance weights for another policy's episodes are truncated here."""
    min_ess: Fraction = 0.2
    """End the round when the effective share of the data falls below this."""
    target_kl: Positive | None = None
    """End the round when the KL per token from the round's first policy passes this."""
    max_kl: Positive = 5.0
    """Past this KL per token the policy has diverged, and the last good checkpoint is kept."""
    advantage: ImportPath | None = None
    """Your own advantage function, as `module:function`."""
    loss: ImportPath | None = None
    """Your own loss function, as `module:function`."""
    divide_by_spread: bool = False
    """Divide advantages by the group's standard deviation, or by 0.25 if that is more."""
    step_credit: Weight = 0.0
    """Weight of the comparison between steps taken from the same state."""
    critic: bool = True
    """False takes advantages from reward-to-go, with no value head."""
    gamma: Fraction = 0.99
    """Discount for each planner step."""
    gae_lambda: Fraction = 0.95
    """GAE's trade of bias for variance."""
    value_weight: Weight = 0.1
    """Weight of the value loss."""
    value_clip: Positive = 0.2
    """How far a value may move before its loss is clipped."""
    dpo_beta: Positive = 0.1
    """DPO's inverse temperature."""


class EvalConfig(Section):
    suite: UserPath | None = Path("almanac:suite")
    """The fixed queries to report on."""
    heldout: UserPath | None = Path("almanac:heldout")
    """A larger set, for narrower intervals."""
    limit: Count | None = None
    """Use only the first so many tasks of each set."""
    checkpoint: str | None = None
    """Evaluate this adapter, export, run or model alone, in place of the run's own."""
    candidates: Count = 3
    """How many of the latest checkpoints are tried on `tasks.dev`."""


class ExportConfig(Section):
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """Of the merged model. The export fails if rounding would drown the adapter's effect."""


class TrackConfig(Section):
    wandb: bool = True
    """Log to W&B as well as to `metrics.jsonl`."""
    project: str = "plangrad"
    """The W&B project."""


class Config(Section):
    out: UserPath = Path("runs/default")
    """The run folder. The default is `runs/` and the config's name."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the adapter, the sampling and the order of the data."""
    rounds: Count = 1
    """1 is strictly offline; each further round collects again with the newest adapter."""
    shard_tasks: Count = 64
    """Tasks in one shard: the unit of work for a process, and the most that a kill can lose."""
    reuse: tuple[UserPath, ...] = ()
    """Other runs, whose finished outputs are copied where the settings are the same."""
    model: ModelConfig = ModelConfig()
    tasks: TasksConfig = TasksConfig()
    tools: ToolsConfig = ToolsConfig()
    agent: AgentConfig = AgentConfig()
    warmstart: WarmstartConfig = WarmstartConfig()
    collect: CollectConfig = CollectConfig()
    score: ScoreConfig = ScoreConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    export: ExportConfig = ExportConfig()
    track: TrackConfig = TrackConfig()

    @property
    def candidates(self) -> int:
        """How many checkpoints compete to be the final one."""
        return self.eval.candidates if self.tasks.dev else 1


class Condition(NamedTuple):
    """`keys` apply only while the value of `switch` passes `test`."""

    switch: str
    test: Callable[[Any], bool]
    keys: tuple[str, ...]


def _keys(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


def _only_for(algorithms: str, names: str) -> Condition:
    return Condition("train.algorithm", lambda v: v in algorithms.split(), _keys("train", names))


def _unset(value: Any) -> bool:
    return not value


CONDITIONS = (
    _only_for("grpo ppo", "decay clip kl reference average advantage loss"),
    _only_for("grpo ppo", "max_importance min_ess target_kl max_kl"),
    _only_for("grpo dpo", "min_spread"),
    _only_for("grpo", "divide_by_spread step_credit"),
    _only_for("ppo", "critic gamma gae_lambda value_weight value_clip"),
    _only_for("dpo", "dpo_beta"),
    Condition("train.critic", bool, _keys("train", "gae_lambda value_weight value_clip")),
    Condition("train.advantage", _unset, _keys("train", "divide_by_spread step_credit gae_lambda")),
    Condition("rounds", lambda v: v != 1, ("collect.revisit", "train.replay_rounds")),
    Condition("collect.tasks", bool, ("collect.revisit",)),
    Condition("model.adapter", _unset, _keys("model", "lora_rank lora_alpha")),
    Condition("agent.generator_model", _unset, ("agent.answer_template",)),
    Condition("tasks.dev", bool, ("eval.candidates",)),
    Condition("track.wandb", bool, ("track.project",)),
    Condition("tools.enabled", lambda v: "search" in str(v), ("tools.search_hits",)),
    Condition(
        "tools.enabled", lambda v: "search" in str(v) or "scrape" in str(v), ("tools.corpus",)
    ),
    Condition(
        "warmstart.demonstrations",
        bool,
        _keys("warmstart", "limit epochs learning_rate batch_size"),
    ),
)
