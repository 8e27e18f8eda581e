import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from tests import tiny
from whyrl.data.rows import Row
from whyrl.engine.chat import Chat
from whyrl.engine.learner import Learner
from whyrl.engine.locate import locate
from whyrl.engine.packing import Exchange
from whyrl.engine.sampler import Draw
from whyrl.engine.tokens import Decoding
from whyrl.engine.weights import trainable
from whyrl.rewards.mix import Reward, Score
from whyrl.rewards.model import RewardModel
from whyrl.rewards.terms import Sample
from whyrl.settings.training import GRPOSettings, PPOSettings
from whyrl.train import update
from whyrl.train.rollout import Draws, Rollout
from whyrl.train.value import ValueModel, start_value

REQUIRED = {"model": "m", "data": "d", "out": "o", "reward": "r"}
ONE_UPDATE = update.Schedule([[0, 1]], epochs=1, share_of_rate=1)


SAMPLED = [tensor([-1.0, -1, -1]), tensor([-2.0])]


def rollout(sampled=SAMPLED):
    """A response of three tokens that ended and earned 5, and one of one that earned 2."""
    draws = [
        Draw(Exchange((0, 2), (7, 8, 2)), True, sampled[0], torch.zeros(3), None),
        Draw(Exchange((0, 2), (9,)), False, sampled[1], torch.zeros(1), None),
    ]
    scores = [Score(paid, paid, {}, "") for paid in (5.0, 2.0)]
    reference, kl = [tensor([-2.0, -1, -3]), tensor([-3.0])], [tensor([1.0, 0, 2]), tensor([1.0])]
    return Rollout(Draws(draws, Decoding()), [], scores, reference, kl)


def test_the_score_lands_on_the_last_token_and_returns_match_a_hand_calculation():
    rewards = update.token_rewards(rollout(), kl_price=0.1, unfinished_penalty=1)
    assert_close(rewards, [tensor([-0.1, 0, 5 - 0.2]), tensor([2 - 1 - 0.1])])
    found = update.token_advantages(rewards, [tensor([1.0, 2, 3]), tensor([4.0])], 1, 0.5)
    assert_close(found, [tensor([0.9 + 0.5 * 1.9, 1 + 0.5 * 1.8, 1.8]), tensor([0.9 - 4])])


def test_whitening_counts_only_real_tokens(model):
    value = ValueModel(trainable(tiny.network(model), 1, None))
    rewards = [tensor([0.0, 0, 1]), tensor([5.0])]
    settings, learner = PPOSettings(gae_lambda=1, **REQUIRED), Learner([value], 1e-3, 1)
    found, _ = update.learn_values(value, learner, rollout(), rewards, ONE_UPDATE, settings)
    assert_close(torch.cat(found), tensor([-1.0, -1, -1, 3]) / 3**0.5, atol=1e-3, rtol=0)


def test_the_policy_gradient_is_the_plain_one_corrected_for_the_samplers_rounding(model):
    policy, plain = trainable(tiny.network(model), "all", None), tiny.plain_model(model)
    exact = [tiny.plain_logprobs(plain, draw.exchange) for draw in rollout().draws.each]
    drawn = rollout([exact[0].detach() + 0.1, exact[1].detach() - 5])
    advantages = [tensor([1.0, -2, 3]), tensor([0.5])]
    settings, learner = GRPOSettings(**REQUIRED), Learner([policy.model], 1e-3, 1)
    prices = update.Prices(reference=0, update=0)
    found = update.learn_policy(policy, learner, drawn, advantages, ONE_UPDATE, prices, settings)
    weights = tensor([-0.1]).exp().tolist() * 3 + [2]
    (tensor(weights) * torch.cat(advantages) * torch.cat(exact)).mean().backward()
    norm = torch.nn.utils.get_total_norm([weight.grad for weight in plain.parameters()])
    assert found["grad_norm"] == pytest.approx(norm.item(), rel=1e-4)


def test_the_value_model_starts_as_the_reward_with_weights_of_its_own(model, reward_run):
    reference, chat = tiny.network(model), Chat(locate(model))
    term = RewardModel(locate(reward_run), reference.compute)
    reward = Reward.of([(term, 2.0)])
    value = start_value(reward, reference, chat, PPOSettings(**REQUIRED))
    sample = Sample(Row(where="", prompt="Say"), " good cat bad sun good dog")
    (pack,) = value.network.packs(chat.exchanges(sample.row, [sample.response], end=True))
    assert value(pack)[-1].item() == pytest.approx(reward([sample])[0].paid, abs=1e-4)
    others = {w.data_ptr() for n in (reference, term.network) for w in n.model.parameters()}
    assert not others & {w.data_ptr() for w in value.parameters() if w.requires_grad}
