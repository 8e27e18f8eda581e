"""What a layout is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from whyrl.data.rows import Row

Fields = dict[str, Any]
"""A record's values, under our names for its columns."""

CONTEXT = ("input", "system", "history", "images")
ON_ANY_ROW = ("id", "category")
ON_RATINGS = ("annotator", "reason")
ON_VOTES = (*ON_RATINGS, "dimensions", "strength", "a_acceptable", "b_acceptable")
ON_VOTES_BY_SIDE = (*ON_VOTES, "model_a", "model_b")


@dataclass(frozen=True)
class Layout:
    name: str
    kind: type[Row]
    needs: tuple[str, ...]
    takes: tuple[str, ...]
    """The fields that it reads where they are present, besides ON_ANY_ROW."""
    read: Callable[[Fields], Iterable[Fields]]
    """Gives the fields of each row, with the prompt made. Those that a row lacks become columns."""
    fits: Callable[[Fields], bool] = lambda _: True
    """Tells apart layouts whose columns have the same names."""
    doubt: Callable[[Fields, Fields], str | None] = lambda _fields, _own: None
    """Why, given the user's other columns too, reading it this way would be a guess."""
