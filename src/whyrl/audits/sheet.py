"""An audit's pairs as people see them: blind, shuffled and masked."""

import random
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

from whyrl.audits.evidence import Item, as_text
from whyrl.console import notice
from whyrl.data.personal import masked
from whyrl.data.rows import Vote
from whyrl.data.sheets import write_sheet

GIVEN = {"en": ("id", "prompt", "a", "b"), "zh": ("编号", "问题", "回答A", "回答B")}
ASKED: dict[str, dict[str, Sequence[str]]] = {
    "en": {"choice": ("a", "b", "tie", "both_bad"), "reason": (), "annotator": ()}
    | dict.fromkeys(("a_acceptable", "b_acceptable"), ("yes", "no")),
    "zh": {"选择": ("A", "B", "平局", "都不好"), "理由": (), "标注员": ()}
    | dict.fromkeys(("A是否可接受", "B是否可接受"), ("是", "否")),
}


def to_vote_on(items: Sequence[Item], masks: bool, most: int, seed: int) -> list[Vote]:
    """Pairs that lack votes, with the earlier reply as `a`.

    They are in random order, so that however many are voted on from the top are a fair sample.
    """
    waiting = [item for item in items if item.replies[-1].voted is None and not item.is_tie()]
    chosen = random.Random(seed).sample(waiting, min(len(waiting), most))
    pairs = [_pair(item, masks) for item in chosen]
    if hidden := sum(pair.a == pair.b for pair in pairs):
        notice(f"{hidden:,} pairs differ only in what is masked. To vote on them, give --unmasked.")
    return [pair for pair in pairs if pair.a != pair.b]


def _pair(item: Item, masks: bool) -> Vote:
    hide, prompt = masked if masks else str, item.prompt
    if not isinstance(prompt, str) and item.replies[0].prompt:
        # The sides' system messages differ, and one of them would tell which is which.
        prompt = tuple(turn for turn in prompt if turn.role != "system")
    a, b = hide(item.replies[0].text), hide(item.replies[-1].text)
    said = hide(as_text(prompt))
    return Vote(
        where=item.id, id=item.id, prompt=said, category=item.category, a=a, b=b, choice="tie"
    )


def later_is_first(item_id: str) -> bool:
    """On a sheet. It follows from the id, so that a vote survives an edit to the texts."""
    return bool(crc32(item_id.encode()) & 1)


def write_blind_sheet(
    path: Path, pairs: Sequence[Vote], axes: Sequence[str], language: str
) -> None:
    ratings = {f"{side}_{axis}": tuple("1234567") for axis in axes for side in "ab"}
    shown = (pair.swapped() if later_is_first(pair.where) else pair for pair in pairs)
    rows = ([pair.where, str(pair.prompt), pair.a, pair.b] for pair in shown)
    write_sheet(path, GIVEN[language], rows, ASKED[language] | ratings)
