"""A command's result on standard output, for a program or for a person."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from rich.cells import cell_len

MOST_SHOWN = 50

_TERMINAL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(
    result: Mapping[str, Any] | Sequence[Mapping[str, Any]], as_json: bool, written_to: object
) -> None:
    records = [result] if isinstance(result, Mapping) else result
    if as_json:
        for record in records:
            print(json.dumps(record))
    elif written_to and not isinstance(result, Mapping):
        print(f"Wrote {len(records):,} rows to {written_to}")
    else:
        text = "\n\n".join(map(_table, records))
        print(_TERMINAL_CODES.sub(lambda code: ascii(code[0])[1:-1], text))


def audit_in_brief(result: Mapping[str, Any]) -> dict[str, Any]:
    """The rest is in the report."""
    rates = ("win_rate", "win_rate_length_controlled", "length_explains")
    paired = result["behaviours"] | {name: result[name] for name in ("unacceptable", "flips")}
    table = [
        {"": name} | {key: own[key] for key in ("before", "after", "change")}
        for name, own in (paired | result["ratings"]).items()
        if own
    ]
    first = {
        name: result[name]
        for name in ("verdict", "reasons", "cautions", "untested", "prompts", *rates)
    }
    return first | {"measures": table} | {name: result[name] for name in ("sheet", "report")}


def trace_in_brief(result: Mapping[str, Any]) -> dict[str, Any]:
    """The texts are in the report."""
    columns = ("line", "blame", "annotator", "reason")
    votes = [{name: vote[name] for name in columns} for vote in result["votes"] if vote["blamed"]]
    first = {name: result[name] for name in ("cause", "findings", "phrases")}
    return first | {
        "annotators": result["annotators"][:5],
        "blamed_votes": votes,
        "report": result["report"],
    }


def agreement_in_brief(result: Mapping[str, Any]) -> dict[str, Any]:
    def brief(record: Mapping[str, Any]) -> dict[str, Any]:
        """Each figure with its interval, and the scope in words."""
        shown = {
            n: record.get(f"{n}_interval", v) for n, v in record.items() if "_interval" not in n
        }
        return shown | ({"scope": record["scope"]["text"]} if "scope" in record else {})

    parts = {
        name: result[name] and brief(result[name]) for name in ("with_experts", "majority_of_three")
    }
    return brief(result) | parts | {n: list(map(brief, result[n])) for n in ("ratings", "pairs")}


def _table(record: Mapping[str, Any]) -> str:
    shown = {
        name: value
        for name, value in record.items()
        if value not in (None, {}, []) and value is not False
    }
    width = max(map(len, shown))
    lines = (
        f"{name if first else '':{width}}  {line}"
        for name, value in shown.items()
        for first, line in zip(chain([True], repeat(False)), _lines(value), strict=False)
    )
    return "\n".join(lines)


def _lines(value: object) -> list[str]:
    """Records and sentences have a line each, and a record that holds such lists has a table."""
    if isinstance(value, list) and all(
        isinstance(v, Mapping) and v.keys() == value[0].keys() for v in value
    ):
        return _columns(value)
    if isinstance(value, list) and any(isinstance(v, Mapping) or " " in str(v) for v in value):
        return _some([_text(each) for each in value])
    if isinstance(value, Mapping) and any(
        isinstance(each, list) and each for each in value.values()
    ):
        return _table(value).split("\n")
    return [_text(value)]


def _columns(records: Sequence[Mapping[str, object]]) -> list[str]:
    cells = [[*records[0]], *(["" if v is None else _text(v) for v in r.values()] for r in records)]
    widths = [
        max(cell_len(row[place]) for row in cells[: MOST_SHOWN + 1])
        for place in range(len(cells[0]))
    ]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in cells
    )
    header, *rows = ("  ".join(row).rstrip() for row in padded)
    return [header, *_some(rows)]


def _text(value: object) -> str:
    if isinstance(value, Mapping) and value.keys() == {"value", "low", "high"}:
        return "{value:z.3f} ({low:z.3f} to {high:z.3f})".format_map(value)
    if isinstance(value, Mapping):
        parts = (
            f"{name}: ({_text(each)})" if isinstance(each, Mapping) else f"{name}: {_text(each)}"
            for name, each in value.items()
            if each not in (None, [])
        )
        return ", ".join(_some(list(parts)))
    if isinstance(value, list):
        return ", ".join(_some([_text(each) for each in value]))
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)


def _some(items: list[str]) -> list[str]:
    more = len(items) - MOST_SHOWN
    return items[:MOST_SHOWN] + [f"and {more:,} more, which --json lists"] * (more > 0)
