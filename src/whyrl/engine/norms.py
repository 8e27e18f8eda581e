"""A cheaper backward pass for RMS norms on a CPU, where torch has no kernel for it.

Autograd would go back through each of the norm's steps, and keep each one's float32 result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from whyrl.engine.overrides import takes_one_input


@torch.no_grad()
def fuse_norm_gradients(model: nn.Module) -> None:
    """For the modules that prove to be `weight * x / rms(x)`. Their forward pass is their own."""
    for module in model.modules():
        eps = getattr(module, "variance_epsilon", getattr(module, "eps", None))
        if isinstance(eps, float) and _is_rms_norm(module, eps):
            module.forward = partial(_norm, module, module.forward, eps)


def _is_rms_norm(module: nn.Module, eps: float) -> bool:
    weights = dict(module.named_parameters())
    if [*weights] != ["weight"] or not takes_one_input(module):
        return False
    if not (weight := weights["weight"]).is_cpu or weight.ndim != 1:
        return False
    # So small that a wrong eps would show, and off centre so that a layer norm would.
    probe = (torch.linspace(0, 2, len(weight)) * eps**0.5).to(weight.dtype)[None, None]
    return torch.allclose(module(probe), rms_norm(probe, weight.shape, weight, eps), rtol=0.03)


def _norm(module: Any, own: Callable[[Tensor], Tensor], eps: float, states: Tensor) -> Tensor:
    if not torch.is_grad_enabled() or states.dtype != module.weight.dtype:
        return own(states)
    normed: Tensor = _Norm.apply(states, module.weight, own, eps)  # type: ignore[no-untyped-call]
    return normed


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, own: Callable[[Tensor], Tensor], eps: float
    ) -> Tensor:
        ctx.save_for_backward(states, weight)
        ctx.eps = eps
        return own(states)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """A layer norm's with a mean of zero, without the part that comes from centring."""
        (states, weight), gradient = ctx.saved_tensors, gradients[0].contiguous()
        lengths = torch.linalg.vector_norm(states.float(), dim=-1, keepdim=True)
        scale = (lengths.square() / len(weight) + ctx.eps).rsqrt().contiguous()
        # The kernel's gradient for the weight is not used, since it adds up in bfloat16.
        mean, wanted = torch.zeros_like(scale), [True, False, False]
        of_states, *_ = torch.ops.aten.native_layer_norm_backward(
            gradient, states, weight.shape, mean, scale, weight.float(), None, wanted
        )
        centring = (gradient @ weight)[..., None] * scale / len(weight)
        of_weight = None
        if ctx.needs_input_grad[1]:
            of_weight = (states * scale.to(states.dtype)).mul_(gradient).flatten(0, -2).sum(0)
        return of_states.add_(centring.to(states.dtype)), of_weight, None, None
