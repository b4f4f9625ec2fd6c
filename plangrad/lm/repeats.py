"""Answers sequences that keep coming back from their stored logits, with no forward pass.

The tree shares work between sequences that are open together. In a game with few states and no
history in its prompts, the same few sequences come one after another.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from plangrad.lm.forward import Logits

if TYPE_CHECKING:
    from plangrad.lm.decoding import Decoder

MAX_BYTES = 64 << 20
MAX_PROMPTS = 100_000


@dataclass
class _Sequence:
    tokens: list[int]
    name: int
    """A hash of the tokens, which each new one extends."""
    recurs: bool
    """Its prompt has been answered before. The logits of other sequences are not worth a copy."""
    is_running: bool = False


class RememberingDecoder:
    def __init__(self, decoder: "Decoder") -> None:
        self._decoder = decoder
        self._sequences: dict[Hashable, _Sequence] = {}
        self._answered: set[int] = set()
        self._fresh: set[int] = set()
        """The prompts that have come since the last step."""
        self._logits: OrderedDict[int, Tensor] = OrderedDict()
        self._ready: dict[Hashable, Tensor] = {}

    def open(self, key: Hashable, prompt: Sequence[int]) -> None:
        name = hash(tuple(prompt))
        self._fresh.add(name)
        self._sequences[key] = _Sequence(list(prompt), name, recurs=name in self._answered)
        self._ask(key, ())

    def extend(self, key: Hashable, tokens: Sequence[int]) -> None:
        sequence = self._sequences[key]
        sequence.tokens += tokens
        sequence.name = hash((sequence.name, *tokens))
        self._ask(key, tokens)

    def close(self, key: Hashable) -> None:
        self._ready.pop(key, None)
        if self._sequences.pop(key).is_running:
            self._decoder.close(key)

    def step(self) -> tuple[list[Hashable], Logits]:
        if len(self._answered) > MAX_PROMPTS:
            self._answered.clear()
        self._answered |= self._fresh
        self._fresh.clear()
        if self._ready:
            ready, self._ready = self._ready, {}
            distinct = {self._sequences[key].name: row for key, row in ready.items()}
            places = {name: place for place, name in enumerate(distinct)}
            values = torch.stack(list(distinct.values()))
            rows = [places[self._sequences[key].name] for key in ready]
            return list(ready), Logits(values, torch.tensor(rows, device=values.device))
        keys, logits = self._decoder.step()
        for place, sequence in enumerate(map(self._sequences.__getitem__, keys)):
            if sequence.recurs and sequence.name not in self._logits:
                self._logits[sequence.name] = row = logits.values[logits.rows[place]].clone()
                if len(self._logits) * row.nbytes > MAX_BYTES:
                    self._logits.popitem(last=False)
        return keys, logits

    def _ask(self, key: Hashable, added: Sequence[int]) -> None:
        sequence = self._sequences[key]
        is_known = sequence.name in self._logits
        if is_known:
            self._logits.move_to_end(sequence.name)
            self._ready[key] = self._logits[sequence.name]
            if sequence.is_running:
                self._decoder.close(key)
        elif sequence.is_running:
            self._decoder.extend(key, added)
        else:
            self._decoder.open(key, sequence.tokens)
        sequence.is_running = not is_known
