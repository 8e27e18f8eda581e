"""Two ways to extend many responses by one token, with each prompt read once."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from whyrl.engine.attention import Attention, Kernel, as_bias
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Ids, Pack
from whyrl.engine.traits import Window
from whyrl.errors import InputError

MOST_LANES = 8
"""A row's attention passes over its shelf's other lanes, so a shelf holds only so many."""


class Decoder(Protocol):
    states: Tensor
    """[R, H] final states of each unfinished row's last token."""
    paths: list[Tensor]
    """For each row, its prompt's indices among all the tokens that have been read."""

    def advance(self, tokens: Tensor, rows: Tensor) -> None:
        """Append one of the [R] tokens to each row. Only `rows`, which may be none, go on."""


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
        last: dict[int, Tensor] = {}
        paths: dict[int, Tensor] = {}
        read = 0
        for pack in network.packs([Exchange(stem) for stem in stems]):
            states = network.run(pack, self._recording(pack))
            last |= zip(pack.members, states[torch.cat(pack.spans)], strict=True)
            paths |= zip(pack.members, (read + path for path in pack.paths), strict=True)
            read += len(states)
        self.states = torch.stack([last[shelf] for shelf, _ in places])
        self.paths = [paths[shelf] for shelf, _ in places]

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

    def advance(self, tokens: Tensor, rows: Tensor) -> None:
        if not len(rows):
            return
        self.shelf, self.lane = self.shelf[rows], self.lane[rows]
        in_use, renumbered = self.shelf.unique(return_inverse=True)
        if len(in_use) <= len(self.lengths) * 3 // 4:
            self.shelf, self.lengths = renumbered, self.lengths[in_use]
            for layer, both in self.memory.items():
                self.memory[layer] = [shelves[in_use] for shelves in both]
        positions = self.lengths[self.shelf] + self.steps
        self.steps += 1
        # The layers of a step mostly have one shape and window, and can share these.
        attend = partial(self._attend, cache(self._layout), cache(self._bias))
        with torch.inference_mode():
            self.states = self.network.forward(tokens[None, rows], positions[None], attend)

    def _attend(
        self,
        layout: Callable[[int, int], tuple[Tensor, Tensor, Tensor]],
        bias: Callable[[Window, int], Tensor],
        layer: int,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        kernel: Kernel,
    ) -> Tensor:
        assert self.network.traits.windows
        keys, values = self.memory[layer]
        slots, to_shelves, to_rows = layout(len(k), group := len(q) // len(k))
        keys.view(-1, k.shape[-1]).index_put_((slots,), k)
        values.view(-1, v.shape[-1]).index_put_((slots,), v)
        queries = q.reshape(-1, q.shape[-1]).index_select(0, to_shelves)
        seen = bias(self.network.traits.windows[layer], group)
        queries, used = queries.view(*keys.shape[:2], -1, q.shape[-1]), seen.shape[-1]
        mixed = kernel(queries, keys[:, :, :used], values[:, :, :used], seen, few=True)
        return mixed.reshape(-1, v.shape[-1]).index_select(0, to_rows).view(-1, len(q), v.shape[-1])

    def _layout(self, key_heads: int, group: int) -> tuple[Tensor, Tensor, Tensor]:
        """Flat indices: [key heads, R] slots for this step, and queries to the shelves and back.

        On a shelf, the `group` query heads that share a key head lie as if they were more lanes.
        """
        count = partial(torch.arange, device=self.lane.device)
        boards = self.shelf * key_heads + count(key_heads)[:, None]
        slots = boards * self.slots + self.width + (self.steps - 1) * self.lanes + self.lane
        places = (boards * self.lanes + self.lane)[:, None] * group + count(group)[:, None]
        # An empty lane takes the first query, and nothing reads its result.
        to_shelves = places.new_zeros(len(self.lengths) * key_heads * self.lanes * group)
        to_shelves[places.flatten()] = count(places.numel())
        return slots, to_shelves, places.permute(2, 0, 1).flatten()

    def _bias(self, window: Window, group: int) -> Tensor:
        visible = self._visible(window).repeat_interleave(group, 1)
        return as_bias(visible, self.network.compute.dtype)[:, None]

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
        places = torch.arange(ids.numel(), device=device).view_as(ids)
        self.paths = [places[distinct[prompt], -len(prompt) :] for prompt in prompts]
        self._select(torch.tensor([distinct[prompt] for prompt in prompts], device=device))

    def advance(self, tokens: Tensor, rows: Tensor) -> None:
        if not len(rows):
            return
        if len(rows) < len(self.mask):
            self._select(rows)
        self.mask = pad(self.mask, (0, 1), value=1)
        self._read(tokens[rows, None])

    def _select(self, rows: Tensor) -> None:
        self.cache.reorder_cache(rows)
        self.mask, self.states = self.mask[rows], self.states[rows]

    def _read(self, ids: Tensor) -> None:
        config = self.network.body.config
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        # Without attention, a model multiplies its input by the mask, so they must be one shape.
        attends = hasattr(config, "num_attention_heads")
        output = self.network.body(
            input_ids=ids,
            attention_mask=self.mask if attends else self.mask[:, -ids.shape[1] :],
            position_ids=positions,
            cache=self.cache,
            use_cache=True,
        )
        if output.get("cache") is None or output.last_hidden_state.shape[:2] != ids.shape:
            raise InputError(
                f"whyrl cannot sample from a {config.model_type} model, which has a cache of its "
                "own kind. Give another model."
            )
        self.cache, self.states = output.cache, output.last_hidden_state[:, -1]


class ReadingToTheEnd:
    """A decoder that also reads each row's last token, so that every token has had a pass."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder, self.states, self.paths = decoder, decoder.states, decoder.paths
        self._going = torch.arange(len(self.states), device=self.states.device)

    def advance(self, tokens: Tensor, rows: Tensor) -> None:
        # Rows that ended a step ago are still the inner decoder's, and leave it now.
        spread = tokens.new_zeros(len(self.decoder.states)).index_copy_(0, self._going, tokens)
        self.decoder.advance(spread, self._going)
        self._going, self.states = rows, self.decoder.states[rows]

    def whole_paths(self, lengths: list[int], read: int) -> list[Tensor]:
        """Each row's indices among all the tokens `read`, given its response's length."""
        # After the prompts come the steps, each with one token of every row that is long enough.
        stepped = torch.arange(max(lengths))[:, None] < torch.tensor(lengths)
        places = stepped.flatten().cumsum(0).view_as(stepped) + (read - sum(lengths) - 1)
        own = places.T[stepped.T].to(self.states.device).split(lengths)
        return [torch.cat(both) for both in zip(self.paths, own, strict=True)]
