"""Attention over a prefix tree, as a transformers attention function."""

import sys
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from plangrad.lm import blocks, flex, sparse
from plangrad.lm.blocks import Branch, cut_into_blocks
from plangrad.lm.caches import SlotCache, StateCache
from plangrad.lm.kernels import Scoring
from plangrad.lm.plans import DeepBlocks, Rows, ShallowBlocks, Shape
from plangrad.lm.recurrent import Stretches, cut_into_stretches

NAMES = {"sdpa": "plangrad_tree", "eager": "plangrad_tree_or_exact"}
"""By the stock attention that serves calls without a tree."""


class Cached(NamedTuple):
    """What a pass reads of earlier passes, and adds to."""

    keys: SlotCache
    states: StateCache
    stops: Collection[int] = ()
    """Nodes within branches whose recurrent states are worth keeping."""


class TreeLayout:
    """What one forward pass runs. Without a cache, that is nodes 0, 1, 2…, depth first."""

    def __init__(
        self,
        branches: Sequence[Branch],
        device: torch.device,
        windows: Mapping[int, int],
        cached: Cached | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._blocking = blocks.CPU_BLOCKING if device.type == "cpu" else blocks.GPU_BLOCKING
        rows: list[Branch] = []
        if cached and (rows := self._decoded_by_row(branches, dtype)):
            branches = [branch for branch in branches if branch.new > 1]
        self._rows, self._blocked, self._branches = rows, branches, [*rows, *branches]
        self.nodes = [node for path, new in self._branches for node in path[len(path) - new :]]
        self.depths = [d for path, new in self._branches for d in range(len(path) - new, len(path))]
        self._query_nodes = torch.tensor(self.nodes, device=device)
        self._windows = windows
        self._cached = cached
        self._plans: dict[Shape, list[Any]] = {}
        self._whole = cache(partial(flex.WholeTree, self._branches))
        self._memos: dict[int, list[Any]] = {}

    def _decoded_by_row(self, branches: Sequence[Branch], dtype: torch.dtype) -> list[Branch]:
        """Those with one new node, longest first, unless they are faster in blocks."""
        rows = sorted((b for b in branches if b.new == 1), key=lambda b: -len(b.path))
        if self._blocking.pads_rows:
            return rows
        can_be_sparse = len(rows) >= sparse.FEWEST_PATHS and dtype == torch.float32
        return rows if can_be_sparse and sparse.suits([path for path, _ in rows]) else []

    @cached_property
    def stretches(self) -> Stretches:
        """For recurrent layers."""
        _, states, stops = self._cached or (None, None, ())
        found = list(cut_into_stretches(self._branches, stops))
        return Stretches(found, self._query_nodes.device, states)

    def will_run_again(self, layer: int) -> None:
        """On long paths attention is most of a layer's work, so its result is kept for then."""
        self._memos[layer] = []

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> Tensor:
        """query [N, heads, D], key and value [N, kv_heads, D] -> [N, heads, D]."""
        if self._cached:
            key = self._cached.keys.write((layer, "key"), self._query_nodes, key)
            value = self._cached.keys.write((layer, "value"), self._query_nodes, value)
        nodes, kv_heads = len(query), key.shape[1]
        group = query.shape[1] // kv_heads
        window = self._windows.get(layer)
        shape = Shape(window, kv_heads, group, query.dtype, query.device)
        is_whole = not self._cached and flex.suits(shape, query, value, scoring)
        plans = [self._whole(shape)] if is_whole else self.plans(shape)
        query = query.unflatten(1, (kv_heads, group)).transpose(0, 1).flatten(1, 2)
        if len(plans) > 1:
            parts = zip(plans, query.tensor_split([len(self._rows) * group], 1), strict=True)
            output = torch.cat([plan(part, key, value, scoring) for plan, part in parts], 1)
        elif isinstance(plans[0], DeepBlocks):
            output = plans[0](query, key, value, scoring, self._memos.get(layer))
        else:
            output = plans[0](query, key, value, scoring)
        return output.reshape(kv_heads, nodes, group, -1).transpose(0, 1).flatten(1, 2)

    def plans(self, shape: Shape) -> list[Any]:
        """One for the nodes that decode by row, if any do, and then one for the others."""
        if shape not in self._plans:
            by_row = Rows if self._blocking.pads_rows else sparse.SparseRows
            plans: list[Any] = [by_row([b.path for b in self._rows], shape)] if self._rows else []
            if self._blocked:
                plans.append((DeepBlocks if self._is_deep else ShallowBlocks)(self._blocks, shape))
            self._plans[shape] = plans
        return self._plans[shape]

    @cached_property
    def _is_deep(self) -> bool:
        return any(len(path) > blocks.DEEP for path, _ in self._blocked)

    @cached_property
    def _blocks(self) -> list[list[Branch]]:
        blocking = self._blocking
        if self._is_deep:
            blocking = blocking._replace(max_queries=blocking.max_deep_queries)
        return list(cut_into_blocks(self._blocked, blocking))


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
        is_eager = module.config._attn_implementation == NAMES["eager"]
        family = sys.modules[type(module).__module__]
        stock = family.eager_attention_forward if is_eager else AttentionInterface()["sdpa"]
        return stock(module, query, key, value, attention_mask, **kwargs)[0], None
    query, key, value = (states.squeeze(0).transpose(0, 1) for states in (query, key, value))
    sinks = None if kwargs.get("s_aux") is None else kwargs["s_aux"].view(key.shape[1], -1)
    scoring = Scoring(
        kwargs.get("scaling") or query.shape[-1] ** -0.5, kwargs.get("softcap"), sinks
    )
    return tree.attend(module.layer_idx, query, key, value, scoring)[None], None


for _stock, _name in NAMES.items():
    AttentionInterface.register(_name, tree_attention)
    AttentionMaskInterface.register(_name, AttentionMaskInterface()[_stock])
