"""Prompts and responses laid flat, with whatever they start with in common held once.

A pack is a tree of tokens in depth-first order. A prompt is the stem of its responses, and a
system message is the stem of the prompts that share it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, groupby, pairwise

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from whyrl.engine.traits import Traits

FILL = 0.6
"""Packs aim at an even size, near this share of the budget. The rest is room for a large group."""

Ids = tuple[int, ...]


@dataclass(frozen=True, order=True)
class Exchange:
    """A prompt and one response to it."""

    prompt: Ids
    response: Ids = ()

    @property
    def ids(self) -> Ids:
        return self.prompt + self.response

    def __len__(self) -> int:
        return len(self.prompt) + len(self.response)

    def within(self, limit: int | None) -> "Exchange":
        """Without the prompt's start, and then the response's end, as far as it takes to fit."""
        if limit is None or len(self) <= limit:
            return self
        response = self.response[: limit - 1]
        return Exchange(self.prompt[len(response) - limit :], response)


@dataclass(frozen=True, eq=False)
class Pack:
    """The input of one forward pass."""

    members: list[int]
    """Where each exchange stood in the caller's list."""
    exchanges: list[Exchange]
    ids: Tensor
    """[1, T]. A model that cannot be packed has a right-padded row an exchange, T in all."""
    positions: Tensor
    """Shaped as `ids`."""
    paths: list[Tensor]
    """For each exchange, the indices of its tokens among the T."""
    reach: Tensor | None
    """[T]. Token i sees token j if j <= i < reach[j]. None for padded rows."""

    @cached_property
    def spans(self) -> list[Tensor]:
        """For each exchange, the indices of the prompt's last token and of the response."""
        return [p[len(e.prompt) - 1 :] for p, e in zip(self.paths, self.exchanges, strict=True)]

    @cached_property
    def read(self) -> Tensor:
        """The indices in any span, once each."""
        indices: Tensor = torch.cat(self.spans).unique()
        return indices

    @cached_property
    def predictors(self) -> Tensor:
        """[N] indices of the token before each response token."""
        return torch.cat([span[:-1] for span in self.spans])

    @cached_property
    def targets(self) -> Tensor:
        """[N] response tokens."""
        return self.ids.flatten()[torch.cat([span[1:] for span in self.spans])]

    def split(self, tokens: Tensor) -> dict[int, Tensor]:
        """[N, ...] to each member's own tokens."""
        pieces = tokens.split([len(exchange.response) for exchange in self.exchanges])
        return dict(zip(self.members, pieces, strict=True))

    def join(self, by_member: Sequence[Tensor] | Mapping[int, Tensor]) -> Tensor:
        """Each member's own tokens to [N, ...], on the pack's device."""
        return torch.cat([by_member[member] for member in self.members]).to(self.ids.device)


def pack(
    exchanges: Mapping[int, Exchange], budget: int, traits: Traits, device: torch.device
) -> list[Pack]:
    """Cut exchanges into packs of at most `budget` tokens; only a single exchange may be larger.

    A prompt's responses stay in one pack where they fit. Otherwise they have neighbouring packs to
    themselves, each of which repeats the prompt.
    """
    if not exchanges:
        return []
    if traits.packable:
        order = sorted(exchanges, key=lambda member: exchanges[member])
    else:
        order = sorted(exchanges, key=lambda m: (len(exchanges[m].prompt), exchanges[m]))
    ordered = [exchanges[member] for member in order]
    lay = _tree if traits.packable else _rows
    return [
        Pack(order[run], ordered[run], *lay(ordered[run], device))
        for run in _cut(ordered, budget, traits)
    ]


def _cut(ordered: list[Exchange], budget: int, traits: Traits) -> Iterator[slice]:
    lengths = [len(exchange) for exchange in ordered]
    fresh = [0, *accumulate(len(b) - _common(a.ids, b.ids) for a, b in pairwise(ordered))]

    def size(start: int, stop: int) -> int:
        if traits.packable:
            return lengths[start] + fresh[stop - 1] - fresh[start]
        return (stop - start) * max(lengths[start:stop])

    def fits(start: int, stop: int) -> bool:
        return size(start, stop) <= budget and max(lengths[start:stop]) <= traits.rope_switch

    @cache
    def aim(start: int) -> float:
        rest = size(start, len(ordered))
        return rest / max(1, round(rest / (budget * FILL)))

    cuts, start, first = {0, len(ordered)}, 0, 0
    for _, group in groupby(ordered, key=lambda exchange: exchange.prompt):
        stop = first + len(list(group))
        # With this group, the pack would be further above its aim than it now is below.
        overshoots = start < first and size(start, first) + size(start, stop) > 2 * aim(start)
        if overshoots or not fits(start, stop):
            cuts.add(start := first)
        if not fits(start, stop):
            for member in range(first + 1, stop):
                if not fits(start, member + 1):
                    cuts.add(start := member)
            cuts.add(start := stop)
        first = stop
    return (slice(*bounds) for bounds in pairwise(sorted(cuts)))


def _common(a: Ids, b: Ids) -> int:
    differences = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _tree(
    exchanges: list[Exchange], device: torch.device
) -> tuple[Tensor, Tensor, list[Tensor], Tensor]:
    tokens: list[int] = []
    positions: list[int] = []
    paths = []
    reach = torch.empty(sum(map(len, exchanges)), dtype=torch.long)
    path, previous = torch.empty(0, dtype=torch.long), Exchange(()).ids
    for ids in (exchange.ids for exchange in exchanges):
        shared, start = _common(previous, ids), len(tokens)
        tokens += ids[shared:]
        positions += range(shared, len(ids))
        path, previous = torch.cat([path[:shared], torch.arange(start, len(tokens))]), ids
        reach[path] = len(tokens)
        paths.append(path.to(device))
    flat_ids, flat_positions = torch.tensor([[tokens], [positions]], device=device)
    return flat_ids, flat_positions, paths, reach[: len(tokens)].to(device)


def _rows(
    exchanges: list[Exchange], device: torch.device
) -> tuple[Tensor, Tensor, list[Tensor], None]:
    # A causal model never looks right, so padding there needs no mask.
    ids = pad_sequence([torch.tensor(e.ids) for e in exchanges], batch_first=True).to(device)
    columns = torch.arange(ids.shape[1], device=device)
    paths = [row * len(columns) + columns[: len(e)] for row, e in enumerate(exchanges)]
    return ids, columns.expand_as(ids), paths, None
