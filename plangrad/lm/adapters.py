"""LoRA adapters: making, loading and merging them."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import (
    LoraConfig,
    PeftConfig,
    PeftModel,
    get_peft_model,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
from safetensors import SafetensorError
from safetensors.torch import load_file

from plangrad.checkpoints import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from plangrad.config import ModelConfig
from plangrad.errors import UserError, first_line
from plangrad.lm.fusing import fuse_for_sampling, fuse_for_training
from plangrad.lm.model import LanguageModel, load_model


def with_adapter(
    lm: LanguageModel, config: ModelConfig, adapter: Path | None, seed: int = 0
) -> LanguageModel:
    """Add a trainable adapter: the one stored at `adapter`, or else a new one with no effect."""
    settings: Any
    if adapter is None:
        settings = LoraConfig(
            task_type="CAUSAL_LM",
            r=config.lora_rank,
            lora_alpha=config.lora_alpha,
            target_modules="all-linear",
        )
    else:
        try:
            settings = PeftConfig.from_pretrained(str(adapter))
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(
                f"{adapter / ADAPTER_CONFIG} is damaged: {first_line(error)}"
            ) from error
        settings.inference_mode, settings.lora_dropout = False, 0.0
    torch.manual_seed(seed)
    with warnings.catch_warnings():
        # peft mends both by itself: GPT-2's transposed weights, and a base model that has moved.
        warnings.filterwarnings("ignore", "fan_in_fan_out|.*base_model_name_or_path")
        try:
            model = get_peft_model(lm.model, settings)
        except ValueError as error:
            raise UserError(f"{adapter} does not fit {config.name}: {first_line(error)}") from error
    if adapter is not None:
        load_weights(model, adapter)
    return replace(lm, model=model.eval())


def load_weights(model: Any, adapter: Path) -> None:
    """Overwrite the model's adapter. peft alone would skip keys that do not match."""
    path = adapter / ADAPTER_WEIGHTS
    try:
        stored = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error
    wanted = get_peft_model_state_dict(model, save_embedding_layers=False)
    misfits = sorted(
        key
        for key in stored.keys() | wanted.keys()
        if key not in stored or key not in wanted or stored[key].shape != wanted[key].shape
    )
    if misfits:
        raise UserError(
            f"{path} does not fit the model: {len(misfits)} keys differ, "
            f"such as {', '.join(misfits[:2])}"
        )
    set_peft_model_state_dict(model, stored)


def for_sampling(lm: LanguageModel) -> LanguageModel:
    """Trade the means to train or save this copy of the model for speed."""
    model = lm.model
    # In bf16, merging would round much of the adapter away.
    if isinstance(model, PeftModel) and model.dtype == torch.float32:
        model = model.merge_and_unload()
    lm = replace(lm, model=model)
    fuse_for_sampling(lm)
    return lm


def load_for_sampling(config: ModelConfig, checkpoint: Checkpoint) -> LanguageModel:
    config = config.named(checkpoint.model)
    lm = load_model(config)
    return for_sampling(with_adapter(lm, config, checkpoint.adapter) if checkpoint.adapter else lm)


def load_for_training(config: ModelConfig, start: Checkpoint, seed: int) -> LanguageModel:
    lm = with_adapter(load_model(config), config, start.adapter, seed)
    fuse_for_training(lm)
    return lm
