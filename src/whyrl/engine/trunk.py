"""The output of frozen lower layers, kept so that every model above them can start there."""

from collections.abc import Iterable, Sequence

from torch import Tensor

from whyrl.engine.packing import Exchange, Ids, Pack

CAPACITY_BYTES = 2 << 30
"""Past this, states are computed when needed and not kept."""

States = dict[Ids, tuple[Tensor, Tensor]]
"""For a sequence: a pass's [T, W] states, and the indices of its own tokens among them."""


class Trunk:
    def __init__(self, depths: Sequence[int], rope_switch: float) -> None:
        """It keeps the states after each of these numbers of layers, side by side."""
        self.depths, self.depth = depths, depths[-1]
        self._rope_switch = rope_switch
        self.clear()

    def clear(self) -> None:
        self._states: States = {}
        self._bytes = 0

    def __contains__(self, exchange: Exchange) -> bool:
        return exchange.ids in self._states

    @property
    def full(self) -> bool:
        return self._bytes >= CAPACITY_BYTES

    def keep(
        self, exchanges: Iterable[Exchange], paths: Iterable[Tensor], states: Tensor
    ) -> States:
        """Each path picks an exchange's tokens from the [T, W] states. A full trunk keeps none."""
        new: States = {}
        for exchange, path in zip(exchanges, paths, strict=True):
            new[exchange.ids] = states, path
            # A reward model reads a response without its end token.
            if len(exchange) <= self._rope_switch:
                new[exchange.ids[:-1]] = states, path[:-1]
        if not self.full:
            self._states |= new
            self._bytes += states.nbytes
        return new

    def assemble(self, pack: Pack, fresh: Sequence[tuple[Pack, Tensor]]) -> Tensor:
        """[T, W] states for `pack`, from those kept and the `fresh` ones, which are then kept."""
        new: States = {}
        for part, states in fresh:
            new |= self.keep(part.exchanges, part.paths, states)
        found = [new.get(each.ids) or self._states[each.ids] for each in pack.exchanges]
        like = found[0][0]
        assembled = like.new_zeros(pack.ids.numel(), like.shape[1])
        for (states, source), path in zip(found, pack.paths, strict=True):
            assembled[path] = states[source]
        return assembled
