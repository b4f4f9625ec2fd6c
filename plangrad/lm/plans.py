"""Ways to attend over a tree. Each is worked out once for a pass, and serves many layers.

All take query [kv_heads, N × group, D], in which the heads that share a key head are extra rows
so that keys are never repeated, and key and value [nodes, kv_heads, D]. They give query's shape.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from plangrad.lm import kernels
from plangrad.lm.blocks import Branch, visibility
from plangrad.lm.kernels import Scoring

MAX_GATHERED = 1 << 17
"""Keys that `Rows` copies at a time."""


class Shape(NamedTuple):
    """What a plan depends on besides the tree."""

    window: int | None
    kv_heads: int
    group: int
    dtype: torch.dtype
    device: torch.device

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def additive(self, seen: Tensor) -> Tensor:
        """[Q, K] of bool -> [Q × group, K]."""
        return torch.where(seen, 0.0, -torch.inf).to(self.dtype).repeat_interleave(self.group, 0)


def gather(states: Tensor, nodes: Tensor) -> Tensor:
    """[nodes, kv_heads, D] -> [1, kv_heads, K, D]."""
    return states.index_select(0, nodes).transpose(0, 1)[None]


def shared_and_own(
    paths: Sequence[Sequence[int]], window: int | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Of the nodes that each path's last one sees: those that all share, and the rest of each."""
    rows = [np.asarray(path)[-(window or len(path)) :] for path in paths]
    shared = min(map(len, rows)) - 1 if window is None else 0
    for row in rows:
        # Paths that have parted never meet again, so most need only one comparison.
        if shared and row[shared - 1] != rows[0][shared - 1]:
            shared = int((row[:shared] == rows[0][:shared]).sum())
    return rows[0][:shared].copy(), [row[shared:] for row in rows]


class ShallowBlocks:
    """For short paths: one copy holds the keys of all the blocks."""

    def __init__(self, blocks: Sequence[Sequence[Branch]], shape: Shape) -> None:
        keys, visible = zip(*(visibility(block, shape.window) for block in blocks), strict=True)
        self._nodes = shape.tensor(np.concatenate(keys))
        self._masks = [shape.additive(shape.tensor(seen)) for seen in visible]
        self.pairs = sum(seen.size for seen in visible)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        heights, widths = zip(*(mask.shape for mask in self._masks), strict=True)
        keys, values = (gather(states, self._nodes).split(widths, 2) for states in (key, value))
        blocks = zip(query[None].split(heights, 2), keys, values, self._masks, strict=True)
        return torch.cat([kernels.attend(*block, scoring) for block in blocks], 2)[0]


class DeepBlocks:
    """For long paths, where copies of each block's keys and masks would grow with the square.

    A block's keys are copied when they are needed, each way, and only its last ones have a mask.
    """

    def __init__(self, blocks: Sequence[Sequence[Branch]], shape: Shape) -> None:
        self._shape = shape
        self._blocks = []
        self.pairs = 0
        for block in blocks:
            keys, seen = visibility(block, shape.window)
            own = np.concatenate([path[len(path) - new :] for path, new in block])
            # With its own key among the masked ones, no query finds them all hidden.
            masked = ~seen.all(0) | np.isin(keys, own)
            nodes = np.concatenate([keys[~masked], keys[masked]])
            self._blocks.append((shape.tensor(nodes), shape.tensor(seen[:, masked])))
            self.pairs += seen.size

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring, memo: Any = None
    ) -> Any:
        """`memo`, a list, keeps the result for a layer that the backward pass will run again."""
        attend: Any = _DeepAttention.apply
        return attend(query, key, value, self, scoring, memo)

    def parts(
        self, key: Tensor, value: Tensor
    ) -> Iterator[tuple[slice, Tensor, kernels.VisibleKeys]]:
        """For each block: its rows of the query, its key nodes, and what it attends to."""
        start = 0
        for nodes, seen in self._blocks:
            mask = self._shape.additive(seen)
            rows, start = slice(start, start + len(mask)), start + len(mask)
            yield rows, nodes, kernels.VisibleKeys(gather(key, nodes), gather(value, nodes), mask)


class _DeepAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        plan: DeepBlocks,
        scoring: Scoring,
        memo: list[Any] | None,
    ) -> Any:
        if memo:
            output, totals = memo.pop()
        else:
            parts = plan.parts(key, value)
            found = [
                kernels.forward(query[None, :, rows], keys, scoring) for rows, _, keys in parts
            ]
            output, totals = (torch.cat(each, 2)[0] for each in zip(*found, strict=True))
            if memo is not None:
                memo.append((output.detach(), totals))
        context.save_for_backward(query, key, value, output, totals)
        context.plan, context.scoring = plan, scoring
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        query, key, value, output, totals = context.saved_tensors
        for_query = torch.empty_like(query)
        sums = [torch.zeros_like(states, dtype=torch.float32) for states in (key, value)]
        for rows, nodes, keys in context.plan.parts(key, value):
            given = (item[None, :, rows] for item in (gradients[0], query, output, totals))
            for_rows, *for_keys = kernels.backward(*given, keys=keys, scoring=context.scoring)
            for_query[:, rows] = for_rows[0]
            for total, part in zip(sums, for_keys, strict=True):
                total.index_add_(0, nodes, part[0].transpose(0, 1).float())
        return for_query, *(total.to(key.dtype) for total in sums), None, None, None


class Rows:
    """For decoding on a GPU, where each path has one new node and kernel calls are what costs.

    The nodes that all paths share are read once. The rest are padded into a few batches, of
    lengths within a factor of two. Paths come longest first.
    """

    def __init__(self, paths: Sequence[Sequence[int]], shape: Shape) -> None:
        shared, rows = shared_and_own(paths, shape.window)
        self._shared = shape.tensor(shared)
        self._batches = []
        self.pairs = len(shared) * len(rows)
        lengths, start = np.array([len(row) for row in rows]), 0
        while start < len(rows):
            width = int(lengths[start])
            end = min(int((2 * lengths >= width).sum()), start + max(1, MAX_GATHERED // width))
            # Pads repeat a real node: a slot that was never written could hold a NaN.
            table = np.full((end - start, width), rows[start][-1])
            for target, row in zip(table, rows[start:end], strict=True):
                target[: len(row)] = row
            places = torch.arange(width, device=shape.device)
            self._batches.append(
                (shape.tensor(table), places >= shape.tensor(lengths[start:end])[:, None])
            )
            self.pairs += table.size
            start = end
        self._group = shape.group

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        common_key, common_value = (gather(states, self._shared)[0] for states in (key, value))
        heights = [len(table) * self._group for table, _ in self._batches]
        outputs = []
        for rows, (table, is_pad) in zip(query.split(heights, 1), self._batches, strict=True):
            own_key, own_value = (states.transpose(0, 1)[:, table] for states in (key, value))
            by_path = len(table), self._group
            own = kernels.scores(rows.unflatten(1, by_path), own_key, scoring)
            own = own.masked_fill_(is_pad[:, None], -torch.inf).flatten(1, 2)
            both = torch.cat([kernels.scores(rows, common_key, scoring), own], -1)
            weights = kernels.weights(both, scoring).to(value.dtype)
            on_common, on_own = weights.split_with_sizes([len(self._shared), table.shape[1]], -1)
            from_own = (on_own.unflatten(1, by_path) @ own_value).flatten(1, 2)
            outputs.append(from_own + on_common @ common_value)
        return torch.cat(outputs, 1)
