"""Linear layers for the few rows of a decoding step, on an x86 CPU.

A plain product first rearranges its weight, which for so few rows costs as much as the arithmetic.
oneDNN can do that once, for all the steps.
"""

from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor, nn

from whyrl.engine.device import Compute
from whyrl.engine.overrides import overriding

MOST_BYTES = 2 << 30
"""Rearranged weights are copies, so only so many are made. The rest still go through oneDNN."""
TYPICAL_ROWS = 32


def room_to_prepack(compute: Compute) -> int:
    """In bytes. There is none where oneDNN lacks the kernels."""
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if compute.device.type != "cpu" or not x86 or not torch.backends.mkldnn.is_available():
        return 0
    if compute.dtype != torch.float32 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return 0
    return MOST_BYTES >> compute.halvings


def prepacked(model: nn.Module, compute: Compute) -> AbstractContextManager[None]:
    """Inside, the weights must not change, and there are no gradients."""
    room, forwards = room_to_prepack(compute), {}
    for layer in model.modules() if room else ():
        if type(layer) is nn.Linear and layer.weight.dtype == compute.dtype:
            weight: Tensor = layer.weight
            if (room := room - weight.nbytes) >= 0:
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
            forwards[layer] = partial(_linear, weight, layer.bias)
    return overriding(forwards)


def _linear(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        inputs, weight, bias, "none", [], ""
    )
    return product
