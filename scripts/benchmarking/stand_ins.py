"""Stand-in models: random weights where none can be downloaded, and a real one cut short."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, PreTrainedTokenizerFast

from plangrad import processes
from plangrad.config import SHIPPED
from plangrad.lm.model import choose_dtype

# Layers, width, MLP width, heads, key-value heads and vocabulary. The large two are Qwen2.5's.
SHAPES = {
    "tiny": (2, 32, 64, 4, 2, 49_152),
    "1.5b": (28, 1536, 8960, 12, 2, 151_936),
    "7b": (28, 3584, 18_944, 28, 4, 152_064),
}


def write_random_model(shape: str, folder: Path) -> None:
    layers, width, mlp_width, heads, kv_heads, vocabulary = SHAPES[shape]
    config = LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=mlp_width,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        vocab_size=vocabulary,
        max_position_embeddings=32_768,
    )
    device = processes.device()
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(config, dtype=choose_dtype("auto", device))
    model.save_pretrained(folder)

    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(
        special_tokens=["<unk>", "<s>", "</s>"], show_progress=False
    )
    tokenizer.train([str(SHIPPED / "almanac" / "corpus.jsonl")], trainer)
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>")
    wrapped.save_pretrained(folder)


def write_first_layers(name: str, layers: int, folder: Path) -> None:
    """For a peer that would take hours on the whole model. Each layer costs the same."""
    AutoModelForCausalLM.from_pretrained(name, num_hidden_layers=layers).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
