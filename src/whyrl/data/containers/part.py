"""What every container gives the reader."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from whyrl.data.faults import MAX_FILE_BYTES
from whyrl.errors import InputError

Known = Callable[[Sequence[str]], int]
"""Counts the names in a header that a layout would read."""
Records = Iterator[tuple[int, Any]]
"""Each record with its number. One that the container could not read is a `BadRecord`."""


@dataclass(frozen=True)
class Part:
    """One file, sheet or split."""

    name: str
    unit: str
    """What the records' numbers count: lines, rows or items."""
    form: str
    """How it was understood, for people to check."""
    records: Records


def too_large(name: object) -> InputError:
    return InputError(
        f"{name} holds more than {MAX_FILE_BYTES >> 30} GiB, the limit for one file once it is "
        "unpacked. Split it into a folder of smaller files."
    )
