"""Packing fails silently, so each architecture earns it on a tiny random copy of itself."""

import copy
import re
from dataclasses import replace

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

from whyrl.console import notice
from whyrl.engine.attention import IMPLEMENTATION
from whyrl.engine.device import Compute
from whyrl.engine.logprobs import logprobs
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange
from whyrl.engine.sampler import sample
from whyrl.engine.tokens import Decoding
from whyrl.engine.traits import Traits, claimed_traits
from whyrl.errors import first_line

TOLERANCE = 1e-3
VOCABULARY = 64
SHRUNK = {
    r"vocab_size": VOCABULARY,
    r"intermediate_size|ffn_dim|ffn_hidden_size|n_inner": 16,
    r"^sliding_window$": 5,
    r"^attention_chunk_size$": 6,
    r"^floor_scale$": 4,
    r"_token_id$": 1,
}

_faults: dict[str, str | None] = {}


def earned_traits(config: PreTrainedConfig) -> Traits:
    """The config's traits, with packing only if it gives the plain path's log-probabilities."""
    claimed = claimed_traits(config)
    key = config.to_json_string()
    if key not in _faults:
        _faults[key] = _fault(config) if claimed.packable else "some layers are not plain attention"
        if _faults[key]:
            notice(f"{config.model_type} runs one sequence a row, which is slower: {_faults[key]}.")
    return replace(claimed, windows=None) if _faults[key] else claimed


def _fault(config: PreTrainedConfig) -> str | None:
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            error = _packing_error(_tiny_copy(config))
    except Exception as failure:  # Whatever an unknown architecture raises, the plain path is safe.
        return first_line(failure)
    return None if error < TOLERANCE else f"packed, it is off by {error:.2g} nats"


def _tiny_copy(config: PreTrainedConfig) -> PreTrainedModel:
    """Every layer and the head size stay. Widths and position thresholds shrink."""
    tiny = copy.deepcopy(config)
    heads = config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    for name, value in config.to_dict().items():
        for pattern, small in SHRUNK.items():
            if value and isinstance(value, int) and re.search(pattern, name):
                setattr(tiny, name, small)
    tiny.num_attention_heads, tiny.hidden_size = 2, 2 * head_size
    if key_heads := getattr(config, "num_key_value_heads", None):
        tiny.num_key_value_heads = 1 if key_heads < heads else 2
    model: PreTrainedModel = AutoModelForCausalLM.from_config(
        tiny, attn_implementation="eager", dtype=torch.float32
    )
    # The usual initial weights are so small that a token's context hardly shows.
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.normal_(std=tiny.hidden_size**-0.5, generator=generator)
    model.eval()
    return model


def _packing_error(model: PreTrainedModel) -> float:
    """The largest gap to the plain forward pass, in the sampler or in the trainers' pass."""
    config = model.config
    plain = copy.deepcopy(model)
    model.set_attn_implementation(IMPLEMENTATION)
    if model.config._attn_implementation != IMPLEMENTATION:
        raise ValueError("its attention cannot be replaced")
    network = Network(model, Compute(torch.device("cpu"), torch.float32), claimed_traits(config))
    long, short = (3, 4, 5, 6, 7, 8, 9, 10, 11), (3, 4, 12, 13, 14, 15, 16)
    draws = sample(network, [long, long, short], Decoding(max_new_tokens=3), seed=0)
    (pack,) = network.packs([draw.exchange for draw in draws])
    packed = pack.split(logprobs(network, pack))
    gaps = []
    for member, draw in enumerate(draws):
        expected = _plain_logprobs(plain, draw.exchange)
        gaps += [packed[member] - expected, draw.logprobs - expected]
    return float(torch.cat(gaps).abs().max())


def _plain_logprobs(model: PreTrainedModel, exchange: Exchange) -> torch.Tensor:
    logits = model(torch.tensor([exchange.ids])).logits[0, len(exchange.prompt) - 1 : -1]
    response = torch.tensor(exchange.response)
    return -torch.nn.functional.cross_entropy(logits, response, reduction="none")
