"""The planner's model."""

from typing import Annotated, Literal

from plangrad.config.base import Condition, Count, Section, Trait, UserPath, keys, unset


class ModelConfig(Section):
    name: Annotated[str, Trait.MODEL, Trait.TEXT] = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The planner's base: any causal LM, by Hub name or folder."""
    adapter: Annotated[UserPath | None, Trait.INPUT] = None
    """An adapter, export or run to start from, in place of a new adapter."""
    lora_rank: Count = 16
    """Rank of a new adapter, which covers every linear layer."""
    lora_alpha: Count = 32
    """A new adapter's effect is scaled by `lora_alpha / lora_rank`."""
    dtype: Literal["auto", "fastest", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on CUDA, else float32; `fastest` also learns in a CPU's own bfloat16."""
    max_tokens: Annotated[Count | None, Trait.TUNING] = None
    """Token budget of one forward pass; null is 1,024 on a CPU and 8,192 on a GPU."""
    activation_checkpointing: Annotated[bool, Trait.TUNING] = False
    """Recompute activations in the backward pass, to train in less memory."""

    def named(self, name: str) -> "ModelConfig":
        """Another model, run with the same precision and token budget."""
        return self.model_copy(update={"name": name})

    def exact(self) -> "ModelConfig":
        """For greedy answers, which in bfloat16 would depend on their neighbours in the batch."""
        return self.model_copy(update={"dtype": "auto"}) if self.dtype == "fastest" else self


CONDITIONS = (Condition("model.adapter", unset, keys("model", "lora_rank lora_alpha")),)
