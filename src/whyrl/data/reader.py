"""The one reader behind every command: JSON Lines, gzipped or not, or rows given in Python."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from whyrl.data.rows import Prompt, Response, Row, Vote
from whyrl.errors import InputError
from whyrl.settings.base import Source

MAX_LINE_CHARACTERS = 4_000_000

Kind = TypeVar("Kind", bound=Row)

_FIELDS = {kind: kind.model_fields.keys() - {"where", "own"} for kind in (Row, Response, Vote)}
_NAMES = {"chosen", "rejected"}.union(*_FIELDS.values())
_NEEDS: dict[type[Row], str] = {
    Row: "prompt",
    Response: "prompt and response",
    Vote: "prompt, a, b and choice, or prompt, chosen and rejected",
}


def read(source: Source, kind: type[Kind]) -> list[Kind]:
    """Every row, as `kind`. The first row that is not one is an error."""
    return [_parse(where, fields, kind) for where, fields in _records(source)]


def read_prompts(source: Source) -> list[Row]:
    """Prompts from any kind of row. Votes and responses that repeat a prompt give it once."""
    rows: list[Row] = []
    seen: set[Prompt] = set()
    for where, fields in _records(source):
        is_vote = "chosen" in fields or {"a", "b", "choice"} <= fields.keys()
        row = _parse(where, fields, Vote if is_vote else Row)
        if row.prompt not in seen or not (is_vote or "response" in fields):
            rows.append(row)
        seen.add(row.prompt)
    return rows


def fingerprint(source: Source) -> str:
    if isinstance(source, list):
        return hashlib.sha256(to_json(source, serialize_unknown=True)).hexdigest()
    with Path(source).expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _records(source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(source, list):
        records: Iterator[tuple[str, Any]] = ((f"row {n}", r) for n, r in enumerate(source, 1))
    else:
        records = _json_lines(Path(source).expanduser())
    where = None
    for where, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{where} is not a JSON object. Write one {{...}} a line.")
        fields = {_name(key): value for key, value in record.items()}
        if len(fields) < len(record):
            raise InputError(f"{where} spells one field in two ways: {list(record)}. Keep one.")
        yield where, fields
    if where is None:
        raise InputError(f"{source or 'The data'} has no rows. Check --data.")


def _name(key: str) -> str:
    tidy = key.strip().lower()
    return tidy if tidy in _NAMES else key


def _json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
                if line.strip():
                    where = f"{path} line {number}"
                    yield where, _decode(where, line)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 JSON Lines. Save it in that form.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check --data.") from None


def _decode(where: str, line: str) -> Any:
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(f"{where} reaches {MAX_LINE_CHARACTERS:,} characters. Shorten the row.")
    try:
        return from_json(line.rstrip())
    except ValueError as error:
        cause = str(error).replace("line 1 ", "")
        raise InputError(f"{where} is not JSON: {cause}. Write one {{...}} a line.") from None


def _parse(where: str, given: dict[str, Any], kind: type[Kind]) -> Kind:
    fields, spelled = dict(given), {}
    if kind is Vote and "choice" not in given and given.keys() & {"chosen", "rejected"}:
        spelled = {"a": "chosen", "b": "rejected"}
        fields |= {side: fields.pop(name) for side, name in spelled.items() if name in given}
        fields["choice"] = "a"
    known = {name: fields.pop(name) for name in _FIELDS[kind] & fields.keys()}
    try:
        row = kind(where=where, own=fields, **known)
    except ValidationError as error:
        fault = error.errors()[0]
        name = spelled.get(str(fault["loc"][0]), str(fault["loc"][0]))
        if name not in given:
            raise InputError(
                f"{where} has no '{name}', only {list(given)}. Rows here need {_NEEDS[kind]}."
            ) from None
        cure = 'Give text or a list of {"role", "content"}' if name == "prompt" else fault["msg"]
        raise InputError(f"{where}: '{name}' cannot be {given[name]!r:.60}. {cure}.") from None
    if not row.prompt:
        raise InputError(f"{where}: 'prompt' is empty. Fill it in, or remove the row.")
    return row
