"""Attention for one block of queries, with the soft cap and the sinks that some families add.

A query is [1, kv_heads, Q × group, D], and keys and values are [1, kv_heads, K, D].
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from plangrad.lm import dense


class Scoring(NamedTuple):
    scale: float
    softcap: float | None = None
    """Scores are squashed to within this size (Gemma 2)."""
    sinks: Tensor | None = None
    """[kv_heads, group]: scores that take a share of the attention and add nothing (gpt-oss)."""

    @property
    def is_plain(self) -> bool:
        return self.softcap is None and self.sinks is None


class VisibleKeys(NamedTuple):
    key: Tensor
    value: Tensor
    mask: Tensor
    """Additive, for the last keys alone. Every query sees those before them."""


def scores(query: Tensor, key: Tensor, scoring: Scoring) -> Tensor:
    """query [..., Q, D], key [..., K, D] -> [..., Q, K] in float32."""
    return scaled((query @ key.mT).float(), scoring)


def scaled(products: Tensor, scoring: Scoring) -> Tensor:
    products, cap = products * scoring.scale, scoring.softcap
    return products if cap is None else (products / cap).tanh() * cap


def weights(scores: Tensor, scoring: Scoring) -> Tensor:
    """The softmax of scores [..., kv_heads, Q × group, K]."""
    if scoring.sinks is None:
        return scores.softmax(-1)
    by_row = scoring.sinks.float().repeat(1, scores.shape[-2] // scoring.sinks.shape[1])
    with_sinks = torch.cat([scores, by_row.expand(scores.shape[:-1])[..., None]], -1)
    return with_sinks.softmax(-1)[..., :-1]


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scoring: Scoring) -> Tensor:
    if _is_dense(query, scoring):
        differentiable: Any = dense.Attention.apply
        return cast(Tensor, differentiable(query, key, value, mask, scoring.scale))
    if scoring.is_plain:
        return scaled_dot_product_attention(query, key, value, mask, scale=scoring.scale)
    return weights(scores(query, key, scoring) + mask, scoring).to(value.dtype) @ value


def forward(query: Tensor, keys: VisibleKeys, scoring: Scoring) -> tuple[Tensor, Tensor]:
    """The output, and for `backward` each row's log-sum-exp where the kernel gives it."""
    no_totals = query.new_empty(query.shape[:3])
    if _is_dense(query, scoring):
        return dense.forward(query, *keys, scoring.scale), no_totals
    if not _has_flash(query, keys.value, scoring):
        return _attend_whole(query, keys, scoring), no_totals
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    found = [flash(query, k, v, attn_mask=m, scale=scoring.scale) for k, v, m in _split(keys)]
    total = torch.stack([part for _, part in found]).logsumexp(0)
    output: Any = sum(rows * (part - total).exp()[..., None] for rows, part in found)
    return output.to(query.dtype), total


def backward(*given: Tensor, keys: VisibleKeys, scoring: Scoring) -> tuple[Tensor, ...]:
    """From the output's gradient, the query and what `forward` gave: those of q, k and v."""
    upstream, query, output, total = given
    if _is_dense(query, scoring):
        return dense.backward(upstream, query, *keys, scoring.scale)
    if not _has_flash(query, keys.value, scoring):
        inputs = [item.detach().requires_grad_() for item in (query, keys.key, keys.value)]
        with torch.enable_grad():
            again = _attend_whole(inputs[0], VisibleKeys(inputs[1], inputs[2], keys.mask), scoring)
        return torch.autograd.grad(again, inputs, upstream)
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
    found = [
        flash(upstream, query, k, v, output, total, 0.0, False, attn_mask=m, scale=scoring.scale)
        for k, v, m in _split(keys)
    ]
    for_query, for_key, for_value = zip(*found, strict=True)
    return torch.stack(for_query).sum(0), torch.cat(for_key, 2), torch.cat(for_value, 2)


def _has_flash(query: Tensor, value: Tensor, scoring: Scoring) -> bool:
    return query.is_cpu and scoring.is_plain and query.shape[-1] == value.shape[-1]


def _is_dense(query: Tensor, scoring: Scoring) -> bool:
    return scoring.is_plain and dense.suits(query)


def _attend_whole(query: Tensor, keys: VisibleKeys, scoring: Scoring) -> Tensor:
    key, value, mask = keys
    return attend(query, key, value, pad(mask, (key.shape[2] - mask.shape[1], 0)), scoring)


def _split(keys: VisibleKeys) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
    key, value, mask = keys
    if unmasked := key.shape[2] - mask.shape[1]:
        yield key[:, :, :unmasked], value[:, :, :unmasked], None
    yield key[:, :, unmasked:], value[:, :, unmasked:], mask
