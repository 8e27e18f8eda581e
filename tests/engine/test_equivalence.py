"""The engine against transformers' plain forward pass, past every window and threshold."""

import random

import pytest
import torch
from torch.nn.functional import layer_norm
from torch.testing import assert_close

from tests import tiny
from whyrl.engine import attention
from whyrl.engine import logprobs as logprobs_module
from whyrl.engine import network as network_module
from whyrl.engine.logprobs import logprobs
from whyrl.engine.packing import Exchange
from whyrl.engine.passes import backward_coupled
from whyrl.engine.sampler import sample
from whyrl.engine.tokens import Decoding
from whyrl.engine.weights import share_trunks, trainable

UNPACKABLE = {"gpt_oss", "lfm2", "qwen3_5_text", "llama4_text", "bloom", "mamba"}


@pytest.fixture(scope="module", params=tiny.ARCHITECTURES)
def folder(request, tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp(request.param, numbered=False), request.param)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(network_module, "CPU_QUERY_TILE", 7)
    monkeypatch.setattr(attention, "CPU_TILED_TOKENS", 20)
    monkeypatch.setattr(logprobs_module, "CHUNK_LOGITS", 9 * tiny.VOCABULARY)


def exchanges():
    """Three prompts with a common start. Lengths lie on both sides of 6 and of 16."""
    rng = random.Random(0)

    def tokens(count):
        return tuple(rng.randrange(3, tiny.VOCABULARY) for _ in range(count))

    system = tokens(3)
    groups = {system + tokens(9): (14, 3, 4, 5, 9), system + tokens(1): (1, 8), tokens(2): (20, 13)}
    return [Exchange(prompt, tokens(n)) for prompt, lengths in groups.items() for n in lengths]


def assert_same_gradients(network, plain):
    expected = dict(plain.named_parameters())
    trained = [(n, w) for n, w in network.model.named_parameters() if w.requires_grad]
    assert any(weight.grad.abs().max() > 1e-3 for _, weight in trained)
    for name, weight in trained:
        assert_close(weight.grad, expected[name].grad, atol=2e-4, rtol=1e-3, msg=name)


def test_only_architectures_that_need_it_take_the_plain_path(folder):
    assert tiny.network(folder).traits.packable == (folder.name not in UNPACKABLE)


@pytest.mark.parametrize(("budget", "layers"), [(None, "all"), (30, "all"), (None, 2)])
def test_logprobs_and_gradients_equal_the_plain_path(folder, budget, layers):
    network, plain = trainable(tiny.network(folder, budget), layers, None), tiny.plain_model(folder)
    share_trunks([network, tiny.network(folder)])
    batch = exchanges()
    for pack in network.packs(batch):
        for member, packed in pack.split(logprobs(network, pack)).items():
            assert_close(packed, tiny.plain_logprobs(plain, batch[member]), atol=1e-4, rtol=0)
        logprobs(network, pack).sin().sum().backward()
    for exchange in batch:
        tiny.plain_logprobs(plain, exchange).sin().sum().backward()
    assert_same_gradients(network, plain)


def test_a_loss_over_a_group_larger_than_the_budget_has_the_plain_gradient(folder):
    network, plain = trainable(tiny.network(folder, 26), "all", None), tiny.plain_model(folder)
    group = exchanges()[:5]
    packs = network.packs(group)
    assert len(packs) > 1

    def score(pack):
        return torch.stack([own.mean() for own in pack.split(logprobs(network, pack)).values()])

    backward_coupled(
        network, group, score, lambda members, scores: -scores.log_softmax(0)[members.index(0)]
    )
    scores = torch.stack([tiny.plain_logprobs(plain, exchange).mean() for exchange in group])
    (-scores.log_softmax(0)[0]).backward()
    assert_same_gradients(network, plain)


@torch.no_grad()
def test_the_sampler_draws_from_the_plain_distribution(folder):
    if folder.name == "llama-dynamic":
        decoding = Decoding(max_new_tokens=3)  # Past its switch, no cache can be exact.
    else:
        decoding = Decoding(max_new_tokens=12, temperature=0.7, stops=tuple(range(30)))
    plain = tiny.plain_model(folder)
    draws = sample(tiny.network(folder), [e.prompt for e in exchanges()] * 2, decoding, seed=0)
    for draw in draws:
        prompt, response = draw.exchange.prompt, draw.exchange.response
        for count in {1, len(response) // 2 + 1, len(response)}:
            logits = plain(torch.tensor([prompt + response[: count - 1]])).logits[0, -1]
            expected = torch.distributions.Categorical(logits=logits / decoding.temperature)
            assert_close(
                (draw.logprobs[count - 1], draw.entropy[count - 1]),
                (expected.logits[response[count - 1]], expected.entropy()),
                atol=2e-4,
                rtol=0,
            )


@torch.no_grad()
@pytest.mark.parametrize("budget", [None, 14])
def test_the_states_that_the_sampler_leaves_in_the_trunk_are_the_plain_ones(folder, budget):
    network, plain = trainable(tiny.network(folder, budget), 1, None), tiny.plain_model(folder)
    network.reads_middle = True
    trunk = next(iter(share_trunks([network])), None)
    prompts, decoding = [e.prompt for e in exchanges()], Decoding(3, stops=tuple(range(90)))
    drawn = [draw.exchange for draw in sample(network, prompts, decoding, 0, trunk=trunk)]
    assert len({len(each.response) for each in drawn}) > 1
    kept = trunk is not None and all(each in trunk for each in drawn)
    assert kept == (folder.name not in ("llama4_text", "bloom"))
    for pack in network.packs(drawn):
        for each, span in zip(pack.exchanges, pack.spans, strict=True):
            layers = plain(torch.tensor([each.ids]), output_hidden_states=True).hidden_states
            middle = layers[1 if folder.name == "mamba" else 2]  # It leaves out the embedding.
            expected = torch.cat([layer_norm(middle, (32,)), layers[-1]], -1)[0, -len(span) :]
            assert_close(network.hidden(pack)[span], expected, atol=2e-4, rtol=0)
