"""Faster linear layers for fp32 on a CPU, where matrix products are most of the time."""

import platform
from functools import partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    """A frozen layer whose weight is laid out for oneDNN once, and not again for every token."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, TYPICAL_ROWS)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def _is_cpu_fp32(model: Any) -> bool:
    return bool(model.device.type == "cpu" and model.dtype == torch.float32)


def pack_weights(model: Any) -> None:
    """For a model that will only be run forwards, and never saved."""
    available = platform.machine() == "x86_64" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    if available and _is_cpu_fp32(model):
        for name in [name for name, layer in model.named_modules() if type(layer) is nn.Linear]:
            model.set_submodule(name, PackedLinear(model.get_submodule(name)))


def fuse_adapter(model: Any) -> None:
    """Add LoRA's product into the base layer's output in place, which saves two passes over it."""
    if _is_cpu_fp32(model):
        for layer in model.modules():
            if type(layer) is lora.Linear and not (
                layer.lora_variant or layer.lora_bias["default"]
            ):
                layer.forward = partial(_fused_forward, layer)  # type: ignore[method-assign]


def _fused_forward(layer: Any, inputs: Tensor) -> Any:
    if layer.disable_adapters or layer.merged or layer.active_adapters != ["default"]:
        return lora.Linear.forward(layer, inputs)
    rows = inputs.flatten(0, -2)
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    outputs = layer.base_layer(rows).addmm_((rows @ down.T) * layer.scaling["default"], up.T)
    return outputs.unflatten(0, inputs.shape[:-1])
