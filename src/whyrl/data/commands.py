"""`whyrl data check`, `convert` and `split`."""

from pathlib import Path
from typing import Any

from whyrl.data.containers.llamafactory import INDEX, read_index
from whyrl.data.exports import export, llamafactory_entry
from whyrl.data.reader import Reading, no_collection, survey
from whyrl.data.rows import KINDS, Row
from whyrl.data.splits import split_conversations
from whyrl.data.summary import describe, overlap
from whyrl.data.tally import Tally
from whyrl.data.writer import check_out, write_records
from whyrl.errors import InputError
from whyrl.files import write_json
from whyrl.settings.data import (
    CheckSettings,
    ConvertSettings,
    FileSettings,
    SplitSettings,
)


def _survey(settings: FileSettings, tally: Tally) -> Reading:
    return survey(settings, KINDS.get(settings.kind or ""), tally)


def load_rows(settings: FileSettings) -> list[dict[str, Any]]:
    rows = _survey(settings, tally := Tally()).rows
    tally.announce(rows)
    return [row.plain() for row in rows]


@no_collection()
def check_data(settings: CheckSettings) -> dict[str, Any]:
    reading = _survey(settings, tally := Tally())
    result = {
        "kind": reading.kind.kind,
        "rows": len(reading.rows),
        "skipped": len(tally.left_out),
        "records": reading.records,
        "layout": "; ".join(reading.layouts),
        "files": reading.forms,
        "columns": {field: name for field, name in reading.columns.items() if field != name},
    }
    result |= describe(reading.rows)
    if settings.against:
        result["overlap"] = overlap(reading.rows, _other_rows(settings))
    return result | {"skipped_rows": tally.records()}


def _other_rows(settings: CheckSettings) -> list[Row]:
    """The other file may or may not have the names that --column and --choice give."""
    shared = settings.model_dump(include={"column", "choice", "bad_rows", "kind"})
    other = FileSettings(data=settings.against or "", **shared)
    return survey(other, KINDS.get(other.kind or ""), Tally(), every_mapping=False).rows


@no_collection()
def convert_data(settings: ConvertSettings) -> dict[str, Any]:
    out = Path(settings.out).expanduser()
    check_out(out, settings)
    reading = _survey(settings, tally := Tally())
    records = list(export(reading.rows, settings.layout, tally))
    tally.announce(records)
    index = out.with_name(INDEX)
    entries = {name: e.model_dump(exclude_unset=True) for name, e in read_index(index).items()}
    if (listed := settings.layout in ("alpaca", "sharegpt")) and index.exists() and not entries:
        raise InputError(f"{index} is not LLaMA-Factory's. Give --out another folder.")
    write_records(out, records)
    if listed:
        entry = llamafactory_entry(out.name, settings.layout, reading.kind)
        write_json(index, entries | {Path(out.name.removesuffix(".gz")).stem: entry})
    counts = {"rows": len(records), "skipped": len(tally.left_out)}
    return {"kind": reading.kind.kind} | counts | {"out": str(out)}


@no_collection()
def split_data(settings: SplitSettings) -> dict[str, Any]:
    folder = Path(settings.out).expanduser()
    outs = {side: folder / f"{side}.jsonl" for side in ("train", "test")}
    for out in outs.values():
        check_out(out, settings)
    reading = _survey(settings, tally := Tally())
    tally.announce(reading.rows)
    sides = split_conversations(reading.rows, settings.test, settings.seed, settings.by)
    result: dict[str, Any] = {"kind": reading.kind.kind, "skipped": len(tally.left_out)}
    for (side, out), rows in zip(outs.items(), sides, strict=True):
        write_records(out, (row.plain() for row in rows))
        result[side] = {"rows": len(rows), "out": str(out)}
    return result
