"""Attention over a pack, plugged into transformers' models through `AttentionInterface`."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from whyrl.engine.packing import Pack
from whyrl.engine.traits import Window

IMPLEMENTATION = "whyrl"

MOST_TILES = 16
"""Each tile holds a copy of its keys, so their number is bounded to keep memory linear."""

CPU_TILED_TOKENS = 2048
CPU_PLAIN_KEYS = 1024
"""On a CPU plain products beat the fused kernel, but they keep their weights in memory."""

_HARMLESS = {"dropout", "sliding_window", "position_ids", "use_cache", "is_causal"}


class UnknownAttentionError(Exception):
    """The model asks its attention for something that the engine would get wrong."""


@dataclass(frozen=True)
class Kernel:
    """How a layer turns query-key products into weights."""

    scale: float | None
    softcap: float | None

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, few: bool = False
    ) -> Tensor:
        """[A, B, Q, D] over [A, B or 1, S, D], with a bias that broadcasts to [A, B, Q, S].

        No bias means causal, which only an uncapped kernel takes. `few` queries are best fused.
        """
        short = query.is_cpu and key.shape[2] <= CPU_PLAIN_KEYS and not few
        if bias is None or (self.softcap is None and not short):
            key, value = (x.expand(-1, query.shape[1], -1, -1) for x in (key, value))
            return scaled_dot_product_attention(
                query, key, value, bias, is_causal=bias is None, scale=self.scale
            )
        # Query heads that share their keys go through one product, as more rows.
        rows = query.reshape(*key.shape[:2], -1, query.shape[-1])
        scores = (rows * (self.scale or rows.shape[-1] ** -0.5) @ key.mT).view(*query.shape[:3], -1)
        if self.softcap:
            scores = torch.tanh(scores / self.softcap) * self.softcap
        weights = (scores + bias).softmax(-1).view(*rows.shape[:3], -1)
        return (weights @ value).view(*query.shape[:3], -1)


class Attention(Protocol):
    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, kernel: Kernel) -> Tensor:
        """[heads, T, D] queries and [key heads, T, D] keys and values to [T, heads, D]."""


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)


def _hook(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    whyrl_attention: Attention,
    scaling: float | None = None,
    softcap: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    given = {name for name, option in options.items() if option is not None and option is not False}
    if given - _HARMLESS or attention_mask is not None:
        raise UnknownAttentionError(f"its attention takes {sorted(given - _HARMLESS) or 'a mask'}")
    layer: Any = module.layer_idx
    kernel = Kernel(scaling, softcap)
    return whyrl_attention(layer, query[0], key[0], value[0], kernel)[None], None


AttentionInterface.register(IMPLEMENTATION, _hook)


class TreeAttention:
    """Each token attends to its ancestors in the pack.

    Queries go in tiles, and a tile gathers only the keys that it can see. The cost is then close
    to that of the sequences alone, and not the square of the pack.
    """

    def __init__(self, pack: Pack, windows: tuple[Window, ...], tile: int) -> None:
        self.pack = pack
        self.windows = windows
        self.tile = max(tile, -(-pack.ids.numel() // MOST_TILES))
        self._plans: dict[Window, tuple[Tensor, list[Tensor]]] = {}

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, kernel: Kernel) -> Tensor:
        window = self.windows[layer]
        q = q.unflatten(0, (len(k), -1))

        def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
            return kernel(query, key[:, None], value[:, None], bias).permute(2, 0, 1, 3)

        # A CPU's causal kernel skips masked keys only by the 512, so tiles beat it.
        causal = len(self.pack.paths) == 1 and window.size is None and kernel.softcap is None
        if causal and not (q.is_cpu and k.shape[1] < CPU_TILED_TOKENS):
            return attend(q, k, v, None).flatten(1, 2)
        if window not in self._plans:
            self._plans[window] = self._plan(window, q.dtype)
        index, biases = self._plans[window]
        sizes = [bias.shape[1] for bias in biases]
        keys, values = (x.index_select(1, index).split(sizes, 1) for x in (k, v))
        return torch.cat(list(map(attend, q.split(self.tile, 2), keys, values, biases))).flatten(
            1, 2
        )

    def _plan(self, window: Window, dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
        """The keys of every tile, end to end, and each tile's [Q, S] bias."""
        reach, positions = self.pack.reach, self.pack.positions[0]
        assert reach is not None
        tokens = torch.arange(len(reach), device=reach.device)
        keys, biases = [], []
        for queries in tokens[:, None].split(self.tile):
            visible = (tokens <= queries) & (queries < reach)
            visible = window.narrow(visible, positions[queries], positions)
            seen = visible.any(0)
            keys.append(tokens[seen])
            biases.append(as_bias(visible[:, seen], dtype))
        return torch.cat(keys), biases
