"""Votes on the same pair of responses, gathered into one comparison."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from whyrl.data.rows import Vote

LENGTH_MATCH = 1.25


@dataclass(frozen=True)
class Comparison:
    first: Vote
    """The first vote. It gives the prompt and says which response is `a`."""
    votes: list[Vote] = field(default_factory=list)

    def _share(self, side: Literal["a", "b"]) -> float:
        other = "b" if side == "a" else "a"
        chose = (vote.choice == (side if vote.a == self.first.a else other) for vote in self.votes)
        return sum(chose) / len(self.votes)

    @property
    def winner(self) -> int:
        """1 if more than half of the votes chose `a`, -1 if they chose `b`, and otherwise 0."""
        return (self._share("a") > 0.5) - (self._share("b") > 0.5)

    def label(self, kind: Literal["soft", "majority"]) -> float:
        """The probability that `a` is better. A tie or a `both_bad` counts half for each side."""
        lead = self._share("a") - self._share("b") if kind == "soft" else self.winner
        return (1 + lead) / 2

    @property
    def length_matched(self) -> bool:
        shorter, longer = sorted((len(self.first.a), len(self.first.b)))
        return longer <= LENGTH_MATCH * shorter


def compare(votes: Iterable[Vote]) -> list[Comparison]:
    """Gather the votes that have the same id, if any, prompt and responses, in either order."""
    found: dict[Hashable, Comparison] = {}
    for vote in votes:
        key = (vote.id, vote.prompt, frozenset((vote.a, vote.b)))
        found.setdefault(key, Comparison(vote)).votes.append(vote)
    return list(found.values())
