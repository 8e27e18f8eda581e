"""Training a reward from votes: fit the head on frozen states, then tune the top layers with it.

A few thousand noisy votes are often too few to tune layers on. So the tuned model is kept only if
it predicts held-out prompts better than the head alone did.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean, stdev

import torch
from torch import Tensor

from whyrl.console import notice, progress
from whyrl.data.reader import read
from whyrl.data.rows import Vote
from whyrl.data.splits import hold_out
from whyrl.data.tally import Tally
from whyrl.engine.chat import Chat
from whyrl.engine.device import choose_compute
from whyrl.engine.learner import Learner
from whyrl.engine.locate import locate
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Pack
from whyrl.engine.weights import load_network, merge_adapters, save_network, share_trunks, trainable
from whyrl.errors import InputError
from whyrl.rewards.accuracy import accuracies, failed_check
from whyrl.rewards.model import Head, pool
from whyrl.runs.files import atomically
from whyrl.runs.folder import MODEL, Summary
from whyrl.settings.training import RewardSettings
from whyrl.train.loop import Progress, StepLog, plan_batches, take_steps, training_run
from whyrl.train.pairs import Pair, PairBatch, make_pairs
from whyrl.train.probe import fit_head, standardise
from whyrl.train.rates import learning_rate, share_of_rate

BASE_RATE = 2e-5
MOST_RESPONSES_READ = 4096
"""The head is fitted and scaled on at most so many. More votes than that are for the layers."""


@dataclass(frozen=True)
class Reading:
    """Some pairs as a network sees them."""

    batch: PairBatch
    pooled: Tensor
    """[R, H]"""
    characters: Tensor
    """[R]"""

    def fit(self) -> tuple[Head, float]:
        return fit_head(self.batch, self.pooled, self.characters)

    @torch.no_grad()
    def scores(self, head: Head) -> Tensor:
        scores: Tensor = head(self.pooled, self.characters).cpu()
        return scores


class Reader:
    """Pooled states from a network that is no longer changing. Each response is read once."""

    def __init__(self, network: Network, characters: dict[Exchange, float]) -> None:
        self.network = network
        self.characters = characters
        self.pooled: dict[Exchange, Tensor] = {}

    def __call__(self, pairs: Sequence[Pair]) -> Reading:
        batch = PairBatch.of(pairs)
        new = [exchange for exchange in batch.exchanges if exchange not in self.pooled]
        with progress("read", len(new)) as advance:
            for pack in self.network.packs(new):
                with torch.no_grad():
                    states = pool(self.network, pack).cpu()
                self.pooled |= zip(pack.exchanges, states, strict=True)
                advance(len(states))
        pooled = torch.stack([self.pooled[exchange] for exchange in batch.exchanges])
        return Reading(batch, pooled, torch.tensor([self.characters[e] for e in batch.exchanges]))


def train_reward(settings: RewardSettings) -> Summary:
    votes = read(settings.data, Vote)
    model, compute, tally = locate(settings.model), choose_compute(settings), Tally()
    chat = Chat(model)
    pairs = make_pairs(votes, chat, settings, tally, end=False)
    if all(pair.label == 0.5 for pair in pairs):
        raise InputError("Every comparison is a tie. A reward needs votes that choose a side.")
    train, held = hold_out(pairs, Pair.prompt, settings.validation, settings.seed)
    plan = plan_batches(train, Pair.prompt, settings.batch_size, settings)
    first, characters = _first_pairs(plan), _characters(pairs)

    with training_run("reward", settings, model, len(plan), tally) as run:
        if finished := run.summary():
            return finished
        frozen = load_network(model, compute)
        tuned = trainable(frozen, settings.train_layers, settings.lora_rank)
        share_trunks([tuned, frozen])
        read_frozen, read_tuned = Reader(frozen, characters), Reader(tuned, characters)
        probe, penalty = read_frozen(first).fit()
        head = copy.deepcopy(probe).to(compute.device)
        rate = learning_rate(settings, tuned, BASE_RATE)
        learner = Learner([tuned.body, head], rate, settings.max_grad_norm)

        def score(pack: Pack) -> Tensor:
            lengths = torch.tensor([characters[exchange] for exchange in pack.exchanges])
            scores: Tensor = head(pool(tuned, pack), lengths)
            return scores

        def take(step: int) -> StepLog:
            batch = PairBatch.of(plan[step - 1])
            metrics = batch.metrics(batch.backward(tuned, score))
            share = share_of_rate(settings, step, len(plan))
            return StepLog(
                metrics | {"grad_norm": learner.step(share), "learning_rate": rate * share}
            )

        result = take_steps(run, settings, len(plan), Progress({"reward": learner}), take)
        result |= {"votes": len(votes), "train": len(train), "validation": len(held)}
        result |= tally.summary() | {"head_penalty": penalty, "kept": "tuned layers"}
        merge_adapters(tuned)
        reader = read_tuned
        if held:
            gains = _losses(read_frozen(held), probe) - _losses(read_tuned(held), head)
            if settings.keep == "best" and not _clearly_positive(held, gains):
                notice(
                    "Tuning the layers did not help on held-out prompts: keeping the head alone."
                )
                reader, head, result["kept"] = read_frozen, probe, "head alone"
            result |= _validation(held, reader(held), head) | {"tuning_gain": float(gains.mean())}
        if reader is read_frozen:
            # Nothing is left to choose, so the held-out votes can teach too.
            first = first + held
            head, result["head_penalty"] = reader(first).fit()
        reading = reader(first)
        tokens = [len(exchange.response) for exchange in reading.batch.exchanges]
        standardise(head, reading.pooled, reading.characters, tokens)
        with atomically(run.folder / MODEL) as draft:
            save_network(reader.network, chat, draft)
            head.save(draft)
        return run.finish(result)


def _first_pairs(plan: Sequence[Sequence[Pair]]) -> list[Pair]:
    pairs: dict[Pair, None] = {}
    responses: set[Exchange] = set()
    for pair in chain(*plan):
        responses |= {pair.a, pair.b}
        if len(responses) > MOST_RESPONSES_READ:
            break
        pairs[pair] = None
    return list(pairs)


def _characters(pairs: Sequence[Pair]) -> dict[Exchange, float]:
    sides = (((p.a, p.comparison.first.a), (p.b, p.comparison.first.b)) for p in pairs)
    return {exchange: float(len(text)) for exchange, text in chain(*sides)}


def _losses(reading: Reading, head: Head) -> Tensor:
    return reading.batch.losses(reading.scores(head))


def _clearly_positive(pairs: Sequence[Pair], gains: Tensor) -> bool:
    """Whether the mean over prompts of the [C] gains is above its standard error."""
    by_prompt = defaultdict(list)
    for pair, gain in zip(pairs, gains.tolist(), strict=True):
        by_prompt[pair.prompt()].append(gain)
    means = [fmean(own) for own in by_prompt.values()]
    return len(means) > 1 and fmean(means) > stdev(means) / len(means) ** 0.5


@torch.no_grad()
def _validation(pairs: Sequence[Pair], reading: Reading, head: Head) -> Summary:
    paid = head.preference(reading.pooled.to(head.weight.device)).cpu()
    margins = (reading.batch.margins(scores).tolist() for scores in (reading.scores(head), paid))
    measured = accuracies([pair.comparison for pair in pairs], *margins)
    measured["loss"] = float(_losses(reading, head).mean())
    named = {f"validation_{name}": value for name, value in measured.items()}
    return {**named, "failed_check": failed_check(measured)}
