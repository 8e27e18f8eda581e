"""Watching for one reason to take over the best-paid samples."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from whyrl.rewards.mix import Score

BEST = 200
RECENT = 4 * BEST
"""The best quarter of so many samples is followed, or of all while there are fewer."""
START = 256
"""The run's first so many samples give the shares to compare with."""
FEWEST = 16
RISE = 0.25
STANDARD_ERRORS = 3


def watch(notes: dict[str, Any], scores: Sequence[Score]) -> tuple[dict[str, float], str | None]:
    """Each reason's share, and an alarm if one has newly taken over. `notes` is its memory."""
    recent: list[Any] = [
        *notes.get("recent", []),
        *([score.paid, score.largest] for score in scores),
    ]
    notes["recent"] = recent = recent[-max(RECENT, len(scores)) :]
    best = sorted(recent, key=lambda sample: -sample[0])[: min(BEST, -(-len(recent) // 4))]
    counts = Counter(reason for _, reason in best if reason)
    shares = {reason: count / len(best) for reason, count in counts.most_common()}
    # Where one term alone is paid, its rise is the aim.
    paid = {name for score in scores for name in score.terms if name in score.ledger}
    suspects = {reason: share for reason, share in shares.items() if paid != {reason}}
    alarm = _takeover(notes, suspects, len(best)) if "first_reasons" in notes else None
    if len(best) >= FEWEST and ("first_reasons" not in notes or len(recent) <= START):
        notes |= {"first_reasons": shares, "first_count": len(best)}
    return shares, alarm


def _takeover(notes: dict[str, Any], shares: dict[str, float], count: int) -> str | None:
    raised: dict[str, str] = notes.setdefault("takeovers", {})
    for reason, share in shares.items():
        first, first_count = notes["first_reasons"].get(reason, 0.0), notes["first_count"]
        pooled = (first * first_count + share * count) / (first_count + count)
        error = (pooled * (1 - pooled) * (1 / first_count + 1 / count)) ** 0.5
        if share - first >= max(RISE, STANDARD_ERRORS * error) and reason not in raised:
            raised[reason] = (
                f"{reason} went from {first:.0%} to {share:.0%} of the best samples' reasons"
            )
            return raised[reason]
    return None
