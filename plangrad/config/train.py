"""Learning from scored episodes, by RL or a baseline."""

from typing import Annotated, Literal

from pydantic import Field

from plangrad.config.base import (
    Condition,
    Count,
    Fraction,
    ImportPath,
    Positive,
    Section,
    Trait,
    UserPath,
    Weight,
    keys,
    unset,
)

Algorithm = Literal["grpo", "ppo", "iql", "rft", "dpo"]


class TrainConfig(Section):
    algorithm: Algorithm = "grpo"
    """`rft` and `dpo` are baselines that run through TRL."""
    episodes: Annotated[tuple[UserPath, ...], Trait.INPUT] = ()
    """Other runs, or their episode folders, to train on in place of a first collection."""
    replay_rounds: Annotated[int, Field(ge=0)] = 0
    """Also train on the collections of this many earlier rounds."""
    learning_rate: Weight = 2.5e-4
    """AdamW's peak learning rate."""
    decay: Fraction = 0.6
    """The share of the learning rate that is lost, linearly, by the end of the last round."""
    epochs: Count = 1
    """Passes over each round's data."""
    batch_size: Count = 3
    """Groups for each update over all processes; for `rft` and `dpo`, examples in each."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this norm."""
    max_step_tokens: Count | None = None
    """A longer step, prompt included, is dropped and counted; null is the model's context."""
    save_every: Annotated[Count, Trait.TUNING] = 20
    """Updates between checkpoints."""
    min_spread: Weight = 0.0
    """Returns that differ by less than this count as equal. Set it if your own reward is noisy."""
    clip: Positive = 0.2
    """The ratio is clipped below at 1 - this."""
    clip_high: Positive | None = 4.0
    """And above at 1 + this, so that a rare success can become the rule; null is `clip`."""
    taper: bool = True
    """Learn good actions by their log-prob, so that many updates do not let rare ones die out."""
    kl: Weight = 0.01
    """Weight of the KL term to the reference."""
    reference: Literal["start", "round"] = "start"
    """The reference is the policy that RL began from, or that this round began from."""
    average: Literal["token", "step", "episode"] = "step"
    """The unit that gets equal weight in the loss."""
    max_importance: Annotated[float, Field(ge=1)] = 2.0
    """Importance weights for another policy's episodes are truncated here."""
    min_ess: Fraction = 0.2
    """End the round when the effective share of the data falls below this. It needs log-probs."""
    target_kl: Positive | None = None
    """End the round when the KL per token from the round's first policy passes this."""
    max_kl: Positive = 5.0
    """Past this KL per token the policy has diverged, and the last good checkpoint is kept."""
    advantage: Annotated[ImportPath | None, Trait.CODE] = None
    """Your own advantage function, as `module:function`."""
    loss: Annotated[ImportPath | None, Trait.CODE] = None
    """Your own loss function, as `module:function`."""
    divide_by_spread: bool = True
    """Divide advantages by the group's standard deviation, so that rewards of any size teach."""
    step_credit: Weight = 1.0
    """Weight of the comparison between steps taken from the same state."""
    skip_dead_ends: bool | None = None
    """Cut episodes where they leave the better ones' paths; null is on for GRPO's own functions."""
    critic: bool = True
    """False takes advantages from reward-to-go, with no value head."""
    gamma: Fraction = 0.99
    """Discount for each planner step."""
    gae_lambda: Fraction = 0.95
    """GAE's trade of bias for variance."""
    value_weight: Weight = 0.1
    """Weight of the value loss."""
    value_clip: Positive = 0.2
    """How far a value may move before its loss is clipped, as a share of the range of returns."""
    expectile: Annotated[float, Field(ge=0.5, lt=1)] = 0.9
    """A state's value is this expectile of its actions': at 0.5 their mean, and near 1 the best."""
    iql_beta: Weight = 3.0
    """How sharply IQL prefers the better actions. At 0 it imitates all of them."""
    dpo_beta: Positive = 0.1
    """DPO's inverse temperature."""

    @property
    def has_critic(self) -> bool:
        return self.algorithm == "iql" or (self.algorithm == "ppo" and self.critic)

    @property
    def skips_dead_ends(self) -> bool:
        if self.skip_dead_ends is None:
            return self.algorithm == "grpo" and not self.advantage and not self.loss
        return self.skip_dead_ends


def _only_for(algorithms: str, names: str) -> Condition:
    return Condition("train.algorithm", lambda v: v in algorithms.split(), keys("train", names))


CONDITIONS = (
    _only_for("grpo ppo iql", "decay"),
    _only_for("grpo ppo", "clip clip_high taper kl reference average advantage loss"),
    _only_for("grpo ppo", "max_importance min_ess target_kl max_kl"),
    _only_for("grpo dpo", "min_spread"),
    _only_for("grpo", "divide_by_spread step_credit skip_dead_ends"),
    _only_for("ppo", "critic gae_lambda value_weight value_clip"),
    _only_for("ppo iql", "gamma"),
    _only_for("iql", "expectile iql_beta"),
    _only_for("dpo", "dpo_beta"),
    Condition("train.critic", bool, keys("train", "gae_lambda value_weight value_clip")),
    Condition("train.advantage", unset, keys("train", "divide_by_spread step_credit gae_lambda")),
    Condition("rounds", lambda v: v != 1, ("train.replay_rounds",)),
)
