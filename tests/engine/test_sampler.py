from collections import Counter
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from tests import tiny
from whyrl import InputError
from whyrl.data.rows import Row
from whyrl.engine import prepack, sampler
from whyrl.engine.chat import Chat
from whyrl.engine.decoders import PackedDecoder
from whyrl.engine.locate import locate
from whyrl.engine.packing import Exchange
from whyrl.engine.sampler import sample
from whyrl.engine.tokens import Decoding
from whyrl.rewards.function import FunctionTerm
from whyrl.rewards.mix import Reward
from whyrl.train.rollout import Draws, collect

STOPS = tuple(range(2, 40))
PROMPTS = [(0, 50, 51, 52)] * 11 + [(0, 50), (0, 60, 2, 61, 62, 63, 64)] * 3


def trainer_logprobs(network, draws, decoding):
    with torch.no_grad():
        found = Draws(draws, decoding).all_logprobs(network, range(len(draws)))
    return [found[member] for member in range(len(draws))]


def test_a_response_stops_at_its_own_end_token_and_keeps_it(model):
    """The prompts hold end tokens too, and those must not count."""
    draws = sample(tiny.network(model), PROMPTS, Decoding(8, stops=STOPS), seed=0)
    assert {draw.ended for draw in draws} == {True, False}
    for draw in draws:
        *body, last = draw.exchange.response
        assert not set(body) & set(STOPS)
        assert draw.ended == (last in STOPS)
        assert draw.ended or len(body) == 7


def test_prompts_are_read_once_and_finished_rows_are_not_computed(model):
    network, counts = tiny.network(model), []
    network.logits(torch.zeros(1, 32))
    network.layers[0].register_forward_pre_hook(lambda _, given: counts.append(given[0].shape[1]))
    draws = sample(network, PROMPTS, Decoding(8, stops=STOPS), seed=0)
    assert counts[0] == len([0, 50, 51, 52, 60, 2, 61, 62, 63, 64])
    assert sum(counts[1:]) == sum(len(draw.exchange.response) - 1 for draw in draws)


def test_draws_follow_the_seed_and_not_the_batching(model, monkeypatch):
    def responses(seed):
        draws = sample(tiny.network(model), PROMPTS, Decoding(8, stops=STOPS), seed)
        return [draw.exchange.response for draw in draws]

    together = responses(1)
    monkeypatch.setattr(sampler, "MOST_ROWS", 3)
    assert responses(1) == together != responses(2)


@pytest.mark.parametrize("room", [0, 20_000])
def test_draws_do_not_depend_on_how_many_weights_are_prepacked(model, monkeypatch, room):
    def logprobs():
        return [draw.logprobs for draw in sample(tiny.network(model), PROMPTS, Decoding(4), 0)]

    expected = logprobs()
    monkeypatch.setattr(prepack, "MOST_BYTES", room)
    assert_close(logprobs(), expected, atol=1e-4, rtol=0)


def test_a_model_with_an_unknown_kind_of_cache_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot sample from a rwkv model"):
        sample(tiny.network(tiny.save_model(tmp_path, "rwkv")), PROMPTS, Decoding(2), seed=0)


def test_no_response_ends_before_the_minimum_length(model):
    draws = sample(tiny.network(model), PROMPTS, Decoding(9, 5, stops=tuple(range(200))), seed=0)
    assert min(len(draw.exchange.response) for draw in draws) == 6


@pytest.mark.parametrize("limits", [{"top_k": 3}, {"top_p": 0.2}, {"top_k": 9, "top_p": 0.5}])
def test_tokens_come_as_often_as_under_the_filters_of_transformers(model, limits):
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    logits = tiny.plain_model(model)(torch.tensor([[0, 50]])).logits[:, -1].detach() / 0.7
    logits = TopKLogitsWarper(limits.get("top_k", 300))(None, logits)
    expected = TopPLogitsWarper(limits.get("top_p", 1.0))(None, logits).softmax(-1)[0]
    decoding = Decoding(1, temperature=0.7, **limits)
    draws = sample(tiny.network(model), [(0, 50)] * 3000, decoding, seed=0)
    counts = Counter(draw.exchange.response[0] for draw in draws)
    assert set(counts) == set(expected.nonzero().flatten().tolist())
    assert max(abs(count / 3000 - expected[token]) for token, count in counts.items()) < 0.03


@pytest.mark.parametrize("budget", [None, 12])
@pytest.mark.parametrize(
    "shaping", [{"temperature": 0.7}, {"top_p": 0.6}, {"top_k": 5}, {"min_new_tokens": 4}]
)
def test_the_trainer_agrees_with_the_sampler_on_every_token(model, shaping, budget):
    network, decoding = tiny.network(model, budget), Decoding(8, stops=STOPS, **shaping)
    draws = sample(network, PROMPTS, decoding, seed=0)
    expected = [draw.logprobs for draw in draws]
    assert_close(trainer_logprobs(network, draws, decoding), expected, atol=1e-4, rtol=0)


def test_the_ratios_tails_stay_near_one_in_bfloat16_with_top_p(model):
    network = tiny.network(model, dtype=torch.bfloat16)
    decoding = Decoding(16, temperature=0.7, top_p=0.6, stops=(2,))
    draws = sample(network, PROMPTS * 4, decoding, seed=0)
    sampled = torch.cat([draw.logprobs for draw in draws])
    error = ((torch.cat(trainer_logprobs(network, draws, decoding)) - sampled).exp() - 1).abs()
    assert error.quantile(0.95) < 0.05
    assert error.max() < 0.2


@torch.no_grad()
def test_sampled_kl_agrees_with_exact_kl_under_top_k_and_a_minimum_length(tmp_path):
    folders = [tiny.save_model(tmp_path / str(seed), seed=seed, vocab_size=5) for seed in (0, 1)]
    prompt, stop = (0, 1), 2
    exact = 0.0
    for response in product([0, 1, 3, 4], range(5)):
        p, q = (
            tiny.plain_distributions(tiny.plain_model(folder), Exchange(prompt, response)).exp()
            for folder in folders
        )
        p[0, stop] = q[0, stop] = 0
        p *= torch.zeros_like(p).scatter(1, p.topk(3).indices, 1)
        p, q = ((x / x.sum(1, True))[[0, 1], response].prod() for x in (p, q))
        exact += float(p * (p / q).log()) if p else 0

    decoding = Decoding(2, min_new_tokens=1, top_k=3, stops=(stop,))
    networks, chat = map(tiny.network, folders), Chat(locate(folders[0]))
    reward = Reward.of([(FunctionTerm(tiny.letters, []), 1)])
    asked = [(Row(where="", prompt="p"), prompt)] * 4000
    kl = torch.stack(
        [own.sum() for own in collect(asked, *networks, reward, chat, decoding, [0]).kl]
    )
    assert exact > 0.1
    assert float(kl.mean()) == pytest.approx(exact, abs=4 * float(kl.std()) / 4000**0.5)


def test_one_repeated_prompt_does_not_swell_the_cache_of_all_the_others(model):
    network, prompts = tiny.network(model), [(n,) for n in range(100)] + [(200,)] * 8
    for rows in sampler._waves(network, dict(enumerate(prompts)), new_tokens=128):
        decoder = PackedDecoder(network, [prompts[row] for row in rows], 128)
        assert len(decoder.lengths) * decoder.slots <= 16 * 1024
