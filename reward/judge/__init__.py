"""The judge: a language model that answers rubrics with yes or no, and a reranker beside it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Protocol, TypeGuard

from plangrad.checkpoints import model_identity
from plangrad.config import Config, ModelConfig, ScoreConfig
from plangrad.config.endpoint import Endpoint
from plangrad.console import say
from plangrad.errors import UserError
from plangrad.records import Usage
from plangrad.reward.judge.cache import RatingCache
from plangrad.reward.judge.cases import AnswerCase, Case, NoGoldCase, ProgressCase, StepCase

__all__ = [
    "AnswerCase",
    "Case",
    "Judge",
    "NoGoldCase",
    "ProgressCase",
    "Rater",
    "StepCase",
    "configured_judge",
    "load_judge",
]

MAX_FAILED_SHARE = 0.25


class Model(Protocol):
    failure: str
    """Why a rating was last missing."""

    def ask(self, prompts: Sequence[str], ratings: dict[str, float]) -> None:
        """Put each prompt's rating, from 0 to 1, in `ratings`, so that an error loses none."""

    def close(self) -> None: ...


class Rater:
    """A model behind its cache. It is loaded when first asked, so a cached stage never loads it."""

    def __init__(self, load: Callable[[], Model], cache: RatingCache | None = None) -> None:
        self._load, self._cache = load, cache
        self.model: Model | None = None
        self._loading = Lock()  # A verifier asks from several threads.

    def rate(self, prompts: Sequence[str]) -> list[float | None]:
        known = self._cache.look_up(prompts) if self._cache and prompts else {}
        if missing := [prompt for prompt in dict.fromkeys(prompts) if prompt not in known]:
            known |= self._ask(missing)
        return [known.get(prompt) for prompt in prompts]

    def close(self) -> None:
        if self.model:
            self.model.close()
            self.model = None

    def _ask(self, prompts: Sequence[str]) -> dict[str, float]:
        with self._loading:
            self.model = self.model or self._load()
        fresh: dict[str, float] = {}
        try:
            self.model.ask(prompts, fresh)
        finally:
            # One transaction: after a kill, the same prompts are rated again in the same batches.
            if self._cache:
                self._cache.store(fresh.copy())
        return fresh


class Judge:
    """The reranker, if there is one, rates retrieved text. The language model rates the rest."""

    def __init__(
        self, language_model: Rater, config: ScoreConfig, reranker: Rater | None = None
    ) -> None:
        self._language_model, self._config, self._reranker = language_model, config, reranker
        self._troubled: defaultdict[Rater, list[float | None]] = defaultdict(list)
        """Ratings since the last whole batch: a small shard cannot show a dead judge alone."""

    def reranks(self, case: Case) -> TypeGuard[StepCase]:
        is_retrieved = isinstance(case, StepCase) and case.is_retrieved(self._config)
        return is_retrieved and self._reranker is not None

    def rate(self, cases: Sequence[Case]) -> list[float | None]:
        """The probability that each kind of case describes, or None where there is no rating."""
        found: dict[Case, float | None] = {}
        for rater, own in self._by_rater(cases).items():
            prompts = [c.pair() if self.reranks(c) else c.prompt(self._config) for c in own]
            found |= zip(own, rater.rate(prompts), strict=True)
        # The rubric of a `ProgressCase` asks whether to stop.
        return [
            round(1 - p, 3) if p is not None and isinstance(case, ProgressCase) else p
            for case, p in zip(cases, map(found.get, cases), strict=True)
        ]

    def rate_most(self, cases: Sequence[Case], what: str) -> list[float | None]:
        """A few missing ratings are left out, but many mean that one of the models is broken."""
        found = dict(zip(cases, self.rate(cases), strict=True))
        for rater, own in self._by_rater(cases).items():
            ratings = [found[case] for case in own]
            troubled = [*self._troubled[rater], *ratings] if None in ratings else []
            self._troubled[rater] = troubled
            if rater.model and troubled:
                key = "score.reranker" if rater is self._reranker else "score.judge"
                count = f"{troubled.count(None)} of {len(troubled)} {what}"
                problem = f"{key} gave no rating on {count}: {rater.model.failure}"
                if _too_many_missing(ratings) or _too_many_missing(troubled):
                    raise UserError(problem)
                say(problem)
        return [found[case] for case in cases]

    @property
    def usage(self) -> Usage:
        """What an endpoint has been asked for so far."""
        client = getattr(self._language_model.model, "client", None)
        return client.usage if client else Usage()

    def close(self) -> None:
        for rater in filter(None, (self._language_model, self._reranker)):
            rater.close()

    def _by_rater(self, cases: Sequence[Case]) -> dict[Rater, list[Case]]:
        shares = defaultdict(list)
        for case in cases:
            reranker = self._reranker if self.reranks(case) else None
            shares[reranker or self._language_model].append(case)
        return shares


def _too_many_missing(ratings: Sequence[float | None]) -> bool:
    return ratings.count(None) > max(2, MAX_FAILED_SHARE * len(ratings))


def load_judge(
    source: str | Endpoint,
    model: ModelConfig,
    cache: Path | None = None,
    config: ScoreConfig | None = None,
) -> Judge:
    """A local judge runs with the precision and the token budget of `model`."""
    config = config or ScoreConfig()

    def load() -> Model:
        if isinstance(source, Endpoint):
            from plangrad.reward.judge.served import ServedModel

            return ServedModel(source)
        from plangrad.reward.judge.local import LocalModel

        return LocalModel(model.named(source))

    def load_reranker() -> Model:
        from plangrad.reward.judge.reranker import Reranker

        return Reranker(model.named(str(config.reranker)))

    def rater(loader: Callable[[], Model], named: str | Endpoint) -> Rater:
        name = f"{model_identity(named)}/{model.dtype}" if isinstance(named, str) else str(named)
        return Rater(loader, RatingCache(cache, name) if cache else None)

    reranker = rater(load_reranker, config.reranker) if config.reranker else None
    return Judge(rater(load, source), config, reranker)


def configured_judge(config: Config) -> Judge | None:
    source, cache = config.score.judge, config.out / "cache" / "judge.sqlite"
    return load_judge(source, config.model, cache, config.score) if source else None
