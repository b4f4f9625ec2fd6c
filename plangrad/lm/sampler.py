"""Sampling with continuous batching: the requests, and the choice of their tokens."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from plangrad.lm.constraint import Guide
from plangrad.lm.decoding import decoder_for
from plangrad.lm.forward import Logits
from plangrad.lm.masks import FREE, Distributions, Mask, stored
from plangrad.lm.model import LanguageModel
from plangrad.records import Finish, Sample

OVERRUN = 128
"""Tokens that a constrained reply may take, past its limit, to come to a valid end."""


@dataclass
class _Request:
    prompt: tuple[int, ...]
    random: random.Random
    guide: Guide | None
    temperature: float
    max_new_tokens: int
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    masks: list[Mask | None] = field(default_factory=list)
    next_mask: Mask = FREE

    def add(self, token: int, logprob: float, mask: Mask | None) -> None:
        self.tokens.append(token)
        self.logprobs.append(logprob)
        self.masks.append(mask)
        if self.guide:
            self.guide.push(token)


def draw(logits: Logits, uniforms: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Tokens [B] and their log-probs [B], by inverse CDF at `uniforms` [B]; 0 is greedy.

    Each request brings its own random number, so its sample does not depend on its neighbours.
    """
    # Not from log-probs: `exp` is slow on some processors.
    probabilities = (logits.values.float() / (temperature or 1.0)).softmax(-1)
    if temperature == 0:
        tokens = logits.values.argmax(-1)[logits.rows]
    else:
        cumulative = probabilities.cumsum(-1)
        # Within (0, 1], the search can land on no token of probability zero.
        targets = (1 - uniforms).clamp(min=1e-8) * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, targets)[logits.rows, torch.arange(len(uniforms))]
    return tokens, probabilities[logits.rows, tokens].log()


