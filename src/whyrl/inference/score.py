"""`whyrl score` and `whyrl check`: a reward's scores for responses, and its accuracy on votes."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from whyrl.console import notice, progress
from whyrl.data.comparisons import compare
from whyrl.data.reader import read
from whyrl.data.rows import Response, Row, Vote
from whyrl.data.tally import Tally
from whyrl.engine.chat import Chat
from whyrl.engine.device import choose_compute
from whyrl.engine.locate import locate
from whyrl.errors import InputError
from whyrl.rewards.accuracy import accuracies, reason_auc
from whyrl.rewards.sources import find_reward
from whyrl.rewards.terms import Sample, Score
from whyrl.settings.inference import ScoreSettings

SAMPLES_AT_ONCE = 128


def score_responses(settings: ScoreSettings) -> list[dict[str, Any]]:
    rows = read(settings, Response, tally := Tally())
    if tally.left_out and settings.bad_rows == "error":
        first = tally.left_out[0]
        raise InputError(
            f"{first.where} is a row {first.cause}, so the scores would not line up with the "
            "rows. Mend it, or give --bad-rows skip."
        )
    tally.announce(rows)
    return [asdict(score) for score in _score(settings, [(row, row.response) for row in rows])]


def check_reward(settings: ScoreSettings) -> dict[str, Any]:
    votes = read(settings, Vote, tally := Tally())
    tally.announce(votes)
    comparisons = [comparison for comparison in compare(votes) if comparison.winner]
    if not comparisons:
        raise InputError("No comparison has a majority for one side. Give votes that choose one.")
    sides = [(c.first, side) for c in comparisons for side in (c.first.a, c.first.b)]
    scores = _score(settings, sides)
    pairs = list(zip(scores[::2], scores[1::2], strict=True))
    margins = [a.score - b.score for a, b in pairs]
    term_margins = {
        name: [a.terms.get(name, 0) - b.terms.get(name, 0) for a, b in pairs]
        for name in {name for score in scores for name in score.terms}
    }
    return accuracies(comparisons, margins, [a.paid - b.paid for a, b in pairs]) | {
        "reason_auc": reason_auc(comparisons, term_margins),
        "votes": len(votes),
        "votes_without_majority": len(votes) - sum(len(c.votes) for c in comparisons),
    }


def _score(settings: ScoreSettings, responses: Sequence[tuple[Row, str]]) -> list[Score]:
    """A response that appears many times is scored once, beside the others to its prompt."""
    reward = find_reward(settings, [row for row, _ in responses], choose_compute(settings))
    chat = Chat(locate(settings.model)) if settings.model else None
    keys = [(repr(row.prompt), repr(row.columns), text) for row, text in responses]
    distinct: dict[tuple[str, str, str], Sample] = {}
    for key, (row, text) in zip(keys, responses, strict=True):
        if key not in distinct:
            ids = chat.exchanges(row, [text], end=True)[0].response if chat else None
            distinct[key] = Sample(row, text, ids)
    overlong = [sample for sample in distinct.values() if reward.room(sample) < 0]
    if overlong and settings.overlong == "error":
        raise InputError(
            f"{overlong[0].row.where} is {-reward.room(overlong[0]):,} tokens more than the reward "
            "can read. Shorten it, or give --overlong cut."
        )
    if overlong:
        notice(f"Responses cut to fit: {len(overlong):,} (first: {overlong[0].row.where})")
    order = sorted(distinct)
    scores: dict[tuple[str, str, str], Score] = {}
    with progress("score", len(order)) as advance:
        for start in range(0, len(order), SAMPLES_AT_ONCE):
            batch = order[start : start + SAMPLES_AT_ONCE]
            scores |= zip(batch, reward([distinct[key] for key in batch]), strict=True)
            advance(len(batch))
    return [scores[key] for key in keys]
