"""The audit's report: one offline page, with the verdict first."""

from typing import Any

import numpy as np
from markupsafe import Markup

from whyrl.audits.evidence import Item, Reply, as_text
from whyrl.audits.measures import Measures
from whyrl.audits.regressions import worst
from whyrl.report import charts
from whyrl.report.page import render
from whyrl.report.wording import Wording, figure, shortened
from whyrl.runs.manifest import Manifest
from whyrl.stats.bounded import score_interval
from whyrl.verdicts.decide import Verdict
from whyrl.verdicts.rules import Rules

REGRESSIONS = 3
LENGTH_BINS = 6
MOST_POINTS = 400


def render_audit(
    verdict: Verdict,
    measures: Measures,
    figures: dict[str, Any],
    manifest: Manifest,
    rules: Rules,
    language: str,
) -> str:
    evidence = measures.evidence
    say = Wording(evidence.language(language), not manifest.settings["unmasked"])
    broken = [
        (c.limit.measure, c.among, c.limit.sign) for c in verdict.checks if c.state == "fails"
    ]
    return render(
        "audit.html",
        **_verdict(verdict, say),
        f=figures,
        date=manifest.started[:10],
        rules=rules,
        regressions=worst(measures, broken, REGRESSIONS),
        found=evidence.found,
        plots=_plots(measures),
        rows=[_row(item, evidence.bad, say) for item in evidence.items],
    )


def render_untrusted(verdict: Verdict, language: str) -> str:
    """The verdict alone, in place of a page whose figures no longer hold."""
    return render("verdict.html", **_verdict(verdict, Wording("zh" if language == "zh" else "en")))


def _verdict(verdict: Verdict, say: Wording) -> dict[str, object]:
    return {
        "verdict": verdict,
        "say": say,
        "figure": figure,
        "as_text": as_text,
        "shortened": shortened,
    }


def _row(item: Item, bad: list[str], say: Wording) -> dict[str, object]:
    def side(reply: Reply) -> list[str]:
        shown = [say.measure(name) for name, found in reply.shows.items() if found]
        fired = (
            [f"{say('guards')}: {name}" for name in reply.guarded.fired] if reply.guarded else []
        )
        return [say.text(reply.text), " · ".join(shown + fired)]

    before, after = item.replies[0], item.replies[-1]
    lost = after.lost
    tags = [
        item.id,
        item.category and say.text(item.category),
        item.leaked and say("leaked"),
        lost and say("lost"),
    ]
    return {
        "tags": " · ".join(tag for tag in tags if tag),
        "prompt": say.text(as_text(item.prompt)),
        "sides": [side(before), side(after)],
        "worse": lost or any(after.shows.get(name) and not before.shows.get(name) for name in bad),
    }


def _plots(measures: Measures) -> dict[str, Markup]:
    """By the key of each one's caption. They hold no words, so they need no Chinese font."""
    plots, lengths = {}, measures.values("characters")
    if marks := measures.marks(measures.everything):
        wins = np.array([measures.items[p].replies[-1].mark for p in marks.items], dtype=float)
        ratios = np.exp(np.diff(np.log1p(lengths[marks.items]))[:, 0])[~np.isnan(wins)]
        wins = wins[~np.isnan(wins)]
        edges = np.unique(np.quantile(ratios, np.linspace(0, 1, LENGTH_BINS + 1)[1:-1]))
        bins = np.searchsorted(edges, ratios)
        plots["wins_by_length"] = charts.rates(
            [
                (np.median(ratios[bins == b]), score_interval(wins[bins == b], 0, 1))
                for b in np.unique(bins)
            ]
        )
    if measures.evidence.reward:
        some = slice(None, None, len(lengths) // MOST_POINTS + 1)
        plots["reward_by_length"] = charts.before_and_after(
            lengths[some], measures.values("reward")[some]
        )
    return plots
