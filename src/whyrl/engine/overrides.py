"""Changing what some of a model's modules do, for the length of a `with` block."""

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


def only_on(module: nn.Module, rows: Tensor) -> AbstractContextManager[None]:
    """Run a module that reads [1, T, H] token by token on these rows. The others give zero."""
    whole = module.forward

    def forward(states: Tensor) -> Tensor:
        part: Tensor = whole(states.index_select(1, rows))
        return part.new_zeros(states.shape).index_copy_(1, rows, part)

    return overriding({module: forward})
