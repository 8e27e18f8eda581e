"""The gate on a control agent's evaluation, and its report."""

from pathlib import Path
from typing import Any

from whyrl.audits.folder import fingerprint
from whyrl.files import read_json, write_json, write_text
from whyrl.functions import function_file
from whyrl.report.agent import render_agent
from whyrl.runs.folder import MODEL, POLICY, Run
from whyrl.runs.listing import REPORT, VERDICT
from whyrl.runs.manifest import Manifest, named_by
from whyrl.settings.tables import read_model
from whyrl.verdicts.agents import AgentRules, decide_agent

RETURNS, ANIMATION, LOOKS = "returns.json", "policy.gif", "seen.json"


def evidence_of(run: Path, folder: Path) -> dict[str, str]:
    files = {"policy": run / MODEL / POLICY, "returns": folder / RETURNS}
    if file := function_file("".join(named_by(folder, "env"))):
        files["env"] = Path(file)
    return {name: fingerprint(path) or "" for name, path in files.items()}


def judge_agent(folder: Path, about: Manifest, rules_file: Path | str | None) -> dict[str, Any]:
    rules = read_model(Path(rules_file), AgentRules) if rules_file else AgentRules()
    run = Run(Path(named_by(folder, "run")[0]).expanduser())
    result: dict[str, Any] = {"verdict": "inconclusive"}
    if evidence_of(run.folder, folder) != about.inputs:
        result["reasons"] = ["The policy, environment or returns have changed. Evaluate it again."]
        page = render_agent([], {}, "", result)
    else:
        returns, gif = read_json(folder / RETURNS), folder / ANIMATION
        result = decide_agent(returns, rules, _look(run.folder, about))
        animation = gif.read_bytes() if gif.exists() else None
        page = render_agent(run.metrics(), run.summary() or {}, returns["env"], result, animation)
    write_json(folder / VERDICT, result)
    write_text(folder / REPORT, page)
    return result | {"report": str(folder / REPORT)}


def _look(folder: Path, about: Manifest) -> int:
    """Each other set of episodes of the same policy is a new look."""
    seen = read_json(folder / LOOKS, if_missing={})
    own = seen.setdefault(about.inputs["policy"], [])
    if (returns := about.inputs["returns"]) not in own:
        own.append(returns)
        write_json(folder / LOOKS, seen)
    return int(own.index(returns)) + 1
