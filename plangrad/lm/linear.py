"""Faster linear layers for a float32 model on a CPU, where matrix products are most of the time.

PyTorch gives float32 products to MKL. On AMD's CPUs oneDNN, which it also ships, is up to half as
fast again, and twice that in bfloat16 on a CPU that has instructions for it.
"""

import platform
from functools import cache, partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

TYPICAL_ROWS = 64
# Their outputs are the widest, and only feed another product: they can stay in its precision.
WIDE_LAYERS = ("gate_proj", "up_proj")


def has_onednn() -> bool:
    return platform.machine() == "x86_64" and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def has_bfloat16() -> bool:
    return has_onednn() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def multiply(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """rows [..., I], weight [O, I] -> [..., O]."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


@cache
def _is_intel() -> bool:
    return "Intel" in torch.cpu.get_capabilities().get("cpu_name", "")


def _multiply_unpacked(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """On Intel's own CPUs, MKL is the faster of the two for float32."""
    by_mkl = _is_intel() and weight.dtype == torch.float32
    return (nn.functional.linear if by_mkl else multiply)(rows, weight, bias)


class _Linear(torch.autograd.Function):
    """rows [N, I] through a frozen weight [O, I] and, if given, LoRA's down [R, I] and up [O, R].

    LoRA's products are added in place, which saves two passes over the output each way.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Any, down: Any, up: Any) -> Any:
        outputs = _multiply_unpacked(rows, weight, bias)
        if down is None:
            context.save_for_backward(weight)
            return outputs
        narrow = rows @ down.T
        context.save_for_backward(weight, rows, narrow, down, up)
        return outputs.addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        upstream = gradients[0].contiguous()
        weight, *adapter = context.saved_tensors
        for_rows = _multiply_unpacked(upstream, weight.T)
        if not adapter:
            return for_rows, None, None, None, None
        rows, narrow, down, up = adapter
        for_narrow = upstream @ up
        for_rows.addmm_(for_narrow, down)
        return for_rows, None, None, for_narrow.T @ rows, upstream.T @ narrow


class PackedLinear(nn.Module):
    """A frozen layer whose weight is laid out for oneDNN once, and not again for every token."""

    def __init__(self, layer: Any, products: torch.dtype, output: torch.dtype) -> None:
        super().__init__()
        weight = layer.weight.data.to(products)
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        self.bias = None if layer.bias is None else layer.bias.data.to(products)
        self._output = output

    def forward(self, inputs: Tensor) -> Any:
        return multiply(inputs.to(self.weight.dtype), self.weight, self.bias).to(self._output)


def _applies(model: Any) -> bool:
    return has_onednn() and model.device.type == "cpu" and model.dtype == torch.float32


def _output_dtype(name: str, products: torch.dtype) -> torch.dtype:
    return products if name.endswith(WIDE_LAYERS) else torch.float32


def pack_weights(model: Any, products: torch.dtype) -> None:
    """For a model that will only be run forwards, and never saved."""
    if _applies(model):
        for name in [name for name, layer in model.named_modules() if type(layer) is nn.Linear]:
            packed = PackedLinear(
                model.get_submodule(name), products, _output_dtype(name, products)
            )
            model.set_submodule(name, packed)


def fuse_adapter(model: Any, products: torch.dtype) -> None:
    """For training: plain LoRA layers and the vocabulary projection. The modules stay peft's."""
    if not _applies(model):
        return
    head = model.get_output_embeddings()
    layer: Any
    for name, layer in model.named_modules():
        if _is_plain_lora(layer) or (layer is head and type(layer) is nn.Linear):
            weight = layer.weight.data.to(products)
            bias = None if layer.bias is None else layer.bias.data.to(products)
            layer.forward = partial(_forward, layer, weight, bias, _output_dtype(name, products))


def _is_plain_lora(layer: Any) -> bool:
    return (
        type(layer) is lora.Linear
        and type(layer.base_layer) is nn.Linear
        and not (layer.lora_variant or layer.lora_bias["default"])
    )


def _forward(layer: Any, weight: Tensor, bias: Any, output: torch.dtype, inputs: Tensor) -> Any:
    down = up = None
    if isinstance(layer, lora.Linear) and not layer.disable_adapters:
        (adapter,) = layer.active_adapters
        down = layer.lora_A[adapter].weight.to(weight.dtype)
        up = (layer.lora_B[adapter].weight * layer.scaling[adapter]).to(weight.dtype)
    linear: Any = _Linear.apply
    outputs = linear(inputs.flatten(0, -2).to(weight.dtype), weight, bias, down, up)
    return outputs.to(output).unflatten(0, inputs.shape[:-1])
