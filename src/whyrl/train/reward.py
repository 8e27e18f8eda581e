"""Training a reward from votes: fit the heads on frozen states, then tune the top layers with them.

A few thousand noisy votes are often too few to tune layers on. So the tuned model is kept only if
it predicts held-out prompts better than the heads alone did.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean

import torch
from torch import Tensor

from whyrl.console import notice
from whyrl.data.dimensions import FEWEST, Dimensions
from whyrl.data.reader import fingerprint, read
from whyrl.data.rows import Rating, Vote
from whyrl.data.splits import hold_out
from whyrl.data.tally import Tally
from whyrl.data.taught import Taught
from whyrl.engine.chat import Chat
from whyrl.engine.device import choose_compute
from whyrl.engine.lengths import LengthLimit
from whyrl.engine.locate import locate
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange
from whyrl.engine.weights import share_trunks, trainable
from whyrl.rewards.accuracy import accuracies, failed_check, other_share, reason_aucs
from whyrl.rewards.head import Head
from whyrl.rewards.model import load_reader
from whyrl.rewards.precedents import Precedents
from whyrl.runs.folder import Summary
from whyrl.settings.data import ReadSettings
from whyrl.settings.training import RewardSettings
from whyrl.stats.estimates import mean_interval
from whyrl.train.evidence import Evidence, Rated
from whyrl.train.forecast import Work, forecast
from whyrl.train.health import reward_signs
from whyrl.train.loop import finish, plan_batches, prepare, save_model, training_run
from whyrl.train.pairs import Pair, make_pairs, reweighted, weigh
from whyrl.train.probe import fit_head, standardise
from whyrl.train.reading import Pooled, Reading, Restyled, read_exchanges, sides
from whyrl.train.tuning import Tuner
from whyrl.train.writing import (
    Remark,
    Remarks,
    discrimination,
    fit_discriminator,
    gather_remarks,
    writing_signs,
)

MOST_RESPONSES_READ = 4096
"""So many are enough to start the heads on before tuning, and to scale them on afterwards."""


def train_reward(settings: RewardSettings) -> Summary:
    as_given = read(settings, Vote, tally := Tally())
    dimensions = Dimensions.read(settings.dimensions)
    votes = dimensions.found_in(as_given) if dimensions else as_given
    model, compute = locate(settings.model), choose_compute(settings)
    chat = Chat(model)
    rated = _rated(settings, chat, tally)
    pairs = make_pairs(votes, chat, settings, tally, end=False)
    pairs = reweighted(pairs, dict(settings.vote_weight), settings.label)
    remarks = gather_remarks(pairs) if settings.write_reasons else None
    train, held = hold_out(pairs, Pair.prompt, settings.validation, settings.seed)
    plan = plan_batches(train, Pair.prompt, settings.batch_size, settings)
    used = list(dict.fromkeys(chain(*plan)))
    first = _first_pairs(used)
    if settings.dry_run:
        apart = 2 * Work.of([sides(first + held)]).tokens
        work = replace(Work.of(map(sides, plan)), predicted=0, read_apart=apart)
        return forecast(settings, model, compute, work)

    rows = [*votes, *(each.row for each in rated)]
    inputs = {"data": fingerprint([*as_given, *(each.row for each in rated)])}
    inputs |= {"dimensions": fingerprint(votes)} if settings.dimensions else {}
    with training_run("reward", settings, rows, model, len(plan), tally, **inputs) as run:
        if finished := run.summary():
            return finished

        def states(network: Network, exchanges: Sequence[Exchange]) -> Pooled:
            return read_exchanges(network, exchanges, settings.prompt_weights)

        network = trainable(load_reader(model, compute), settings.train_layers, settings.lora_rank)
        share_trunks([network])
        team = prepare(network, settings).team
        unseen = {pair.prompt() for pair in held}
        evidence = Evidence.of(used, [each for each in rated if each.exchange.prompt not in unseen])
        restyled = Restyled.of(first, chat, settings.seed)
        extra = [*restyled.copies, *(each.exchange for each in rated)]
        untuned = states(network, sides(first + held) + extra)
        start = Reading.of(first, untuned)
        probe = fit_head(start, evidence, restyled, untuned, settings)

        writing = None
        if remarks:
            terms = start.by_exchange(probe.head)
            writing = remarks, fit_discriminator(probe.head.names, _said(first, remarks), terms)
        tuner = Tuner(network, chat, probe, evidence, writing, settings)
        result, head = tuner.run(run, plan), tuner.head
        del tuner
        pooled = states(network, sides(first + held) + restyled.copies)
        # The layers have moved since the edits were read, and may have learnt to like them.
        head.weight.data[-1] -= restyled.shifts(pooled, head).unearned(head.weight.data.sum(0))
        result |= {"votes": len(votes), "ratings": len(rated), "train": len(used)}
        result |= {"validation": len(held)} | tally.summary() | {"kept": "tuned layers"}

        if held:
            before, after = Reading.of(held, untuned), Reading.of(held, pooled)
            gains = before.losses(probe.head) - after.losses(head)
            result["tuning_gain"] = float(gains.mean())
            if settings.keep == "tuned" or remarks or _clearly_positive(held, gains):
                result |= _validation(after, head)
            else:
                notice(
                    "Tuned layers were not clearly better on held-out prompts: keeping the heads."
                )
                result |= _validation(before, probe.head) | {"kept": "heads alone"}
                del network
                network = replace(load_reader(model, compute), team=team)
                # Nothing is left to choose, so every vote can teach, the held-out ones too.
                pooled = untuned | states(network, [e for e in sides(used) if e not in untuned])
                used, evidence = used + held, Evidence.of(used + held, rated)
                probe = fit_head(Reading.of(used, pooled), evidence, restyled, pooled, settings)
                head = probe.head
        else:
            notice("No prompt is held out, so this reward is unchecked. Try it with whyrl check.")

        reading = Reading.of(first + held, pooled)
        standardise(head, reading)
        team.first(lambda: _precedents(used, reading, head).save(run.folder))
        team.first(lambda: Taught(as_given, _weights(votes, used, settings)).save(run.folder))
        if dimensions:
            team.first(lambda: dimensions.save(run.folder))
        result |= {"head_penalty": probe.penalty} | _explained(reading, head, evidence)
        signs, beside = [], [head.save]
        if remarks:
            terms = reading.by_exchange(head)
            discriminator = fit_discriminator(head.names, _said(first, remarks), terms)
            beside.append(discriminator.save)
            told_apart = discrimination(discriminator, _said(held, remarks), terms)
            result["validation_discrimination"] = told_apart
            signs = writing_signs(network, chat, list(terms), torch.stack([*terms.values()]).sum(1))
        save_model(run, network, chat, *beside)
        return finish(run, result | {"signs": reward_signs(result, settings) + signs})


def _rated(settings: RewardSettings, chat: Chat, tally: Tally) -> list[Rated]:
    if settings.ratings is None:
        return []
    lengths = LengthLimit(chat, settings, tally)
    rows = read(ReadSettings(data=settings.ratings, bad_rows=settings.bad_rows), Rating, tally)
    fitted = (lengths.fit([row], chat.exchanges(row, [row.response], end=False)) for row in rows)
    return [Rated(row, each[0]) for row, each in zip(rows, fitted, strict=True) if each]


def _weights(votes: Sequence[Vote], pairs: Sequence[Pair], settings: RewardSettings) -> list[float]:
    """Each comparison counts once, so its votes share that."""
    groups, by_dimension = (pair.comparison.votes for pair in pairs), dict(settings.vote_weight)
    found = {id(vote): weigh(vote, by_dimension) / len(own) for own in groups for vote in own}
    return [found.get(id(vote), 0) for vote in votes]


def _first_pairs(pairs: list[Pair]) -> list[Pair]:
    responses: set[Exchange] = set()
    for count, pair in enumerate(pairs):
        responses |= {pair.a, pair.b}
        if len(responses) > MOST_RESPONSES_READ:
            return pairs[:count]
    return pairs


def _said(pairs: Sequence[Pair], remarks: Remarks) -> list[Remark]:
    return [remark for pair in pairs for remark in remarks[pair]]


def _precedents(used: Sequence[Pair], reading: Reading, head: Head) -> Precedents:
    rows = {
        (pair.comparison.first.prompt, text): row
        for pair, places in zip(reading.pairs, reading.batch.sides.tolist(), strict=True)
        for text, row in zip(
            (pair.comparison.first.a, pair.comparison.first.b), places, strict=True
        )
    }
    return Precedents.of(
        [pair.comparison for pair in used], rows, head.standard(reading.states)[:, 0]
    )


def _clearly_positive(pairs: Sequence[Pair], gains: Tensor) -> bool:
    """Whether the mean over prompts of the [C] gains is above zero with 95% confidence."""
    by_prompt = defaultdict(list)
    for pair, gain in zip(pairs, gains.tolist(), strict=True):
        by_prompt[pair.prompt()].append(gain)
    means = [fmean(own) for own in by_prompt.values()]
    return len(means) > 1 and mean_interval(means, level=0.9).low > 0


def _leads(reading: Reading, head: Head) -> dict[str, list[float]]:
    leads = reading.batch.margins(reading.terms(head))
    return dict(zip(head.names, leads.T.tolist(), strict=True))


def _validation(reading: Reading, head: Head) -> Summary:
    comparisons = [pair.comparison for pair in reading.pairs]
    leads = reading.batch.margins(reading.terms(head))
    measured = accuracies(comparisons, leads.sum(1).tolist(), leads[:, :-2].sum(1).tolist())
    aucs = reason_aucs(comparisons, _leads(reading, head))
    measured["loss"] = float(reading.losses(head).mean())
    measured["reason_auc"] = fmean(aucs.values()) if aucs else None
    named = {f"validation_{name}": value for name, value in measured.items()}
    return {**named, "failed_check": failed_check(measured)}


def _explained(reading: Reading, head: Head, evidence: Evidence) -> Summary:
    share = other_share(_leads(reading, head))
    if evidence.too_few:
        notice(f"Dimensions with under {FEWEST} comparisons have no term: {evidence.too_few}.")
    elif not head.dimensions:
        notice(
            f"No dimension is cited, so only length and format have names, and {share or 0:.0%} of "
            "the score is `other`. If the votes have written reasons, run whyrl dimensions."
        )
    return {"terms": head.names, "too_few_votes": evidence.too_few, "other_share": share}
