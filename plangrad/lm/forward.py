"""The two ways to run a causal model on many sequences: as one tree, or padded."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from plangrad.lm.attention import Branch, TreeLayout
from plangrad.lm.tree import PrefixTree


class Span(NamedTuple):
    """A sequence of tokens, of which the last `outputs` need their next-token logits."""

    tokens: Sequence[int]
    outputs: int


class Logits(NamedTuple):
    """`values[rows[i]]` belongs to the i-th output asked for: equal prefixes share a row."""

    values: Tensor
    rows: Tensor


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def run_layout(
    model: nn.Module, tree: PrefixTree, layout: TreeLayout, wanted: Sequence[int]
) -> Logits:
    """Run the layout's nodes, and project to the vocabulary at the `wanted` nodes alone."""
    device = device_of(model)
    position = {node: index for index, node in enumerate(layout.nodes)}
    kept, rows = torch.tensor([position[node] for node in wanted]).unique(return_inverse=True)
    output = model(
        input_ids=torch.tensor([[tree.tokens[node] for node in layout.nodes]], device=device),
        position_ids=torch.tensor([layout.depths], device=device),
        # transformers passes a 4D mask through untouched; this one stops it building a dense one.
        attention_mask=torch.zeros(1, 1, 1, 1, device=device),
        logits_to_keep=kept.to(device),
        use_cache=False,
        tree=layout,
    )
    return Logits(output.logits.squeeze(0), rows.to(device))


def run_tree(model: nn.Module, spans: Sequence[Span]) -> Logits:
    """Run each distinct prefix once."""
    tree, branches = PrefixTree(), []
    paths: dict[int, list[int]] = {}
    # Sorting puts related sequences side by side, where they share attention blocks.
    for index in sorted(range(len(spans)), key=lambda index: tuple(spans[index].tokens)):
        known = len(tree)
        paths[index] = tree.add(spans[index].tokens)
        branches.append(Branch(paths[index], len(tree) - known))
    wanted = [node for index, span in enumerate(spans) for node in paths[index][-span.outputs :]]
    return run_layout(model, tree, TreeLayout(branches, device_of(model)), wanted)


def run_padded(model: nn.Module, spans: Sequence[Span]) -> Logits:
    """One row a sequence: the path for models that the tree cannot serve, and its oracle."""
    device = device_of(model)
    rows = [torch.tensor(span.tokens, device=device) for span in spans]
    # Pads go on the right, where a causal model's real tokens cannot see them.
    input_ids = pad_sequence(rows, batch_first=True)
    width = input_ids.shape[1]
    wanted = [
        index * width + position
        for index, (tokens, outputs) in enumerate(spans)
        for position in range(len(tokens) - outputs, len(tokens))
    ]
    logits = model(input_ids=input_ids, use_cache=False).logits
    return Logits(logits.flatten(0, 1), torch.tensor(wanted, device=device))
