"""Excel and OpenDocument workbooks. Every cell is read as text."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile
from zlib import error as ZlibError

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from whyrl.console import notice
from whyrl.data.containers.part import Known, Part, too_large
from whyrl.data.containers.tables import (
    HEADER_WITHIN,
    Cells,
    Header,
    find_header,
    not_blank,
    table_records,
)
from whyrl.data.faults import MAX_FILE_BYTES
from whyrl.data.rows import Vote
from whyrl.data.values import ErrorCell, tidy
from whyrl.errors import InputError, first_line

MOST_CELLS = 50_000_000
"""In the rectangle from a sheet's first cell to its last, which the parser holds whole."""

_FAR_COLUMN = re.compile(rb'<(?:\w+:)?c r="([A-Z]{2,3})\d+"[^>/]*>')
_ROW = re.compile(rb'<(?:\w+:)?row r="(\d+)"[^>/]*>')


def workbook_parts(path: Path, sheets: Sequence[str], known: Known) -> list[Part]:
    """The named sheets, or else the one that holds rows."""
    try:
        typed = is_zipfile(path) and _inspect(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            visible = (s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            names = [_named(path, book, sheet) for sheet in sheets] or [s.name for s in visible]
            tables = {name: not_blank(_rows(path, book, name, typed)) for name in names}
            starts = {name: list(islice(rows, HEADER_WITHIN)) for name, rows in tables.items()}
    except (CalamineError, BadZipFile, ZlibError) as error:
        raise InputError(
            f"{path} is not a workbook that can be read: {first_line(error)}. "
            "Save it again as .xlsx, with no password."
        ) from None
    headers = {name: find_header(start, known) for name, start in starts.items() if start}
    if not sheets and len(headers) > 1:
        headers = _only_table(path, headers)
    return [
        Part(
            f"{path} sheet {name!r}" if len(book.sheet_names) > 1 else str(path),
            "row",
            f"workbook, header on row {header.line}",
            table_records(header, chain(starts[name], tables[name])),
        )
        for name, header in headers.items()
    ]


def _only_table(path: Path, headers: dict[str, Header]) -> dict[str, Header]:
    """Beside votes, a narrow sheet is a guide or a list. Beside anything else, it may be data."""
    best = max(headers, key=lambda name: headers[name].known)
    has_votes = headers[best].known >= len(Vote.needs)
    rivals = [
        name
        for name, header in headers.items()
        if name == best or header.width >= len(Vote.needs) or (header.known and not has_votes)
    ]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has several sheets that may hold the rows: {rivals}. "
            "Give --sheet, once for each to read."
        )
    notice(f"Reading sheet {best!r} of {list(headers)} in {path}. For another, give --sheet.")
    return {best: headers[best]}


def _named(path: Path, book: CalamineWorkbook, sheet: str) -> str:
    """By its name, or by its place from 1."""
    names = {str(place): name for place, name in enumerate(book.sheet_names, 1)}
    names |= {key: name for name in book.sheet_names for key in (tidy(name), name)}
    if not (found := names.get(sheet) or names.get(tidy(sheet))):
        raise InputError(f"{path} has no sheet {sheet!r}, only {book.sheet_names}. Check --sheet.")
    return found


def _inspect(path: Path) -> bool:
    """Refuse what would exhaust memory, and tell whether it has formulas that were never run."""
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise too_large(path)
        formulas = False
        for member in filter(re.compile(r"xl/worksheets/[^/]+\.xml").match, archive.namelist()):
            xml = archive.read(member)
            formulas |= b"<f>" in xml
            letters = max(_FAR_COLUMN.findall(xml), key=lambda c: (len(c), c), default=b"Z")
            width = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
            if width > 26 and width * max(map(int, _ROW.findall(xml)), default=0) > MOST_CELLS:
                raise InputError(
                    f"{path} spans more than {MOST_CELLS:,} cells, out to column "
                    f"{letters.decode()}. Delete the stray cells beyond its table."
                )
        return formulas and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")


def _rows(path: Path, book: CalamineWorkbook, name: str, typed: bool) -> Iterator[Cells]:
    merges = path.suffix.lower() != ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = [[_text(cell) for cell in row] for row in rows]
    if typed:
        _restore_formulas(path, name, cells)
    # A prompt that is merged down over several rows belongs to each.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return enumerate(cells, 1)


def _restore_formulas(path: Path, name: str, cells: list[list[str]]) -> None:
    """pandas and openpyxl store a text that starts with "=" as a formula with no value."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        sheet = load_workbook(file, read_only=True)[name]
        sheet.reset_dimensions()
        for number, row in enumerate(sheet.iter_rows(values_only=True)):
            for place, value in enumerate(row):
                if isinstance(value, str) and value.startswith("="):
                    cells += ([] for _ in range(len(cells), number + 1))
                    cells[number] += [""] * (place + 1 - len(cells[number]))
                    cells[number][place] = value


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if isinstance(cell, CellError):
        return ErrorCell(cell.value)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        # Excel keeps 15 digits, and stores whole numbers as floats too.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else f"{cell:.15g}"
    return str(cell)
