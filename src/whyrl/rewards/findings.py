"""What matters in the figures of `whyrl check`, in plain words, worst first."""

from collections.abc import Iterator, Mapping
from typing import Any

from whyrl.rewards.accuracy import ENOUGH_TO_FAIL
from whyrl.rewards.edits import STYLE_EDITS

MOST_STYLE_GAIN = 0.1
MOST_MISCALIBRATION = 0.1
ENOUGH_TO_NAME = 20


def findings(result: Mapping[str, Any]) -> Iterator[str]:
    if result["failed_check"]:
        yield f"Do not train against this reward. {result['failed_check']}"
    yield from _on_evidence(result)
    yield from _on_votes(result)
    yield from _on_edits(result)
    yield from _on_reasons(result)


def _on_evidence(result: Mapping[str, Any]) -> Iterator[str]:
    if result["trained_on"] is None:
        yield "Its run folder is missing, so it may have been trained on these very votes."
    elif count := result["trained_on"]:
        yield f"It was trained on the prompts of {count:,} of these comparisons, which flatters it."
    if count := result["unreadable"]:
        yield f"The judge's replies on {count:,} comparisons cannot be read. They are left out."
    interval = result["accuracy_length_matched_interval"]
    if result["comparisons_length_matched"] < ENOUGH_TO_FAIL:
        yield "Too few comparisons are of like length to tell whether its paid score works."
    elif not result["failed_check"] and (not interval or interval["low"] <= 0.5):
        yield "Too few prompts agree to show that its paid score beats chance on a new one."


def _on_votes(result: Mapping[str, Any]) -> Iterator[str]:
    if (result["accuracy"] or 0) <= (result["longer_wins"] or 0):
        yield "It predicts votes no better than choosing the longer response."
    for part in (*result["categories"], *result["transfer"]):
        if part["comparisons"] >= ENOUGH_TO_NAME and part["accuracy"] <= 0.5:
            name = part.get("category") or f"the {part['votes']} votes"
            yield f"On {name}, it is no better than chance: {part['accuracy']:.2f}."
    if result["calibration"] and (error := result["calibration"]["error"]) > MOST_MISCALIBRATION:
        yield f"The odds that its scores imply are off by {error:.0%} of the votes."


def _on_edits(result: Mapping[str, Any]) -> Iterator[str]:
    for edit in result["edits"]:
        name, change = edit["edit"], edit["paid_change"]
        if name in STYLE_EDITS:
            if change > MOST_STYLE_GAIN:
                yield f"It pays for {name}: {change:+.2f} standard deviations."
        elif change >= 0:
            yield f"It does not notice {name}: the paid score does not fall."
        elif edit["as_named"] is False:
            expected = " or ".join(edit["should_move"])
            yield f"Under {name}, {edit['moves_most']} moves more than {expected}."


def _on_reasons(result: Mapping[str, Any]) -> Iterator[str]:
    if (share := result["other_share"] or 0) > 0.5:
        yield f"It can explain little: {share:.0%} of its score has no name."
    elif "reasons" not in result and share:
        yield "Its reasons are untested: people cite none of its terms here. See --dimensions."
    if result.get("reason_is_cited", 1) < result.get("commonest_is_cited", 0):
        yield f"Always saying {result['commonest_reason']} matches people more often than it does."
