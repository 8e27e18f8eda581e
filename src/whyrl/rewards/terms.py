"""The term protocol, and a reward as the exact sum of its terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from whyrl.data.rows import Row
from whyrl.engine.packing import Ids
from whyrl.errors import RewardError


@dataclass(frozen=True)
class Sample:
    """A response to score. Terms read its text, so each may have a vocabulary of its own."""

    row: Row
    response: str
    ids: Ids | None = None
    """The response in the policy's vocabulary, where there is a policy."""

    def __str__(self) -> str:
        return f"the response {self.response!r:.80} to {self.row.where}"


class Term(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def paid(self) -> bool:
        """Whether RL receives this term. An unpaid one only helps to predict votes."""

    def __call__(self, samples: Sequence[Sample]) -> Sequence[float | None]:
        """A number for each sample, or None where the term does not apply."""

    def room(self, sample: Sample) -> float:
        """How many more tokens the term could read. Below zero, it cuts the sample's start."""

    def fingerprint(self) -> dict[str, str]:
        """What a run records of the term, to notice that it changed. Keys are a manifest's."""


@dataclass(frozen=True)
class Score:
    score: float
    paid: float
    terms: dict[str, float]
    """Weighted. A term that does not apply is absent."""
    reason: str


@dataclass(frozen=True)
class Reward:
    terms: dict[str, tuple[Term, float]]
    """By name, each with its weight."""

    @classmethod
    def of(cls, weighted: Sequence[tuple[Term, float]]) -> "Reward":
        terms: dict[str, tuple[Term, float]] = {}
        for term, weight in weighted:
            name, number = term.name, 1
            while name in terms:
                name = f"{term.name}_{(number := number + 1)}"
            terms[name] = term, weight
        return cls(terms)

    def room(self, sample: Sample) -> float:
        return min(term.room(sample) for term, _ in self.terms.values())

    def fingerprint(self) -> dict[str, str]:
        each = [term.fingerprint() for term, _ in self.terms.values()]
        keys = sorted({key for own in each for key in own})
        return {key: " + ".join(own[key] for own in each if key in own) for key in keys}

    def __call__(self, samples: Sequence[Sample]) -> list[Score]:
        shares: list[dict[str, float]] = [{} for _ in samples]
        for name, (term, weight) in self.terms.items():
            for sample, share, value in zip(samples, shares, term(samples), strict=True):
                if value is not None:
                    if not math.isfinite(value):
                        raise RewardError(f"{name} gave {value} for {sample}. Mend that reward.")
                    share[name] = weight * value
        return [self._add_up(sample, share) for sample, share in zip(samples, shares, strict=True)]

    def _add_up(self, sample: Sample, terms: dict[str, float]) -> Score:
        if not terms:
            raise RewardError(f"Every term gave None for {sample}. One must give a number.")
        paid = {name for name in terms if self.terms[name][0].paid}
        parts = [
            f"{name} {terms[name]:+.2f}" + ("" if name in paid else " (not paid)")
            for name in sorted(terms, key=lambda name: -abs(terms[name]))
        ]
        return Score(
            score=math.fsum(terms.values()),
            paid=math.fsum(terms[name] for name in paid),
            terms=terms,
            reason=f"Scored for {', then '.join(parts[:3])}.",
        )
