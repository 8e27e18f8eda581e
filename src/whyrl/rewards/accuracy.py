"""How well a reward's margins predict people's votes."""

from collections.abc import Mapping, Sequence

from whyrl.data.comparisons import Comparison, longer_wins, share_right
from whyrl.data.reasons import DRAFTED
from whyrl.rewards.head import OTHER
from whyrl.stats.estimates import auc

ENOUGH_TO_FAIL = 50
"""With fewer length-matched comparisons, a fair reward is too often unlucky."""
ONE_SIDED_95 = 1.645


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
    if accuracy is None or count is None or count < ENOUGH_TO_FAIL:
        return None
    if accuracy > 0.5 + ONE_SIDED_95 * 0.5 / count**0.5:
        return None
    return (
        f"Its paid score is no better than chance: {accuracy:.2f} on {count} "
        "comparisons of like length."
    )


def cited(comparison: Comparison) -> set[str]:
    """By people. What a judge drafted is not evidence of their reasons."""
    return {name for v in comparison.votes if not v.own.get(DRAFTED) for name in v.dimensions}


def reason_aucs(
    comparisons: Sequence[Comparison], term_margins: Mapping[str, Sequence[float]]
) -> dict[str, float]:
    """For each term that votes cite: how well its lead for the winner predicts that they do."""
    citations = list(map(cited, comparisons))
    areas = {}
    for name, margins in term_margins.items():
        leads: dict[bool, list[float]] = {True: [], False: []}
        for comparison, names, margin in zip(comparisons, citations, margins, strict=True):
            if comparison.winner and names:
                leads[name in names].append(comparison.winner * margin)
        if leads[True] and leads[False]:
            areas[name] = auc(leads[True], leads[False])
    return areas


def other_share(term_margins: Mapping[str, Sequence[float]]) -> float | None:
    """How much of all that the terms add or take between two responses has no name."""
    sizes = {name: sum(map(abs, margins)) for name, margins in term_margins.items()}
    return sizes[OTHER] / sum(sizes.values()) if OTHER in sizes and any(sizes.values()) else None
