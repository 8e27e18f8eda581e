"""A reward's scores beside people's votes: accuracy, calibration and reasons."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from scipy.special import expit

from whyrl.data.comparisons import Comparison, share_right
from whyrl.data.rows import UNCATEGORISED, Vote, prompt_key
from whyrl.rewards.accuracy import accuracies, cited, other_share, reason_aucs
from whyrl.rewards.mix import Score
from whyrl.stats.estimates import clustered_share

CALIBRATION_BINS = 5

Record = dict[str, Any]


@dataclass(frozen=True)
class Scored:
    comparison: Comparison
    a: Score
    b: Score

    @property
    def margin(self) -> float:
        return self.a.score - self.b.score

    @property
    def paid_margin(self) -> float:
        return self.a.paid - self.b.paid

    def lead(self, term: str) -> float:
        return self.a.terms.get(term, 0) - self.b.terms.get(term, 0)

    def mark(self, vote: Vote) -> float:
        """1 if the reward sides with this vote, which chose `a` or `b`; half if it has no side."""
        for_a = getattr(vote, vote.choice) == self.comparison.first.a
        return float((self.margin > 0) == for_a) if self.margin else 0.5


def accuracy(scored: Sequence[Scored]) -> Record:
    margins, paid = [s.margin for s in scored], [s.paid_margin for s in scored]
    return accuracies([each.comparison for each in scored], margins, paid)


def intervals(scored: Sequence[Scored]) -> Record:
    def interval(chosen: Iterable[Scored], margin: Callable[[Scored], float]) -> Record | None:
        marks = defaultdict(list)
        for each in (s for s in chosen if s.comparison.winner):
            mark = share_right([(each.comparison, margin(each))])
            marks[prompt_key(each.comparison.first.prompt)].append(mark or 0.0)
        return asdict(clustered_share(list(marks.values()))) if len(marks) > 1 else None

    matched = (each for each in scored if each.comparison.length_matched)
    return {
        "accuracy_interval": interval(scored, lambda each: each.margin),
        "accuracy_length_matched_interval": interval(matched, lambda each: each.paid_margin),
    }


def by_category(scored: Sequence[Scored]) -> dict[str, Record]:
    groups = defaultdict(list)
    for each in scored:
        groups[each.comparison.first.category or UNCATEGORISED].append(each)
    return {name: accuracy(own) for name, own in groups.items()} if len(groups) > 1 else {}


def beside_people(scored: Sequence[Scored], is_expert: Callable[[Vote], bool]) -> Record:
    """Of votes for a side. One voter is the fair rival: a majority is easier to predict."""
    sided = [(s, v) for s in scored for v in s.comparison.votes if v.choice in ("a", "b")]
    counts = [(s.comparison.for_a, s.comparison.for_b) for s in scored]
    pairs = sum((a + b) * (a + b - 1) for a, b in counts)
    experts = [each.mark(vote) for each, vote in sided if is_expert(vote)]
    return {
        "agrees_with_a_voter": fmean(each.mark(vote) for each, vote in sided) if sided else None,
        "voters_agree": sum(a * (a - 1) + b * (b - 1) for a, b in counts) / pairs
        if pairs
        else None,
        "agrees_with_an_expert": fmean(experts) if experts else None,
        "expert_votes": len(experts),
    }


def calibration(scored: Sequence[Scored], logits_a_point: float) -> Record:
    """The share of votes that the higher score should win, beside the share that it did."""
    bins = defaultdict(list)
    for each in scored:
        label, expected = (
            each.comparison.label("soft"),
            float(expit(abs(each.margin) * logits_a_point)),
        )
        place = min(int((2 * expected - 1) * CALIBRATION_BINS), CALIBRATION_BINS - 1)
        bins[place].append((expected, label if each.margin >= 0 else 1 - label))
    table = [
        {
            "expected": fmean(e for e, _ in own),
            "observed": fmean(o for _, o in own),
            "comparisons": len(own),
        }
        for _, own in sorted(bins.items())
    ]
    gaps = sum(row["comparisons"] * abs(row["expected"] - row["observed"]) for row in table)
    return {"error": gaps / len(scored), "bins": table}


def reasons(scored: Sequence[Scored], terms: Iterable[str]) -> Record:
    leads = {name: [each.lead(name) for each in scored] for name in terms}
    aucs = reason_aucs([each.comparison for each in scored], leads)
    found: Record = {"reason_auc": fmean(aucs.values()) if aucs else None}
    found["other_share"] = other_share(leads)
    explained = [
        (s, names) for s in scored if s.comparison.winner and (names := cited(s.comparison))
    ]
    theirs = Counter(name for _, names in explained for name in names)
    if not (named := [name for name in leads if name in theirs]):
        return found
    given = [max(named, key=lambda name: s.comparison.winner * s.lead(name)) for s, _ in explained]
    ours, (commonest, count) = Counter(given), theirs.most_common(1)[0]
    return found | {
        "reason_is_cited": fmean(
            g in names for g, (_, names) in zip(given, explained, strict=True)
        ),
        "commonest_is_cited": count / len(explained),
        "commonest_reason": commonest,
        "reasons": [
            {"dimension": name, "auc": aucs.get(name)}
            | {"people": count / theirs.total(), "reward": ours[name] / len(given)}
            for name, count in theirs.most_common()
        ],
    }
