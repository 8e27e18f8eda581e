"""What to tell the user when a record lacks a field: which of its columns might be that field."""

from collections.abc import Mapping
from difflib import get_close_matches
from shlex import quote
from typing import Any

from whyrl.data.choices import is_choice
from whyrl.data.columns import Columns
from whyrl.data.layouts.layout import ON_ANY_ROW, ON_VOTES
from whyrl.data.rows import Row, Vote
from whyrl.data.values import tidy

_PAIR = ("prompt", "chosen", "rejected")


def looks_like_votes(record: Mapping[str, Any], mapping: dict[str, str]) -> bool:
    """Whether a record that is not a vote seems meant as one, under names that we do not know."""
    columns = Columns(map(str, record), mapping)
    found = {field for field in (*Vote.needs, *_PAIR) if columns.holding(field)}
    if {"a", "b"} <= found or found & {"chosen", "rejected"}:
        return True
    marks = [name for name in columns.holding("choice") if tidy(name) not in ("label", "result")]
    unknown = "prompt" not in found and any(map(is_choice, record.values()))
    return len(record) >= len(Vote.needs) and bool(marks or unknown)


def explain_missing(record: Mapping[str, Any], kind: type[Row], mapping: dict[str, str]) -> str:
    columns = Columns(record, mapping)
    is_pair = kind is Vote and any(map(columns.holding, _PAIR[1:])) and not columns.holding("a")
    needs = _PAIR if is_pair else kind.needs
    missing = [field for field in needs if not columns.holding(field)] or [needs[-1]]
    known = (*(field for field in needs if field not in missing), *ON_ANY_ROW, *ON_VOTES)
    taken = {name for field in known for name in columns.holding(field)}
    guesses = _guess(missing, {name: record[name] for name in record if name not in taken})
    flags = " ".join(f"--column {quote(f'{field}={name}')}" for field, name in guesses.items())
    other = " (or prompt, chosen and rejected)" if needs == Vote.needs else ""
    return (
        f"has no {' or '.join(map(repr, missing))}, only {list(record)!r:.400}. "
        f"{kind.kind.capitalize()} need {', '.join(needs)}{other}."
        + (f" If they have other names, give those, as in {flags}" if flags else "")
        + ("; or if the file has no header, add a first line: prompt" if len(record) == 1 else "")
    )


def _guess(missing: list[str], free: dict[str, Any]) -> dict[str, str]:
    """By a similar name; else a choice is the likeliest word, and texts are the longest values."""
    guesses: dict[str, str] = {}
    lists = [name for name, value in free.items() if isinstance(value, list) and len(value) > 1]
    if {"a", "b", "choice"} <= {*missing} and lists and isinstance(free[lists[0]][0], str):
        return {"ranking": lists[0]}
    for field in missing:
        names = {tidy(name): name for name in free if name not in guesses.values()}
        if near := get_close_matches(field, names, n=1, cutoff=0.7):
            guesses[field] = names[near[0]]
    rest = [name for name in free if name not in guesses.values()]
    texts = [field for field in missing if field not in guesses and field != "choice"]
    if "choice" in missing and "choice" not in guesses and len(rest) > len(texts):
        guesses["choice"] = min(rest, key=lambda n: (not is_choice(free[n]), len(str(free[n]))))
        rest.remove(guesses["choice"])
    longest = sorted(rest, key=lambda name: -len(str(free[name])))[: len(texts)]
    if len(longest) == len(texts):
        guesses |= zip(texts, (name for name in rest if name in longest), strict=True)
    return {field: guesses[field] for field in missing if field in guesses}
