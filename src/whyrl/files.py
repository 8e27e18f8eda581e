"""Files and folders that appear whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from safetensors import SafetensorError

from whyrl.errors import InputError, WhyrlError, first_line


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into one line."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise WhyrlError(
            f"Cannot write {path}: {cause}. Free the disk or allow writing, then run this again."
        ) from error


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at. It becomes `path` once it is safely on disk."""
    # A folder of its own also catches the temporary files of the library that writes.
    scratch = path.with_name(f".{path.name}.partial")
    draft = scratch / path.name
    with writing(path):
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            scratch.mkdir(parents=True)
            yield draft
            for file in filter(Path.is_file, scratch.rglob("*")):
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            if draft.is_dir() and path.is_dir():
                path.rename(scratch / ".replaced")
            draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def remove_drafts(folder: Path) -> None:
    """Remove what a killed process was in the middle of writing."""
    for scratch in folder.glob(".*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)


def require_writable(path: Path) -> None:
    """Fail now, and not after the long work whose result goes to `path`."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()


def require_new(path: Path) -> None:
    """For a file that people go on to edit."""
    if path.exists():
        raise InputError(
            f"{path} exists, and may hold your edits. Remove it, or give another --out."
        )
    require_writable(path)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def read_json(path: Path, if_missing: object = None) -> Any:
    """Without `if_missing`, the file must exist."""
    if if_missing is not None and not path.exists():
        return if_missing
    return json.loads(path.read_bytes())


def as_lines(records: Iterable[Mapping[str, object]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The records of a JSON Lines log, less a last line that a crash left unfinished."""
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def digest(paths: Iterable[Path]) -> str:
    """Of the files' contents, in this order."""
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def short_hash(*parts: object) -> str:
    """It starts with a letter, and has no "e", so that no spreadsheet takes it for a number."""
    return "p" + hashlib.sha256(ascii(parts).encode()).hexdigest()[:12].replace("e", "x")
