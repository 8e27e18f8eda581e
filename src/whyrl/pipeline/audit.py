"""`whyrl audit`: gather the evidence, measure it, store it, and give the first verdict on it."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from whyrl.audits.cases import read_cases
from whyrl.audits.evidence import Evidence
from whyrl.audits.folder import AuditFolder, fingerprints, mark_unfinished
from whyrl.audits.gather import Audit
from whyrl.audits.measures import Measures
from whyrl.audits.sheet import to_vote_on, write_blind_sheet
from whyrl.audits.summary import summarise
from whyrl.data.reader import no_collection
from whyrl.data.writer import write_records
from whyrl.files import read_json, short_hash, write_json
from whyrl.pipeline.gate import give_verdict
from whyrl.runs import manifest
from whyrl.runs.folder import claimed
from whyrl.runs.manifest import Manifest
from whyrl.settings.audit import AuditSettings
from whyrl.verdicts.rules import read_rules

SHEETS = "sheets.json"


@no_collection()
def run_audit(settings: AuditSettings) -> dict[str, Any]:
    out = Path(settings.out).expanduser()
    mark_unfinished(out)
    rules = read_rules(settings.rules)
    case_files = [source for source in (settings.cases, rules.cases) if source is not None]
    cases = {ascii(case): case for source in case_files for case in read_cases(source)}
    audit = Audit(settings, list(cases.values()))
    described = _describe(settings, audit)
    with claimed(out, "audit") as old:
        if not old:
            write_json(out / manifest.FILE, vars(described))
        evidence = audit.gather()
        measures = Measures(evidence)
        figures = summarise(measures)
        sampled = {
            f"{name}.jsonl": side.rows
            for name, side in (("before", audit.sides[0]), ("after", audit.sides[-1]))
            if side.speaker
        }
        for name, rows in sampled.items():
            write_records(out / name, (row.plain() for row in rows))
        sheet = _sheet(out, evidence, settings)
        # Replies are kept from the folder's first audit, so the evidence is as old as that.
        folder = AuditFolder(out, replace(described, started=(old or described).started))
        folder.store(evidence, figures, sampled)
        verdict = give_verdict(folder, measures, figures, rules, settings.language)
    return verdict | {"sheet": sheet and str(sheet)} | figures


def _describe(settings: AuditSettings, audit: Audit) -> Manifest:
    functions = audit.guards.functions.values() if audit.guards else ()
    sources = [*settings.sides(), *settings.votes, *settings.ratings, *functions]
    sources += [settings.data, settings.near, settings.far, settings.judge, settings.cases]
    sources += [settings.behaviours, settings.guards, *audit.detect.sources()]
    rules = settings.rules and Path(settings.rules).expanduser().absolute()
    return Manifest.describe(
        "audit", settings.model_copy(update={"rules": rules}), fingerprints(sources)
    )


def _sheet(out: Path, evidence: Evidence, settings: AuditSettings) -> Path | None:
    """A sheet may be half filled in, so none is written over. New pairs have a new one."""
    pairs = to_vote_on(evidence.tests, not settings.unmasked, settings.sheet_rows, settings.seed)
    if not pairs:
        return None
    written: dict[str, str] = read_json(out / SHEETS, if_missing={})
    ids = sorted(item.id for item in evidence.tests)
    key = short_hash(ids, settings.unmasked, settings.axis, settings.sheet_rows)
    if key not in written:
        names = (f"sheet-{n}.xlsx" if n > 1 else "sheet.xlsx" for n in count(1))
        written[key] = next(
            n for n in names if n not in written.values() and not (out / n).exists()
        )
        write_json(out / SHEETS, written)
    if not (path := out / written[key]).exists():
        write_blind_sheet(path, pairs, settings.axis, evidence.language(settings.language))
    return path
