"""The runs and audits in a folder, and how far each has come."""

from pathlib import Path
from typing import Any

from whyrl.files import read_json
from whyrl.runs import manifest
from whyrl.runs.folder import METRICS, Run
from whyrl.runs.manifest import Manifest

REPORT, VERDICT, FINDINGS = "report.html", "verdict.json", "trace.json"
DEEPEST = 3


def find_runs(folder: Path) -> dict[str, Path]:
    """By name, which is the path from `folder`. That may be a run itself."""
    files = (f for depth in range(DEEPEST + 1) for f in folder.glob("*/" * depth + manifest.FILE))
    found = [file.parent for file in files if Manifest.find(file.parent)]
    names = {path: path.relative_to(folder).as_posix() if path != folder else "~" for path in found}
    return {names[path]: path for path in sorted(found)}


def describe(folder: Path) -> dict[str, Any]:
    about, metrics = Manifest.find(folder), folder / METRICS
    assert about
    return {
        "command": about.command,
        "started": about.started,
        "steps": metrics.read_bytes().count(b"\n") if metrics.exists() else None,
        "finished": bool(Run(folder).summary()) or (folder / REPORT).exists(),
        "verdict": read_json(folder / VERDICT, if_missing={}).get("verdict"),
    }
