"""The heads of a trained reward: one linear term for each dimension, and the rest."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from whyrl.engine.network import Network
from whyrl.engine.packing import Pack
from whyrl.rewards.edits import style

HEAD_FILE = "reward-head.safetensors"
OTHER, UNPAID = "other", ("length", "format")
STYLES = len(style(""))


def pool(network: Network, pack: Pack, with_prompt: bool) -> Tensor:
    """[R, 1 or 2, W]: the mean state of each response's tokens, and then its prompt's last state.

    An empty response has the prompt's.
    """
    states = network.hidden(pack).index_select(0, torch.cat(pack.spans)).float()
    each = states.split([len(span) for span in pack.spans])
    pooled = [torch.stack([own[min(1, len(own) - 1) :].mean(0), own[0]]) for own in each]
    return torch.stack(pooled)[:, : 1 + with_prompt]


class Head(nn.Module):
    """K terms on W standardised states, the last of which is `other`; then length and format.

    It is always float32.
    """

    centre: Tensor
    spread: Tensor
    typical_style: Tensor
    typical_tokens: Tensor
    few_tokens: Tensor
    deviations: Tensor
    logits_a_point: Tensor

    def __init__(
        self, width: int, dimensions: Sequence[str] = (), members: int = 0, gated: bool = False
    ) -> None:
        super().__init__()
        self.dimensions, self.gated = list(dimensions), gated
        terms = len(dimensions) + 1
        self.weight = nn.Parameter(torch.zeros(terms, width))
        self.bias = nn.Parameter(torch.zeros(terms))
        self.style_weight = nn.Parameter(torch.zeros(STYLES))
        self.gate = nn.Parameter(torch.zeros(terms, width * gated), requires_grad=gated)
        self.register_buffer("centre", torch.zeros(1 + gated, width))
        self.register_buffer("spread", torch.ones(1 + gated, width))
        self.register_buffer("typical_style", torch.zeros(STYLES))
        self.register_buffer("typical_tokens", torch.ones(()))
        self.register_buffer("few_tokens", torch.ones(()))
        self.register_buffer("deviations", torch.zeros(members, width))
        self.register_buffer("logits_a_point", torch.ones(()))

    @property
    def names(self) -> list[str]:
        return [*self.dimensions, OTHER, *UNPAID]

    def standard(self, pooled: Tensor) -> Tensor:
        """[R, 1 or 2, W], kept in shape."""
        return (pooled.to(self.centre) - self.centre) / self.spread

    def content(self, pooled: Tensor) -> Tensor:
        """[R, 1 or 2, W] to [R, K]. A prompt can scale each term by 0 to 2."""
        standard = self.standard(pooled)
        terms = standard[:, 0] @ self.weight.T + self.bias
        return terms * (1 + (standard[:, 1] @ self.gate.T).tanh()) if self.gated else terms

    def forward(self, pooled: Tensor, styles: Tensor) -> Tensor:
        """[R, 1 or 2, W] and [R, S] to [R, K + 2] terms."""
        content = self.content(pooled)
        styled = (styles.to(content) - self.typical_style) * self.style_weight
        return torch.cat([content, styled[:, :1], styled[:, 1:].sum(1, keepdim=True)], 1)

    def uncertainty(self, pooled: Tensor) -> Tensor:
        """[R] standard deviations of the content's sum, over heads fitted on resampled votes."""
        return (self.standard(pooled)[:, 0] @ self.deviations.T).square().mean(1).sqrt()

    def save(self, folder: Path) -> None:
        state = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        save_file(state, folder / HEAD_FILE, {"dimensions": json.dumps(self.dimensions)})

    @classmethod
    def load(cls, folder: Path) -> "Head":
        with safe_open(folder / HEAD_FILE, "pt") as file:
            dimensions = json.loads(file.metadata()["dimensions"])
        state = load_file(folder / HEAD_FILE)
        members, width = state["deviations"].shape
        head = cls(width, dimensions, members, gated=len(state["centre"]) > 1)
        head.load_state_dict(state)
        return head.requires_grad_(False)
