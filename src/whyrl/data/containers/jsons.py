"""JSON Lines and JSON, with the line on which each record starts."""

import json
import math
import re
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, TextIO

from whyrl.data.containers.part import Known, Part, Records
from whyrl.data.faults import MAX_NESTING, MAX_ROW_CHARACTERS, BadRecord
from whyrl.errors import InputError

# Joined files leave byte-order marks between records, and copied text leaves a code fence.
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```).*)*+")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise BadRecord(f"has a field twice, among {[name for name, _ in pairs]!r:.200}. Keep one.")
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    # pandas writes NaN for a missing value.
    parse_constant={"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}.get,
    strict=False,
)


def json_part(name: str, stream: TextIO, known: Known) -> Part:
    lines = enumerate(stream, 1)
    number, first = next((each for each in lines if _skip(each[1], 0) < len(each[1])), (1, ""))
    form = stream.encoding.removesuffix("_sig")
    if first.lstrip().startswith("{") and first.rstrip().removesuffix(",").endswith("}"):
        records, form = _lines(chain([(number, first)], lines)), f"JSON Lines, {form}"
    else:
        records, form = _document(name, first + stream.read(), number), f"JSON, {form}"
    start = list(islice(records, 2))
    is_array = first.lstrip().startswith("[")
    if len(start) == 1 and not is_array and (items := _wrapped(start[0][1], known)):
        return Part(name, "item", form, enumerate(items, 1))
    if is_array and len({line for line, _ in start}) < len(start):
        return Part(name, "item", form, enumerate((r for _, r in chain(start, records)), 1))
    return Part(name, "line", form, chain(start, records))


def _wrapped(value: Any, known: Known) -> list[Any]:
    """The records of a file such as {"data": [...]}. A list of messages is not one of records."""
    if not isinstance(value, dict) or known(list(value)) or "annotations" in value:
        return []
    lists = [v for v in value.values() if v and isinstance(v, list) and isinstance(v[0], dict)]
    return lists[0] if len(lists) == 1 and not {"role", "from"} & lists[0][0].keys() else []


def _skip(text: str, index: int) -> int:
    gap = _GAP.match(text, index)
    return gap.end() if gap else index


def _lines(lines: Iterable[tuple[int, str]]) -> Records:
    """A broken line costs only itself."""
    for number, line in lines:
        index = 0
        try:
            while (index := _skip(line, index)) < len(line):
                record, index = _value(line, index)
                yield number, record
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
            yield number, BadRecord(f"is not JSON: {cause}. Write one {{...}} a line.")
        except BadRecord as fault:
            yield number, fault


def _document(name: str, text: str, first_line: int) -> Records:
    """The items of arrays, and values outside any."""
    index, counted, line, inside = 0, 0, first_line, False
    while (index := _skip(text, index)) < len(text):
        line, counted = line + text.count("\n", counted, index), index
        if text[index] == "[]"[inside]:
            index, inside = index + 1, not inside
            continue
        try:
            record, index = _value(text, index)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name} line {first_line + error.lineno - 1} is not JSON: "
                f"{error.msg.removesuffix(' at')} at column {error.colno}. Correct the file."
            ) from None
        except BadRecord as fault:
            raise InputError(f"{name} line {line} {fault}") from None
        yield line, record
    if inside:
        raise InputError(f"{name} ends before its list does, at line {line}. Get the whole file.")


def _value(text: str, start: int) -> tuple[Any, int]:
    too_deep = f"is nested more than {MAX_NESTING} deep. Flatten it."
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise BadRecord(too_deep) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise BadRecord("has a number with too many digits. Put it in quotes.") from None
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_NESTING and _depth(value) > MAX_NESTING:
        raise BadRecord(too_deep)
    if end - start > MAX_ROW_CHARACTERS and _longest_text(value) > MAX_ROW_CHARACTERS:
        raise BadRecord(f"has a text of more than {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
    if _SURROGATE.search(text, start, end):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            raise BadRecord(f"has half of a character, {half!a}. Remove it.") from None
    return value, end


def _levels(value: Any) -> list[list[Any]]:
    levels = [[value]]
    while inner := [
        item
        for outer in levels[-1]
        if isinstance(outer, dict | list)
        for item in (outer.values() if isinstance(outer, dict) else outer)
    ]:
        levels.append(inner)
    return levels


def _depth(value: Any) -> int:
    return len(_levels(value)) - 1


def _longest_text(value: Any) -> int:
    return max((len(each) for each in chain(*_levels(value)) if isinstance(each, str)), default=0)
