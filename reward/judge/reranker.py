"""A cross-encoder as the judge of retrieved text. It follows no rubric, and never sees the call."""

import math
from collections.abc import Sequence

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from plangrad import processes
from plangrad.config import ModelConfig
from plangrad.errors import UserError
from plangrad.lm.model import choose_dtype, load_chat, loading
from plangrad.lm.runtime import set_up_libraries

TEMPERATURE = 4.0
"""Rerankers' logits are far too sure. Of 1, 2, 3, 4 and 6, this calibrated best on MuSiQue."""
MOST_TOKENS = 512
BATCH_TOKENS = 2048


class Reranker:
    failure = "the reranker's output is not a number"

    def __init__(self, config: ModelConfig) -> None:
        set_up_libraries()
        device = processes.device()
        with loading(config.name):
            architecture = AutoConfig.from_pretrained(config.name)
            kinds = architecture.architectures or ()
            # Any other model would load too, with a random head.
            is_classifier = any(kind.endswith("ForSequenceClassification") for kind in kinds)
            if not is_classifier or architecture.num_labels != 1:
                raise UserError(
                    f"score.reranker: {config.name} is not a cross-encoder with one output; "
                    "a model that answers yes or no goes in score.judge"
                )
            self._model = AutoModelForSequenceClassification.from_pretrained(
                config.name, dtype=choose_dtype(config.dtype, device)
            ).to(device)
        self._chat = load_chat(config.name)
        self._longest = min(MOST_TOKENS, self._chat.tokenizer.model_max_length)
        self._budget = config.max_tokens or BATCH_TOKENS

    def ask(self, prompts: Sequence[str], ratings: dict[str, float]) -> None:
        """Each prompt is two lines: the query, and the retrieved text."""
        tokenizer = self._chat.tokenizer
        pairs = [tuple(self._chat.defuse(prompt).split("\n")) for prompt in prompts]
        encoded = tokenizer(pairs, truncation=True, max_length=self._longest)
        lengths = [len(ids) for ids in encoded["input_ids"]]
        order = sorted(range(len(prompts)), key=lambda index: -lengths[index])
        while order:
            size = max(1, self._budget // lengths[order[0]])
            batch, order = order[:size], order[size:]
            rows = {name: [column[index] for index in batch] for name, column in encoded.items()}
            inputs = tokenizer.pad(rows, return_tensors="pt").to(self._model.device)
            with torch.no_grad():
                logits = self._model(**inputs).logits[:, 0].float()
            found = zip(batch, (logits / TEMPERATURE).sigmoid().tolist(), strict=True)
            ratings.update({prompts[index]: round(p, 3) for index, p in found if math.isfinite(p)})

    def close(self) -> None:
        pass
