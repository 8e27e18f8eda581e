"""Rows saved in each container by libraries other than whyrl's readers."""

import csv
import gzip
import io
import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from openpyxl import Workbook

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="the public data files are not beside the checkout"
)


def cells(rows):
    """A header and rows of text. Lists and mappings are JSON."""
    names = list(dict.fromkeys(name for row in rows for name in row))

    def cell(value):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return [names, *([cell(row.get(name, "")) for name in names] for row in rows)]


def delimited(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


def workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


def save(path, rows, encoding="utf-8"):
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if suffix == ".xlsx":
        return workbook(path, rows=cells(rows))
    if suffix == ".parquet":
        names = dict.fromkeys(name for row in rows for name in row)
        table = pyarrow.table({name: [row.get(name) for row in rows] for name in names})
        pyarrow.parquet.write_table(table, path)
        return path
    text = {
        ".jsonl": lambda: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows),
        ".json": lambda: json.dumps(rows, indent=2),
        ".csv": lambda: delimited(cells(rows)),
        ".tsv": lambda: delimited(cells(rows), delimiter="\t"),
    }[suffix]()
    data = text.encode(encoding)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path
