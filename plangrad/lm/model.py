"""Loading a model onto the best device, and finding out whether the tree can serve it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from plangrad import processes
from plangrad.config import ModelConfig
from plangrad.console import say
from plangrad.errors import UserError, first_line
from plangrad.lm import attention
from plangrad.lm.chat import Chat
from plangrad.lm.forward import Span, run_padded, run_tree
from plangrad.lm.linear import has_bfloat16
from plangrad.lm.runtime import release_freed_memory

CPU_MAX_TOKENS = 1024
GPU_MAX_TOKENS = 8192

_say_once = cache(say)
_passed_trial: dict[object, bool] = {}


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
    with _loading(name):
        return Chat(AutoTokenizer.from_pretrained(name))


def context_length(name: str) -> int:
    with _loading(name):
        return _context(AutoConfig.from_pretrained(name))


def _context(architecture: Any) -> int:
    return getattr(architecture, "max_position_embeddings", None) or sys.maxsize


def load_model(
    config: ModelConfig, *, allow_encoder_decoder: bool = False, on_cpu: bool = False
) -> LanguageModel:
    """The model without any adapter, frozen, and with dropout off so that ratios start at 1."""
    release_freed_memory()
    device = torch.device("cpu") if on_cpu else processes.device()
    with _loading(config.name):
        architecture = AutoConfig.from_pretrained(config.name)
        if architecture.is_encoder_decoder and not allow_encoder_decoder:
            raise UserError(f"{config.name} is an encoder-decoder: this needs a causal model")
        for key, value in architecture.to_dict().items():
            if isinstance(value, float) and ("dropout" in key or key.endswith("pdrop")):
                setattr(architecture, key, 0.0)
        auto = AutoModelForSeq2SeqLM if architecture.is_encoder_decoder else AutoModelForCausalLM
        dtype = choose_dtype(config.dtype, device)
        model: Any = auto.from_pretrained(config.name, config=architecture, dtype=dtype)
    lm = _prepare(model.to(device), load_chat(config.name), config)
    if not (lm.tree or architecture.is_encoder_decoder):
        _say_once(f"the prefix tree cannot serve {config.name}: it takes the slow, padded path")
    return lm


def _prepare(model: Any, chat: Chat, config: ModelConfig) -> LanguageModel:
    model.eval().requires_grad_(False)
    stops = model.generation_config.eos_token_id
    stops = [*stops] if isinstance(stops, list) else [stops]
    context = _context(model.config)
    on_cpu = model.device.type == "cpu"
    return LanguageModel(
        model=model,
        chat=chat,
        stop_ids=frozenset({*stops, chat.tokenizer.eos_token_id, chat.end_of_turn} - {None}),
        context=context,
        max_tokens=config.max_tokens or (CPU_MAX_TOKENS if on_cpu else GPU_MAX_TOKENS),
        tree=_enable_tree(model, context),
        products=torch.bfloat16 if config.dtype == "fastest" and has_bfloat16() else model.dtype,
    )


def _enable_tree(model: Any, context: int) -> bool:
    """Switch to tree attention if the model has only full attention and passes a trial of it."""
    config = model.config
    window = getattr(config, "sliding_window", None) or context
    layer_types = set(getattr(config, "layer_types", None) or ())
    if (
        config.is_encoder_decoder
        or window < context
        or layer_types - {"full_attention", "sliding_attention"}
        or getattr(config, "attn_logit_softcapping", None)
        or model.config._attn_implementation != "sdpa"
    ):
        return False
    kind = (config.to_json_string(), model.dtype, model.device)
    if kind not in _passed_trial:
        _passed_trial[kind] = _try_tree(model)
    model.set_attn_implementation(attention.NAME if _passed_trial[kind] else "sdpa")
    return _passed_trial[kind]


@torch.no_grad()
def _try_tree(model: Any) -> bool:
    spans = [Span([3, 4, 5, 6], 2), Span([3, 4, 7, 8, 9], 2), Span([10, 11], 1)]
    expected = run_padded(model, spans)
    model.set_attn_implementation(attention.NAME)
    try:
        found = run_tree(model, spans)
        wanted = expected.values[expected.rows].float()
        error = (found.values[found.rows] - wanted).norm() / wanted.norm()
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError):
        return False
    return bool(error < (1e-4 if model.dtype == torch.float32 else 0.1))


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(f"cannot load the model {name}: {first_line(error)}") from error
