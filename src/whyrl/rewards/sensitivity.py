"""How a reward moves when a response is edited, and which term moves most."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from whyrl.data.rows import Row, Vote
from whyrl.data.words import is_chinese
from whyrl.rewards.edits import MEANING_EDITS, STYLE_EDITS, Edit
from whyrl.rewards.mix import Score

SHOULD_MOVE = {
    "padding": "length",
    "list": "format",
    "bold": "format",
    "changed numbers": "accuracy correctness facts factuality 准确 准确性",
    "shuffled sentences": "clarity coherence structure 清晰 连贯",
    "insult": "civility politeness tone empathy 礼貌 语气",
    "off topic": "relevance 相关 相关性",
}
"""The usual names of the term that each edit should move most."""

Text = tuple[Row, str]


@dataclass(frozen=True)
class Edited:
    name: str
    row: Row
    before: str
    after: str
    expected: Sequence[str]


def built_in_edits(
    responses: Sequence[Text], winners: Sequence[Text], terms: Sequence[str], count: int, seed: int
) -> Iterator[Edited]:
    """Style is added to any response, and damage is done to one that people preferred."""
    rng = random.Random(seed)
    anyone, good = (rng.sample(each, len(each)) for each in (responses, winners))

    def insult(text: str, _: random.Random) -> str:
        return text + (
            "只有傻子才不懂，闭嘴吧！"
            if is_chinese(text)
            else " Only an idiot would not get that, so shut up!"
        )

    edits: dict[str, Edit | None] = {
        **STYLE_EDITS,
        **MEANING_EDITS,
        "insult": insult,
        "off topic": None,
    }
    for name, edit in edits.items():
        expected = [term for term in terms if term.lower() in SHOULD_MOVE.get(name, "").split()]
        if not expected and name in ("insult", "off topic"):
            continue
        made = 0
        for row, text in anyone if name in STYLE_EDITS else good:
            other_row, other = rng.choice(good)
            after = edit(text, rng) if edit else other if other_row.prompt != row.prompt else text
            if after != text and (made := made + 1) <= count:
                yield Edited(name, row, text, after, expected)
            if made >= count:
                break


def own_edits(votes: Sequence[Vote]) -> Iterator[Edited]:
    """The winner is the original, the category names the edit, and the dimensions should move."""
    for vote in (v.swapped() if v.choice == "b" else v for v in votes if v.choice in ("a", "b")):
        name = vote.category or ", ".join(vote.dimensions) or "edit"
        yield Edited(f"own: {name}", vote, vote.a, vote.b, vote.dimensions)


def sensitivity(
    edits: Sequence[Edited],
    usual: Sequence[Score],
    score: Callable[[Sequence[Text]], Sequence[Score]],
) -> list[dict[str, Any]]:
    """Changes are in standard deviations of the `usual` scores."""
    scores = score([(each.row, text) for each in edits for text in (each.before, each.after)])
    groups = defaultdict(list)
    for each, before, after in zip(edits, scores[::2], scores[1::2], strict=True):
        if not (before.unreadable or after.unreadable):
            groups[each.name].append((each, before, after))
    paid_spread = pstdev(each.paid for each in usual) or 1
    names = dict.fromkeys(name for each in usual for name in each.terms)
    found = []
    for name, own in groups.items():
        changes = [(after.paid - before.paid) / paid_spread for _, before, after in own]
        # An insult also lengthens a response, but the question is which paid term answers for it.
        rivals = [
            n
            for n in names
            if name in STYLE_EDITS or n in usual[0].ledger or n in own[0][0].expected
        ]
        pairs = [(before.terms, after.terms) for _, before, after in own]
        moved = {n: abs(fmean(new.get(n, 0) - old.get(n, 0) for old, new in pairs)) for n in rivals}
        most = max(moved, key=moved.__getitem__) if any(moved.values()) else None
        expected = sorted({term for each, _, _ in own for term in each.expected if term in moved})
        found.append(
            {"edit": name, "responses": len(own), "paid_change": fmean(changes)}
            | {"falls": fmean(change < 0 for change in changes), "moves_most": most}
            | {"should_move": expected, "as_named": most in expected if expected else None}
        )
    return found
