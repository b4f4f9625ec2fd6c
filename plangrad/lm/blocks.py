"""Which keys each query of a pass may see.

The nodes to run are cut into blocks of neighbours. Each block attends only to the union of its
nodes' ancestors, so no mask of nodes × nodes is ever built and the cost stays linear in the tree.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Branch(NamedTuple):
    """A path from the root, whose last `new` nodes are to be run."""

    path: Sequence[int]
    new: int


class Blocking(NamedTuple):
    max_queries: int
    call_cost: int
    """What one more kernel call costs, counted in query-key pairs."""
    max_deep_queries: int
    """In place of `max_queries` where paths are long, so that copying their keys costs less."""
    pads_rows: bool = False
    """Whether decoding is in padded batches, as few calls matter more than few copies."""


CPU_BLOCKING = Blocking(max_queries=128, call_cost=1024, max_deep_queries=320)
GPU_BLOCKING = Blocking(max_queries=2048, call_cost=1 << 18, max_deep_queries=1024, pads_rows=True)
DEEP = 1024
"""A path of more nodes than this is long."""


def cut_into_blocks(branches: Sequence[Branch], blocking: Blocking) -> Iterator[list[Branch]]:
    """Join neighbouring branches for as long as the masked-out pairs cost less than a call."""
    block: list[Branch] = []
    keys: set[int] = set()
    queries = 0
    for path, new in branches:
        for start in range(len(path) - new, len(path), blocking.max_queries):
            piece = path[: start + blocking.max_queries]
            count = len(piece) - start
            # The block has the piece's first nodes and lacks the rest, as paths never meet again.
            known = bisect_left(piece, True, key=lambda node: node not in keys)
            joined = len(keys) + len(piece) - known
            waste = (queries + count) * joined - queries * len(keys) - count * len(piece)
            if block and (waste > blocking.call_cost or queries + count > blocking.max_queries):
                yield block
                block, queries, known = [], 0, 0
                keys.clear()
            block.append(Branch(piece, count))
            keys.update(piece[known:])
            queries += count
    if block:
        yield block


def visibility(block: Sequence[Branch], window: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The block's key nodes [K], and which of them each of its queries may see [Q, K]."""
    if window:
        block = [Branch(path[max(0, len(path) - new - window + 1) :], new) for path, new in block]
    lengths, new = np.array([(len(path), new) for path, new in block]).T
    nodes = np.concatenate([branch.path for branch in block])
    first = nodes.min()
    is_key = np.zeros(nodes.max() - first + 1, bool)
    is_key[nodes - first] = True
    keys = np.flatnonzero(is_key) + first
    # For each branch and key: how far the key lies before the branch's end, or -1 if off its path.
    before_end = np.full((len(block), len(keys)), -1, np.int32)
    branch_of = np.arange(len(block))
    before_end[branch_of.repeat(lengths), keys.searchsorted(nodes)] = _countdowns(lengths)
    distance = before_end[branch_of.repeat(new)] - _countdowns(new)[:, None]
    return keys, (distance >= 0) & (distance < window) if window else distance >= 0


def _countdowns(lengths: np.ndarray) -> np.ndarray:
    """[2, 3] -> [1, 0, 2, 1, 0]."""
    ends = lengths.cumsum()
    return np.asarray(ends.repeat(lengths) - np.arange(1, ends[-1] + 1), np.int32)
