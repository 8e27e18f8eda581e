"""`whyrl check`: can this reward be trusted?"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from whyrl.data.comparisons import Comparison, compare
from whyrl.data.dimensions import Dimensions
from whyrl.data.marks import is_expert
from whyrl.data.reader import fingerprint, read
from whyrl.data.rows import Prompt, Vote
from whyrl.errors import InputError
from whyrl.inference.score import Scoring
from whyrl.rewards import standing
from whyrl.rewards.accuracy import failed_check
from whyrl.rewards.classifier import ClassifierTerm
from whyrl.rewards.failures import as_trained, known_failure, record_failure
from whyrl.rewards.findings import findings
from whyrl.rewards.mix import Score
from whyrl.rewards.precedents import Precedents, prompt_hash
from whyrl.rewards.sensitivity import built_in_edits, own_edits, sensitivity
from whyrl.rewards.sources import reward_runs
from whyrl.rewards.standing import Record, Scored
from whyrl.settings.data import ReadSettings, Source
from whyrl.settings.inference import CheckSettings


def check_reward(settings: CheckSettings) -> dict[str, Any]:
    votes = read(settings, Vote)
    others = {
        name: read(ReadSettings(data=source, bad_rows=settings.bad_rows), Vote)
        for name, source in _other_files(settings).items()
    }
    if not any(comparison.winner for comparison in compare(votes)):
        raise InputError("No comparison has a majority for one side. Give votes that choose one.")
    if unknown := set(settings.expert) - {vote.annotator for vote in votes}:
        raise InputError(f"No vote is by {min(unknown)!r}. Check --expert.")
    scoring = Scoring.of(settings, [*votes, *(vote for own in others.values() for vote in own)])
    own = (Dimensions.of_run(each.run.folder) for each in reward_runs(scoring.reward))
    if dimensions := Dimensions.read(settings.dimensions) or next(filter(None, own), None):
        votes = dimensions.found_in(votes)
    scored = _scored(scoring, comparisons := compare(votes))
    if not scored:
        raise InputError(
            "None of the judge's replies can be read. Try a larger model as the judge."
        )

    unseen = _unseen(scoring, scored)
    domains = {"unseen prompts": unseen or []} if 0 < len(unseen or ()) < len(scored) else {}
    domains |= {n: _scored(scoring, compare(own)) for n, own in others.items() if n != "edits"}
    result = standing.accuracy(scored) | standing.intervals(scored)
    result |= {
        "votes": len(votes),
        "votes_without_majority": sum(len(c.votes) for c in comparisons if not c.winner),
        "unreadable": len(comparisons) - len(scored),
        "trained_on": None if unseen is None else len(scored) - len(unseen),
    }
    result |= standing.beside_people(scored, partial(is_expert, named=settings.expert))
    result |= standing.reasons(scored, scoring.reward.terms)
    scale = _logits_a_point(scoring)
    result |= {
        "calibration": standing.calibration(scored, scale) if scale else None,
        "categories": [{"category": n} | own for n, own in standing.by_category(scored).items()],
        "transfer": [{"votes": name} | standing.accuracy(own) for name, own in domains.items()],
        "edits": _edits(scoring, scored, others.get("edits", []), settings),
    }
    if failure := failed_check(standing.accuracy(unseen) if unseen else result):
        source = f"They are from {votes[0].where}."
        record_failure(scoring.reward, fingerprint(votes), f"{failure} {source}")
    result = {"failed_check": failure or known_failure(scoring.reward)} | result
    return {"findings": list(findings(result)) or ["Nothing here speaks against it."]} | result


def _other_files(settings: CheckSettings) -> dict[str, Source]:
    given = {"near": settings.near, "far": settings.far, "edits": settings.edits}
    return {name: source for name, source in given.items() if source is not None}


def _scored(scoring: Scoring, comparisons: Sequence[Comparison]) -> list[Scored]:
    scores = scoring([(c.first, side) for c in comparisons for side in (c.first.a, c.first.b)])
    every = map(Scored, comparisons, scores[::2], scores[1::2])
    return [each for each in every if not (each.a.unreadable or each.b.unreadable)]


def _unseen(scoring: Scoring, scored: Sequence[Scored]) -> list[Scored] | None:
    """None if a reward's model has been parted from its run folder, which knows its prompts."""
    seen: set[str] = set()
    for run in reward_runs(scoring.reward):
        if not (precedents := Precedents.find(run.run.folder)):
            return None
        seen.update(precedents.prompts)
    return [each for each in scored if prompt_hash(each.comparison.first.prompt) not in seen]


def _logits_a_point(scoring: Scoring) -> float | None:
    """Only a reward that was trained on votes says how likely a win is."""
    if run := as_trained(scoring.reward):
        return float(run.head.logits_a_point)
    (scorer, weight), *more = scoring.reward.scorers
    return 1 / weight if isinstance(scorer, ClassifierTerm) and weight > 0 and not more else None


def _edits(
    scoring: Scoring, scored: Sequence[Scored], own: Sequence[Vote], settings: CheckSettings
) -> list[Record]:
    usual: dict[tuple[Prompt, str], tuple[Vote, Score]] = {}
    won = set()
    for each in scored:
        vote = each.comparison.first
        usual |= {(vote.prompt, vote.a): (vote, each.a), (vote.prompt, vote.b): (vote, each.b)}
        if each.comparison.winner:
            won.add((vote.prompt, vote.a if each.comparison.winner > 0 else vote.b))
    responses = [(row, text) for (_, text), (row, _) in usual.items()]
    winners = [(row, text) for row, text in responses if (row.prompt, text) in won] or responses
    terms = list(scoring.reward.terms)
    edits = [*built_in_edits(responses, winners, terms, settings.edited, seed=0), *own_edits(own)]
    return sensitivity(edits, [score for _, score in usual.values()], partial(scoring, edited=True))
