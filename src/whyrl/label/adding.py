"""`whyrl label add`: choose what to ask, and put it into the queues."""

import math
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from whyrl.console import in_batches
from whyrl.data.comparisons import compare, pair_key
from whyrl.data.marks import spelling
from whyrl.data.reader import no_collection
from whyrl.data.reasons import DRAFTED, may_name_a_side
from whyrl.data.rows import Rating, Response, Row, Vote, plain_prompt, prompt_key
from whyrl.data.tally import Tally
from whyrl.errors import InputError
from whyrl.files import short_hash
from whyrl.label import candidates
from whyrl.label.answers import LONGEST_TEXT, Answer
from whyrl.label.guide import read_guide
from whyrl.label.items import Item, batches, insert, put_first
from whyrl.label.store import Database, Store
from whyrl.rewards.mix import Reward, Score
from whyrl.settings.label import AddSettings

PANEL = 3
A_TRANSACTION = 500
"""Items. A server that is running gets its turn between them."""
EXPERT = "expert (from a file)"

_OF_A_VOTE = {spelling(name) for name in (DRAFTED, "judge_choice", "shown_first", "expert")}
_OF_A_VOTE |= {"seconds", "leadtime", "time", "timestamp", "confidence", "comment", "note"}
_OF_A_VOTE |= {"correctsreward", "reasonfailedreview", "voteweight"}
"""Columns that speak of an old vote, and would be false of a new one."""


@no_collection()
def add_items(settings: AddSettings) -> dict[str, Any]:
    rng, tally = random.Random(settings.seed), Tally()
    use = "audit" if settings.audit else settings.use
    rows = candidates.read_sources(settings, tally)
    if settings.audit:
        rows += candidates.of_audit(Path(settings.audit).expanduser(), settings.seed)
    if unknown := set(settings.panel_category) - {row.category for row in rows}:
        raise InputError(f"No row has the category {min(unknown)!r}. Check --panel-category.")
    if settings.use != "work":
        asked = list(_references(rows, settings, tally))
    elif settings.ask == "rating":
        asked = [(_item("rating", row), None) for row in _responses(rows)]
    else:
        asked = [(item, None) for item in _pairs(rows, settings, use, tally, rng)]
    tally.announce(asked)
    if not settings.reward:
        rng.shuffle(asked)
    first = settings.audit or settings.data[0]
    batch = settings.batch or ("rows" if isinstance(first, list) else Path(first).name)

    with closing(Store(settings.project, create=True)) as store:
        guide = read_guide(store.folder)
        with store.reading() as db:
            known = {key for (key,) in db.execute("SELECT key FROM items")}
        distinct = list({item.key: (item, answer) for item, answer in asked}.values())
        new = [each for each in distinct if each[0].key not in known][: settings.most]
        if settings.judge:
            from whyrl.label.drafts import draft_reasons

            pairs = [item for item, _ in new if item.kind == "pair"]
            draft_reasons(pairs, Path(settings.judge), settings)
        again = [] if settings.most else [each for each in distinct if each[0].key in known]
        for some in in_batches(new + again, A_TRANSACTION, "add"):
            with store.writing() as db:
                for item, answer in some:
                    item.wanted = 0 if answer else _wanted(item, settings)
                    number = insert(db, item, use, batch)
                    if answer:
                        _store_reference(db, number, answer, item.content.get("a"))
        with store.writing() as db:
            if settings.first:
                put_first(db, batch)
            own = [each for each in batches(db, guide) if each["batch"] == batch]
    counts = {
        "added": len(new),
        "already_there": len(distinct) - len(new) if not settings.most else None,
    }
    return counts | {"batch": batch, "queues": own}


def _responses(rows: Sequence[Row]) -> Iterator[Response]:
    for row in rows:
        if not isinstance(row, Response):
            raise InputError(f"{row.where} is a pair, and --ask rating takes responses.")
        yield row


def _item(kind: str, row: Vote | Response, use: str = "work") -> Item:
    """The same texts are one item, except that an audit's and a lesson's stay apart."""
    columns = {n: value for n, value in row.columns.items() if spelling(n) not in _OF_A_VOTE}
    content = {"prompt": plain_prompt(row.prompt), "columns": columns}
    if isinstance(row, Response):
        key = short_hash(kind, prompt_key(row.prompt), row.response)
        return Item(key, kind, content | {"response": row.response})
    if row.own.get(DRAFTED) and row.reason:
        reasons = [row.reason, None if may_name_a_side(row.reason) else row.reason]
        draft = {"choice": row.choice, "reasons": reasons, "dimensions": row.dimensions}
        content["draft"] = draft | {"by": row.own[DRAFTED]}
    key = short_hash(kind, {"audit": row.id, "onboarding": use}.get(use), pair_key(row))
    return Item(key, kind, content | {"a": row.a, "b": row.b})


