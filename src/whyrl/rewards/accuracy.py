"""How well a reward's margins predict people's votes."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from whyrl.data.comparisons import Comparison, longer_wins, share_right
from whyrl.stats.estimates import auc

ENOUGH_TO_FAIL = 50
"""With fewer length-matched comparisons, a fair reward is too often unlucky."""


def accuracies(
    comparisons: Sequence[Comparison], margins: Sequence[float], paid_margins: Sequence[float]
) -> dict[str, float | None]:
    """Over comparisons that have a majority. A margin is `a`'s score less `b`'s."""
    decided = [(c, i) for i, c in enumerate(comparisons) if c.winner]
    matched = [(c, i) for c, i in decided if c.length_matched]
    return {
        "accuracy": share_right((c, margins[i]) for c, i in decided),
        "accuracy_length_matched": share_right((c, paid_margins[i]) for c, i in matched),
        "longer_wins": longer_wins(comparisons),
        "comparisons": len(decided),
        "comparisons_length_matched": len(matched),
    }


def failed_check(measured: Mapping[str, float | None]) -> str | None:
    """Why RL should not use a reward with these held-out accuracies, if it should not."""
    accuracy, count = measured["accuracy_length_matched"], measured["comparisons_length_matched"]
    if accuracy is None or accuracy > 0.5 or (count or 0) < ENOUGH_TO_FAIL:
        return None
    return (
        f"Its paid score is no better than chance: {accuracy:.2f} on {count} held-out "
        "comparisons of like length."
    )


def reason_auc(
    comparisons: Sequence[Comparison], term_margins: Mapping[str, Sequence[float]]
) -> float | None:
    """How well each term's lead for the winner predicts that people cited it, averaged.

    None unless some term is named after a dimension that the votes cite.
    """
    cited = [{name for vote in c.votes for name in vote.dimensions} for c in comparisons]
    areas = []
    for name, margins in term_margins.items():
        leads: dict[bool, list[float]] = {True: [], False: []}
        for comparison, names, margin in zip(comparisons, cited, margins, strict=True):
            if comparison.winner and names:
                leads[name in names].append(comparison.winner * margin)
        if leads[True] and leads[False]:
            areas.append(auc(leads[True], leads[False]))
    return fmean(areas) if areas else None
