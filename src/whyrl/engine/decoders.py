"""Two ways to extend many responses by one token, with each prompt read once."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from whyrl.engine.attention import Attention, Kernel, as_bias
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Ids, Pack
from whyrl.engine.traits import Window

MOST_LANES = 8
"""A row's attention passes over its shelf's other lanes, so a shelf holds only so many."""


class Decoder(Protocol):
    states: Tensor
    """[R, H] final states of each unfinished row's last token."""

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep only `rows`, which index the current ones, and append a token to each."""


def start_decoder(network: Network, prompts: Sequence[Ids], new_tokens: int) -> Decoder:
    if max(map(len, prompts)) > network.traits.rope_switch:
        network.reset_rope()
    if network.traits.packable:
        return PackedDecoder(network, prompts, new_tokens)
    return PlainDecoder(network, prompts)


class PackedDecoder:
    """Keys and values lie on shelves: a prompt once, then its rows' tokens, step by step.

    A row has a lane on a shelf, and sees the prompt and its own lane. One attention call then
    serves every shelf, and reads each prompt once however many rows continue it.
    """

    def __init__(self, network: Network, prompts: Sequence[Ids], new_tokens: int) -> None:
        self.network = network
        stems: list[Ids] = []
        places = []
        for prompt, rows in groupby(prompts):
            for count, _ in enumerate(rows):
                if count % MOST_LANES == 0:
                    stems.append(prompt)
                places.append((len(stems) - 1, count % MOST_LANES))
        device = network.compute.device
        self.shelf, self.lane = torch.tensor(places, device=device).T
        self.lengths = torch.tensor([len(stem) for stem in stems], device=device)
        self.lanes, self.width = int(self.lane.max()) + 1, max(map(len, stems))
        self.slots = self.width + self.lanes * new_tokens
        self.steps = 0
        self.memory: dict[int, list[Tensor]] = {}
        """For each layer, its keys and its values: [shelves, key heads, slots, D]."""
        self._biases: dict[Window, Tensor] = {}
        last: dict[int, Tensor] = {}
        for pack in network.packs([Exchange(stem) for stem in stems]):
            states = network.run(pack, self._recording(pack))
            last |= zip(pack.members, states[torch.cat(pack.spans)], strict=True)
        self.states = torch.stack([last[shelf] for shelf, _ in places])

    def _recording(self, pack: Pack) -> Attention:
        attention = self.network.attention(pack)
        assert attention is not None
        paths = pad_sequence(pack.paths, batch_first=True)

        def record(layer: int, q: Tensor, k: Tensor, v: Tensor, kernel: Kernel) -> Tensor:
            if layer not in self.memory:
                shape = (len(self.lengths), len(k), self.slots)
                self.memory[layer] = [x.new_zeros(*shape, x.shape[-1]) for x in (k, v)]
            for shelves, x in zip(self.memory[layer], (k, v), strict=True):
                shelves[pack.members, :, : paths.shape[1]] = x[:, paths].transpose(0, 1)
            return attention(layer, q, k, v, kernel)

        return record

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.shelf, self.lane = self.shelf[rows], self.lane[rows]
        in_use, renumbered = self.shelf.unique(return_inverse=True)
        if len(in_use) <= len(self.lengths) * 3 // 4:
            self.shelf, self.lengths = renumbered, self.lengths[in_use]
            for layer, both in self.memory.items():
                self.memory[layer] = [shelves[in_use] for shelves in both]
        positions = self.lengths[self.shelf] + self.steps
        self._slot = self.width + self.steps * self.lanes + self.lane
        self.steps += 1
        self._biases = {}
        self.states = self.network.forward(tokens[None], positions[None], self._attend)

    def _attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, kernel: Kernel) -> Tensor:
        keys, values = self.memory[layer]
        keys[self.shelf, :, self._slot] = k.transpose(0, 1)
        values[self.shelf, :, self._slot] = v.transpose(0, 1)
        # The query heads that share a key head go side by side, as if they were more lanes.
        queries = q.new_zeros(len(keys), len(k), self.lanes, len(q) // len(k), q.shape[-1])
        queries[self.shelf, :, self.lane] = q.transpose(0, 1).unflatten(1, (len(k), -1))
        assert self.network.traits.windows
        window = self.network.traits.windows[layer]
        if window not in self._biases:
            visible = self._visible(window).repeat_interleave(queries.shape[3], 1)
            self._biases[window] = as_bias(visible, q.dtype)[:, None]
        bias = self._biases[window]
        used = bias.shape[-1]
        mixed = kernel(queries.flatten(2, 3), keys[:, :, :used], values[:, :, :used], bias)
        return torch.unflatten(mixed, 2, (self.lanes, -1))[self.shelf, :, self.lane].flatten(1, 2)

    def _visible(self, window: Window) -> Tensor:
        """[shelves, lanes, S]: what each lane's newest token sees."""
        slots = torch.arange(self.width + self.steps * self.lanes, device=self.lane.device)
        lanes = torch.arange(self.lanes, device=slots.device)[:, None]
        lengths, past = self.lengths[:, None, None], slots - self.width
        visible = torch.where(past < 0, slots < lengths, past % self.lanes == lanes)
        positions = torch.where(past < 0, slots, lengths + past // self.lanes)
        return window.narrow(visible, lengths + self.steps - 1, positions)


class PlainDecoder:
    """Left-padded rows and the model's own cache, for a model that cannot be packed."""

    states: Tensor

    def __init__(self, network: Network, prompts: Sequence[Ids]) -> None:
        self.network = network
        device = network.compute.device
        distinct = {prompt: row for row, prompt in enumerate(dict.fromkeys(prompts))}
        rows = [torch.tensor(prompt, device=device) for prompt in distinct]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
        self.mask = (ids >= 0).long()
        self.cache: Any = None
        self._read(ids.clamp(min=0))
        self._select(torch.tensor([distinct[prompt] for prompt in prompts], device=device))

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        if len(rows) < len(self.mask):
            self._select(rows)
        self.mask = torch.cat([self.mask, torch.ones_like(tokens)[:, None]], 1)
        self._read(tokens[:, None])

    def _select(self, rows: Tensor) -> None:
        self.cache.reorder_cache(rows)
        self.mask, self.states = self.mask[rows], self.states[rows]

    def _read(self, ids: Tensor) -> None:
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = self.network.body(
            input_ids=ids,
            attention_mask=self.mask,
            position_ids=positions,
            cache=self.cache,
            use_cache=True,
        )
        self.cache, self.states = output.cache, output.last_hidden_state[:, -1]
