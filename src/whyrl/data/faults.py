"""What can be wrong with one record. The reader adds the file and the line."""

from typing import Final

MAX_ROW_CHARACTERS: Final = 4_000_000
MAX_FILE_BYTES: Final = 2 << 30
MAX_NESTING: Final = 64


class Incomplete(Exception):
    """A record with nothing to use, such as a pair with no vote yet: left out, and counted.

    The message completes "rows ...", as in "with no choice".
    """


class BadRecord(Exception):
    """The record cannot be understood without a guess. The message completes "line 5 ..."."""


class BadValue(BadRecord):
    def __init__(self, field: str, value: object, cure: str) -> None:
        self.field, self.value, self.cure = field, value, cure

    def __str__(self) -> str:
        return f"has {self.value!r:.60} in '{self.field}'. {self.cure}."
