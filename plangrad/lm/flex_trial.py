"""FlexAttention is compiled on the spot, so it is used only once it has matched the blocks."""

from typing import Any

import torch
from torch import Tensor

from plangrad.console import say
from plangrad.errors import first_line
from plangrad.lm import blocks, flex
from plangrad.lm.blocks import Branch
from plangrad.lm.kernels import Scoring
from plangrad.lm.plans import ShallowBlocks, Shape
from plangrad.lm.tree import PrefixTree

TREES = ((150, 90, None), (300, 130, 200))
"""The length of a prefix, that of its three branches, and a window."""


def try_for(model: Any, device: torch.device) -> None:
    text = model.config.get_text_config()
    if not (heads := getattr(text, "num_attention_heads", 0)):
        return
    kv_heads = getattr(text, "num_key_value_heads", None) or heads
    size = getattr(text, "head_dim", None) or text.hidden_size // heads
    try:
        numbered = torch.empty(0, device=device).device  # As a pass will find it: `cuda:0`.
        shape = Shape(None, kv_heads, heads // kv_heads, model.dtype, numbered)
        for prefix, branch, window in () if (shape, size) in flex.proved else TREES:
            _compare(_tree(prefix, branch), shape._replace(window=window), size)
    except Exception as error:  # A compiler can fail in any way, and the blocks need none.
        say(f"FlexAttention failed its trial, so attention runs in blocks: {first_line(error)}")
    else:
        flex.proved.add((shape, size))


def _tree(prefix: int, branch: int) -> list[Branch]:
    tree = PrefixTree()
    paths = [tree.add([0] * prefix + [token] * branch) for token in (1, 2, 3)]
    return [Branch(path, branch if number else len(path)) for number, path in enumerate(paths)]


def _compare(branches: list[Branch], shape: Shape, size: int) -> None:
    count, source = sum(new for _, new in branches), torch.Generator().manual_seed(0)
    sizes = [(shape.kv_heads, count * shape.group, size), *[(count, shape.kv_heads, size)] * 2]
    states = [torch.randn(each, generator=source).to(shape.device, shape.dtype) for each in sizes]
    in_blocks = ShallowBlocks(list(blocks.cut_into_blocks(branches, blocks.GPU_BLOCKING)), shape)
    found, wanted = (_results(p, states) for p in (flex.WholeTree(branches, shape), in_blocks))
    tolerance = 1e-4 if shape.dtype == torch.float32 else 0.03
    if not all((a - b).norm() < tolerance * b.norm() for a, b in zip(found, wanted, strict=True)):
        raise ArithmeticError("its results differ")


@torch.enable_grad()
def _results(plan: Any, states: list[Tensor]) -> list[Tensor]:
    """The output, and the gradients of the query, the keys and the values."""
    inputs = [item.clone().requires_grad_() for item in states]
    output = plan(*inputs, Scoring(0.1))
    return [item.float() for item in (output, *torch.autograd.grad(output, inputs, states[0]))]
