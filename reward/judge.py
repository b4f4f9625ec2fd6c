"""A frozen language model rates steps. Its verdict is read from token probabilities.

No reply is generated or parsed, so a score quoted in the judged text is never the verdict.
"""

import json
import math
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from plangrad.checkpoints import model_identity
from plangrad.config import Config, ModelConfig
from plangrad.errors import UserError
from plangrad.files import digest
from plangrad.lm.adapters import for_sampling
from plangrad.lm.chat import Message
from plangrad.lm.logprobs import pack, score_tokens
from plangrad.lm.model import LanguageModel, load_model
from plangrad.records import Sample

RUBRIC = (
    "Question: {query}\nTool call: {call}\nResult: {result}\n"
    "Does the result help to answer the question? Answer yes or no."
)
MAX_FIELD_CHARS = 600


class Case(NamedTuple):
    """All that the judge sees of a step. The gold answer is not part of it."""

    query: str
    call: str
    result: str

    def prompt(self) -> str:
        # One line a field, so that judged text cannot pose as another field or as the rubric.
        fields = {name: " ".join(text.split()) for name, text in self._asdict().items()}
        return RUBRIC.format(**{name: text[:MAX_FIELD_CHARS] for name, text in fields.items()})


class Judge(Protocol):
    def rate(self, cases: Sequence[Case]) -> list[float | None]:
        """The probability that each step helped, or None where there is no verdict."""


class ModelJudge:
    """Loads its model when first asked, so a fully cached stage never does."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config

    @cached_property
    def _lm(self) -> LanguageModel:
        return for_sampling(load_model(self._config, allow_encoder_decoder=True))

    def rate(self, cases: Sequence[Case]) -> list[float | None]:
        if not cases:
            return []
        prompts = [case.prompt() for case in cases]
        with torch.no_grad(), self._lm.out_of_memory_advice():
            if self._lm.model.config.is_encoder_decoder:
                log_odds = self._encoder_decoder_log_odds(prompts)
            else:
                log_odds = self._causal_log_odds(prompts)
        # Rounding hides the last bits, which vary with a prompt's neighbours in the batch.
        return [round(p, 3) if math.isfinite(p) else None for p in log_odds.sigmoid().tolist()]

    def _verdict_ids(self, *words: str) -> list[int]:
        tokenizer = self._lm.chat.tokenizer
        ids = [tokenizer.encode(word, add_special_tokens=False)[0] for word in words]
        if len(set(ids)) < len(ids):
            raise UserError(f"score.judge: {self._config.name} has no tokens for yes and no")
        return ids

    def _encoder_decoder_log_odds(self, prompts: Sequence[str]) -> Tensor:
        model, chat = self._lm.model, self._lm.chat
        yes, no = self._verdict_ids("yes", "no")
        rows = chat.tokenizer([chat.defuse(prompt) for prompt in prompts])["input_ids"]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        log_odds = torch.empty(len(rows))
        while order:
            size = max(1, self._lm.max_tokens // len(rows[order[0]]))
            batch, order = order[:size], order[size:]
            inputs = chat.tokenizer.pad(
                {"input_ids": [rows[i] for i in batch]}, return_tensors="pt"
            )
            start = torch.full((len(batch), 1), model.config.decoder_start_token_id)
            inputs["decoder_input_ids"] = start
            logits = model(**inputs.to(model.device), use_cache=False).logits[:, 0].float()
            log_odds[batch] = (logits[:, yes] - logits[:, no]).cpu()
        return log_odds

    def _causal_log_odds(self, prompts: Sequence[str]) -> Tensor:
        lm = self._lm
        encoded = [lm.chat.encode([Message("user", prompt)])[-lm.context :] for prompt in prompts]
        samples = [
            Sample.given(ids, [word])
            for ids in encoded
            for word in self._verdict_ids("Yes", "yes", "No", "no")
        ]
        logprobs = torch.empty(len(samples))
        for batch in pack(samples, lm.max_tokens, tree=lm.tree):
            scores = score_tokens(lm.model, [samples[index] for index in batch], tree=lm.tree)
            logprobs[batch] = scores.logprobs.cpu()
        yes, no = logprobs.view(-1, 2, 2).logsumexp(-1).unbind(-1)
        return yes - no


@dataclass(frozen=True)
class CachedJudge:
    """Keeps verdicts in SQLite, by judge and prompt. A missing verdict is asked for again."""

    judge: Judge
    identity: str
    path: Path

    def rate(self, cases: Sequence[Case]) -> list[float | None]:
        keys = {case: digest([self.identity, case.prompt()]) for case in cases}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database:
                known = self._look_up_and_fill(database, keys)
        except sqlite3.Error as error:
            raise UserError(f"{self.path}: {error} (it is a cache, and safe to delete)") from error
        return [known.get(keys[case]) for case in cases]

    def _look_up_and_fill(
        self, database: sqlite3.Connection, keys: dict[Case, str]
    ) -> dict[str, float]:
        database.execute("CREATE TABLE IF NOT EXISTS verdicts_v1 (key TEXT PRIMARY KEY, p REAL)")
        query = "SELECT key, p FROM verdicts_v1 WHERE key IN (SELECT value FROM json_each(?))"
        known = dict(database.execute(query, [json.dumps(list(keys.values()))]).fetchall())
        missing = [case for case, key in keys.items() if key not in known]
        ratings = zip(missing, self.judge.rate(missing), strict=True)
        fresh = {keys[case]: p for case, p in ratings if p is not None and 0 <= p <= 1}
        # One transaction: after a kill, the same cases are rated again in the same batches.
        with database:
            database.executemany("INSERT OR IGNORE INTO verdicts_v1 VALUES (?, ?)", fresh.items())
        return known | fresh


def load_judge(config: ModelConfig, cache: Path) -> Judge:
    return CachedJudge(ModelJudge(config), f"{model_identity(config.name)}/{config.dtype}", cache)


def configured_judge(config: Config) -> Judge | None:
    name, cache = config.score.judge, config.out / "cache" / "judge.sqlite"
    return load_judge(config.model.named(name), cache) if name else None
