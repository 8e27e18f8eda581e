"""The count of rows that were left out or cut, by cause."""

from collections import defaultdict
from collections.abc import Iterable, Sized

from whyrl.console import notice
from whyrl.data.rows import Row
from whyrl.errors import InputError


class Tally:
    def __init__(self) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self.cut: list[str] = []

    def leave_out(self, cause: str, rows: Iterable[Row]) -> None:
        self.left_out[cause] += [row.where for row in rows]

    def announce(self, kept: Sized) -> None:
        """Say what happened to the rows, and stop if none is left."""
        causes = [f"{len(rows):,} {why} (first: {rows[0]})" for why, rows in self.left_out.items()]
        if not kept:
            raise InputError(f"No row is left: {'; '.join(causes)}. Change the data or the limits.")
        for cause in causes:
            notice(f"Rows left out: {cause}")
        if self.cut:
            notice(f"Rows cut to fit --max-length: {len(self.cut):,} (first: {self.cut[0]})")

    def summary(self) -> dict[str, object]:
        counts = {cause: len(rows) for cause, rows in self.left_out.items()}
        return {"left_out": counts, "cut": len(self.cut)}

    def records(self) -> list[dict[str, str]]:
        causes = {**self.left_out, "kept, with its response cut": self.cut}
        return [{"where": row, "cause": cause} for cause, rows in causes.items() for row in rows]
