"""Log-probs of given tokens."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from plangrad.lm.forward import Span, run_padded, run_tree
from plangrad.lm.masks import Distributions, Mask, masks_of
from plangrad.lm.packing import inputs_of
from plangrad.records import Sample

CPU_CHUNK_ROWS = 16  # A few rows of the vocabulary at a time stay in the processor's cache.
GPU_CHUNK_ROWS = 1024


class TokenScores(NamedTuple):
    """One entry for each sampled token, sample after sample."""

    logprobs: Tensor
    entropy: Tensor
    rows: Tensor
    """The row of the vocabulary projection that predicted the token.

    A forced token has none of its own, unless it is a sample's first or last.
    """


class _Chunk(NamedTuple):
    """Some rows of the logits, and the tokens that were drawn from them."""

    rows: slice
    tokens: list[int]
    """By their place among all the tokens."""
    distributions: Distributions


def _chunks(logits: Tensor, rows: Tensor, masks: Sequence[Mask | None]) -> list[_Chunk]:
    """A forced token is in none: its log-prob is 0, whatever the logits."""
    size = CPU_CHUNK_ROWS if logits.device.type == "cpu" else GPU_CHUNK_ROWS
    starts = range(0, len(logits), size)
    drawn: list[dict[int, tuple[int, Mask]]] = [{} for _ in starts]
    for token, (row, mask) in enumerate(zip(rows.tolist(), masks, strict=True)):
        if mask is not None:
            drawn[row // size][token] = (row % size, mask)
    return [
        _Chunk(slice(start, start + size), list(inside), Distributions.of(inside.values()))
        for start, inside in zip(starts, drawn, strict=True)
    ]


class _ChosenLogprobs(torch.autograd.Function):
    """Each token's log_softmax(masked logits / temperature) in fp32, with no copy of the logits.

    logits [R, V], tokens [T] -> log-probs [T], entropy [T].
    """

    @staticmethod
    def forward(
        context: Any, logits: Tensor, tokens: Tensor, chunks: list[_Chunk], temperature: float
    ) -> tuple[Tensor, Tensor]:
        chosen = torch.zeros(len(tokens), device=logits.device)
        entropy = torch.zeros_like(chosen)
        for rows, inside, distributions in chunks:
            scaled = distributions.logits(logits[rows], temperature)
            logprobs = scaled.log_softmax(-1)
            places = tokens.new_tensor(distributions.places)
            chosen[inside] = logprobs[places, tokens[inside]]
            entropy[inside] = -scaled.softmax(-1).mul_(logprobs).nansum(-1)[places]
        context.save_for_backward(logits, tokens)
        context.chunks, context.temperature = chunks, temperature
        context.mark_non_differentiable(entropy)
        return chosen, entropy

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        logits, tokens = context.saved_tensors
        upstream = gradients[0] / context.temperature
        # The gradient takes the logits' own memory: they are the largest tensor, and now spent.
        result = logits.detach()
        for rows, inside, distributions in context.chunks:
            probabilities = distributions.logits(logits[rows], context.temperature).softmax(-1)
            places = tokens.new_tensor(distributions.places)
            totals = upstream.new_zeros(len(probabilities)).index_add_(0, places, upstream[inside])
            gradient = probabilities.mul_(-totals[:, None])
            # Added before any cast to bf16, which would round a likely token's 1 - p to nothing.
            gradient.index_put_((places, tokens[inside]), upstream[inside], accumulate=True)
            target = result[rows].zero_()
            if target.is_cpu:  # There `index_add_` is several times slower on rows this wide.
                for source, row in zip(distributions.rows, gradient, strict=True):
                    target[source] += row
            else:
                target.index_add_(0, tokens.new_tensor(distributions.rows), gradient.to(target))
        return result, None, None, None


def _need_logits(masks: Sequence[Mask | None]) -> list[bool]:
    """Forced tokens need none, but a critic reads what predicts a sample's two ends."""
    return [mask is not None or place in (0, len(masks) - 1) for place, mask in enumerate(masks)]


def _spans(sample: Sample, wanted: Sequence[bool]) -> Iterator[Span]:
    """One for each stretch of the reply that is wanted."""
    inputs, end = inputs_of(sample), len(sample.prompt_ids) - 1
    for is_wanted, stretch in groupby(wanted):
        end += (length := len([*stretch]))
        if is_wanted:
            yield Span(inputs[:end], length)


def score_tokens(model: nn.Module, samples: Sequence[Sample], *, tree: bool) -> TokenScores:
    """Score samples of one temperature in one pass, with gradients where they are enabled.

    Each token is scored under the mask that it was sampled under.
    """
    (temperature,) = {sample.temperature or 1.0 for sample in samples}
    masks = [masks_of(sample) for sample in samples]
    # Padded, each stretch of a reply would run the whole prompt again.
    wanted = [_need_logits(each) if tree else [True] * len(each) for each in masks]
    spans = [span for pair in zip(samples, wanted, strict=True) for span in _spans(*pair)]
    logits, rows = (run_tree if tree else run_padded)(model, spans)
    rows = rows[rows.new_tensor([*chain(*wanted)]).cumsum(0) - 1]
    tokens = rows.new_tensor([token for sample in samples for token in sample.token_ids])
    chunks = _chunks(logits, rows, [*chain(*masks)])
    chosen_logprobs: Any = _ChosenLogprobs.apply
    logprobs, entropy = chosen_logprobs(logits, tokens, chunks, temperature)
    return TokenScores(logprobs, entropy, rows)