def _pairs(
    rows: Sequence[Row], settings: AddSettings, use: str, tally: Tally, rng: random.Random
) -> list[Item]:
    responses = [row for row in rows if isinstance(row, Response)]
    most = max(settings.per_prompt, candidates.MOST_CANDIDATES * bool(settings.reward))
    made = list(candidates.pairs_of(responses, most, rng))
    paired = {prompt_key(pair.prompt) for pair in made}
    tally.leave_out(
        "with no other response to pair with",
        (r for r in responses if prompt_key(r.prompt) not in paired),
    )
    given = [row for row in rows if isinstance(row, Vote)]
    tally.leave_out("with identical responses", (row for row in given if row.a == row.b))
    given = [row for row in given if row.a != row.b]
    if not settings.reward:
        return [_item(settings.ask, pair, use) for pair in given + made]

    from whyrl.audits import models

    reward, pairs = models.find(settings.reward, rows, settings), given + made
    scores = models.scores(reward, [(pair, text) for pair in pairs for text in (pair.a, pair.b)])
    scored = [
        each
        for each in zip(pairs, scores[::2], scores[1::2], strict=True)
        if not (each[1].unreadable or each[2].unreadable)
    ]
    of_responses, taken, items = set(map(id, made)), Counter[object](), []
    for pair, a, b in sorted(scored, key=lambda each: _sureness(*each[1:])):
        taken[prompt := prompt_key(pair.prompt)] += id(pair) in of_responses
        if id(pair) not in of_responses or taken[prompt] <= settings.per_prompt:
            items.append(
                _explained(pair, a, b, reward)
                if settings.ask == "explanation"
                else _item("pair", pair)
            )
    return items


def _sureness(a: Score, b: Score) -> float:
    """The gap in score, in units of its uncertainty where the reward has one."""
    return abs(a.score - b.score) / (math.hypot(a.uncertainty or 0, b.uncertainty or 0) or 1)


def _explained(pair: Vote, a: Score, b: Score, reward: Reward) -> Item:
    winner, loser = (a, b) if a.score >= b.score else (b, a)
    leads = {name: value - loser.terms.get(name, 0) for name, value in winner.terms.items()}
    said = {"prefers": "tie" if a.score == b.score else "a" if winner is a else "b"}
    item = _item("explanation", pair)
    item.content |= said | {"reason": reward.read_off(leads), "scores": [a.score, b.score]}
    item.key = short_hash(item.key, item.content["reason"])
    return item


def _wanted(item: Item, settings: AddSettings) -> int:
    on_panel = random.Random(f"{settings.seed} {item.key}").random() < settings.panel
    chosen = item.content["columns"].get("category") in settings.panel_category
    return max(settings.votes, PANEL * (on_panel or chosen))


def _references(
    rows: Sequence[Row], settings: AddSettings, tally: Tally
) -> Iterator[tuple[Item, Answer | None]]:
    """Items with an expert's answer. Of several votes, that is the majority's."""
    for row in rows:
        if isinstance(row, Rating) and settings.use == "check":
            yield _item("rating", row), Answer(ratings=dict(row.ratings))
        elif not isinstance(row, Vote):
            raise InputError(
                f"{row.where} is not a vote. --use {settings.use} takes experts' answers."
            )
    for comparison in compare((row for row in rows if isinstance(row, Vote)), by_id=False):
        first = comparison.first
        votes = [v if v.a == first.a else v.swapped() for v in comparison.votes]
        ((choice, count),) = Counter(vote.choice for vote in votes).most_common(1)
        if 2 * count <= len(votes):
            tally.leave_out("with no majority", votes)
            continue
        reasons = (v.reason for v in comparison.votes if v.a == first.a and v.choice == choice)
        reason = next(filter(None, reasons), "")[:LONGEST_TEXT]
        yield _item("pair", first, settings.use), Answer(choice=choice, reason=reason)


def _store_reference(db: Database, item: int, answer: Answer, a: str | None) -> None:
    """The item may already be there, with its sides the other way round."""
    db.execute("INSERT OR IGNORE INTO people (name, role) VALUES (?, 'expert')", [EXPERT])
    db.execute(
        """INSERT INTO tasks (person, item, purpose, state, swapped, shown_at, answered_at, answer)
        SELECT id, :item, 'reference', 'done', content ->> 'a' IS NOT :a, :now, :now, :answer
        FROM people, contents WHERE name = :name AND item = :item
        ON CONFLICT DO UPDATE SET answer = excluded.answer, swapped = excluded.swapped""",
        {"item": item, "a": a, "now": time.time(), "answer": answer.stored(), "name": EXPERT},
    )
    db.execute("UPDATE items SET checked = 1 WHERE id = ?", [item])
