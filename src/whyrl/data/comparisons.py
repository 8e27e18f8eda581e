"""Votes on the same pair of responses, gathered into one comparison."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from whyrl.data.rows import Vote, prompt_key

LENGTH_MATCH = 1.25


@dataclass(slots=True)
class Comparison:
    votes: list[Vote]
    for_a: int = 0
    for_b: int = 0

    @property
    def first(self) -> Vote:
        """It gives the prompt and says which response is `a`."""
        return self.votes[0]

    def add(self, vote: Vote) -> None:
        self.votes.append(vote)
        if vote.choice in ("a", "b"):
            chose_a = (vote.choice == "a") == (vote.a == self.first.a)
            self.for_a += chose_a
            self.for_b += not chose_a

    @property
    def winner(self) -> int:
        """1 if more than half of the votes chose `a`, -1 if they chose `b`, and otherwise 0."""
        return (2 * self.for_a > len(self.votes)) - (2 * self.for_b > len(self.votes))

    def label(self, kind: Literal["soft", "majority"]) -> float:
        """The probability that `a` is better. A tie or a `both_bad` counts half for each side."""
        lead = (self.for_a - self.for_b) / len(self.votes) if kind == "soft" else self.winner
        return (1 + lead) / 2

    @property
    def length_matched(self) -> bool:
        shorter, longer = sorted((len(self.first.a), len(self.first.b)))
        return longer <= LENGTH_MATCH * shorter


def pair_key(vote: Vote) -> Hashable:
    """Equal for votes on the same prompt and responses, in either order."""
    a, b = vote.a, vote.b
    return (prompt_key(vote.prompt), a, b) if a < b else (prompt_key(vote.prompt), b, a)


def compare(votes: Iterable[Vote], by_id: bool = True) -> list[Comparison]:
    """Gather the votes on each pair. Different ids keep them apart."""
    found: dict[Hashable, Comparison] = {}
    for vote in votes:
        key = (str(vote.id), pair_key(vote)) if by_id and vote.id is not None else pair_key(vote)
        if (comparison := found.get(key)) is None:
            comparison = found[key] = Comparison([])
        comparison.add(vote)
    return list(found.values())


def share_right(guesses: Iterable[tuple[Comparison, float]]) -> float | None:
    """How often a margin for `a` agrees with the majority. A margin of zero is half right."""
    marks = [float(c.winner * margin > 0) if margin else 0.5 for c, margin in guesses]
    return fmean(marks) if marks else None


def longer_wins(comparisons: Iterable[Comparison]) -> float | None:
    return share_right((c, len(c.first.a) - len(c.first.b)) for c in comparisons if c.winner)
