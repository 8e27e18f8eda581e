"""Doing a stage once for each state of its inputs. What an older state made is moved, not lost."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from whyrl.audits.folder import fingerprints
from whyrl.console import notice
from whyrl.errors import InputError
from whyrl.files import read_json, short_hash, write_json, writing
from whyrl.runs.manifest import HOW_IT_RUNS

RECORD, EARLIER = "stages.json", "earlier"


class Stages:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.states: dict[str, Any] = read_json(folder / RECORD, if_missing={})
        self.log: dict[str, str] = {}

    def __call__(self, name: str, inputs: Mapping[str, Any], do: Callable[[Path], object]) -> Path:
        """`do` makes the file or folder `name`, and goes on from where it was interrupted."""
        out, key, state = self.folder / name, _key(inputs), self.states.get(name, {})
        if state == {"key": key, "done": True} and out.exists():
            self.log[name] = "unchanged"
            return out
        if out.exists() and not state:
            raise InputError(f"{out} was not made by this project. Move it, or set another out.")
        if out.exists() and state["key"] != key:
            self._set_aside(out)
        notice(f"Stage {name}")
        self._record(name, key, done=False)
        self.log[name] = "waiting"
        do(out)
        self._record(name, key, done=True)
        self.log[name] = "done"
        return out

    def changed(self, name: str, inputs: Mapping[str, Any]) -> bool:
        """For work that is done anew in the same folder. Call `finished` after it."""
        return bool(self.states.get(name) != {"key": _key(inputs), "done": True})

    def finished(self, name: str, inputs: Mapping[str, Any]) -> None:
        self._record(name, _key(inputs), done=True)
        self.log[name] = "done"

    def _record(self, name: str, key: str, done: bool) -> None:
        self.states[name] = {"key": key, "done": done}
        write_json(self.folder / RECORD, self.states)

    def _set_aside(self, out: Path) -> None:
        name = "-".join(out.relative_to(self.folder).parts)
        place = next(
            p for n in count(1) if not (p := self.folder / EARLIER / f"{n}-{name}").exists()
        )
        notice(f"The inputs of {name} have changed. What they made is now {place}.")
        with writing(place):
            place.parent.mkdir(exist_ok=True)
            out.rename(place)


def _key(inputs: Mapping[str, Any]) -> str:
    """Files and models count by their contents, so that a project can move."""

    def contents(value: Any) -> Iterator[object]:
        for each in value if isinstance(value, list) else [value]:
            is_file = isinstance(each, str | Path) and Path(each).is_absolute()
            found = [*fingerprints([each]).values()] if is_file else []
            yield (
                (found, str(each).rpartition(".py:")[2] * (".py:" in str(each))) if found else each
            )

    names = sorted(inputs.keys() - HOW_IT_RUNS)
    return short_hash([(name, *contents(inputs[name])) for name in names])
