"""Block-sparse attention over a prefix tree, as a transformers attention function.

The nodes to run are cut into blocks of neighbours. Each block attends only to the union of its
nodes' ancestors, so no mask of nodes × nodes is ever built and the cost stays linear in the tree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

NAME = "plangrad_tree"


class Branch(NamedTuple):
    """A path from the root, whose last `new` nodes are to be run."""

    path: Sequence[int]
    new: int


class Blocking(NamedTuple):
    max_queries: int
    call_cost: int
    """What one more kernel call costs, counted in query-key pairs."""


CPU_BLOCKING = Blocking(max_queries=128, call_cost=1024)
GPU_BLOCKING = Blocking(max_queries=2048, call_cost=1 << 18)


def cut_into_blocks(branches: Sequence[Branch], blocking: Blocking) -> Iterator[list[Branch]]:
    """Join neighbouring branches for as long as the masked-out pairs cost less than a call."""
    block: list[Branch] = []
    keys: set[int] = set()
    queries = 0
    for path, new in branches:
        for start in range(len(path) - new, len(path), blocking.max_queries):
            piece = path[: start + blocking.max_queries]
            count = len(piece) - start
            joined = keys.union(piece)
            waste = (queries + count) * len(joined) - queries * len(keys) - count * len(piece)
            if block and (waste > blocking.call_cost or queries + count > blocking.max_queries):
                yield block
                block, joined, queries = [], set(piece), 0
            block.append(Branch(piece, count))
            keys, queries = joined, queries + count
    if block:
        yield block


def visibility(block: Sequence[Branch]) -> tuple[np.ndarray, np.ndarray]:
    """The block's key nodes [K], and which of them each of its queries may see [Q, K]."""
    keys = np.unique(np.concatenate([branch.path for branch in block]))
    rows = []
    for path, new in block:
        depth_of_key = np.full(len(keys), len(path))
        depth_of_key[np.searchsorted(keys, path)] = np.arange(len(path))
        rows.append(depth_of_key <= np.arange(len(path) - new, len(path))[:, None])
    return keys, np.concatenate(rows)


@dataclass
class KeyValueCache:
    """Keys and values by node. It is written in place, and copied only when it has to grow."""

    capacity: int = 0
    _stores: dict[tuple[int, str], Tensor] = field(default_factory=dict)

    def write(self, name: tuple[int, str], nodes: Tensor, states: Tensor) -> Tensor:
        store = self._stores.get(name, states[:0])
        if len(store) < self.capacity:
            old, store = store, states.new_empty(self.capacity, *states.shape[1:])
            store[: len(old)] = old
            self._stores[name] = store
        return store.index_copy_(0, nodes, states)


class TreeLayout:
    """What one forward pass runs. Without a cache, the branches must cover nodes 0, 1, 2…"""

    def __init__(
        self, branches: Sequence[Branch], device: torch.device, cache: KeyValueCache | None = None
    ) -> None:
        self.nodes = [node for path, new in branches for node in path[len(path) - new :]]
        self.depths = [d for path, new in branches for d in range(len(path) - new, len(path))]
        blocking = CPU_BLOCKING if device.type == "cpu" else GPU_BLOCKING
        keys, visible = zip(*map(visibility, cut_into_blocks(branches, blocking)), strict=True)
        self._visible = [torch.from_numpy(seen).to(device) for seen in visible]
        self._key_nodes = torch.from_numpy(np.concatenate(keys)).to(device)
        self._query_nodes = torch.tensor(self.nodes, device=device)
        self._cache = cache
        self._masks: dict[tuple[int, torch.dtype], list[Tensor]] = {}

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None
    ) -> Tensor:
        """query [N, heads, D], key and value [N, kv_heads, D] -> [N, heads, D]."""
        if self._cache is not None:
            key = self._cache.write((layer, "key"), self._query_nodes, key)
            value = self._cache.write((layer, "value"), self._query_nodes, value)
        nodes, kv_heads = len(query), key.shape[1]
        group = query.shape[1] // kv_heads
        # Heads that share a key head become extra query rows, so that keys are never repeated.
        query = query.unflatten(1, (kv_heads, group)).transpose(0, 1).flatten(1, 2)[None]
        key = key.index_select(0, self._key_nodes).transpose(0, 1)[None]
        value = value.index_select(0, self._key_nodes).transpose(0, 1)[None]
        masks = self._additive_masks(group, query.dtype)
        heights, widths = zip(*(mask.shape for mask in masks), strict=True)
        blocks = query.split(heights, 2), key.split(widths, 2), value.split(widths, 2), masks
        outputs = [
            scaled_dot_product_attention(*block, scale=scale) for block in zip(*blocks, strict=True)
        ]
        output = torch.cat(outputs, 2).reshape(kv_heads, nodes, group, -1)
        return output.transpose(0, 1).flatten(1, 2)

    def _additive_masks(self, group: int, dtype: torch.dtype) -> list[Tensor]:
        if (group, dtype) not in self._masks:
            self._masks[group, dtype] = [
                torch.where(seen, 0.0, -torch.inf).to(dtype).repeat_interleave(group, 0)
                for seen in self._visible
            ]
        return self._masks[group, dtype]


def tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    tree: TreeLayout | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """Tree attention when the model is called with `tree=`, and stock attention otherwise."""
    if tree is None:
        output, _ = AttentionInterface()["sdpa"](
            module, query, key, value, attention_mask, **kwargs
        )
        return output, None
    query, key, value = (states.squeeze(0).transpose(0, 1) for states in (query, key, value))
    return tree.attend(module.layer_idx, query, key, value, kwargs.get("scaling"))[None], None


AttentionInterface.register(NAME, tree_attention)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
