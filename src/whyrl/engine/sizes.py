"""How large a model is and how fast a device is, without reading any weights."""

import os
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

import psutil
import torch
from torch import nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModel, AutoModelForCausalLM

from whyrl.engine.device import Compute
from whyrl.engine.locate import Located
from whyrl.engine.network import Network
from whyrl.engine.traits import Traits
from whyrl.engine.weights import trainable

PROBED_WEIGHTS = 1 << 25
"""More than a cache holds, as in a model."""
PROBED_PRODUCTS = 1 << 30


@dataclass(frozen=True)
class Sizes:
    """Counts of numbers, not of bytes."""

    weights: int
    trained: int
    trained_in_layers: int
    layer: float
    """Weights in a mean layer."""
    layers: int
    depth: int
    """How many layers train."""
    width: int
    vocabulary: int
    activations: float
    """What a layer keeps of a token for the backward pass."""
    cache: int
    """A token's keys and values, in all layers."""


def measure(model: Located, layers: int | Literal["all"], lora_rank: int | None) -> Sizes:
    config, meta = model.config.get_text_config(), torch.device("meta")
    with meta:
        kind = (
            AutoModelForCausalLM if type(model.config) in MODEL_FOR_CAUSAL_LM_MAPPING else AutoModel
        )
        empty = kind.from_config(model.config).requires_grad_(False)  # type: ignore[no-untyped-call]
        frozen = Network(empty, Compute(meta, torch.float32), Traits(None))
        network = trainable(frozen, layers, lora_rank)
    count, width = config.num_hidden_layers, config.hidden_size
    heads = getattr(config, "num_attention_heads", 1)
    layer = _count(nn.ModuleList(frozen.layers) or empty) / count
    key = getattr(config, "head_dim", None) or width // heads
    return Sizes(
        weights=_count(empty),
        trained=_count(network.model, only_trained=True),
        trained_in_layers=_count(nn.ModuleList(network.layers), only_trained=True),
        layer=layer,
        layers=count,
        depth=len(network.trained_layers) or count,
        width=width,
        vocabulary=config.vocab_size,
        # The outputs of its products, about as many again from what follows them, and its norms.
        activations=2 * layer / width + 8 * width,
        cache=2 * count * key * (getattr(config, "num_key_value_heads", None) or heads),
    )


def _count(module: nn.Module, only_trained: bool = False) -> int:
    return sum(w.numel() for w in module.parameters() if w.requires_grad or not only_trained)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    # Apple's GPU shares the main memory. This process already holds the libraries.
    own = psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return int(own + psutil.Process().memory_info().rss)


def products_a_second(compute: Compute, width: int, rows: int) -> float:
    """Multiplications, in the best of a few products of `rows` states with a large weight."""
    weights = min(PROBED_WEIGHTS, PROBED_PRODUCTS * compute.scale**3 // rows)
    weight = torch.ones(
        max(rows, weights // width), width, device=compute.device, dtype=compute.dtype
    )
    states, times = weight[:1].repeat(rows, 1), []
    for _ in range(4):
        started = perf_counter()
        nn.functional.linear(states, weight)[0, 0].item()
        times.append(perf_counter() - started)
    return rows * weight.numel() / min(times)
