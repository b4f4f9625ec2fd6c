"""Faster linear layers for a float32 model on a CPU, where matrix products are most of the time.

PyTorch gives float32 products to MKL. On AMD's CPUs oneDNN, which it also ships, is up to half as
fast again, and twice that in bfloat16 on a CPU that has instructions for it.
"""

import platform
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from peft.tuners import lora
from torch import Tensor, nn

from plangrad.lm.preludes import Prelude, unchanged

TYPICAL_ROWS = 64


def has_onednn() -> bool:
    return platform.machine() == "x86_64" and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def has_bfloat16() -> bool:
    return has_onednn() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def multiply(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """rows [..., I], weight [O, I] -> [..., O]."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


@cache
def prefers_onednn() -> bool:
    """For float32 that is not packed. On Intel's own CPUs, MKL is the faster of the two."""
    return has_onednn() and "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "")


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    by_mkl = weight.dtype == torch.float32 and not prefers_onednn()
    return (nn.functional.linear if by_mkl else multiply)(rows, weight, bias)


def _packed(weight: Tensor) -> Any:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)


class _Frozen(NamedTuple):
    weight: Tensor
    """[O, I]"""
    transposed: Tensor
    bias: Tensor | None
    prelude: Prelude


class _Linear(torch.autograd.Function):
    """prelude(rows) [N, I] through a frozen weight [O, I], and LoRA's down [R, I] and up [O, R].

    LoRA's products are added in place, which saves two passes over the output each way.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, down: Any, up: Any, frozen: _Frozen) -> Any:
        inputs = frozen.prelude(rows)[0].to(frozen.weight.dtype)
        outputs = product(inputs, frozen.weight, frozen.bias)
        narrow = None if down is None else product(inputs, down)
        context.save_for_backward(rows, narrow, down, up)
        context.frozen = frozen
        return outputs if narrow is None else outputs.addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        upstream = gradients[0].contiguous()
        rows, narrow, down, up = context.saved_tensors
        inputs, pullback = context.frozen.prelude(rows)
        for_inputs = product(upstream, context.frozen.transposed)
        for_down = for_up = None
        if down is not None:
            for_narrow = product(upstream, up.T)
            for_inputs.addmm_(for_narrow, down)
            for_down = product(for_narrow.T, inputs.to(down.dtype).T)
            for_up = product(narrow.T, upstream.T).T
        return pullback(for_inputs.to(rows.dtype)), for_down, for_up, None


def can_fuse(layer: Any) -> bool:
    """Whether it is a plain linear layer, with at most a plain LoRA."""
    if type(layer) is lora.Linear:
        return can_fuse(layer.base_layer) and not (layer.lora_variant or layer.lora_bias["default"])
    return type(layer) is nn.Linear


def _joined(layers: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    """One weight and bias for layers of one input. The layers keep views, so nothing is doubled."""
    weights = [layer.weight for layer in layers]
    joined = torch.cat(weights) if len(layers) > 1 else weights[0].data
    for weight, part in zip(weights, joined.split([len(w) for w in weights]), strict=True):
        weight.data = part
    return joined, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])


class PackedLinear(nn.Module):
    """Frozen layers of one input, laid out for oneDNN once, and not again for every token."""

    def __init__(
        self,
        layers: Sequence[Any],
        products: torch.dtype,
        prelude: Prelude = unchanged,
        output: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        weight, bias = _joined(layers)
        self.weight = _packed(weight.to(products))
        self.bias = None if bias is None else bias.to(products)
        self._products, self._prelude, self._output = products, prelude, output

    def forward(self, rows: Tensor) -> Any:
        inputs = self._prelude(rows)[0].to(self._products)
        return multiply(inputs, self.weight, self.bias).to(self._output)


class AdaptedLinear:
    """Layers of one input and their LoRAs, as one product. The parameters stay peft's."""

    def __init__(
        self,
        layers: Sequence[Any],
        products: torch.dtype,
        prelude: Prelude = unchanged,
        output: torch.dtype = torch.float32,
    ) -> None:
        weight, bias = _joined(layers)
        both_ways = weight, weight.T
        if products != weight.dtype:  # A copy is needed anyway, and two are as large as the weight.
            lower = weight.to(products)
            both_ways = _packed(lower), _packed(lower.T)
        self._frozen = _Frozen(*both_ways, None if bias is None else bias.to(products), prelude)
        self._layers, self._products, self._output = layers, products, output

    def __call__(self, rows: Tensor) -> Any:
        downs, ups = zip(*map(_adapter, self._layers), strict=True)
        down = up = None
        if any(map(len, downs)):
            down = torch.cat(downs).to(self._products)
            up = _block_diagonal(ups).to(self._products)
        linear: Any = _Linear.apply
        outputs = linear(rows.flatten(0, -2), down, up, self._frozen).to(self._output)
        return outputs if rows.ndim == 2 else outputs.unflatten(0, rows.shape[:-1])


def _block_diagonal(blocks: Sequence[Tensor]) -> Any:
    block_diag: Any = torch.block_diag
    return block_diag(*blocks) if len(blocks) > 1 else blocks[0]


def _adapter(layer: Any) -> tuple[Tensor, Tensor]:
    """down [R, I] and the scaled up [O, R]. Where no LoRA is active, R is 0."""
    if not isinstance(layer, lora.Linear) or layer.disable_adapters:
        return layer.weight[:0], layer.weight[:, :0]
    adapted: Any = layer
    (name,) = layer.active_adapters
    return adapted.lora_A[name].weight, adapted.lora_B[name].weight * layer.scaling[name]
