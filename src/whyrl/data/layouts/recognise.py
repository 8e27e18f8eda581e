"""From a record's column names, and then its values, to its layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from whyrl.data.columns import Columns
from whyrl.data.faults import BadRecord
from whyrl.data.layouts.general import OTHERS, VOTES
from whyrl.data.layouts.layout import ON_ANY_ROW, Fields, Layout
from whyrl.data.layouts.published import PUBLISHED
from whyrl.data.layouts.rankings import RANKINGS
from whyrl.data.rows import Rating
from whyrl.data.values import tidy

LAYOUTS = (*VOTES, *PUBLISHED, *RANKINGS, *OTHERS)
"""The first that fits is taken."""

_DIALECTS = {"instruction": "Alpaca", "conversations": "ShareGPT"}


@dataclass(frozen=True, eq=False)
class Match:
    """A layout, laid over some columns."""

    layout: Layout
    columns: dict[str, str]
    """The column that holds each field."""
    axes: dict[str, str]
    """The column that holds each rating."""
    own: dict[str, str]
    """The column behind each of the user's own names."""
    doubt: str | None

    def fields(self, record: Mapping[str, Any]) -> Fields:
        fields = {field: record[column] for field, column in self.columns.items()}
        if self.axes:
            fields["ratings"] = {axis: record[column] for axis, column in self.axes.items()}
        return fields

    @property
    def name(self) -> str:
        prompt = self.columns.get("messages") or self.columns.get("prompt", "")
        return ", ".join(filter(None, (_DIALECTS.get(tidy(prompt)), self.layout.name)))


class Recogniser:
    def __init__(self, mapping: dict[str, str]) -> None:
        self.mapping = mapping
        self.unused = {field: column for field, column in mapping.items() if column}
        """What --column names, and no record has had."""
        self._matches = lru_cache(maxsize=1024)(self._find)

    def __call__(self, record: Mapping[str, Any]) -> tuple[Match, Fields, Fields] | None:
        """The layout, its fields, and the user's own columns."""
        for match in self._matches(tuple(record)):
            if match.layout.fits(fields := match.fields(record)):
                own = {name: record[column] for name, column in match.own.items()}
                told = self.mapping.get("prompt") == ""
                if doubt := match.doubt or (not told and match.layout.doubt(fields, own)):
                    raise BadRecord(doubt)
                return match, fields, own
        return None

    def known(self, header: Sequence[str]) -> int:
        """How many of these names some layout would read: 0 if it is not a header."""
        return max((len(m.columns) + len(m.axes) for m in self._matches(tuple(header))), default=0)

    def _find(self, names: tuple[str, ...]) -> list[Match]:
        if not all(isinstance(name, str) for name in names):
            raise BadRecord(f"has a column whose name is not text: {list(names)!r:.200}.")
        columns = Columns(names, self.mapping)
        for field in columns.mapped:
            self.unused.pop(field, None)
        wanted = (x for x in LAYOUTS if x.kind is not Rating or self.mapping.get("ratings") != "")
        matches = filter(None, (_match(layout, columns) for layout in wanted))
        return sorted(matches, key=lambda m: -len(columns.mapped.keys() & m.columns.keys()))


def _match(layout: Layout, columns: Columns) -> Match | None:
    in_columns = "ratings" in layout.needs and not columns.holding("ratings")
    axes = {axis: name for name, axis in columns.axes().items()} if in_columns else {}
    claimed: dict[str, str] = {}
    doubt = None
    for field in (*layout.needs, *ON_ANY_ROW, *layout.takes):
        found = [name for name in columns.holding(field) if name not in claimed.values()]
        if found:
            claimed[field] = found[0]
        elif field in layout.needs and not (field == "ratings" and axes):
            return None
        if len(found) > 1 and (field in layout.needs or tidy(found[0]) == tidy(found[1])):
            doubt = (
                f"has several columns that could be '{field}': {found}. "
                f"Keep one, or name it with --column {field}=NAME."
            )
    read = {*claimed.values(), *axes.values()}
    return Match(layout, claimed, axes, _own(n for n in columns.names if n not in read), doubt)


def _own(columns: Iterable[str]) -> dict[str, str]:
    """Names lose their stray spaces, unless two would then be the same."""
    own: dict[str, str] = {}
    for column in columns:
        own[column if column.strip() in own else column.strip()] = column
    return own
