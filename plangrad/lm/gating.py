"""The gated MLP of Llama and its kin, keeping a quarter less for the backward pass."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

GATED_MLPS = {"LlamaMLP", "MistralMLP", "Qwen2MLP", "Qwen3MLP"}


class _SwiGLU(torch.autograd.Function):
    """silu(gate) × up, each [..., W]. Working out the silu again is cheaper than storing it."""

    @staticmethod
    def forward(context: Any, gate: Tensor, up: Tensor) -> Tensor:
        context.save_for_backward(gate, up)
        return silu(gate).mul_(up)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (upstream,), (gate, up) = gradients, context.saved_tensors
        return torch.ops.aten.silu_backward(upstream * up, gate), silu(gate).mul_(upstream)


def _forward(mlp: Any, inputs: Tensor) -> Any:
    swiglu: Any = _SwiGLU.apply
    return mlp.down_proj(swiglu(mlp.gate_proj(inputs), mlp.up_proj(inputs)))


def fuse_gates(model: Any) -> None:
    for layer in model.modules():
        if type(layer).__name__ in GATED_MLPS and layer.config.hidden_act == "silu":
            layer.forward = partial(_forward, layer)
