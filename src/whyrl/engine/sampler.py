"""Sampling responses in batches, with the log-probabilities that RL needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from whyrl.engine.decoders import MOST_LANES, Decoder, ReadingToTheEnd, start_decoder
from whyrl.engine.memory import retrying
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Ids
from whyrl.engine.prepack import prepacked
from whyrl.engine.tokens import Decoding
from whyrl.engine.trunk import Trunk
from whyrl.errors import WhyrlError

CACHE_BUDGETS = 16
"""The keys and values of so many token budgets are held at once."""
MOST_ROWS = 256


@dataclass(frozen=True)
class Draw:
    """A sampled response of N tokens. If it ended, the last of them is the end token."""

    exchange: Exchange
    ended: bool
    logprobs: Tensor
    """[N]"""
    entropy: Tensor
    """[N]"""
    allowed: Tensor | None
    """[N, k] tokens that each was drawn from, under top-k or top-p."""


@torch.no_grad()
def sample(
    network: Network,
    prompts: Sequence[Ids],
    decoding: Decoding,
    seed: int | Sequence[int],
    on_progress: Callable[[int], None] = lambda _: None,
    trunk: Trunk | None = None,
) -> list[Draw]:
    """One draw for each prompt; repeat a prompt to have several. Batching does not change them.

    A `trunk` keeps the draws' states, so that later passes need not compute its layers again.
    """
    streams, limit = np.random.SeedSequence(seed).spawn(len(prompts)), decoding.max_new_tokens
    draws: dict[int, Draw] = {}

    def draw(own: list[int]) -> list[Draw]:
        waiting = {row: prompts[row] for row in own if row not in draws}
        with prepacked(network.model, network.compute):
            for rows in _waves(network, waiting, limit):
                luck = np.stack([np.random.default_rng(streams[row]).random(limit) for row in rows])
                wave = _sample_wave(network, [prompts[row] for row in rows], decoding, luck, trunk)
                draws.update(zip(rows, wave, strict=True))
                on_progress(len(rows))
        return [draws[row] for row in own]

    with network.shards.gathered() if network.shards else nullcontext():
        return network.team.map(prompts, lambda own: retrying(network.compute, partial(draw, own)))


def _waves(network: Network, prompts: Mapping[int, Ids], new_tokens: int) -> Iterator[list[int]]:
    """Rows to decode together: prompts of like length, as many as the cache holds."""
    capacity = CACHE_BUDGETS * network.compute.token_budget(0)
    switch = network.traits.rope_switch
    order = sorted(prompts, key=lambda row: (len(prompts[row]), prompts[row]))
    wave: list[int] = []
    shelves = lanes = 0
    for prompt, same in groupby(order, key=prompts.__getitem__):
        rows = list(same)
        # Rows that may pass the RoPE switch must pass it on the same step.
        apart = len(prompt) + new_tokens > switch
        for start in range(0, len(rows), MOST_LANES):
            shelf = rows[start : start + MOST_LANES]
            count = len(wave) + len(shelf)
            if network.traits.packable:
                slots = (shelves + 1) * (len(prompt) + max(lanes, len(shelf)) * new_tokens)
            else:
                slots = count * (len(prompt) + new_tokens)
            full = slots > capacity or count > MOST_ROWS
            if wave and (full or (apart and len(prompts[wave[0]]) != len(prompt))):
                yield wave
                wave, shelves, lanes = [], 0, 0
            wave += shelf
            shelves, lanes = shelves + 1, max(lanes, len(shelf))
    if wave:
        yield wave


def _sample_wave(
    network: Network, prompts: list[Ids], decoding: Decoding, luck: np.ndarray, trunk: Trunk | None
) -> list[Draw]:
    """`luck` is [R, max_new_tokens] uniform numbers, one for each token that may be drawn."""
    limit = decoding.max_new_tokens
    if not trunk or trunk.full or len(prompts[-1]) + limit > network.traits.rope_switch:
        return _decode(network, start_decoder(network, prompts, limit), prompts, decoding, luck)
    with network.tapping(trunk.depths) as tapped:
        decoder = ReadingToTheEnd(start_decoder(network, prompts, limit))
        draws = _decode(network, decoder, prompts, decoding, luck)
    states, exchanges = tapped(), [draw.exchange for draw in draws]
    lengths = [len(exchange.response) for exchange in exchanges]
    trunk.keep(exchanges, decoder.whole_paths(lengths, len(states)), states)
    return draws


def _decode(
    network: Network, decoder: Decoder, prompts: list[Ids], decoding: Decoding, luck: np.ndarray
) -> list[Draw]:
    device, limit = network.compute.device, decoding.max_new_tokens
    uniform = torch.from_numpy(luck).float().to(device)
    stops = torch.tensor(decoding.stops, dtype=torch.long, device=device)
    tokens = torch.full(luck.shape, -1, device=device)
    logprobs, entropy = torch.zeros(2, *luck.shape, device=device)
    shortlists = None
    active = torch.arange(len(prompts), device=device)
    for step in range(limit):
        logits, offsets = network.logits(decoder.states), torch.full_like(active, step)
        distribution = decoding.distribution(logits, offsets, None)
        if (allowed := decoding.shortlist(distribution)) is not None:
            distribution = decoding.distribution(logits, offsets, allowed)
            if shortlists is None:
                shortlists = torch.zeros(*luck.shape, allowed.shape[1], dtype=allowed.dtype)
            shortlists[active.cpu(), step] = allowed.cpu()
        drawn, entropy[active, step] = _draw(distribution, uniform[active, step])
        tokens[active, step] = drawn
        logprobs[active, step] = distribution.gather(1, drawn[:, None]).squeeze(1)
        going = (torch.isin(drawn, stops, invert=True) & (step + 1 < limit)).nonzero().squeeze(1)
        active = active[going]
        if len(active) and len(prompts[0]) + step == network.traits.rope_switch:
            # Every earlier key was rotated with the frequencies that end here.
            so_far = [prompts[r] + tuple(tokens[r, : step + 1].tolist()) for r in active.tolist()]
            decoder = start_decoder(network, so_far, limit - step)
        else:
            decoder.advance(drawn, going)
        if not len(active):
            break
    logprobs, entropy = logprobs.cpu(), entropy.cpu()
    draws = []
    for row, padded in enumerate(tokens.tolist()):
        response = tuple(token for token in padded if token >= 0)
        own = (row, slice(len(response)))
        allowed = None if shortlists is None else shortlists[own].clone()
        exchange, ended = Exchange(prompts[row], response), response[-1] in decoding.stops
        draws.append(Draw(exchange, ended, logprobs[own].clone(), entropy[own].clone(), allowed))
    return draws


def _draw(distribution: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
    """[R, V] log-probabilities and [R] uniform numbers to [R] tokens and [R] entropies."""
    probabilities = distribution.exp()
    cumulative = probabilities.cumsum(-1)
    total = cumulative[:, -1:]
    if not total.isfinite().all():
        raise WhyrlError("The logits are not finite. Lower --learning-rate, and use a new --out.")
    # The first token to reach a threshold above zero never has a probability of zero.
    threshold = (1 - uniform[:, None]).clamp(min=1e-12) * total
    drawn = torch.searchsorted(cumulative, threshold).squeeze(1)
    return drawn, -probabilities.mul_(distribution).nansum(-1)
