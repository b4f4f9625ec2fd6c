"""Attention as whole matrix products, for a CPU on which oneDNN is faster than MKL.

PyTorch's flash kernel always multiplies with MKL, and is half as fast there on a large block.
Shapes are those of `kernels`. The weights are worked out again on the way back, and not stored.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from plangrad.lm.linear import multiply, prefers_onednn

FEWEST_ROWS = 144
"""Below this, what each call costs outweighs the faster products."""
MOST_SCORES = 1 << 22
"""At a time, so that a long path's scores stay in the processor's cache."""


def suits(query: Tensor) -> bool:
    is_large = query.shape[2] >= FEWEST_ROWS
    return is_large and query.is_cpu and query.dtype == torch.float32 and prefers_onednn()


def _weights(query: Tensor, key: Tensor, mask: Tensor) -> Iterator[tuple[int, slice, Tensor]]:
    """Each head's softmax [rows, K], some rows at a time. `mask` is for the last keys."""
    height, width = query.shape[2], key.shape[2]
    step = max(FEWEST_ROWS, MOST_SCORES // width)
    for head in range(query.shape[1]):
        for start in range(0, height, step):
            rows = slice(start, start + step)
            scores = multiply(query[0, head, rows], key[0, head].contiguous())
            scores[:, width - mask.shape[1] :] += mask[rows]
            yield head, rows, torch.softmax(scores, -1, out=scores)


def forward(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    output = query.new_empty(*query.shape[:3], value.shape[3])
    for head, rows, weights in _weights(query * scale, key, mask):
        output[0, head, rows] = multiply(weights, value[0, head].contiguous().T)
    return output


def backward(
    upstream: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the query, the keys and the values."""
    query = query * scale
    for_query = torch.empty_like(query)
    for_key, for_value = (states.new_zeros(states.mT.shape) for states in (key, value))
    for head, rows, weights in _weights(query, key, mask):
        given = upstream[0, head, rows]
        for_value[0, head] += multiply(given.T, weights.T)
        for_weights = multiply(given, value[0, head].contiguous())
        for_scores = torch.ops.aten._softmax_backward_data(for_weights, weights, -1, query.dtype)
        for_query[0, head, rows] = multiply(for_scores, key[0, head].contiguous().T)
        for_key[0, head] += multiply(query[0, head, rows].T, for_scores.T)
    return for_query.mul_(scale), for_key.mT, for_value.mT


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *given: Any) -> Tensor:
        """Takes what `forward` does."""
        *tensors, context.scale = given
        context.save_for_backward(*tensors)
        return forward(*given)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        query, key, value, mask = context.saved_tensors
        return *backward(gradients[0], query, key, value, mask, context.scale), None, None
