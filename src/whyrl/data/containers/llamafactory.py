"""LLaMA-Factory's dataset_info.json, which says where each dataset is and what its columns are."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from whyrl.data.containers.part import Part
from whyrl.errors import InputError, first_line
from whyrl.text import decode

INDEX = "dataset_info.json"

_USUAL_NAMES = {"prompt": "instruction", "query": "input", "response": "output"}
_USUAL_NAMES |= {"messages": "conversations", "kto_tag": "label"}


class Entry(BaseModel):
    model_config = ConfigDict(extra="allow")

    file_name: str | None = None
    hf_hub_url: str | None = None
    subset: str | None = None
    split: str | None = None
    columns: dict[str, str | None] = {}
    tags: dict[str, str | None] = {}

    def applied_to(self, part: Part) -> Part:
        """With LLaMA-Factory's usual names for the columns and the speakers."""
        names = {own: _USUAL_NAMES.get(key, key) for key, own in self.columns.items()}

        def translate(record: Any) -> Any:
            if not isinstance(record, dict):
                return record
            displaced = (record.keys() - names.keys()) & set(names.values())
            renamed = names | {name: f"original_{name}" for name in displaced}
            record = {renamed.get(name, name): value for name, value in record.items()}
            spoken = record.keys() & {"conversations", "chosen", "rejected"}
            return record | {name: self._messages(record[name]) for name in spoken}

        records = ((number, translate(record)) for number, record in part.records)
        return replace(part, form=f"{part.form}, with {INDEX}", records=records)

    def _messages(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._messages(each) for each in value]
        role_key, text_key = (
            self.tags.get("role_tag", "from"),
            self.tags.get("content_tag", "value"),
        )
        if not (isinstance(value, Mapping) and role_key in value):
            return value
        roles = {self.tags.get(f"{role}_tag"): role for role in ("user", "assistant", "system")}
        roles |= {self.tags.get("function_tag"): "function_call"}
        role = str(value[role_key])
        return {"role": roles.get(role, role), "content": value.get(text_key)}


def read_index(path: Path) -> dict[str, Entry]:
    """Nothing, if there is no such file, or if it has that name for another purpose."""
    if not path.is_file():
        return {}
    try:
        index = json.load(decode(path.read_bytes(), path))
        if not isinstance(index, dict) or not any(map(_is_entry, index.values())):
            return {}
        return {name: Entry.model_validate(entry) for name, entry in index.items()}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}. Correct it.") from None


def _is_entry(value: object) -> bool:
    return isinstance(value, dict) and any(k == "file_name" or k.endswith("_url") for k in value)


def choose_entry(path: Path, index: dict[str, Entry], name: str | None) -> Entry:
    name = name or (next(iter(index)) if len(index) == 1 else None)
    if name not in index:
        names = ", ".join(list(index)[:20]) + (", ..." if len(index) > 20 else "")
        raise InputError(
            f"{path} is LLaMA-Factory's list of {len(index):,} datasets: {names}. "
            "Choose one with --subset."
        )
    if not (index[name].file_name or index[name].hf_hub_url):
        raise InputError(f"{path} gives {name} no file_name or hf_hub_url. Add one.")
    return index[name]


def entry_for(file: Path) -> Entry | None:
    """What the index beside a file says of it."""
    entries = read_index(file.with_name(INDEX)).values()
    return next((entry for entry in entries if entry.file_name == file.name), None)
