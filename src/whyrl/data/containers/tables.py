"""Rows of cells as records: finding the header, and the separator of a CSV or TSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from statistics import median
from typing import Any, TextIO

from whyrl.data.containers.part import Known, Part, Records
from whyrl.data.faults import MAX_ROW_CHARACTERS, BadRecord
from whyrl.data.values import structured, tidy
from whyrl.errors import InputError

HEADER_WITHIN = 50
"""The header is among so many rows that are not blank."""
MOST_COLUMNS = 16_384

Cells = tuple[int, list[str]]
"""A row's number and its cells."""

# With one column, a comma is part of the text.
SEPARATORS = {"\x1f": "one column", ",": "commas", ";": "semicolons", "\t": "tabs"}
SEPARATORS |= {"|": "bars", "，": "full-width commas"}

_MESSAGES = re.compile(
    r"""\[\s*\{\s*(["'])(?:role|from|(?:content|value)(?=.*\1(?:role|from)\1))\1""", re.S
)
_FENCE = re.compile(r"```\w*\s*")


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    known: int

    @property
    def merit(self) -> tuple[int, int]:
        return self.known, self.width

    @property
    def width(self) -> int:
        return _width(self.cells)


def _width(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(rows: Sequence[Cells], known: Known) -> Header:
    """The row with the most names that we know, or else the widest. Titles lie above it."""
    widths = [_width(cells) for _, cells in rows]
    best = Header(0, [], 0)
    for place, (line, cells) in enumerate(rows):
        count = known(_names(cells)) if len(cells) <= MOST_COLUMNS else 0
        as_wide_above = sum(width >= widths[place] for width in widths[:place])
        under_its_title = place == 1 and best.known == widths[0] == 1
        # A known word or two may be a title, or values in a table whose names we do not know.
        if count == 1 and median(widths[place:]) > widths[place]:
            count = 0
        if count < 3 and as_wide_above >= count and not under_its_title:
            count = 0
        header = Header(line, cells, count)
        if header.merit > best.merit or (under_its_title and count):
            best = header
    return best


def _names(cells: Sequence[str]) -> list[str]:
    """A repeated name gains a space, so that it is another key but still the same name."""
    names, seen = [], Counter[str]()
    for place, cell in enumerate(cells, 1):
        name = cell.strip() or f"column {place}"
        names.append(name + " " * seen[name])
        seen[name] += 1
    return names


def not_blank(rows: Iterator[Cells]) -> Iterator[Cells]:
    return ((line, cells) for line, cells in rows if any(map(str.strip, cells)))


def table_records(header: Header, rows: Iterator[Cells]) -> Records:
    names = _names(header.cells)
    unnamed = [name for name, cell in zip(names, header.cells, strict=True) if not cell.strip()]
    first, repeated = next(filter(str.strip, header.cells), ""), list(map(tidy, header.cells))
    for line, cells in rows:
        # Files that were joined repeat their header.
        if line <= header.line or (first in cells and list(map(tidy, cells)) == repeated):
            continue
        if len(cells) > len(names) and _width(cells[len(names) :]):
            cure = "Put double quotes around text that holds the separator"
            yield line, BadRecord(f"has {len(cells)} cells, and the header {len(names)}. {cure}.")
            continue
        record: dict[str, Any] = dict(zip_longest(names, cells[: len(names)]))
        for name in unnamed:
            if not (record[name] or "").strip():
                del record[name]
        yield line, _with_messages(record)


def _with_messages(record: dict[str, Any]) -> dict[str, Any] | BadRecord:
    """A cell that holds a list of messages, as JSON, becomes that list."""
    for name, cell in record.items():
        if isinstance(cell, str) and cell.startswith("[") and _MESSAGES.match(cell):
            try:
                record[name] = structured(cell, name)
            except BadRecord as fault:
                return fault
    return record


def csv_part(name: str, stream: TextIO, known: Known) -> Part:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines = _unfenced(stream)
    start = list(islice(lines, 4 * HEADER_WITHIN))
    headers = {each: find_header(_peek(start, each, True), known) for each in SEPARATORS}
    separator = max(headers, key=lambda each: headers[each].merit)
    header = headers[separator]
    as_typed = dict(_peek(start, separator, False)).get(header.line, [])
    spaced = len(as_typed) > 1 and all(cell.startswith(" ") for cell in as_typed[1:])
    rows = not_blank(_rows(name, chain(start, lines), separator, spaced, strict=True))
    encoding = stream.encoding.removesuffix("_sig")
    form = f"{SEPARATORS[separator]}, {encoding}, header on line {header.line}"
    return Part(name, "line", form, table_records(header, rows))


def _unfenced(stream: TextIO) -> Iterator[str]:
    """Without the code fence around text that was copied from a chat."""
    first = stream.readline()
    if not _FENCE.fullmatch(first):
        return chain([first], stream)
    return iter(["\n", *re.findall(r".*\n", stream.read().rstrip().removesuffix("```") + "\n")])


def _peek(lines: list[str], separator: str, spaced: bool) -> list[Cells]:
    rows: list[Cells] = []
    with suppress(InputError):
        rows.extend(islice(not_blank(_rows("", iter(lines), separator, spaced)), HEADER_WITHIN))
    return rows


def _rows(
    name: str, lines: Iterator[str], separator: str, spaced: bool, strict: bool = False
) -> Iterator[Cells]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            fault = f"has a cell of more than {MAX_ROW_CHARACTERS:,} characters. Shorten it."
        else:
            fault = (
                "has a cell that starts with a double quote and does not end with one. "
                'Put quotes around the whole cell, and write those inside it as "".'
            )
        raise InputError(f"{name} line {line} {fault}") from None
