"""A trie of token sequences, in which each distinct prefix is one node."""

from collections.abc import Iterable, Sequence

ROOT = -1


class PrefixTree:
    """Nodes are small integers, reused once freed, so they can index a key-value cache."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._children)

    def child(self, parent: int, token: int) -> int:
        """The node for `token` after `parent`, made if it is new."""
        node = self._children.get((parent, token))
        if node is None:
            if self._free:
                node = self._free.pop()
                self.tokens[node] = token
            else:
                node = len(self.tokens)
                self.tokens.append(token)
            self._children[parent, token] = node
        return node

    def add(self, sequence: Sequence[int]) -> list[int]:
        """The path of nodes that spells `sequence`."""
        node = ROOT
        return [node := self.child(node, token) for token in sequence]

    def keep_only(self, paths: Iterable[Sequence[int]]) -> set[int]:
        """Free every node that is on none of `paths`, and return the nodes that remain."""
        kept: set[int] = set().union(*paths)
        self._free += [node for node in self._children.values() if node not in kept]
        self._children = {edge: node for edge, node in self._children.items() if node in kept}
        return kept


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many leading tokens two sequences have in common."""
    for position, (left, right) in enumerate(zip(first, second, strict=False)):
        if left != right:
            return position
    return min(len(first), len(second))
