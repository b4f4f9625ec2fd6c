"""Decoding on a CPU, where copying each path's keys would take as long as attending to them.

The nodes that all paths share are read once. The others are read where they lie in the cache,
through a sparse pattern with one entry for each pair of a query and a key.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from plangrad.lm import kernels
from plangrad.lm.kernels import Scoring
from plangrad.lm.plans import Shape, gather, shared_and_own

FEWEST_PATHS = 8
MOST_READS = 3
"""Of each node, on average. Where paths share more than that, blocks are the faster."""


def suits(paths: Sequence[Sequence[int]]) -> bool:
    shared, own = shared_and_own(paths, None)
    nodes = np.concatenate(own)
    # Blocks would read the shared nodes again for every few paths.
    distinct = np.count_nonzero(np.bincount(nodes)) + len(shared) * len(paths) // 8
    return bool(len(nodes) <= MOST_READS * distinct)


class SparseRows:
    """A plan, as in `plans`, for paths that each have one new node."""

    def __init__(self, paths: Sequence[Sequence[int]], shape: Shape) -> None:
        shared, own = shared_and_own(paths, shape.window)
        self._shared = shape.tensor(shared)
        rows = [row for nodes in own for row in [np.sort(nodes)] * shape.group]
        heads = np.arange(shape.kv_heads)[:, None]
        # Places in the cache, flattened to [nodes × kv_heads, D].
        self._keys = shape.tensor((np.concatenate(rows) * shape.kv_heads + heads).ravel())
        lengths = np.tile([len(row) for row in rows], shape.kv_heads)
        self._starts = shape.tensor(np.concatenate([[0], lengths.cumsum()]))
        self._query_of = shape.tensor(np.arange(len(lengths)).repeat(lengths))
        self._zeros = torch.zeros(len(self._keys))
        self.pairs = len(shared) * len(own) + sum(map(len, own))

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        own = kernels.scaled(self._products(query.flatten(0, 1), key.flatten(0, 1)), scoring)
        peak = torch.segment_reduce(own, "max", offsets=self._starts, unsafe=True)
        own = own.sub_(peak.index_select(0, self._query_of)).exp_()
        total = torch.segment_reduce(own, "sum", offsets=self._starts, unsafe=True)
        from_own = embedding_bag(
            self._keys, value.flatten(0, 1), self._starts[:-1], mode="sum", per_sample_weights=own
        )
        # In the softmax over the shared keys, one more column stands for all of a path's own.
        as_column = (peak + total.log()).view(*query.shape[:2], 1)
        on_shared = kernels.scores(query, gather(key, self._shared)[0], scoring)
        weights = kernels.weights(torch.cat([on_shared, as_column], -1), scoring)
        from_own = from_own.div_(total[:, None]).unflatten(0, query.shape[:2])
        from_shared = weights[..., :-1] @ gather(value, self._shared)[0]
        return from_shared.addcmul_(from_own, weights[..., -1:])

    def _products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """queries [Q, D], keys [K, D] -> one for each pair."""
        with warnings.catch_warnings(action="ignore"):  # PyTorch calls this layout a beta.
            pattern = torch.sparse_csr_tensor(
                self._starts, self._keys, self._zeros, (len(queries), len(keys))
            )
        products: Tensor = torch.sparse.sampled_addmm(pattern, queries, keys.T, beta=0.0).values()
        return products
