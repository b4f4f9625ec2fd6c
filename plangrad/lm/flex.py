"""Training on CUDA: a whole tree in one call of FlexAttention, under a block mask.

Nodes come in depth-first order, so a node is seen by just those from itself to its last descendant.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import pad

from plangrad.lm.blocks import Branch
from plangrad.lm.kernels import Scoring
from plangrad.lm.plans import Shape

TILE = 128

proved: set[tuple[Shape, int]] = set()
"""The shapes, without their windows, and head sizes for which the kernel has passed its trial."""


def suits(shape: Shape, query: Tensor, value: Tensor, scoring: Scoring) -> bool:
    is_plain = scoring.is_plain and query.shape[-1] == value.shape[-1]
    return is_plain and (shape._replace(window=None), query.shape[-1]) in proved


@cache
def kernel() -> Any:
    return torch.compile(flex_attention, dynamic=True)


def block_mask(branches: Sequence[Branch], shape: Shape) -> BlockMask:
    """For the nodes, and as many lone ones after them as fill the last tile."""
    count = -(-sum(new for _, new in branches) // TILE) * TILE
    nodes = np.arange(count)
    last_below, depth = nodes.copy(), np.zeros(count, int)
    for path, new in branches:
        if new:
            last_below[path] = path[-1]
            depth[path] = np.arange(len(path))
    least_depth = depth - (shape.window or count) + 1

    def visible(query: Any, key: Any, key_last: Any, key_depth: Any, query_least: Any) -> Any:
        return (key <= query) & (query <= key_last) & (key_depth >= query_least)

    low, high = (
        [pick(row.reshape(-1, TILE), 1) for row in (nodes, last_below, depth, least_depth)]
        for pick in (np.min, np.max)
    )
    # [query tile, key tile]: by the least favourable pair of nodes in them, and by the most.
    whole = visible(low[0][:, None], high[0], low[1], low[2], high[3][:, None])
    whole &= high[0][:, None] <= low[1]
    some = visible(low[0][:, None], low[0], high[1], high[2], low[3][:, None])
    lasts, depths, leasts = map(shape.tensor, (last_below, depth, least_depth))
    return BlockMask.from_kv_blocks(
        *_tiles_by_row(some & ~whole, shape),
        *_tiles_by_row(whole, shape),
        BLOCK_SIZE=TILE,
        mask_mod=lambda batch, head, q, k: visible(q, k, lasts[k], depths[k], leasts[q]),
    )


def _tiles_by_row(chosen: np.ndarray, shape: Shape) -> tuple[Tensor, Tensor]:
    """[T, T] of bool -> how many each row has [1, 1, T], and which, first [1, 1, T, T]."""
    counts, order = chosen.sum(1), np.argsort(~chosen, axis=1, kind="stable")
    return shape.tensor(counts)[None, None].int(), shape.tensor(order)[None, None].int()


class WholeTree:
    """A plan, as in `plans`, for a pass with no cache."""

    def __init__(self, branches: Sequence[Branch], shape: Shape) -> None:
        self._mask = block_mask(branches, shape)
        self._group = shape.group

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        count = len(key)
        by_head = query.unflatten(1, (count, self._group)).transpose(1, 2).flatten(0, 1)
        spare = (0, 0, 0, self._mask.seq_lengths[0] - count)
        parts = (by_head, key.transpose(0, 1), value.transpose(0, 1))
        states = [pad(part, spare)[None].contiguous() for part in parts]
        output: Tensor = kernel()(
            *states, block_mask=self._mask, scale=scoring.scale, enable_gqa=True
        )
        by_group = torch.unflatten(output[0, :, :count], 0, (-1, self._group))
        return by_group.transpose(1, 2).flatten(1, 2)
