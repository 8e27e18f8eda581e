"""`whyrl repair`: the training votes, with the blamed ones dropped, reweighted or asked again."""

from pathlib import Path
from typing import Any

from whyrl.data.comparisons import pair_key
from whyrl.data.marks import VOTE_WEIGHT, spelling, vote_weight
from whyrl.data.reader import no_collection
from whyrl.data.rows import Vote
from whyrl.data.taught import Taught
from whyrl.data.writer import check_out, write_records
from whyrl.errors import InputError
from whyrl.files import read_json, require_new
from whyrl.label.adding import add_items
from whyrl.runs.manifest import Manifest
from whyrl.settings.data import ReadSettings
from whyrl.settings.label import AddSettings
from whyrl.settings.tracing import RepairSettings

BLAMED = "blamed.json"


@no_collection()
def repair_votes(settings: RepairSettings) -> dict[str, Any]:
    folder, out = (Path(each).expanduser() for each in (settings.trace, settings.out))
    manifest = Manifest.find(folder)
    if not (manifest and manifest.command == "trace" and (folder / BLAMED).is_file()):
        raise InputError(
            f"{folder} is not the trace of a reward run. Give the --out of whyrl trace."
        )
    require_new(out)
    check_out(out, ReadSettings(data=manifest.inputs.get("votes", [])))
    votes = Taught.load(folder).votes
    if unknown := set(settings.annotator) - {vote.annotator for vote in votes}:
        raise InputError(f"No vote is by {min(unknown)!r}. Check --annotator.")
    blamed = set(read_json(folder / BLAMED))
    blamed |= {place for place, vote in enumerate(votes) if vote.annotator in settings.annotator}
    result: dict[str, Any] = {"action": settings.action, "blamed": len(blamed)}
    if not blamed:
        raise InputError("The trace blames no vote. Its report says what to do instead.")
    if settings.project:
        pairs = {pair_key(votes[place]): _unvoted(votes[place]) for place in sorted(blamed)}
        again = AddSettings(
            project=settings.project, data=[*pairs.values()], batch=out.stem, first=True, panel=1
        )
        result["queues"] = add_items(again)["queues"]
    rows = [
        _reweighted(vote, settings.weight) if place in blamed else vote.plain()
        for place, vote in enumerate(votes)
        if place not in blamed or settings.action == "reweight"
    ]
    write_records(out, rows)
    return result | {"votes": len(rows), "out": str(out)}


def blamed_votes(trace: Path) -> list[Vote]:
    if not (places := read_json(trace / BLAMED, if_missing=[])):
        return []
    votes = Taught.load(trace).votes
    return [votes[place] for place in places]


def _reweighted(vote: Vote, factor: float) -> dict[str, Any]:
    row = {n: value for n, value in vote.plain().items() if spelling(n) != spelling(VOTE_WEIGHT)}
    return row | {VOTE_WEIGHT: vote_weight(vote) * factor}


def _unvoted(vote: Vote) -> dict[str, Any]:
    return {name: value for name, value in vote.plain().items() if name != "reason"}
