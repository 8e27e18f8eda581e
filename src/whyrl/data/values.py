"""One field's value, from any container, as the type that a row holds."""

import ast
import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from whyrl.data.faults import MAX_ROW_CHARACTERS, BadRecord, BadValue, Incomplete

YES = {"yes", "y", "true", "1", "是", "可接受", "合格"}
NO = {"no", "n", "false", "0", "否", "不可接受", "不合格"}

_BETWEEN_NAMES = re.compile(r"[,;|\n、，；]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_UNSEEN = re.compile(r"[\s_*:()。\u200b\ufeff]|[-.](?!\d)")


class ErrorCell(str):
    """What a spreadsheet shows where a formula failed. The text that was typed is not there."""


def tidy(word: str) -> str:
    """A column's name or a choice, without the case, spaces and marks that people vary."""
    return _UNSEEN.sub("", normalize("NFKC", word).casefold())


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def text(value: object, field: str) -> str:
    if type(value) is str and len(value) <= MAX_ROW_CHARACTERS:
        return value
    if value is None:
        raise Incomplete(f"with no {field}")
    if isinstance(value, ErrorCell):
        raise Incomplete(f"with {value} in place of {field}")
    if isinstance(value, str) and len(value) > MAX_ROW_CHARACTERS:
        raise BadValue(field, value[:40], f"Shorten it to {MAX_ROW_CHARACTERS:,} characters")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadValue(field, value, "Give text")
    return str(value)


def structured(value: Any, field: str) -> Any:
    """A list or a mapping. In a cell it is JSON, or Python's notation as pandas writes it."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            found = parse(value.strip())
            require_whole_characters(found, value)
            return found
    raise BadValue(field, value, "Write the list or mapping as JSON")


def require_whole_characters(value: Any, source: str) -> None:
    """An escape in `source` can spell half of an emoji, which no file or tokenizer takes."""
    if _SURROGATE.search(source):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            raise BadRecord(f"has half of a character, {half!a}. Remove it.") from None


def listed(value: object, field: str) -> list[Any]:
    items = structured(value, field)
    if is_blank(items):
        return []
    if not isinstance(items, list | tuple):
        raise BadValue(field, value, "Give a list")
    return list(items)


def mapping(value: object, field: str) -> Mapping[str, Any]:
    items = structured(value, field)
    if not isinstance(items, Mapping):
        raise BadValue(field, value, "Give a mapping of names to values")
    return items


def number(value: Any, field: str) -> float:
    try:
        parsed = float(normalize("NFKC", value) if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise BadValue(field, value, "Give a number such as 4 or 4.5, or leave it empty")
    return int(parsed) if parsed.is_integer() else parsed


def yes_or_no(value: object, field: str) -> bool:
    word = tidy(str(int(value) if isinstance(value, float) and value in (0, 1) else value))
    if word not in YES | NO:
        raise BadValue(field, value, "Give yes or no")
    return word in YES


def _label(value: object, field: str) -> str:
    """An id or a name. pandas turns a column of whole numbers with a gap into 1.0, 2.0."""
    if not isinstance(value, str):
        value = text(
            int(value) if isinstance(value, float) and value.is_integer() else value, field
        )
    return normalize("NFC", str(value).strip())


def _names(value: object, field: str) -> tuple[str, ...]:
    # NumPy writes a list with no commas, which Python would read as one word.
    found = structured(value.replace("' '", "', '") if isinstance(value, str) else value, field)
    names = _BETWEEN_NAMES.split(found) if isinstance(found, str) else listed(found, field)
    return tuple(dict.fromkeys(_label(name, field) for name in names if not is_blank(name)))


OPTIONAL: dict[str, Callable[[Any, str], object]] = {
    "id": lambda value, field: value if type(value) is int else _label(value, field),
    "category": _label,
    "annotator": _label,
    "dimensions": _names,
    "reason": lambda value, field: None if isinstance(value, ErrorCell) else text(value, field),
    "strength": number,
    "a_acceptable": yes_or_no,
    "b_acceptable": yes_or_no,
}
"""How to read each field that a row may leave blank."""
