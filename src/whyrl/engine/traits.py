"""What the engine must know about an architecture, read from its config."""

import math
from dataclasses import dataclass

from torch import Tensor
from transformers import PreTrainedConfig


@dataclass(frozen=True)
class Window:
    """How far back a layer sees. With no size, it sees everything."""

    size: int | None = None
    chunked: bool = False

    def narrow(self, visible: Tensor, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """Hide the keys outside the window. The three shapes broadcast together."""
        if self.size is None:
            return visible
        if self.chunked:
            return visible & (query_positions // self.size == key_positions // self.size)
        return visible & (query_positions - key_positions < self.size)


@dataclass(frozen=True)
class Traits:
    windows: tuple[Window, ...] | None
    """One for each layer, or None for a model that cannot be packed."""
    rope_switch: float = math.inf
    """Past this length a sequence's positions depend on its batch, so it runs alone."""

    @property
    def packable(self) -> bool:
        return self.windows is not None


def claimed_traits(config: PreTrainedConfig) -> Traits:
    """What the config says. Packing must still pass the self-check."""
    sliding = getattr(config, "sliding_window", None) or None
    known = {
        "full_attention": Window(),
        "sliding_attention": Window(sliding),
        "chunked_attention": Window(getattr(config, "attention_chunk_size", None), chunked=True),
    }
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    windows = tuple(known[kind] for kind in kinds) if set(kinds) <= known.keys() else None
    return Traits(windows, _rope_switch(config))


def _rope_switch(config: PreTrainedConfig) -> float:
    rope = getattr(config, "rope_parameters", None) or {}
    # Llama 4 starts to scale queries by their index in the batch, padding included.
    switches = [getattr(config, "floor_scale", math.inf) - 1]
    for each in [rope, *(value for value in rope.values() if isinstance(value, dict))]:
        if each.get("rope_type") == "longrope":
            switches.append(each["original_max_position_embeddings"])
        elif each.get("rope_type") == "dynamic":
            # At exactly the limit, the frequencies stay as the last long sequence left them.
            switches.append(config.max_position_embeddings - 1)
    return min(switches)
