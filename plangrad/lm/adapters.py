"""LoRA adapters: making, loading and merging them."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from peft import (
    LoraConfig,
    PeftConfig,
    PeftModel,
    get_peft_model,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from plangrad.checkpoints import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from plangrad.config import ModelConfig
from plangrad.errors import UserError, first_line
from plangrad.files import atomic
from plangrad.lm import flex_trial
from plangrad.lm.fusing import fuse_for_sampling, fuse_for_training
from plangrad.lm.model import LanguageModel, load_model
from plangrad.lm.recompute import bound_activations
from plangrad.lm.traits import traits_of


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
            exclude_modules=_not_to_adapt(lm.model),
        )
    else:
        try:
            settings = PeftConfig.from_pretrained(str(adapter))
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(
                f"{adapter / ADAPTER_CONFIG} is damaged: {first_line(error)}"
            ) from error
        if not _changes_weights(settings):
            raise UserError(
                f"{adapter}: this {settings.peft_type.value} adapter cannot be merged into its "
                "model's weights; start from one that can, such as LoRA, DoRA or IA3"
            )
        settings.inference_mode = False
        for name in [name for name in vars(settings) if name.endswith("dropout")]:
            setattr(settings, name, 0.0)
    torch.manual_seed(seed)
    with warnings.catch_warnings():
        # peft mends both by itself: GPT-2's transposed weights, and a base model that has moved.
        warnings.filterwarnings("ignore", "fan_in_fan_out|.*base_model_name_or_path")
        warnings.filterwarnings("ignore", ".*tie_word_embeddings")  # `merged` sees to it.
        try:
            model = get_peft_model(lm.model, settings)
        except ValueError as error:
            what = adapter or "a new adapter"
            raise UserError(f"{what} does not fit {config.name}: {first_line(error)}") from error
    if adapter is not None:
        load_weights(model, adapter)
    return replace(lm, model=model.eval())


def _not_to_adapt(model: Any) -> str | None:
    """A pattern for what no text reaches, such as a vision tower, and what LoRA cannot wrap."""
    patterns = []
    for name, module in model.named_modules():
        if name.rpartition(".")[2] == "language_model":
            patterns.append(rf"(?!{re.escape(name)}\.).*")
        elif isinstance(module, torch.nn.Linear) and "Router" in type(module).__name__:
            patterns.append(re.escape(name))
        elif type(module).__name__.endswith("Mixer"):  # Mamba's kernels read this weight directly.
            patterns.append(re.escape(f"{name}.out_proj"))
    return "|".join(patterns) or None


def _changes_weights(settings: Any) -> bool:
    """Others add tokens of their own to each prompt, or act only on a part of it."""
    adds_tokens = settings.is_prompt_learning or settings.is_adaption_prompt
    return not (adds_tokens or getattr(settings, "alora_invocation_tokens", None))


def load_weights(model: Any, adapter: Path) -> None:
    """Overwrite the model's adapter. peft alone would skip keys that do not match."""
    path = adapter / ADAPTER_WEIGHTS
    try:
        stored = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error
    wanted = get_peft_model_state_dict(model, save_embedding_layers=False)
    with warnings.catch_warnings(action="ignore"):
        # peft saves an adapter on the embeddings or on `lm_head` with that layer's own weight.
        allowed = get_peft_model_state_dict(model, save_embedding_layers=True)
    stored = _with_full_names(stored, allowed)
    misfits = sorted(
        key
        for key in stored.keys() | wanted.keys()
        if key not in stored or key not in allowed or stored[key].shape != allowed[key].shape
    )
    if misfits:
        raise UserError(
            f"{path} does not fit the model: {len(misfits)} keys differ, "
            f"such as {', '.join(misfits[:2])}"
        )
    set_peft_model_state_dict(model, stored)


def _with_full_names(stored: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """An adapter that was made on a multimodal model's language model alone has shorter keys."""
    full = {name.replace(".language_model.", "."): name for name in names}
    return {full.get(key, key): weight for key, weight in stored.items()}


def use_full_names(model: Any, adapter: Path) -> None:
    """Rewrite a copy of the model's adapter if its keys are short: vLLM would skip them all."""
    stored = load_file(adapter / ADAPTER_WEIGHTS)
    renamed = _with_full_names(
        stored, get_peft_model_state_dict(model, save_embedding_layers=False)
    )
    if renamed.keys() != stored.keys():
        with atomic(adapter / ADAPTER_WEIGHTS) as temporary:
            save_file(renamed, temporary, {"format": "pt"})


def merged(model: Any) -> Any:
    """The plain model, with the adapter added into its weights."""
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    adapted = any(isinstance(layer, BaseTunerLayer) for layer in ends)
    embedding, head = (getattr(layer, "base_layer", layer) for layer in ends)
    if adapted and head.weight is embedding.weight:
        # Merging into a weight that the two share would change both.
        head.weight = torch.nn.Parameter(head.weight.clone(), requires_grad=False)
        for part in (model.config, model.config.get_text_config()):
            part.tie_word_embeddings = False
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(tie_word_embeddings|tied)")
        return model.merge_and_unload()


def for_sampling(lm: LanguageModel) -> LanguageModel:
    """Trade the means to train or save this copy of the model for speed."""
    model = lm.model
    # In bf16, merging would round much of the adapter away.
    if isinstance(model, PeftModel) and model.dtype == torch.float32:
        model = merged(model)
    lm = replace(lm, model=model)
    fuse_for_sampling(lm)
    return lm


def load_for_sampling(config: ModelConfig, checkpoint: Checkpoint) -> LanguageModel:
    config = config.named(checkpoint.model)
    lm = load_model(config)
    return for_sampling(with_adapter(lm, config, checkpoint.adapter) if checkpoint.adapter else lm)


def load_for_training(config: ModelConfig, start: Checkpoint, seed: int) -> LanguageModel:
    # FSDP moves each layer as it shards it, so that no device ever holds the whole model.
    to_shard = parse_flag_from_env("ACCELERATE_USE_FSDP")
    lm = with_adapter(load_model(config, to_shard=to_shard), config, start.adapter, seed)
    if to_shard and traits_of(lm.model).switch:
        raise UserError(
            f"{config.name}: under LongRoPE a pass is one call or two, and FSDP needs the same "
            "calls in every process; use configs/accelerate/ddp.yaml"
        )
    fuse_for_training(lm)
    bound_activations(lm)
    if lm.tree and lm.device.type == "cuda":
        flex_trial.try_for(lm.model, lm.device)
    return lm
