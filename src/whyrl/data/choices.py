"""The ways in which people write which response won."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from shlex import quote
from typing import get_args

from whyrl.data.faults import BadValue, Incomplete
from whyrl.data.rows import Choice
from whyrl.data.values import is_blank, structured, tidy
from whyrl.errors import InputError

SLIGHTLY, MUCH = 1, 3
MEANINGS = (*get_args(Choice), "skip")

Meaning = tuple[str, int | None]
"""One of MEANINGS, and a strength if the words give one."""

_WORDS: dict[Meaning, str] = {
    ("a", None): "a>b b<a a比b好",
    ("b", None): "b>a a<b b比a好",
    ("a", MUCH): "a>>b",
    ("b", MUCH): "b>>a",
    ("tie", None): "tie tied draw equal same aboutthesame both bothgood tiebothgood = a=b "
    "botharegood equallygood 两个都一样 都一样 "
    "平局 平 平手 持平 打平 相同 一样 一样好 差不多 都好 都可以 两者都好 两个都好 不分上下",
    ("both_bad", None): "bothbad botharebad tiebothbad equallybad neither neitherisgood "
    "都不好 都差 都很差 都不行 一样差 两者都不好 两个都不好 两者都差 两个都差",
    ("skip", None): "skip skipped 跳过",
}
_FIXED = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_SIDE = re.compile(
    "(?:response|answer|reply|model|option|completion|output|回答|答案|回复|模型|选项|选择|选)?"
    "(?:(?P<a>a|left|first|左[边侧]?|甲)|b|right|second|右[边侧]?|乙)(?P<rest>.*)"
)
_VERDICT = re.compile(
    "(?:is)?(?:(?P<slightly>slightly|略|稍微?)|(?P<much>much|clearly|significantly|明显|显著))?"
    "(?:better|wins?|won|preferred|[更较]?[好优佳]|获?胜出?)?(?:(?P<little>一[点些])|(?P<lot>很多|得多))?"
)


class UnknownChoice(BadValue):
    """The reader gives the cure, once it has seen the file's other unknown words."""


class Choices:
    def __init__(self, given: Iterable[tuple[str, str]]) -> None:
        """`given` pairs a meaning with the file's word for it, in either order."""
        self._given: dict[str, Meaning] = {}
        for ours, theirs in given:
            if ours not in MEANINGS and (theirs in MEANINGS or not _meaning(tidy(ours))):
                ours, theirs = theirs, ours
            if not (meaning := _meaning(tidy(ours))):
                raise InputError(f"--choice {theirs}={ours} names none of {', '.join(MEANINGS)}.")
            self._given[tidy(theirs)] = meaning
        self.was_used = not self._given
        self._cached = lru_cache(maxsize=4096)(self._read)

    def read(self, value: object, columns: Mapping[str, str]) -> Meaning:
        """A choice may name a side by its column. `columns` says how the file spells each field."""
        if not isinstance(value, str) or value.startswith(("[", "{")):
            value = _word(value)
        return self._cached(value, columns.get("a", "a"), columns.get("b", "b"))

    def _read(self, value: str, a: str, b: str) -> Meaning:
        word = tidy(value)
        self.was_used |= word in self._given
        sides = ((side, tidy(column)) for side, column in (("a", a), ("b", b)))
        by_column = (_graded(s, word.removeprefix(c)) for s, c in sides if word.startswith(c))
        meaning = self._given.get(word) or next(filter(None, by_column), None) or _meaning(word)
        if not word or (meaning and meaning[0] == "skip"):
            raise Incomplete("with no choice")
        if not meaning:
            raise UnknownChoice("choice", value, propose_choices([value]))
        return meaning


def is_choice(value: object) -> bool:
    return isinstance(value, str) and len(value) < 40 and _meaning(tidy(value)) is not None


def propose_choices(unknown: Iterable[object]) -> str:
    """Flags for the user to finish. Only 1 and 2 have a meaning likely enough to fill in."""
    values = sorted({str(value).strip() for value in unknown})[:8]
    likely = {"1": "a", "2": "b", "0": "tie"} if {"1", "2"} <= {*values} <= {*"012"} else {}
    flags = (quote(f"{likely.get(value, 'MEANING')}={value:.40}") for value in values)
    return (
        f"Say which of {', '.join(MEANINGS)} each word means, "
        f"as in --choice {' --choice '.join(flags)}"
    )


def _word(value: object) -> str:
    """A number, or Label Studio's [{"selected": "left"}], as the word that a cell would hold."""
    found = structured(value, "choice")
    if isinstance(found, list) and len(found) == 1:
        found = found[0]
    if isinstance(found, Mapping) and "selected" in found:
        return "" if found["selected"] in (None, "none") else str(found["selected"])
    if isinstance(found, list | Mapping):
        raise BadValue("choice", value, f"Give one of {', '.join(MEANINGS)}")
    return "" if is_blank(found) else f"{found:g}" if isinstance(found, float) else str(found)


def _meaning(word: str) -> Meaning | None:
    side = _SIDE.fullmatch(word)
    return _FIXED.get(word) or (side and _graded("a" if side["a"] else "b", side["rest"]))


def _graded(side: str, words: str) -> Meaning | None:
    if not (verdict := _VERDICT.fullmatch(words)):
        return None
    slightly, much = verdict["slightly"] or verdict["little"], verdict["much"] or verdict["lot"]
    return side, SLIGHTLY if slightly else MUCH if much else None
