"""The cheap functions that come before a linear layer, each with its own backward pass.

Training works them out again on the way back, and so stores their inputs alone.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import silu

Pullback = Callable[[Tensor], Tensor]
"""From the gradient of the outputs, which it may overwrite, to that of the inputs."""
Prelude = Callable[[Tensor], tuple[Tensor, Pullback]]


def unchanged(rows: Tensor) -> tuple[Tensor, Pullback]:
    return rows, lambda upstream: upstream


def rms_norm(weight: Tensor, epsilon: float, rows: Tensor) -> tuple[Tensor, Pullback]:
    """weight [H], rows [N, H] -> [N, H]. The weight is frozen."""
    width = len(weight)
    scale = (vector_norm(rows, dim=1, keepdim=True).square_() / width + epsilon).rsqrt_()

    def pullback(upstream: Tensor) -> Tensor:
        along_rows = (upstream.mul_(weight) * rows).sum(1, keepdim=True)
        return upstream.mul_(scale).addcmul_(rows, along_rows * scale**3, value=-1 / width)

    return (rows * scale).mul_(weight), pullback


def swiglu(rows: Tensor) -> tuple[Tensor, Pullback]:
    """rows [N, 2W], the gate and then what it gates -> [N, W]."""
    gate, gated = rows.chunk(2, 1)
    opening = silu(gate)

    def pullback(upstream: Tensor) -> Tensor:
        result = torch.empty_like(rows)
        for_gate, for_gated = result.chunk(2, 1)
        torch.mul(upstream, opening, out=for_gated)
        torch.ops.aten.silu_backward.grad_input(upstream.mul_(gated), gate, grad_input=for_gate)
        return result

    return opening * gated, pullback
