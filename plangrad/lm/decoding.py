"""The engines that give the next token's logits for many growing sequences, each with its cache."""

from array import array
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Protocol

import torch

from plangrad.lm.attention import Cached, TreeLayout
from plangrad.lm.blocks import Branch
from plangrad.lm.caches import GROWTH, SlotCache, StateCache
from plangrad.lm.forward import Logits, Span, device_of, run_layout, run_padded
from plangrad.lm.model import LanguageModel
from plangrad.lm.repeats import RememberingDecoder
from plangrad.lm.traits import traits_of
from plangrad.lm.tree import PrefixTree

STATES_PER_SEQUENCE = 3
"""Recurrent states: at its last token, at the end of its prompt, and at a fork."""


class Decoder(Protocol):
    """Each key that `step` returns must be extended or closed before the next `step`."""

    def open(self, key: Hashable, prompt: Sequence[int]) -> None: ...

    def extend(self, key: Hashable, tokens: Sequence[int]) -> None:
        """Add one token or several: only the last one's logits are worked out."""

    def close(self, key: Hashable) -> None: ...

    def step(self) -> tuple[list[Hashable], Logits]:
        """The next-token logits of as many open sequences as fit in a pass, and at least one."""


def decoder_for(lm: LanguageModel) -> Decoder:
    return RememberingDecoder(_engine_for(lm))


def _engine_for(lm: LanguageModel) -> Decoder:
    if not lm.tree:
        return PaddedDecoder(lm)
    switch = traits_of(lm.model).switch
    return TreeDecoder(lm) if switch is None else SwitchingDecoder(lm, switch)


class TreeDecoder:
    """The prefix tree is the key-value cache. It lasts across turns, and frees what is finished."""

    def __init__(self, lm: LanguageModel, first_piece: int = 1) -> None:
        """A long prompt runs in pieces, of which none ends before `first_piece` tokens."""
        self._lm = lm
        self._traits = traits_of(lm.model)
        self._first_piece = first_piece
        # Flat arrays, so that a step's table of all the paths is a plain copy of memory.
        self._paths: dict[Hashable, array[int]] = {}
        self._opened: dict[tuple[int, ...], array[int]] = {}
        """The paths of the prompts since the last step: a group's are all the same."""
        self._tree = PrefixTree()
        self._keys = SlotCache()
        self._cached: set[int] = set()
        self._states = StateCache()
        self._stepped: set[int] = set()
        """The nodes that the last pass ran alone, whose states only their children need."""
        self._size_when_pruned = self._most_open = 0

    def open(self, key: Hashable, prompt: Sequence[int]) -> None:
        prompt = tuple(prompt)
        if prompt not in self._opened:
            self._opened[prompt] = array("q", self._tree.add(prompt))
        self._paths[key] = self._opened[prompt][:]

    def extend(self, key: Hashable, tokens: Sequence[int]) -> None:
        path = self._paths[key]
        for token in tokens:
            path.append(self._tree.child(path[-1], token))

    def close(self, key: Hashable) -> None:
        del self._paths[key]

    def step(self) -> tuple[list[Hashable], Logits]:
        self._opened.clear()
        self._make_room()
        self._run_long_prompt(next(iter(self._paths.values())))
        keys, branches = [], []
        running: set[int] = set()
        for key, path in self._paths.items():
            if path[-1] not in running:
                new = self._count_new(path, running)
                if running and len(running) + new > self._lm.max_tokens:
                    continue
                branches.append(Branch(path, new))
                running.update(path[-new:])
            keys.append(key)
        return keys, self._run(branches, [self._paths[key][-1] for key in keys])

    def _count_new(self, path: Sequence[int], running: Container[int]) -> int:
        """How many nodes of a path have to run. The last one always does: no logits are kept."""
        known = self._states if self._traits.is_recurrent else self._cached
        new = 1
        while new < len(path) and path[-new - 1] not in known and path[-new - 1] not in running:
            new += 1
        return new

    def _run_long_prompt(self, path: Sequence[int]) -> None:
        """Run pieces of it, until what is left fits in a pass."""
        done = len(path) - self._count_new(path, ())
        while (end := max(done + self._lm.max_tokens, self._first_piece)) < len(path):
            self._run([Branch(path[:end], end - done)], [path[end - 1]])
            done = end

    def _run(self, branches: list[Branch], wanted: list[int]) -> Logits:
        stops = {*wanted, *self._forks(branches)} if self._traits.is_recurrent else ()
        cached, model = Cached(self._keys, self._states, stops), self._lm.model
        # Sorting puts related branches side by side, where they share attention blocks.
        windows = self._traits.windows
        layout = TreeLayout(sorted(branches), device_of(model), windows, cached, model.dtype)
        logits = run_layout(model, self._tree, layout, wanted)
        self._cached.update(layout.nodes)
        if self._traits.is_recurrent:
            alone = [path for path, new in branches if new == 1 < len(path)]
            self._states.drop(self._stepped.intersection(path[-2] for path in alone) - {*wanted})
            self._stepped = {path[-1] for path in alone}
        return logits

    def _forks(self, branches: list[Branch]) -> Iterator[int]:
        """Where each leaves what has run before. Later prompts are likely to leave there too."""
        for path, new in branches:
            yield from [node for node in path[len(path) - new :] if node in self._cached][-1:]

    def _make_room(self) -> None:
        """Free finished branches each time that the tree has grown by half."""
        if len(self._tree) > GROWTH * self._size_when_pruned:
            self._cached &= self._tree.keep_only(self._paths.values())
            self._states.keep_only(self._cached)
            self._size_when_pruned = len(self._tree)
        self._keys.reserve(len(self._tree.tokens))
        self._most_open = max(self._most_open, len(self._paths))
        self._states.keep_latest(STATES_PER_SEQUENCE * self._most_open)


