"""The backward pass of a loss that ties a prompt's responses together."""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from torch import Tensor

from whyrl.engine.packing import Pack

Scorer = Callable[[Pack], Tensor]
"""A pack to [R] scores, one for each of its members."""


@torch.no_grad()
def score_all(packs: Sequence[Pack], score: Scorer) -> Tensor:
    """[R, ...] results on the CPU, in the order of the list that was packed."""
    members = torch.tensor([member for pack in packs for member in pack.members])
    return torch.cat([score(pack).cpu() for pack in packs])[members.argsort()]


def backward_coupled(
    packs: Sequence[Pack], score: Scorer, loss: Callable[[list[int], Tensor], Tensor]
) -> None:
    """Backpropagate `loss(members, scores)`, which is always given all of a prompt's members.

    Only one pack's activations are held at a time. When a prompt spans several packs, they are
    scored first, and then each is run again with its part of the scores' gradient.
    """
    for _, same_prompt in groupby(packs, key=lambda pack: pack.exchanges[0].prompt):
        *others, last = same_prompt
        with torch.no_grad():
            early = [score(pack).requires_grad_() for pack in others]
        members = [member for pack in (*others, last) for member in pack.members]
        loss(members, torch.cat([*early, score(last)])).backward()
        for pack, scores in zip(others, early, strict=True):
            score(pack).backward(scores.grad)
