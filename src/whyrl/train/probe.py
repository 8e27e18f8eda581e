"""Fitting the reward's head on fixed states: a convex problem, solved to the end."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from whyrl.console import progress
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange
from whyrl.rewards.model import Head, pool
from whyrl.train.pairs import Pair, PairBatch

FOLDS = 5
PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
PENALTY_FOR_ONE_PROMPT = 0.3
LENGTH_PENALTY = 1e-3
"""Just enough to keep the weight finite when length alone decides every vote."""
VERY_SHORT = 0.05
"""A response is very short if only this share of those voted on were shorter."""

Pooled = dict[Exchange, Tensor]


@torch.no_grad()
def read_pairs(network: Network, pairs: Sequence[Pair]) -> Pooled:
    """The [H] pooled state of each response, on the CPU."""
    exchanges = PairBatch.of(pairs).exchanges
    pooled: Pooled = {}
    with progress("read", len(exchanges)) as advance:
        for pack in network.packs(exchanges):
            pooled |= zip(pack.exchanges, pool(network, pack).cpu(), strict=True)
            advance(len(pack.exchanges))
    return pooled


@dataclass(frozen=True)
class Reading:
    """Some pairs with their pooled states: all that a head needs."""

    batch: PairBatch
    states: Tensor
    """[R, H]"""

    @classmethod
    def of(cls, pairs: Sequence[Pair], pooled: Pooled) -> "Reading":
        batch = PairBatch.of(pairs)
        return cls(batch, torch.stack([pooled[exchange] for exchange in batch.exchanges]))

    def scores(self, head: Head) -> Tensor:
        """[R]"""
        scores: Tensor = head(self.states, self.batch.characters)
        return scores.detach()

    def losses(self, head: Head) -> Tensor:
        """[C]"""
        return self.batch.losses(self.scores(head))


def fit_head(reading: Reading) -> tuple[Head, float]:
    """A head, and the L2 penalty that cross-validation chose for it."""
    batch, states = reading.batch, reading.states
    head = Head(states.shape[1])
    log_lengths = batch.characters.log1p()
    head.centre, head.spread = states.mean(0), states.std(0).clamp(min=1e-6)
    head.typical_log_length = log_lengths.mean()
    tokens = batch.tokens.clamp(min=1)
    head.typical_tokens, head.few_tokens = tokens.mean(), tokens.quantile(VERY_SHORT)
    standard = (states - head.centre) / head.spread
    inputs = torch.cat([standard, (log_lengths - head.typical_log_length)[:, None]], 1)
    penalty = _choose_penalty(batch, inputs)
    everything = torch.ones(len(batch.labels), dtype=torch.bool)
    weights = _solve(batch, inputs, everything, penalty, torch.zeros(inputs.shape[1]))
    head.weight.data, head.length_weight.data = weights[:-1].clone(), weights[-1].clone()
    return head, penalty


@torch.no_grad()
def standardise(head: Head, reading: Reading) -> None:
    """Give each term a mean of 0 on these responses, and the score a standard deviation of 1."""
    head.typical_log_length = reading.batch.characters.log1p().mean()
    head.bias.sub_(head.preference(reading.states).mean())
    if (spread := reading.scores(head).std()) > 1e-6:
        for weight in head.parameters():
            weight.div_(spread)


def _choose_penalty(batch: PairBatch, inputs: Tensor) -> float:
    """Lower the penalty until the loss on unseen prompts stops falling."""
    prompts: dict[object, int] = {}
    numbers = [prompts.setdefault(each.prompt, len(prompts)) for each in batch.exchanges]
    if len(prompts) == 1:
        return PENALTY_FOR_ONE_PROMPT
    folds = torch.tensor(numbers)[batch.sides[:, 0]] % FOLDS
    weights = dict.fromkeys(folds.tolist(), torch.zeros(inputs.shape[1]))
    best, lowest = PENALTIES[0], torch.inf
    for penalty in PENALTIES:
        weights = {f: _solve(batch, inputs, folds != f, penalty, w) for f, w in weights.items()}
        loss = sum(float(batch.losses(inputs @ w)[folds == f].sum()) for f, w in weights.items())
        if loss >= lowest:
            break
        best, lowest = penalty, loss
    return best


def _solve(batch: PairBatch, inputs: Tensor, used: Tensor, penalty: float, start: Tensor) -> Tensor:
    """[H + 1] weights for [R, H + 1] inputs, from the comparisons that the [C] mask marks."""
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = batch.losses(inputs @ weights)[used].mean()
        loss = loss + penalty * weights[:-1].square().sum() + LENGTH_PENALTY * weights[-1].square()
        loss.backward()
        return loss.detach()

    optimizer.step(objective)
    return weights.detach()
