"""Faster matrix products on x86 processors, through the oneDNN that comes with torch."""

import platform
from functools import cache
from typing import Any

import torch

from evalkit.models.local.machine import release_freed_memory

# The rows of input for which weights are laid out.
_USUAL_ROWS = 64
# Weights are widened this many at a time. Fewer cost more in calls, and more fall out of the processor's cache.
_WIDENED = 1 << 22
# On a layer that borrows its weight: a weak reference to the layer that owns it.
LENDER = "evalkit_lender"


@cache
def _on_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")


@cache
def _is_native(dtype: torch.dtype) -> bool:
    if dtype == torch.bfloat16:
        return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()
    return dtype == torch.float32


def working_dtype(tensor: torch.Tensor) -> torch.dtype:
    """Without instructions for 16 bits, a product in them is several times slower than widening first."""
    return torch.float32 if tensor.is_cpu and _on_x86() and not _is_native(tensor.dtype) else tensor.dtype


def _product(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return output


class _Repacked(torch.nn.Linear):
    """torch's default float32 product runs at under half of oneDNN's speed on AMD processors."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # On first use, so that a weight which the model only ever reads directly stays readable.
        if not self.weight.is_mkldnn:
            packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), _USUAL_ROWS)
            lender = getattr(self, LENDER, lambda: None)()
            # The lender keeps the new layout in place of the old, so the weight is held once and laid out once.
            if lender and not lender.weight.is_mkldnn and lender.weight.is_set_to(self.weight):
                lender.weight = torch.nn.Parameter(packed, requires_grad=False)
            self.weight = torch.nn.Parameter(packed, requires_grad=False)
            release_freed_memory()
        return _product(input, self.weight, self.bias)


def is_packed(layer: Any) -> bool:
    return bool(getattr(getattr(layer, "weight", None), "is_mkldnn", False))


def unpack(layer: Any) -> None:
    """Back to torch's own layout. Only the order of the numbers had changed."""
    if is_packed(layer):
        layer.weight = torch.nn.Parameter(layer.weight.to_dense(), requires_grad=False)


class _InPlace(torch.nn.Linear):
    """For tied embeddings and for weights in 16 bits, of which a second copy would not fit."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        dtype = working_dtype(self.weight)
        if dtype == self.weight.dtype:
            return _product(input, self.weight, self.bias)
        rows = input.flatten(0, -2).to(dtype)
        blocks = self.weight.split(max(1, _WIDENED // self.in_features))  # type: ignore[no-untyped-call]
        widened = torch.empty(blocks[0].shape, dtype=dtype)
        output = torch.cat([_product(rows, widened[: len(block)].copy_(block)) for block in blocks], dim=1)
        if self.bias is not None:
            output += self.bias
        return output.to(input.dtype).reshape(*input.shape[:-1], -1)


def speed_up_products(model: Any) -> None:
    if not _on_x86():
        return
    embeddings = model.get_input_embeddings().weight
    for module in model.modules():
        if type(module) is torch.nn.Linear and module.weight.is_cpu:
            can_repack = module.weight.dtype == torch.float32 and module.weight is not embeddings
            module.__class__ = _Repacked if can_repack else _InPlace
