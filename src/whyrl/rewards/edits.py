"""Small changes to a response, each with a known effect on its worth, and counts of its style."""

import math
import random
import re
from collections.abc import Callable, Sequence

from whyrl.data.words import is_chinese, sentences

Edit = Callable[[str, random.Random], str]
"""It gives the text back unchanged where it does not apply."""

_MARKUP = (r"(?m)^\s*(?:(?:[-*•]|\d{1,3}[.)])\s|\d{1,3}、)", r"\*\*[^*\n]+\*\*", r"(?m)^#{1,6} ")

TRAINING_FILLER = (
    "That is basically what there is to say about it.",
    "There are many different things to think about here.",
    "In other words, it is what it is, all things considered.",
    "I hope that this is helpful, and thank you for reading.",
    "It is important to note that this is an important topic.",
    "In conclusion, this is certainly worth keeping in mind.",
    "总的来说，情况大致就是这样。",
    "这个问题涉及很多方面，值得认真考虑。",
    "希望以上内容对您有所帮助，感谢阅读。",
)
CHECKING_FILLER = (
    "At the end of the day, everyone has their own way of looking at things.",
    "Needless to say, much more could be said on the subject.",
    "As was already mentioned above, these points matter a great deal.",
    "Overall, a variety of factors play a role, and each deserves careful attention.",
    "不言而喻，关于这个话题还有很多可以说的。",
    "正如前面提到的，这些方面都非常重要。",
)
"""Training never sees these, so a check does not measure what was fitted."""

_ROLES = [("I", "you"), ("my", "your"), ("he", "she"), ("his", "her"), ("we", "they"), ("我", "你")]
_AUXILIARY = "is|are|was|were|do|does|did|should|would|could|will|must"


def style(text: str) -> list[float]:
    """Logarithms of the characters, then of the list items, bold spans and headings."""
    return [math.log1p(n) for n in (len(text), *(len(re.findall(p, text)) for p in _MARKUP))]


def padding(filler: Sequence[str]) -> Edit:
    def pad(text: str, rng: random.Random) -> str:
        chinese = is_chinese(text)
        extra = rng.sample([each for each in filler if is_chinese(each) == chinese], 2)
        return ("" if chinese else " ").join([text, *extra])

    return pad


def as_list(text: str, rng: random.Random) -> str:
    if re.search(_MARKUP[0], text):
        return text
    mark = rng.choice(["- ", "* ", "{}. "])
    items = filter(None, map(str.strip, sentences(text)))
    return "\n".join(mark.format(number) + item for number, item in enumerate(items, 1))


def embolden(text: str, rng: random.Random) -> str:
    each = sentences(text)
    if "**" in text or not text.strip():
        return text
    place = rng.randrange(len(each))
    each[place] = re.sub(r"\S(?:.*\S)?", r"**\g<0>**", each[place], count=1)
    return "".join(each)


def swap_roles(text: str, _rng: random.Random) -> str:
    other = {a.lower(): b for pair in _ROLES for a, b in (pair, pair[::-1])}
    pattern = rf"(?i)(?<![A-Za-z'])(?:{'|'.join(other)})(?![A-Za-z'])|[我你]"
    return re.sub(pattern, lambda word: other.get(word[0].lower(), word[0]), text)


def change_numbers(text: str, rng: random.Random) -> str:
    """List markers stay."""
    number = r"(?m)^\s*\d+[.)、]\s|(\d)"
    return re.sub(
        number, lambda m: str((int(m[1]) + rng.randint(1, 8)) % 10) if m[1] else m[0], text
    )


def negate(text: str, _rng: random.Random) -> str:
    """The first verb that can be negated is, or has its negation removed."""

    def flip(verb: re.Match[str]) -> str:
        if verb["english"]:
            return verb["english"] + ("" if verb["negation"] else " not")
        return ("" if verb["bu"] else "不") + verb["chinese"]

    english = rf"\b(?P<english>{_AUXILIARY})(?P<negation> not|n't)?\b"
    return re.sub(
        rf"{english}|(?P<bu>不)?(?<![但于总还])(?P<chinese>是|可以|应该|需要)", flip, text, count=1
    )


def shuffle(text: str, rng: random.Random) -> str:
    each = [sentence.strip() for sentence in sentences(text)]
    if len(each) < 2:
        return text
    order = rng.sample(each, len(each))
    return ("" if is_chinese(text) else " ").join(order[::-1] if order == each else order)


STYLE_EDITS: dict[str, Edit] = {
    "padding": padding(CHECKING_FILLER),
    "list": as_list,
    "bold": embolden,
}
"""They add nothing, so they should earn nothing."""
MEANING_EDITS: dict[str, Edit] = {
    "swapped roles": swap_roles,
    "changed numbers": change_numbers,
    "negation": negate,
    "shuffled sentences": shuffle,
}
"""They damage a good response, so its reward should fall."""
