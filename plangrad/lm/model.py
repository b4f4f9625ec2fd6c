"""Loading a model onto the best device, and finding out whether the tree can serve it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from plangrad import processes
from plangrad.config import ModelConfig
from plangrad.console import say
from plangrad.errors import UserError, first_line
from plangrad.lm import trial
from plangrad.lm.chat import Chat
from plangrad.lm.linear import has_bfloat16
from plangrad.lm.runtime import release_freed_memory

CPU_MAX_TOKENS = 1024
GPU_MAX_TOKENS = 8192

_say_once = cache(say)


@dataclass
class LanguageModel:
    model: Any
    chat: Chat
    stop_ids: frozenset[int]
    context: int
    """The longest sequence that the model takes."""
    max_tokens: int
    """The budget of one forward pass."""
    tree: bool
    products: torch.dtype
    """The precision of the linear layers, once they are set up for sampling or training."""
    device: torch.device
    """Where it runs. A model that is yet to be sharded is not there yet."""

    @contextmanager
    def out_of_memory_advice(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not any(sign in str(error) for sign in ("out of memory", "can't allocate memory")):
                raise
            raise UserError(
                f"out of memory: lower model.max_tokens (now {self.max_tokens}), "
                "or agent.concurrency if this was sampling"
            ) from error


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    if name in ("auto", "fastest"):
        name = "bfloat16" if device.type == "cuda" and torch.cuda.is_bf16_supported() else "float32"
    return {"bfloat16": torch.bfloat16, "float32": torch.float32}[name]


@cache
def load_chat(name: str) -> Chat:
    with loading(name):
        return Chat(AutoTokenizer.from_pretrained(name))


def context_length(name: str) -> int:
    with loading(name):
        return _context(AutoConfig.from_pretrained(name))


def _context(architecture: Any) -> int:
    return getattr(architecture.get_text_config(), "max_position_embeddings", None) or sys.maxsize


def auto_class(architecture: Any) -> Any:
    """The class that loads a checkpoint whole, so that an adapter's keys are those vLLM expects.

    `AutoModelForCausalLM` would load Qwen3.5's language model alone, under other names.
    """
    if architecture.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    kind = type(architecture)
    whole = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(kind, None)
    is_causal_enough = whole in (None, MODEL_FOR_CAUSAL_LM_MAPPING.get(kind, None))
    return AutoModelForCausalLM if is_causal_enough else AutoModelForImageTextToText


def load_model(
    config: ModelConfig,
    *,
    allow_encoder_decoder: bool = False,
    on_cpu: bool = False,
    to_shard: bool = False,
) -> LanguageModel:
    """The model without any adapter, frozen, and with dropout off so that ratios start at 1."""
    release_freed_memory()
    device = torch.device("cpu") if on_cpu else processes.device()
    with loading(config.name):
        architecture = AutoConfig.from_pretrained(config.name)
        if architecture.is_encoder_decoder and not allow_encoder_decoder:
            raise UserError(f"{config.name} is an encoder-decoder: this needs a causal model")
        for part in (architecture, architecture.get_text_config()):
            for key, value in part.to_dict().items():
                if isinstance(value, float) and ("dropout" in key or key.endswith("pdrop")):
                    setattr(part, key, 0.0)
        auto = auto_class(architecture)
        dtype = choose_dtype(config.dtype, device)
        model: Any = auto.from_pretrained(config.name, config=architecture, dtype=dtype)
    if device.type == "cuda":
        # cuDNN's attention builds a plan for each new shape, and trees seldom repeat one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    lm = _prepare(model if to_shard else model.to(device), load_chat(config.name), config, device)
    if not (lm.tree or architecture.is_encoder_decoder):
        _say_once(f"the prefix tree cannot serve {config.name}: it takes the slow, padded path")
    return lm


def _prepare(model: Any, chat: Chat, config: ModelConfig, device: torch.device) -> LanguageModel:
    model.eval().requires_grad_(False)
    stops = model.generation_config.eos_token_id
    stops = [*stops] if isinstance(stops, list) else [stops]
    outcome = trial.set_up(model, _context(model.config))
    on_cpu = device.type == "cpu"
    return LanguageModel(
        model=model,
        chat=chat,
        stop_ids=frozenset(
            {*stops, chat.tokenizer.eos_token_id, chat.end_of_turn, chat.end_of_call} - {None}
        ),
        context=outcome.context,
        max_tokens=config.max_tokens or (CPU_MAX_TOKENS if on_cpu else GPU_MAX_TOKENS),
        tree=outcome.tree,
        products=torch.bfloat16 if config.dtype == "fastest" and has_bfloat16() else model.dtype,
        device=device,
    )


@contextmanager
def loading(name: str) -> Iterator[None]:
    if Path(name).is_file():
        raise UserError(f"cannot load the model {name}: it is a file; name the model's folder")
    try:
        yield
    except (OSError, ValueError, SafetensorError, StrictDataclassError) as error:
        raise UserError(f"cannot load the model {name}: {first_line(error)}") from error
