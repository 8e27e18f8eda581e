"""Watching for one reason to take over the best-paid samples."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from whyrl.rewards.mix import Score

BEST = 200
RECENT = 4 * BEST
"""The best quarter of so many samples is followed, or of all while there are fewer."""
FEWEST = 16
RISE = 0.25
STANDARD_ERRORS = 3


def watch(notes: dict[str, Any], scores: Sequence[Score]) -> tuple[dict[str, float], str | None]:
    """Each reason's share, and an alarm if one has newly taken over. `notes` is its memory."""
    recent: list[Any] = [
        *notes.get("recent", []),
        *([score.paid, score.deciding] for score in scores),
    ]
    notes["recent"] = recent = recent[-max(RECENT, len(scores)) :]
    best = sorted(recent, key=lambda sample: -sample[0])[: min(BEST, -(-len(recent) // 4))]
    counts = Counter(reason for _, reason in best if reason)
    shares = {reason: count / len(best) for reason, count in counts.most_common()}
    if "first_reasons" not in notes:
        if len(best) >= FEWEST:
            notes |= {"first_reasons": shares, "first_count": len(best), "takeovers": {}}
        return shares, None
    for reason, share in shares.items():
        first, counts_now = (
            notes["first_reasons"].get(reason, 0.0),
            (notes["first_count"], len(best)),
        )
        pooled = (first * counts_now[0] + share * counts_now[1]) / sum(counts_now)
        error = (pooled * (1 - pooled) * sum(1 / count for count in counts_now)) ** 0.5
        if share - first >= max(RISE, STANDARD_ERRORS * error) and reason not in notes["takeovers"]:
            alarm = (
                f"{reason} went from {first:.0%} to {share:.0%} of the best-paid samples' reasons"
            )
            notes["takeovers"][reason] = alarm
            return shares, alarm
    return shares, None
