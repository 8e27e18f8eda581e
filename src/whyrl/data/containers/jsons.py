"""JSON Lines and JSON, with the line on which each record starts."""

import json
import math
import re
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, TextIO

from whyrl.data.containers.part import Known, Part, Records
from whyrl.data.faults import MAX_NESTING, MAX_ROW_CHARACTERS, BadRecord
from whyrl.data.values import is_message, require_whole_characters
from whyrl.errors import InputError

# Joined files leave byte-order marks between records, and copied text leaves a code fence.
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```).*)*+")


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
    second, opening = stream.readline(), first.lstrip()[:1]
    form = stream.encoding.removesuffix("_sig")
    if opening == "{" and (first.rstrip(", \t\n").endswith("}") or second.startswith('{"')):
        records = _lines(enumerate(chain([first, second], stream), number))
        form = f"JSON Lines, {form}"
    else:
        records, form = _document(name, first + second + stream.read(), number), f"JSON, {form}"
    if opening == "[":
        records = ((n, {"prompt": each} if isinstance(each, str) else each) for n, each in records)
    start = list(islice(records, 2))
    if len(start) == 1 and opening == "{" and (items := _unwrapped(start[0][1], known)):
        return Part(name, "item", form, enumerate(items, 1))
    if opening == "[" and len({line for line, _ in start}) < len(start):
        return Part(name, "item", form, enumerate((r for _, r in chain(start, records)), 1))
    return Part(name, "line", form, chain(start, records))


def _unwrapped(value: Any, known: Known) -> list[Any]:
    """The records of a file that is one object: {"data": [...]}, or a column under each name."""
    if not isinstance(value, dict) or "annotations" in value:
        return []
    lists = [v for v in value.values() if v and isinstance(v, list) and isinstance(v[0], dict)]
    if len(lists) == 1 and not is_message(first := lists[0][0]):
        beside = known([name for name, v in value.items() if v is not lists[0]])
        return lists[0] if known(list(first)) >= known(list(value)) + 2 * bool(beside) else []
    columns = [list(v.values()) if isinstance(v, dict) else v for v in value.values()]
    if lists or any(map(is_message, value.values())) or "info" in value:
        return []
    if all(isinstance(each, list) for each in columns) and len(set(map(len, columns))) == 1:
        return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return []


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
    require_whole_characters(value, text[start:end])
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
