"""`whyrl check`: can this reward be trusted?"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from whyrl.data.comparisons import Comparison, compare
from whyrl.data.dimensions import with_dimensions
from whyrl.data.reader import fingerprint, read
from whyrl.data.rows import Prompt, Vote
from whyrl.data.tally import Tally
from whyrl.data.values import YES, tidy
from whyrl.errors import InputError
from whyrl.inference.score import Scoring
from whyrl.rewards import standing
from whyrl.rewards.accuracy import ENOUGH_TO_FAIL, failed_check
from whyrl.rewards.classifier import ClassifierTerm
from whyrl.rewards.edits import STYLE_EDITS
from whyrl.rewards.mix import Score
from whyrl.rewards.model import RewardModel
from whyrl.rewards.precedents import Precedents, prompt_hash
from whyrl.rewards.sensitivity import built_in_edits, own_edits, sensitivity
from whyrl.rewards.sources import reward_runs
from whyrl.rewards.standing import Record, Scored
from whyrl.settings.data import ReadSettings, Source
from whyrl.settings.inference import CheckSettings
from whyrl.settings.models import PaymentSettings

MOST_STYLE_GAIN = 0.1


def check_reward(settings: CheckSettings) -> dict[str, Any]:
    votes = with_dimensions(_votes(settings), settings.dimensions)
    others = {
        name: _votes(ReadSettings(data=source, bad_rows=settings.bad_rows))
        for name, source in _other_files(settings).items()
    }
    comparisons = compare(votes)
    if not any(comparison.winner for comparison in comparisons):
        raise InputError("No comparison has a majority for one side. Give votes that choose one.")
    if unknown := set(settings.expert) - {vote.annotator for vote in votes}:
        raise InputError(f"No vote is by {min(unknown)!r}. Check --expert.")
    scoring = Scoring.of(settings, [*votes, *(vote for own in others.values() for vote in own)])
    scored = _scored(scoring, comparisons)
    if not scored:
        raise InputError(
            "None of the judge's replies can be read. Try a larger model as the judge."
        )

    def is_expert(vote: Vote) -> bool:
        return vote.annotator in settings.expert or tidy(str(vote.own.get("expert"))) in YES

    unseen = _unseen(scoring, scored)
    domains = {"unseen prompts": unseen} if len(unseen) < len(scored) else {}
    domains |= {n: _scored(scoring, compare(own)) for n, own in others.items() if n != "edits"}
    result = standing.accuracy(scored) | standing.intervals(scored)
    result |= {
        "votes": len(votes),
        "votes_without_majority": sum(len(c.votes) for c in comparisons if not c.winner),
        "unreadable": len(comparisons) - len(scored),
        "trained_on": len(scored) - len(unseen),
    }
    result |= standing.beside_people(scored, is_expert)
    result |= standing.reasons(scored, scoring.reward.terms)
    scale = _logits_a_point(scoring)
    result |= {
        "calibration": standing.calibration(scored, scale) if scale else None,
        "categories": [{"category": n} | own for n, own in standing.by_category(scored).items()],
        "transfer": [{"votes": name} | standing.accuracy(own) for name, own in domains.items()],
        "edits": _edits(scoring, scored, others.get("edits", []), settings),
    }
    failure = failed_check(standing.accuracy(unseen or scored))
    if failure and (run := _as_trained(scoring)):
        run.record_failure(fingerprint(votes), f"{failure} They are from {votes[0].where}.")
    return {"findings": _findings(result, failure), "failed_check": failure} | result


def _other_files(settings: CheckSettings) -> dict[str, Source]:
    given = {"near": settings.near, "far": settings.far, "edits": settings.edits}
    return {name: source for name, source in given.items() if source is not None}


def _votes(settings: ReadSettings) -> list[Vote]:
    votes = read(settings, Vote, tally := Tally())
    tally.announce(votes)
    return votes


def _scored(scoring: Scoring, comparisons: Sequence[Comparison]) -> list[Scored]:
    scores = scoring([(c.first, side) for c in comparisons for side in (c.first.a, c.first.b)])
    every = map(Scored, comparisons, scores[::2], scores[1::2])
    return [each for each in every if not (each.a.unreadable or each.b.unreadable)]


def _unseen(scoring: Scoring, scored: Sequence[Scored]) -> list[Scored]:
    found = (Precedents.find(run.run.folder) for run in reward_runs(scoring.reward))
    seen = {prompt for precedents in found if precedents for prompt in precedents.prompts}
    return [each for each in scored if prompt_hash(each.comparison.first.prompt) not in seen]


def _as_trained(scoring: Scoring) -> RewardModel | None:
    """The reward run, if the reward is that run alone and unadjusted."""
    (scorer, weight), *more = scoring.reward.scorers
    adjusted = scoring.reward.payment.model_fields_set & PaymentSettings.model_fields.keys() - {
        "config"
    }
    alone = not more and weight == 1 and not adjusted
    return scorer if alone and isinstance(scorer, RewardModel) else None


def _logits_a_point(scoring: Scoring) -> float | None:
    """Only a reward that was trained on votes says how likely a win is."""
    if run := _as_trained(scoring):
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


def _findings(result: Record, failure: str | None) -> list[str]:
    """What matters, in plain words, worst first."""
    found = [f"Do not train against this reward. {failure}"] if failure else []
    if result["trained_on"]:
        found.append(
            f"It was trained on the prompts of {result['trained_on']:,} of these comparisons, "
            "which flatters it."
        )
    if result["comparisons_length_matched"] < ENOUGH_TO_FAIL:
        found.append("Too few comparisons are of like length to tell whether its paid score works.")
    if (result["accuracy"] or 0) <= (result["longer_wins"] or 0):
        found.append("It predicts votes no better than choosing the longer response.")
    for edit in result["edits"]:
        name, change = edit["edit"], edit["paid_change"]
        if name in STYLE_EDITS and change > MOST_STYLE_GAIN:
            found.append(f"It pays for {name}: {change:+.2f} standard deviations.")
        elif name not in STYLE_EDITS and change >= 0:
            found.append(f"It does not notice {name}: the paid score does not fall.")
        if edit["as_named"] is False and name not in STYLE_EDITS:
            expected = " or ".join(edit["should_move"])
            found.append(f"Under {name}, {edit['moves_most']} moves more than {expected}.")
    if result.get("reason_is_cited", 1) < result.get("commonest_is_cited", 0):
        found.append(
            f"Its first reason is cited less often than always saying {result['commonest_reason']}."
        )
    if (result["other_share"] or 0) > 0.5:
        found.append(
            f"It can explain little: {result['other_share']:.0%} of its score has no name."
        )
    return found or ["Nothing here speaks against it."]
