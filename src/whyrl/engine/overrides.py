"""Changing what some of a model's modules do, for the length of a `with` block."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


@contextmanager
def overriding(forwards: Mapping[Module, Callable[..., object]]) -> Iterator[None]:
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
    return overriding(dict.fromkeys(modules, lambda *_, **__: output))


def only_on(module: nn.Module, tokens: Tensor) -> AbstractContextManager[None]:
    """Run a module that reads [R, L, H] token by token on these of them. The others give zero."""
    whole = module.forward

    def forward(states: Tensor) -> Tensor:
        flat = states.flatten(0, 1)
        part: Tensor = whole(flat.index_select(0, tokens)[None])[0]
        return part.new_zeros(flat.shape).index_copy_(0, tokens, part).view(states.shape)

    return overriding({module: forward})


def takes_one_input(module: nn.Module) -> bool:
    return len(inspect.signature(module.forward).parameters) == 1