class SwitchingDecoder:
    """For LongRoPE. Short and long sequences share no keys and no pass, so each has a tree."""

    def __init__(self, lm: LanguageModel, switch: int) -> None:
        self._switch = switch
        self._short, self._long = TreeDecoder(lm), TreeDecoder(lm, first_piece=switch + 1)
        self._sequences: dict[Hashable, list[int]] = {}

    def open(self, key: Hashable, prompt: Sequence[int]) -> None:
        self._sequences[key] = list(prompt)
        self._decoder(key).open(key, prompt)

    def extend(self, key: Hashable, tokens: Sequence[int]) -> None:
        before = self._decoder(key)
        self._sequences[key] += tokens
        if self._decoder(key) is before:
            before.extend(key, tokens)
        else:
            before.close(key)
            self._long.open(key, self._sequences[key])

    def close(self, key: Hashable) -> None:
        self._decoder(key).close(key)
        del self._sequences[key]

    def step(self) -> tuple[list[Hashable], Logits]:
        return self._decoder(next(iter(self._sequences))).step()

    def _decoder(self, key: Hashable) -> Decoder:
        return self._long if len(self._sequences[key]) > self._switch else self._short


class PaddedDecoder:
    """With no cache: every step runs each sequence from its start."""

    def __init__(self, lm: LanguageModel) -> None:
        self._lm = lm
        self._sequences: dict[Hashable, list[int]] = {}

    def open(self, key: Hashable, prompt: Sequence[int]) -> None:
        self._sequences[key] = list(prompt)

    def extend(self, key: Hashable, tokens: Sequence[int]) -> None:
        self._sequences[key] += tokens

    def close(self, key: Hashable) -> None:
        del self._sequences[key]

    def step(self) -> tuple[list[Hashable], Logits]:
        width = max(map(len, self._sequences.values()))
        keys = list(self._sequences)[: max(1, self._lm.max_tokens // width)]
        values, rows = run_padded(self._lm.model, [Span(self._sequences[key], 1) for key in keys])
        return keys, Logits(values[rows], torch.arange(len(rows), device=rows.device))
