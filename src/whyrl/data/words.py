"""Words and sentences, in English and in Chinese, which has no spaces."""

import re
from itertools import pairwise

HAN = "\u3400-\u9fff"

_WORD = re.compile(rf"[{HAN}]|[^\W_{HAN}]+(?:'[a-z]+)?")
_SENTENCE = re.compile(r".+?(?:[.!?]+[\"')]*(?:\s+|$)|[。！？]+\s*|\n+|$)", re.DOTALL)


def is_chinese(text: str) -> bool:
    return 5 * len(re.findall(f"[{HAN}]", text)) > len(text)


def words(text: str) -> list[str]:
    """In lower case. Each Chinese character is one."""
    return _WORD.findall(text.lower().replace("\u2019", "'"))


def grams(text: str) -> list[str]:
    """Words, and pairs of neighbouring words."""
    each = words(text)
    return each + [f"{first} {second}" for first, second in pairwise(each)]


def sentences(text: str) -> list[str]:
    """They join to the text again."""
    return _SENTENCE.findall(text)
