"""Responses as pooled states: all that a reward's heads see of them."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from whyrl.console import progress
from whyrl.engine.chat import Chat
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange
from whyrl.rewards import edits
from whyrl.rewards.head import Head, pool
from whyrl.train.pairs import Pair, PairBatch

EDITED_RESPONSES = 48

Pooled = dict[Exchange, Tensor]


@torch.no_grad()
def read_exchanges(network: Network, exchanges: Iterable[Exchange], with_prompt: bool) -> Pooled:
    """The [1 or 2, W] pooled states of each, on the CPU."""
    distinct = list(dict.fromkeys(exchanges))
    pooled: Pooled = {}
    with progress("read", len(distinct)) as advance:
        for pack in network.packs(distinct):
            pooled |= zip(pack.exchanges, pool(network, pack, with_prompt).cpu(), strict=True)
            advance(len(pack.exchanges))
    return pooled


def sides(pairs: Iterable[Pair]) -> list[Exchange]:
    return [side for pair in pairs for side in (pair.a, pair.b)]


@dataclass(frozen=True)
class Reading:
    pairs: Sequence[Pair]
    batch: PairBatch
    states: Tensor
    """[R, 1 or 2, W]"""

    @classmethod
    def of(cls, pairs: Sequence[Pair], pooled: Pooled) -> "Reading":
        batch = PairBatch.of(pairs)
        return cls(pairs, batch, torch.stack([pooled[exchange] for exchange in batch.exchanges]))

    def terms(self, head: Head, tokens: Tensor | None = None) -> Tensor:
        """[R, K + 2]"""
        terms: Tensor = head(self.states, self.batch.styles, tokens)
        return terms.detach()

    def losses(self, head: Head) -> Tensor:
        """[C]"""
        return self.batch.losses(self.terms(head).sum(1))


@dataclass(frozen=True)
class Restyled:
    """Some responses, each beside a copy that is padded or marked up. That should earn nothing."""

    originals: list[Exchange]
    copies: list[Exchange]
    padded: list[bool]

    @classmethod
    def of(cls, pairs: Sequence[Pair], chat: Chat, seed: int) -> "Restyled":
        rng, made = random.Random(seed), cls([], [], [])
        for number, pair in enumerate(rng.sample(pairs, min(len(pairs), EDITED_RESPONSES))):
            vote, mark_up = pair.comparison.first, edits.as_list if number % 3 else edits.embolden
            changes = [
                (pair.a, vote.a, edits.padding(edits.TRAINING_FILLER)),
                (pair.b, vote.b, mark_up),
            ]
            for original, text, edit in changes:
                (copy,) = chat.exchanges(vote, [edit(text, rng)], end=False)
                # Where --overlong cut the original, a copy of the whole text would differ by more.
                whole = chat.exchanges(vote, [text], end=False) == [original]
                if whole and len(copy) <= (chat.model.context or len(copy)):
                    made.originals.append(original)
                    made.copies.append(copy)
                    made.padded.append(edit is not mark_up)
        return made

    def shifts(self, pooled: Pooled, head: Head) -> "Shifts":
        pairs = zip(self.originals, self.copies, strict=True)
        moved = [(pooled[copy] - pooled[original])[0] / head.spread[0] for original, copy in pairs]
        nothing = torch.zeros_like(head.spread[0])
        return Shifts(torch.stack([nothing, *moved]), torch.tensor([False, *self.padded]))


@dataclass(frozen=True)
class Shifts:
    moved: Tensor
    """[A, W] changes in the standardised states."""
    padded: Tensor
    """[A]"""

    def penalty(self, weights: Tensor) -> Tensor:
        """For [K, W] weights. Padding may cost. Markup is the `format` term's, either way."""
        changes = self.moved.to(weights) @ weights.T
        padded = self.padded.to(weights.device)[:, None]
        return torch.where(padded, changes.relu(), changes).square().mean(0).sum()
