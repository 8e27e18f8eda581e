"""Changing what some of a model's modules do, for the length of a `with` block."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from whyrl.engine.device import is_cpu_float32

FEW_ROWS = 128


@contextmanager
def _overriding(forwards: Mapping[nn.Module, Callable[..., object]]) -> Iterator[None]:
    before = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module, own in before.items():
            del module.forward
            if own:
                module.forward = own


def returning(modules: Iterable[nn.Module], output: object) -> AbstractContextManager[None]:
    """Skip these modules: each returns `output` at once."""
    return _overriding(dict.fromkeys(modules, lambda *_, **__: output))


def only_on(module: nn.Module, rows: Tensor) -> AbstractContextManager[None]:
    """Run a module that reads [1, T, H] token by token on these rows. The others give zero."""
    whole = module.forward

    def forward(states: Tensor) -> Tensor:
        part: Tensor = whole(states.index_select(1, rows))
        return part.new_zeros(states.shape).index_copy_(1, rows, part)

    return _overriding({module: forward})


def decoding_products(model: nn.Module) -> AbstractContextManager[None]:
    """Speed up a CPU's float32 linear layers on the few rows of a decoding step."""
    return _overriding(
        {
            module: partial(_few_rows_linear, module)
            for module in model.modules()
            if type(module) is nn.Linear and is_cpu_float32(module.weight)
        }
    )


def _few_rows_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """With the weight as the left factor, in blocks, BLAS streams it and uses every thread."""
    rows = inputs.reshape(-1, layer.in_features)
    if len(rows) > FEW_ROWS:
        return nn.functional.linear(inputs, layer.weight, layer.bias)
    count = math.gcd(layer.out_features, 16)
    blocks = layer.weight.unflatten(0, (count, -1))
    product = torch.bmm(blocks, rows.T.expand(count, -1, -1)).flatten(0, 1).T.contiguous()
    if layer.bias is not None:
        product += layer.bias
    return product.view(*inputs.shape[:-1], layer.out_features)
