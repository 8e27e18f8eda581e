"""Loading and saving networks, choosing what trains, and sharing what does not."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM
from transformers.utils import logging

from whyrl.engine.accumulate import accumulate_in_place
from whyrl.engine.attention import IMPLEMENTATION
from whyrl.engine.chat import Chat
from whyrl.engine.device import Compute
from whyrl.engine.locate import Located, loading
from whyrl.engine.network import Network
from whyrl.engine.norms import fuse_norm_gradients
from whyrl.engine.packing import Exchange
from whyrl.engine.selfcheck import earned_traits
from whyrl.engine.trunk import Trunk
from whyrl.errors import InputError
from whyrl.team import is_sharded

_NOT_ARCHITECTURE = {"_name_or_path", "architectures", "dtype", "transformers_version", "use_cache"}


def require_language_model(model: Located) -> None:
    config = model.config
    is_encoder = not getattr(config, "is_decoder", True) and hasattr(config, "type_vocab_size")
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder or is_encoder:
        raise InputError(
            f"'{model.name}' is a {config.model_type} model. Give a causal language model."
        )


def read_weights(auto_class: Any, model: Located, dtype: torch.dtype) -> Any:
    """A frozen model on the CPU. Weights that transformers would fill at random are an error."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with loading(model.name):
            loaded, report = auto_class.from_pretrained(
                model.source, dtype=dtype, use_safetensors=True, output_loading_info=True
            )
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"it has no weights for {missing[0]}")
    finally:
        logging.set_verbosity(verbosity)
    return loaded.eval().requires_grad_(False)


def load_network(model: Located, compute: Compute, beside: Network | None = None) -> Network:
    """A frozen network. Weights that equal those of the frozen `beside` are stored once."""
    require_language_model(model)
    loaded = read_weights(AutoModelForCausalLM, model, compute.dtype)
    twins = dict(beside.model.named_parameters()) if beside else {}
    for name, weight in loaded.named_parameters():
        twin = twins.get(name)
        if twin is not None and torch.equal(twin, weight.to(compute.device)):
            torch.utils.swap_tensors(weight, nn.Parameter(twin.data, requires_grad=False))
    traits = earned_traits(loaded.config.get_text_config())
    network = Network(loaded.to(compute.device), compute, traits)
    if traits.packable:
        network.body.set_attn_implementation(IMPLEMENTATION)
    return network


def trainable(frozen: Network, layers: int | Literal["all"], lora_rank: int | None) -> Network:
    """A copy in which the top layers train. Its other weights are `frozen`'s own."""
    shared = {id(w): nn.Parameter(w.data, requires_grad=False) for w in frozen.model.parameters()}
    network = Network(copy.deepcopy(frozen.model, shared), frozen.compute, frozen.traits)
    network.reads_middle = frozen.reads_middle
    top = network.layers if layers == "all" else network.layers[-layers:]
    if not top and (layers != "all" or lora_rank):
        raise InputError("This model has no plain stack of layers. Give only --train-layers all.")
    fuse_norm_gradients(nn.ModuleList(top))
    if lora_rank:
        network.adapters = _add_adapters(network.model, top, lora_rank)
        return network
    for weight in (network.model if layers == "all" else nn.ModuleList(top)).parameters():
        weight.data = weight.data.clone()
        weight.requires_grad_(True)
    accumulate_in_place(network.model)
    return network


def _add_adapters(model: nn.Module, layers: list[nn.Module], rank: int) -> Any:
    from peft import LoraConfig, LoraModel
    from transformers.pytorch_utils import Conv1D

    inside = set(nn.ModuleList(layers).modules())
    targets = {
        name: module
        for name, module in model.named_modules()
        if module in inside and type(module) in (nn.Linear, Conv1D)
    }
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=list(targets),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in targets.values()),
    )
    return LoraModel(model, config, "default").eval()


def merge_adapters(network: Network) -> None:
    """Fold LoRA into the weights, so that the model is a plain one. Training is over."""
    if network.adapters is not None:
        # A safe merge writes new tensors, and leaves those that other networks share.
        network.adapters.merge_and_unload(safe_merge=True)
        network.adapters = None


def whole_weights(network: Network) -> dict[str, Tensor]:
    """As a plain model has them. Sharded ones are gathered, and only the first process has them."""
    merge_adapters(network)
    found = {}
    for name, weight in network.model.state_dict().items():
        whole = weight.full_tensor().cpu() if is_sharded(weight) else weight
        if not network.team.rank:
            found[name] = whole
    return found


def save_network(network: Network, weights: dict[str, Tensor], chat: Chat, folder: Path) -> None:
    generation = network.model.generation_config
    generation.eos_token_id = list(chat.stops)
    try:
        generation.validate(strict=True)
    except ValueError:
        # transformers loads sampling settings that lack this flag, but refuses to save them.
        generation.do_sample = True
    network.model.save_pretrained(folder, state_dict=weights)
    chat.tokenizer.save_pretrained(folder)


def share_trunks(networks: Sequence[Network]) -> list[Trunk]:
    """Let networks that start with the same frozen layers compute those layers once."""
    trunks, waiting = [], list(networks)
    while waiting:
        first = waiting.pop(0)
        own = _common_depth(first, first)
        if not own or not _can_start_at(first, own):
            continue
        # A network with little in common would cost the others most of their trunk.
        depths = {other: _common_depth(first, other) for other in waiting}
        sharers = {first: own} | {other: d for other, d in depths.items() if 2 * d >= own}
        depth = min(sharers.values())
        with_middle = 0 < first.middle < depth and any(each.reads_middle for each in sharers)
        trunks.append(Trunk([first.middle] * with_middle + [depth], first.traits.rope_switch))
        for network in sharers:
            network.trunk = trunks[-1]
        waiting = [network for network in waiting if network not in sharers]
    return trunks


def _common_depth(a: Network, b: Network) -> int:
    """How many lower layers are frozen and the very same weights in both."""

    def architecture(network: Network) -> dict[str, Any]:
        return {
            k: v for k, v in network.body.config.to_dict().items() if k not in _NOT_ARCHITECTURE
        }

    def stages(network: Network) -> list[list[nn.Parameter]]:
        layered = set(nn.ModuleList(network.layers).parameters())
        rest = [weight for weight in network.body.parameters() if weight not in layered]
        return [rest, *(list(layer.parameters()) for layer in network.layers)]

    if architecture(a) != architecture(b):
        return 0
    for depth, (ours, theirs) in enumerate(zip(stages(a), stages(b), strict=True)):
        same = [w.data_ptr() for w in ours] == [w.data_ptr() for w in theirs]
        if not same or any(weight.requires_grad for weight in ours + theirs):
            return max(depth - 1, 0)
    return len(a.layers)


@torch.no_grad()
def _can_start_at(network: Network, depth: int) -> bool:
    """Some models pass more than the hidden states from layer to layer."""
    (pack,) = network.packs([Exchange((1, 2), (3,))])
    try:
        resumed = network.upper(pack, depth, network.lower(pack, [depth]))
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
        return False
    whole = network.run(pack, network.attention(pack))
    return resumed.shape == whole.shape and torch.allclose(resumed[pack.read], whole[pack.read])
