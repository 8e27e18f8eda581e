"""The distribution that a token is drawn from.

The sampler and the trainers both use this one definition. Temperature, a minimum length and
truncation are then part of the policy, and the ratio and the KL are those of what was sampled.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from whyrl.engine.packing import Ids
from whyrl.settings.models import SamplingSettings

NUCLEUS_LIMIT = 1024
"""Without top-k, top-p chooses among this many tokens. It bounds what RL keeps for each token."""


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int = 0
    min_new_tokens: int = 0
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    stops: Ids = ()

    @classmethod
    def of(cls, s: SamplingSettings, stops: Ids) -> "Decoding":
        return cls(s.max_new_tokens, s.min_new_tokens, s.temperature, s.top_k, s.top_p, stops)

    def distribution(self, logits: Tensor, offsets: Tensor, allowed: Tensor | None) -> Tensor:
        """[N, V] log-probabilities in float32.

        `offsets` [N] counts the response's tokens so far. `allowed` is from `shortlist`.
        """
        logits = logits.float()
        if self.temperature != 1:
            logits = logits / self.temperature
        if self.min_new_tokens and self.stops:
            early = (offsets < self.min_new_tokens).nonzero()
            stops = torch.tensor(self.stops, device=logits.device)
            logits = logits.index_put((early, stops), logits.new_tensor(-math.inf))
        if allowed is not None:
            barred = torch.ones_like(logits, dtype=torch.bool).scatter_(1, allowed.long(), False)
            logits = logits.masked_fill(barred, -math.inf)
        return logits.log_softmax(-1)

    def shortlist(self, logprobs: Tensor) -> Tensor | None:
        """[N, V] to the [N, k] tokens that top-k and top-p keep, padded with the likeliest."""
        if self.top_k is None and self.top_p == 1:
            return None
        top, tokens = logprobs.topk(min(self.top_k or NUCLEUS_LIMIT, logprobs.shape[1]))
        shares = top.softmax(-1) if self.top_k else top.exp()
        if self.top_p < 1:
            tokens = torch.where(shares.cumsum(-1) - shares < self.top_p, tokens, tokens[:, :1])
        return tokens.int()
