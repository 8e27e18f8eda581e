"""What a run was started with, and whether another command may continue it."""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from whyrl.errors import InputError
from whyrl.files import read_json
from whyrl.settings.base import Settings, as_list, flag
from whyrl.settings.data import ReadSettings

FORMAT = 1
FILE = "manifest.json"
PACKAGES = ("whyrl", "torch", "transformers", "tokenizers", "peft")
REWARD_CODE, EVIDENCE_CODE = "reward_code", "evidence_code"
_CODE = {REWARD_CODE, EVIDENCE_CODE}
"""The inputs that may change in mid-run, so that a failing function can be mended."""

HOW_IT_RUNS = {
    "device",
    "precision",
    "token_budget",
    "gradient_checkpointing",
    "shard",
    "dry_run",
    "checkpoint_every",
    "keep_checkpoints",
    "workers",
    "force",
}
"""Settings that do not change what is learnt."""
_INPUTS = {
    "model",
    "reward",
    "env",
    "ratings",
    "dimensions",
    "reference",
    "evidence",
    "evidence_data",
}
"""They are compared by their contents, and not by their paths."""
MAY_CHANGE = {"out", "steps", "quick", *HOW_IT_RUNS, *_INPUTS, *ReadSettings.model_fields}


@dataclass(frozen=True)
class Manifest:
    format: int
    command: str
    settings: dict[str, Any]
    inputs: dict[str, str]
    """The fingerprint of the data, the model and each reward, by setting."""
    versions: dict[str, str]
    started: str

    @classmethod
    def describe(cls, command: str, settings: Settings, inputs: Mapping[str, str]) -> "Manifest":
        values = {name: _without_rows(value) for name, value in settings}
        return cls(
            FORMAT,
            command,
            to_jsonable_python(values, fallback=lambda f: getattr(f, "__name__", type(f).__name__)),
            dict(inputs),
            {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
            datetime.now(UTC).isoformat(timespec="seconds"),
        )

    @classmethod
    def find(cls, folder: Path) -> "Manifest | None":
        """The folder's manifest, or None if it is not a run folder."""
        if not (folder / FILE).is_file():
            return None
        try:
            stored = read_json(folder / FILE)
            if stored["format"] > FORMAT:
                raise InputError(f"{folder} was written by a newer whyrl. Upgrade whyrl.")
            return cls(**stored)
        except (ValueError, TypeError, KeyError):
            return None

    def changes(self, new: "Manifest", finished: bool) -> list[str]:
        """What differs in a way that would make the two halves of a run disagree."""
        if new.command != self.command:
            return [f"it is a {self.command} run"]
        differ = [n for n in new.inputs | self.inputs if self.inputs.get(n) != new.inputs.get(n)]
        changed = [f"the contents of {flag(name)} changed" for name in differ if name not in _CODE]
        if finished and _CODE & set(differ):
            changed.append("a reward function changed")
        return changed + [
            f"{flag(name)} was {old} and is now {new.settings.get(name)}"
            for name, old in self.settings.items()
            if name not in MAY_CHANGE and new.settings.get(name) != old
        ]


def named_by(run: Path, setting: str) -> list[str]:
    """What a run's setting names. A path may have moved with it, or be from another folder."""
    manifest = Manifest.find(run)
    given = manifest.settings if manifest else {}

    def now_at(named: str) -> str:
        with suppress(ValueError, OSError):  # It is on another drive, or is no path.
            moved = Path(os.path.normpath(run.absolute() / os.path.relpath(named, given["out"])))
            if Path(str(moved).partition(".py:")[0] + ".py" * (".py:" in named)).exists():
                return str(moved)
        return named

    return [now_at(each) for each in as_list(given.get(setting) or [])]


def functions_in(manifest: Manifest) -> list[str]:
    """The rewards that were given as Python objects, of which a run holds only the names."""
    own = set(manifest.inputs.get("reward", "").split(" + ")) - {"rouge"}
    return [name for name in as_list(manifest.settings.get("reward") or []) if name in own]


def reward_parts(fingerprint: Mapping[str, str]) -> set[str]:
    """A function is known by its name and by its code, so that changing one does not hide it."""
    whole = (fingerprint.get(key, "") for key in ("reward", REWARD_CODE))
    return {part for each in whole for part in each.split(" + ")} - {"", "<lambda>"}


def _without_rows(value: object) -> object:
    if not isinstance(value, list):
        return value
    if any(isinstance(each, Mapping) for each in value):
        return f"{len(value)} rows given in Python"
    return [_without_rows(each) for each in value]
