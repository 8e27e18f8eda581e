"""The reward that `whyrl reward` trains: a head on mean-pooled states, and a term for length."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from whyrl.engine.chat import Chat
from whyrl.engine.coupled import score_all
from whyrl.engine.device import Compute
from whyrl.engine.locate import Located, loading
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Pack
from whyrl.engine.weights import load_network
from whyrl.rewards.terms import Sample
from whyrl.runs.folder import Run

HEAD_FILE = "reward-head.safetensors"


class Head(nn.Module):
    """Linear in the standardised states and in log length. It is always float32."""

    centre: Tensor
    spread: Tensor
    typical_log_length: Tensor
    typical_tokens: Tensor
    few_tokens: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width))
        self.bias = nn.Parameter(torch.zeros(()))
        self.length_weight = nn.Parameter(torch.zeros(()))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("typical_log_length", torch.zeros(()))
        self.register_buffer("typical_tokens", torch.ones(()))
        self.register_buffer("few_tokens", torch.ones(()))

    def preference(self, states: Tensor) -> Tensor:
        """[..., H] to [...]."""
        return (states.float() - self.centre) / self.spread @ self.weight + self.bias

    def paid(self, pooled: Tensor, tokens: Tensor) -> Tensor:
        """[R, H] and [R] to [R]: the preference, with praise for a very short response scaled down.

        A mean rises as a response is pared to its best words. No vote speaks for going shorter than
        nearly all that were voted on, and RL would otherwise find that within a few steps.
        """
        preference = self.preference(pooled)
        return torch.minimum(preference, preference * (tokens / self.few_tokens).clamp(max=1))

    def length(self, characters: Tensor) -> Tensor:
        """[R] to [R]."""
        return self.length_weight * (characters.log1p() - self.typical_log_length)

    def forward(self, pooled: Tensor, characters: Tensor) -> Tensor:
        """[R, H] and [R] to [R] scores."""
        device = self.weight.device
        return self.preference(pooled.to(device)) + self.length(characters.to(device))

    def save(self, folder: Path) -> None:
        save_file(self.state_dict(), folder / HEAD_FILE)

    @classmethod
    def load(cls, folder: Path) -> "Head":
        state = load_file(folder / HEAD_FILE)
        head = cls(len(state["weight"]))
        head.load_state_dict(state)
        return head.requires_grad_(False)


def pool(network: Network, pack: Pack) -> Tensor:
    """[R, H] mean states of each response's tokens. An empty one has the prompt's last state."""
    spans = [span[1:] if len(span) > 1 else span for span in pack.spans]
    states = network.hidden(pack).index_select(0, torch.cat(spans)).float()
    return torch.stack([own.mean(0) for own in states.split([len(span) for span in spans])])


class PreferenceTerm:
    """What the votes say about a response, apart from its length."""

    name = "preference"
    paid = True

    def __init__(
        self, model: Located, compute: Compute, beside: Callable[[], Network | None] = lambda: None
    ) -> None:
        self.chat = Chat(model)
        self._compute, self._beside = compute, beside
        with loading(model.name):
            self.head = Head.load(Path(model.source)).to(compute.device)

    @cached_property
    def network(self) -> Network:
        return load_network(self.chat.model, self._compute, self._beside())

    def failed_check(self) -> str | None:
        """Why its run found it unfit for RL, if it did."""
        return (Run(Path(self.chat.model.source).parent).summary() or {}).get("failed_check")

    def fingerprint(self) -> dict[str, str]:
        return {"reward": self.chat.model.fingerprint()}

    def room(self, sample: Sample) -> float:
        return (self.chat.model.context or math.inf) - len(self._encode(sample))

    def __call__(self, samples: Sequence[Sample]) -> list[float]:
        packs = self.network.packs([self._fit(self._encode(sample)) for sample in samples])
        return score_all(packs, self._score).tolist()

    def _score(self, pack: Pack) -> Tensor:
        pooled = pool(self.network, pack)
        return self.head.paid(pooled, pooled.new_tensor([len(e.response) for e in pack.exchanges]))

    def _encode(self, sample: Sample) -> Exchange:
        return self.chat.exchanges(sample.row, [sample.response], end=False)[0]

    def _fit(self, exchange: Exchange) -> Exchange:
        limit = self.chat.model.context or len(exchange)
        response = exchange.response[: limit - 1]
        return Exchange(exchange.prompt[len(response) - limit :], response)


@dataclass(frozen=True)
class LengthTerm:
    """Voters favour length. Fitted apart, it predicts their votes and earns the policy nothing."""

    head: Head
    name = "length"
    paid = False

    def room(self, sample: Sample) -> float:
        return math.inf

    def fingerprint(self) -> dict[str, str]:
        return {}

    def __call__(self, samples: Sequence[Sample]) -> list[float]:
        characters = torch.tensor([float(len(sample.response)) for sample in samples])
        return self.head.length(characters.to(self.head.weight.device)).tolist()
