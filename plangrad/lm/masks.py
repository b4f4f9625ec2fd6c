"""Sets of allowed tokens: how a sample stores them, and how they apply to logits.

A sample keeps the sets themselves, and not the grammar that gave them. So training needs no
grammar, and stays exact whatever a later version of one would allow.
"""

import base64
import zlib
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from plangrad.records import Sample

Mask = str
"""A bit for each token id, from the lowest bit of the first byte; then zlib, then base64."""

FREE: Mask = ""
"""Allows every token."""
FORCED = -1
"""Stands in `Sample.mask_ids` for a token that was the only one allowed."""


def packed(bits: bytes) -> Mask:
    return base64.b64encode(zlib.compress(bits)).decode()


def stored(masks: Sequence[Mask | None]) -> tuple[tuple[Mask, ...], tuple[int, ...]]:
    """A sample's `masks` and `mask_ids`, from each token's mask. None is a forced token."""
    distinct = tuple(dict.fromkeys(mask for mask in masks if mask is not None))
    if None not in masks and distinct == (FREE,):
        return (), ()
    return distinct, tuple(FORCED if mask is None else distinct.index(mask) for mask in masks)


def masks_of(sample: Sample) -> list[Mask | None]:
    """The inverse of `stored`."""
    if not sample.mask_ids:
        return [FREE] * len(sample.token_ids)
    return [None if place == FORCED else sample.masks[place] for place in sample.mask_ids]


class Distributions(NamedTuple):
    """The D distinct pairs of a row of logits and a mask, among T tokens."""

    rows: list[int]
    masks: list[Mask]
    places: list[int]
    """[T]: which of the D each token comes from."""

    @classmethod
    def of(cls, pairs: Collection[tuple[int, Mask]]) -> "Distributions":
        """Equal prefixes share a row, but not always a mask."""
        place = {pair: index for index, pair in enumerate(dict.fromkeys(pairs))}
        return cls(
            [row for row, _ in place], [mask for _, mask in place], [place[p] for p in pairs]
        )

    def logits(self, values: Tensor, temperature: float) -> Tensor:
        """values [R, V] -> [D, V] in fp32, at this temperature, and -inf where banned."""
        in_order = self.rows == [*range(len(values))]
        result = (values if in_order else values[self.rows]).float() / temperature
        for row, mask in zip(result, self.masks, strict=True):
            if mask != FREE:
                row.add_(_bias(mask, len(row), row.device))
        return result


@lru_cache(maxsize=128)
def _bias(mask: Mask, size: int, device: torch.device) -> Tensor:
    """[V]: 0 or -inf. A model may have more outputs than its tokenizer has tokens."""
    bits = np.frombuffer(zlib.decompress(base64.b64decode(mask)), np.uint8)
    allowed = np.unpackbits(bits, count=size, bitorder="little")
    return torch.from_numpy(np.where(allowed, np.float32(0), np.float32("-inf"))).to(device)
