import pytest
import torch
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from tests import tiny
from whyrl import InputError
from whyrl.engine import selfcheck, trunk
from whyrl.engine.learner import Learner
from whyrl.engine.logprobs import logprobs
from whyrl.engine.norms import fuse_norm_gradients
from whyrl.engine.packing import Exchange
from whyrl.engine.traits import Traits, Window
from whyrl.engine.weights import share_trunks, trainable

BATCH = [Exchange((0, 5, 6), (7, 8, 2)), Exchange((0, 5, 6), (9,)), Exchange((0, 4), (3, 3))]


def stored(*networks):
    return sum({w.data_ptr(): w.numel() for n in networks for w in n.model.parameters()}.values())


def all_logprobs(network):
    return torch.cat([logprobs(network, pack) for pack in network.packs(BATCH)])


def test_frozen_weights_are_stored_once(model):
    reference = tiny.network(model)
    twin, policy = tiny.network(model, beside=reference), trainable(reference, 1, None)
    top = sum(weight.numel() for weight in reference.layers[-1].parameters())
    assert stored(reference, twin, policy) == stored(reference) + top


@pytest.mark.parametrize("lora_rank", [None, 2])
def test_the_trunk_is_computed_once_for_every_model_and_epoch(model, lora_rank):
    reference = tiny.network(model)
    networks = [trainable(reference, 1, lora_rank), reference, trainable(reference, 2, lora_rank)]
    expected, calls = all_logprobs(reference), []
    assert [each.depth for each in share_trunks(networks)] == [2]
    for network in networks:
        network.logits(torch.zeros(1, 32))
        network.layers[0].mlp.register_forward_hook(lambda *_: calls.append(1))
    for network in networks * 2:
        assert_close(all_logprobs(network), expected)
    assert len(calls) == 1


def test_a_full_trunk_gives_the_same_results(model, monkeypatch):
    monkeypatch.setattr(trunk, "CAPACITY_BYTES", 0)
    network = trainable(tiny.network(model), 1, None)
    expected = all_logprobs(network)
    share_trunks([network])
    assert_close(all_logprobs(network), expected)
    assert BATCH[0] not in network.trunk


@pytest.mark.parametrize("change", [{"seed": 1}, {"rms_norm_eps": 0.1}])
def test_other_weights_or_another_config_share_no_trunk(model, tmp_path, change):
    reference = tiny.network(model)
    other = tiny.network(tiny.save_model(tmp_path, **change), beside=reference)
    share_trunks([reference, other])
    assert reference.trunk is not other.trunk


@pytest.mark.parametrize(("layers", "lora_rank"), [("all", None), (2, None), ("all", 2)])
def test_training_leaves_the_reference_as_it_was(model, layers, lora_rank):
    reference = tiny.network(model)
    policy, before = trainable(reference, layers, lora_rank), all_logprobs(reference)
    learner = Learner([policy.model], 1e-2, 1.0)
    all_logprobs(policy).sum().backward()
    learner.step(1)
    assert torch.equal(all_logprobs(reference), before)
    assert all_logprobs(policy).sum() < before.sum()


def test_steps_too_small_for_bfloat16_add_up_in_the_master_weights():
    layer = torch.nn.Linear(1, 1, bias=False, dtype=torch.bfloat16)
    torch.nn.init.ones_(layer.weight)
    learner = Learner([layer], 1e-3, 1.0)
    for _ in range(125):
        layer.weight.sum().backward()
        learner.step(1)
    assert layer.weight.item() == 0.875


@pytest.mark.parametrize("tied", [False, True])
def test_bfloat16_gradients_reach_the_masters_as_float32_ones_would(tmp_path, tied):
    tiny.save_model(tmp_path, tie_word_embeddings=tied)
    found = []
    for dtype in (torch.bfloat16, torch.float32):
        network = trainable(tiny.network(tmp_path, budget=6, dtype=dtype), "all", None)
        learner = Learner([network.model], 1e-3, 1.0)
        for pack in network.packs(BATCH):
            logprobs(network, pack).sum().backward()
        found.append({name: master.grad for name, master in learner.masters.items()})
    for name, exact in found[1].items():
        assert (found[0][name] - exact).norm() < 0.1 * exact.norm(), name


def test_a_norm_s_bfloat16_gradients_stay_accurate_over_many_tokens():
    torch.manual_seed(0)
    states, pull, found = torch.randn(1, 16384, 32), torch.randn(1, 16384, 32) + 1, []
    for dtype in (torch.bfloat16, torch.float32):
        norm, given = LlamaRMSNorm(32).to(dtype), (states + 1).to(dtype).requires_grad_()
        if dtype == torch.bfloat16:
            fuse_norm_gradients(norm)
            assert "_Norm" in norm(given).grad_fn.name()
        found.append(torch.autograd.grad(norm(given), [given, norm.weight], pull.to(dtype)))
    for ours, exact in zip(*found, strict=True):
        assert (ours - exact).norm() < 0.01 * exact.norm()


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_the_last_feed_forward_block_skips_the_prompt(tmp_path, architecture):
    network, tokens = tiny.network(tiny.save_model(tmp_path, architecture)), []
    (pack,) = network.packs([Exchange(tuple(range(200)), (5, 6, 7))])
    last = [part for part in network.layers[-1].modules() if getattr(part, "in_features", 0) > 32]
    last[0].register_forward_hook(lambda _, __, output: tokens.append(output.shape[1]))
    network.final(pack)
    assert tokens == [4]


def test_logits_are_computed_for_response_tokens_only(model):
    network, rows = tiny.network(model), []
    network.model.lm_head.register_forward_hook(lambda _, __, output: rows.append(output.shape[1]))
    (pack,) = network.packs([Exchange(tuple(range(200)), (5, 6, 7))])
    logprobs(network, pack)
    assert rows == [3]


@pytest.mark.parametrize("architecture", ["qwen2_moe", "lfm2"])
def test_the_self_check_catches_a_config_that_hides_a_window_or_a_convolution(
    architecture, monkeypatch
):
    monkeypatch.setattr(selfcheck, "claimed_traits", lambda _: Traits((Window(),) * 4))
    monkeypatch.setattr(selfcheck, "_faults", {})
    assert not selfcheck.earned_traits(tiny.config(architecture, sliding_window=4096)).packable


def test_a_model_that_lacks_weights_is_refused(tmp_path):
    tiny.save_model(tmp_path)
    tiny.config(num_hidden_layers=5).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"no weights for model\.layers\.4"):
        tiny.network(tmp_path)
