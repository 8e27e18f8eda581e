"""`whyrl explain`: why a response scored as it did, or why one of a pair is preferred."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from whyrl.console import notice
from whyrl.data.reader import survey
from whyrl.data.rows import Response, Row, Vote, plain_prompt
from whyrl.data.tally import Tally
from whyrl.data.words import sentences
from whyrl.errors import InputError
from whyrl.inference.score import Scoring, plain_score, require_every_row
from whyrl.rewards.mix import Score, deciding
from whyrl.rewards.precedents import Precedents
from whyrl.rewards.sources import find_writer, reward_runs
from whyrl.rewards.terms import Sample
from whyrl.rewards.writer import reason_signs
from whyrl.settings.inference import ExplainSettings

MOST_PASSAGES = 8
"""A longer response's sentences are left out in so many runs, since each costs a scoring."""
TRIES = 4

Record = dict[str, Any]


def explain_rows(settings: ExplainSettings) -> list[Record]:
    rows = survey(settings, None, tally := Tally()).rows
    require_every_row(settings, rows, tally)
    if len(rows) > settings.first:
        notice(f"Explaining the first {settings.first:,} of {len(rows):,} rows. See --first.")
    rows = rows[: settings.first]
    samples = [Sample(row, text) for row in rows for text in _texts(row)]
    scoring = Scoring.of(settings, rows)
    writer = find_writer(settings, scoring.reward, scoring.compute)
    scores = scoring([(sample.row, sample.response) for sample in samples])
    records = [
        {"response": sample.response} | plain_score(score) | _shares(score.terms)
        for sample, score in zip(samples, scores, strict=True)
    ]
    details = (
        _sentences(scoring, samples, scores, settings.sentences),
        _nearest(scoring, samples, scores),
    )
    for record, moved, nearest in zip(records, *details, strict=True):
        record |= {"sentences": moved, "people_said": nearest}
    if writer:
        written = writer(samples, scores, TRIES)
        for record, sentence in zip(records, written, strict=True):
            record |= {
                "written": sentence.text,
                "fit": sentence.fit,
                "rejected": not sentence.passes,
            }
            record |= {"reason": sentence.text} if sentence.passes else {}
        distinct = {s.response: each.text for s, each in zip(samples, written, strict=True)}
        for sign in reason_signs(list(distinct.values())):
            notice("{sign}: {cause}. Try {try}.".format_map(sign))
    if isinstance(rows[0], Vote):
        records = [_pair(scoring, a, b) for a, b in zip(records[::2], records[1::2], strict=True)]
    return [
        {"line": row.line, "prompt": plain_prompt(row.prompt)} | record
        for row, record in zip(rows, records, strict=True)
    ]


def _texts(row: Row) -> tuple[str, ...]:
    if isinstance(row, Vote):
        return row.a, row.b
    if isinstance(row, Response):
        return (row.response,)
    raise InputError(f"{row.where} has only a prompt. Give responses or votes to explain.")


def _shares(terms: Mapping[str, float]) -> Record:
    size = sum(map(abs, terms.values())) or 1
    return {"shares": {n: value / size for n, value in terms.items()}, "deciding": deciding(terms)}


def _pair(scoring: Scoring, a: Record, b: Record) -> Record:
    if a["unreadable"] or b["unreadable"]:
        return {"prefers": None, "a": a, "b": b}
    side, better, worse = ("a", a, b) if a["score"] >= b["score"] else ("b", b, a)
    leads = {
        n: better["terms"].get(n, 0) - worse["terms"].get(n, 0) for n in a["terms"] | b["terms"]
    }
    margin = better["score"] - worse["score"]
    found = {"prefers": side if margin else "tie", "margin": margin, "terms": leads}
    return found | _shares(leads) | {"reason": scoring.reward.read_off(leads), "a": a, "b": b}


def _sentences(
    scoring: Scoring, samples: Sequence[Sample], scores: Sequence[Score], count: int
) -> list[list[Record]]:
    """Those whose removal most moves each response's paid reward, and the term that moves."""
    without = []
    for place, sample in enumerate(samples):
        each = sentences(sample.response) if count and not scores[place].unreadable else []
        step = math.ceil(len(each) / MOST_PASSAGES)
        for start in range(0, len(each), step) if len(each) > 1 else ():
            others = "".join(each[:start] + each[start + step :]).rstrip()
            without.append((place, "".join(each[start : start + step]).strip(), others))
    found: list[list[Record]] = [[] for _ in samples]
    rests = scoring([(samples[place].row, rest) for place, _, rest in without], edited=True)
    for (place, text, _), rest in zip(without, rests, strict=True):
        if not rest.unreadable:
            moved = {n: value - rest.ledger.get(n, 0) for n, value in scores[place].ledger.items()}
            effect = scores[place].paid - rest.paid
            found[place].append({"text": text, "effect": effect, "term": deciding(moved)})
    return [sorted(own, key=lambda each: -abs(each["effect"]))[:count] for own in found]


def _nearest(
    scoring: Scoring, samples: Sequence[Sample], scores: Sequence[Score]
) -> list[list[Record]]:
    for run in reward_runs(scoring.reward):
        if (precedents := Precedents.find(run.run.folder)) and precedents.remarks:
            states = run.head.standard(run.read(samples)[0])[:, 0]
            return [
                precedents.nearest(s, each.score > 0)
                for s, each in zip(states, scores, strict=True)
            ]
    return [[] for _ in samples]