def draw_each(
    logits: Logits, uniforms: Tensor, temperatures: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """As `draw`, with a temperature for each of the B requests."""
    if len(distinct := set(temperatures)) == 1:
        return draw(logits, uniforms, temperatures[0])
    tokens, logprobs = torch.empty_like(logits.rows), torch.empty_like(uniforms)
    for temperature in distinct:
        places = [place for place, own in enumerate(temperatures) if own == temperature]
        used, rows = logits.rows[places].unique(return_inverse=True)
        part = Logits(logits.values[used], rows)
        tokens[places], logprobs[places] = draw(part, uniforms[places], temperature)
    return tokens, logprobs


def masked(logits: Logits, masks: Sequence[Mask]) -> Logits:
    """With -inf where each output's own mask bans a token."""
    if all(mask == FREE for mask in masks):
        return logits
    distinct = Distributions.of(list(zip(logits.rows.tolist(), masks, strict=True)))
    return Logits(distinct.logits(logits.values, 1.0), logits.rows.new_tensor(distinct.places))


class Sampler:
    """Requests join at any time, and each `step` moves all that fit on by one token.

    Sampling is from the whole distribution: the model's generation config has no say, and there
    is no top-k or top-p to make the stored log-probs differ from the policy's. A request's guide
    does narrow it, and the sample then keeps the masks, so that training can do the same.
    """

    def __init__(
        self,
        lm: LanguageModel,
        *,
        temperature: float,
        max_new_tokens: int,
        ends_early: Callable[[Sequence[int]], Finish | None] = lambda tokens: None,
    ) -> None:
        self._lm = lm
        self._temperature = temperature
        self._max_new_tokens = max_new_tokens
        self._ends_early = ends_early
        self._requests: dict[Hashable, _Request] = {}
        self._finished: list[tuple[Hashable, Sample]] = []
        self._decoder = decoder_for(lm)

    def submit(
        self,
        key: Hashable,
        prompt: Sequence[int],
        seed: str,
        guide: Guide | None = None,
        *,
        temperature: float | None = None,
        max_new_tokens: int | None = None,
    ) -> None:
        """A request can have a temperature and a limit of its own, in place of the sampler's."""
        self._requests[key] = request = _Request(
            tuple(prompt),
            random.Random(seed),
            guide,
            self._temperature if temperature is None else temperature,
            max_new_tokens or self._max_new_tokens,
        )
        self._add_forced(request)
        if not self._hand_in(key):
            self._decoder.open(key, [*prompt, *request.tokens])

    def cancel(self, key: Hashable) -> None:
        """Drop a request between two steps, unless it is finished."""
        if self._requests.pop(key, None):
            self._decoder.close(key)

    def tokens(self, key: Hashable) -> tuple[int, ...]:
        """What an unfinished request has so far."""
        return tuple(self._requests[key].tokens)

    def step(self) -> list[tuple[Hashable, Sample]]:
        """Run one forward pass, and return the samples that are finished."""
        if self._requests:
            with torch.no_grad(), self._lm.out_of_memory_advice():
                keys, logits = self._decoder.step()
            for key, token, logprob in zip(keys, *self.choose(keys, logits), strict=True):
                request = self._requests[key]
                known = len(request.tokens)
                request.add(token, logprob, request.next_mask)
                self._add_forced(request)
                if self._hand_in(key):
                    self._decoder.close(key)
                else:
                    self._decoder.extend(key, request.tokens[known:])
        finished, self._finished = self._finished, []
        return finished

    def choose(self, keys: Sequence[Hashable], logits: Logits) -> tuple[list[int], list[float]]:
        """The next token of each of these requests, and its log-prob."""
        requests = [self._requests[key] for key in keys]
        logits = masked(logits, [request.next_mask for request in requests])
        uniforms = [request.random.random() for request in requests]
        on_device = torch.tensor(uniforms, device=logits.rows.device)
        tokens, logprobs = draw_each(logits, on_device, [item.temperature for item in requests])
        return tokens.tolist(), logprobs.tolist()

    def complete(self, prompts: Sequence[Sequence[int]], seed: str) -> list[Sample]:
        """One sample for each prompt, in order."""
        for index, prompt in enumerate(prompts):
            self.submit(index, prompt, f"{seed}/{index}")
        samples: dict[Hashable, Sample] = {}
        while self._requests:
            samples.update(self.step())
        return [samples[index] for index in range(len(prompts))]

    def _add_forced(self, request: _Request) -> None:
        """Tokens that have no rival need no logits, so they run in one pass with the next one."""
        while request.guide and not self._finish(request):
            allowed = request.guide.allowed(len(request.tokens) / self._limit(request))
            if isinstance(allowed, Mask):
                request.next_mask = allowed
                return
            request.add(allowed, 0.0, None)

    def _limit(self, request: _Request) -> int:
        room = self._lm.context - len(request.prompt)
        if request.guide:
            room = max(room - OVERRUN, room // 2, 1)
        return min(request.max_new_tokens, room)

    def _finish(self, request: _Request) -> Finish | None:
        if not request.tokens:
            return None
        length, limit = len(request.tokens), self._limit(request)
        if request.tokens[-1] in self._lm.stop_ids:
            return "stop" if length <= limit else "length"
        if request.guide:
            limit = min(limit + OVERRUN, self._lm.context - len(request.prompt))
        elif finish := self._ends_early(request.tokens):
            return finish
        return "length" if length >= limit else None

    def _hand_in(self, key: Hashable) -> bool:
        """Whether the request was finished."""
        request = self._requests[key]
        if (finish := self._finish(request)) is None:
            return False
        masks, mask_ids = stored(request.masks)
        sample = Sample(
            prompt_ids=request.prompt,
            token_ids=tuple(request.tokens),
            logprobs=tuple(request.logprobs),
            temperature=request.temperature,
            finish=finish,
            masks=masks,
            mask_ids=mask_ids,
        )
        self._finished.append((key, sample))
        del self._requests[key]
        return True
