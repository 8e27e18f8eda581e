"""Weight gradients that are added where they lie, which makes small packs as fast as large ones.

Autograd would build each pack's gradient as a new tensor and then add it. For an embedding, that is
the whole table for the sake of a few rows.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def accumulate_in_place(model: nn.Module) -> None:
    """For the trainable linear and embedding layers of a model on a CPU."""
    for module in model.modules():
        if type(module) is nn.Linear and _trains_on_cpu(module.weight):
            if module.weight.dtype == torch.float32:
                module.forward = partial(_linear, module)  # type: ignore[method-assign]
        elif type(module) is nn.Embedding and _trains_on_cpu(module.weight) and not module.max_norm:
            if module.weight.dtype == torch.float32:
                module.forward = partial(_embedding, module)  # type: ignore[method-assign]
            else:
                module.sparse = True  # The learner adds its rows to the float32 master's.


def _trains_on_cpu(weight: Tensor) -> bool:
    return weight.requires_grad and weight.is_cpu


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    rows = inputs.reshape(-1, layer.in_features)
    product: Tensor = _Product.apply(rows, layer.weight)  # type: ignore[no-untyped-call]
    product = product.view(*inputs.shape[:-1], layer.out_features)
    return product if layer.bias is None else product + layer.bias


def _embedding(layer: nn.Embedding, ids: Tensor) -> Tensor:
    rows: Tensor = _Lookup.apply(ids, layer.weight, layer.padding_idx)  # type: ignore[no-untyped-call]
    return rows


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.weight = weight
        return inputs @ weight.T

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs,), weight, (gradient,) = ctx.saved_tensors, ctx.weight, gradients
        if weight.grad is None:
            weight.grad = gradient.T @ inputs
        else:
            weight.grad.addmm_(gradient.T, inputs)
        return gradient @ weight if ctx.needs_input_grad[0] else None, None


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ids: Tensor, weight: Tensor, padding: int | None) -> Tensor:
        ctx.ids, ctx.weight, ctx.padding = ids, weight, -1 if padding is None else padding
        return weight[ids]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        weight, trained = ctx.weight, ctx.ids != ctx.padding
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        weight.grad.index_add_(0, ctx.ids[trained], gradients[0][trained])
        return None, None, None
