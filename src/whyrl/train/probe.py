"""Fitting the reward's head on fixed states: a convex problem, solved to the end."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whyrl.rewards.model import Head
from whyrl.train.pairs import PairBatch

FOLDS = 5
PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
PENALTY_FOR_ONE_PROMPT = 0.3
LENGTH_PENALTY = 1e-3
"""Just enough to keep the weight finite when length alone decides every vote."""


def fit_head(batch: PairBatch, pooled: Tensor, characters: Tensor) -> tuple[Head, float]:
    """A head for [R, H] states and [R] lengths, and the L2 penalty that cross-validation chose."""
    head = Head(pooled.shape[1])
    log_lengths = characters.log1p()
    head.centre, head.spread = pooled.mean(0), pooled.std(0).clamp(min=1e-6)
    head.typical_log_length = log_lengths.mean()
    standard = (pooled - head.centre) / head.spread
    inputs = torch.cat([standard, (log_lengths - head.typical_log_length)[:, None]], 1)
    penalty = _choose_penalty(batch, inputs)
    everything = torch.ones(len(batch.labels), dtype=torch.bool)
    weights = _solve(batch, inputs, everything, penalty, torch.zeros(inputs.shape[1]))
    head.weight.data, head.length_weight.data = weights[:-1].clone(), weights[-1].clone()
    return head, penalty


@torch.no_grad()
def standardise(head: Head, pooled: Tensor, characters: Tensor, tokens: Sequence[int]) -> None:
    """Give each term a mean of 0 on these responses, and the score a standard deviation of 1."""
    pooled, characters = pooled.to(head.weight.device), characters.to(head.weight.device)
    head.bias.sub_(head.preference(pooled).mean())
    head.typical_log_length = characters.log1p().mean()
    head.typical_tokens.fill_(max(1, sum(tokens) / len(tokens)))
    spread = head(pooled, characters).std()
    for weight in head.parameters():
        weight.div_(spread if spread > 1e-6 else 1)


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
