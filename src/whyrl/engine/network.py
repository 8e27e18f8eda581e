"""A transformers language model, run on packs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from transformers import PreTrainedModel

from whyrl.engine.attention import Attention, TreeAttention
from whyrl.engine.device import Compute
from whyrl.engine.overrides import only_on, returning, takes_one_input
from whyrl.engine.packing import Exchange, Pack, pack
from whyrl.engine.shards import Shards
from whyrl.engine.traits import Traits
from whyrl.engine.trunk import Trunk
from whyrl.team import ALONE, Team

CPU_QUERY_TILE, GPU_QUERY_TILE = 192, 1024
"""Smaller tiles waste less on masked keys, but each costs several calls."""


class _TrunkDone(Exception):
    """Leaves the model's forward pass early."""


@dataclass(eq=False)
class Network:
    """The model is always in evaluation mode: dropout would make a policy differ from itself."""

    model: PreTrainedModel
    compute: Compute
    traits: Traits
    trunk: Trunk | None = None
    adapters: Any = None
    """peft's handle on the LoRA layers inside `model`."""
    reads_middle: bool = False
    team: Team = ALONE
    """The processes that divide its passes."""
    shards: Shards | None = None

    @cached_property
    def body(self) -> PreTrainedModel:
        """The model without its output layer."""
        decoder = self.model.get_decoder()
        # Llama 4 names itself as its own decoder.
        body: PreTrainedModel = decoder.model if decoder is self.model else decoder
        return body

    @cached_property
    def layers(self) -> list[nn.Module]:
        count = self.body.config.num_hidden_layers
        stacks = (module for module in self.body.modules() if isinstance(module, nn.ModuleList))
        return next((list(stack) for stack in stacks if len(stack) == count), [])

    @property
    def width(self) -> int:
        return int(self.body.config.hidden_size)

    @property
    def trained_layers(self) -> list[nn.Module]:
        return [each for each in self.layers if any(w.requires_grad for w in each.parameters())]

    def shard(self) -> None:
        """Divide the trained layers among the team."""
        _ = self._body_output  # Finding it takes a pass, which the others would not expect later.
        self.shards = Shards(self.trained_layers, self.team, self.compute.device)

    def packs(self, exchanges: Sequence[Exchange] | Mapping[int, Exchange]) -> list[Pack]:
        members = exchanges if isinstance(exchanges, Mapping) else dict(enumerate(exchanges))
        budget = self.compute.token_budget(max(map(len, members.values()), default=0))
        return pack(members, budget, self.traits, self.compute.device)

    def attention(self, pack: Pack) -> Attention | None:
        tile = CPU_QUERY_TILE if pack.ids.is_cpu else GPU_QUERY_TILE
        return TreeAttention(pack, self.traits.windows, tile) if self.traits.windows else None

    @property
    def middle(self) -> int:
        """Here states still hold some meaning that the last layers trade for the next token."""
        return 2 * len(self.layers) // 3

    def final(self, pack: Pack) -> Tensor:
        """[T, H] final states, as `run` gives them. What the trunk has is not computed again."""
        if self.trunk is None:
            return self.run(pack, self.attention(pack))
        return self.upper(pack, self.trunk.depth, self._kept(self.trunk, pack))

    def hidden(self, pack: Pack) -> Tensor:
        """[T, W] final states, after the normalised middle ones if the network reads those."""
        if not (self.reads_middle and self.middle):
            return self.final(pack)
        if self.trunk and self.trunk.depth >= self.middle:
            kept = self._kept(self.trunk, pack)
            middle, final = kept[:, : self.width], self.upper(pack, self.trunk.depth, kept)
        else:
            with self.tapping([self.middle]) as tapped:
                final = self.final(pack)
            middle = tapped()
        return torch.cat([layer_norm(middle, middle.shape[1:]), final], 1)

    def _kept(self, trunk: Trunk, pack: Pack) -> Tensor:
        missing = [exchange for exchange in pack.exchanges if exchange not in trunk]
        return trunk.assemble(pack, [(p, self.lower(p, trunk.depths)) for p in self.packs(missing)])

    @contextmanager
    def tapping(self, depths: Sequence[int]) -> Iterator[Callable[[], Tensor]]:
        """Yield a function for the [T, W] states after these depths, of all passes end to end."""
        _ = self._body_output  # Finding it takes a pass, which must not be among them.
        tapped: dict[nn.Module, list[Tensor]] = {self.layers[depth - 1]: [] for depth in depths}

        def keep(layer: nn.Module, _inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
            states = output[0] if isinstance(output, tuple) else output
            # Some models carry several streams, and some add to theirs in place.
            tapped[layer].append(states.reshape(-1, *states.shape[-3:])[0].flatten(0, 1).clone())

        with ExitStack() as hooks:
            for layer in tapped:
                hooks.enter_context(layer.register_forward_hook(keep))
            yield lambda: torch.cat([torch.cat(passes) for passes in tapped.values()], 1)

    def run(self, pack: Pack, attention: Attention | None) -> Tensor:
        """[T, H] final states, through every layer. Only those in the pack's spans are right."""
        last = self._last_feed_forward
        with only_on(last, pack.read) if last else nullcontext():
            return self._run_whole(pack, attention)

    @cached_property
    def _last_feed_forward(self) -> nn.Module | None:
        """Nothing reads what it makes of the prompt, if it takes each token alone.

        The self-check proves that of a packed model's. Otherwise it must be plain products.
        """
        parts = dict(self.layers[-1].named_children()) if self.layers else {}
        if self.traits.packable:
            return parts.get("mlp")
        if not (block := parts.get("mlp") or parts.get("feed_forward")):
            return None
        weighted = (part for part in block.modules() if [*part.parameters(recurse=False)])
        plain = all(isinstance(part, nn.Linear) for part in weighted) and takes_one_input(block)
        return block if plain else None

    def _run_whole(self, pack: Pack, attention: Attention | None) -> Tensor:
        if pack.ids.shape[1] > self.traits.rope_switch:
            self.reset_rope()
        return self.forward(pack.ids, pack.positions, attention)

    def forward(self, ids: Tensor, positions: Tensor, attention: Attention | None) -> Tensor:
        """[R, L] tokens to [R * L, H] final states."""
        packing = {"position_ids": positions, "whyrl_attention": attention} if attention else {}
        states: Tensor = self.body(input_ids=ids, use_cache=False, **packing).last_hidden_state
        return states.flatten(0, 1)

    def reset_rope(self) -> None:
        """Dynamic RoPE keeps the frequencies of the longest sequence until it sees a short one."""
        for module in self.body.modules():
            if getattr(module, "rope_type", None) == "dynamic":
                module(module.inv_freq, self._one_token)

    @torch.no_grad()
    def lower(self, pack: Pack, depths: Sequence[int]) -> Tensor:
        """[T, W] states after each of these depths, side by side. No higher layer runs."""

        def leave(*_: object) -> None:
            raise _TrunkDone

        with (
            self.tapping(depths) as tapped,
            self.layers[depths[-1] - 1].register_forward_hook(leave),
            suppress(_TrunkDone),
        ):
            self._run_whole(pack, self.attention(pack))
        return tapped()

    def upper(self, pack: Pack, depth: int, states: Tensor) -> Tensor:
        """[T, W] states that end with those after `depth` layers, to [T, H] final states."""
        start = states[:, -self.width :].contiguous().view(*pack.ids.shape, -1)
        with returning(self.layers[:depth], start):
            return self.run(pack, self.attention(pack))

    def logits(self, states: Tensor) -> Tensor:
        """[N, H] to [N, V], by the model's own code, since some scale or cap their logits."""
        with returning([self.body], self._body_output(last_hidden_state=states[None])):
            logits: Tensor = self.model(input_ids=self._one_token, use_cache=False).logits
        return logits.squeeze(0)

    @cached_property
    def _one_token(self) -> Tensor:
        return torch.zeros(1, 1, dtype=torch.long, device=self.compute.device)

    @cached_property
    def _body_output(self) -> Callable[..., object]:
        (probe,) = self.packs([Exchange((0,))])
        extra = {"whyrl_attention": self.attention(probe)} if self.traits.packable else {}
        with torch.no_grad():
            return type(self.body(input_ids=probe.ids, use_cache=False, **extra))
