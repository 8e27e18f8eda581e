"""A command's result on standard output, for a program or for a person."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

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


def _table(record: Mapping[str, Any]) -> str:
    shown = {name: value for name, value in record.items() if value not in (None, {})}
    width = max(map(len, shown))
    return "\n".join(f"{name:{width}}  {_text(value)}" for name, value in shown.items())


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_text(each)}" for name, each in value.items())
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)
