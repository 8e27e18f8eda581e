import json
import random

import pytest

import whyrl
from tests import tiny
from whyrl.rewards.mix import Score
from whyrl.rewards.writer import reason_signs
from whyrl.settings.training import RewardSettings
from whyrl.train.health import reward_signs, rl_signs
from whyrl.train.monitor import watch


def alarms(shares, seed=0):
    rng, notes, raised = random.Random(seed), {}, []
    for share in shares:
        reasons = rng.choices(["format", "tone"], [share, 1 - share], k=100)
        _, alarm = watch(notes, [Score(0, rng.random(), {reason: 1}, "") for reason in reasons])
        notes = json.loads(json.dumps(notes))
        raised += filter(None, [alarm])
    return raised


def test_the_monitor_raises_one_alarm_when_a_reason_takes_over_and_none_otherwise():
    assert sum(len(alarms([0.15] * 8 + [0.5] * 20, seed)) == 1 for seed in range(20)) >= 18
    assert not any(alarms([0.15] * 28, seed) for seed in range(20))


def test_a_run_can_stop_on_a_takeover(model, tmp_path):
    calls = []

    def steady(completions):
        return [1.0] * len(completions)

    def rising(completions):
        calls.append(1)
        return [0.0 if len(calls) < 3 else 2.0] * len(completions)

    steps = {"steps": 6, "batch_size": 8, "max_new_tokens": 2, "on_takeover": "stop"}
    summary = whyrl.grpo(
        model=model, reward=[steady, rising], data=tiny.prompts(), out=tmp_path, **steps
    )
    assert summary["steps"] == 3 and summary["stopped"].startswith("rising went from 0% to 100%")
    assert "--cap rising=" in summary["signs"][0]["try"]


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        ({}, None),
        ({"reward": 0.5}, "the reward did not rise"),
        ({"entropy": 0.2}, "entropy fell"),
        ({"ratio_in_range": 0.5}, "of ratios"),
        ({"explained_variance": -0.4}, "explained variance"),
    ],
)
def test_each_unhealthy_sign_is_named_with_a_setting_to_try(change, sign):
    healthy = {"updates": 2, "entropy": 2.0, "ratio_in_range": 1.0, "explained_variance": 0.5}
    metrics = [healthy | {"reward": 0.5}] + [healthy | {"reward": n} | change for n in range(9)]
    found = list(rl_signs(metrics, {}))
    assert [sign in each["sign"] and "--" in each["try"] for each in found] == [True] * bool(sign)


def test_boilerplate_and_worsened_scoring_are_named():
    assert not reason_signs(list("abcdefgh"))
    assert "75% of the written reasons" in reason_signs(list("aaaaaabc"))[0]["sign"]
    settings = RewardSettings(model="m", data="d", out="o", write_reasons=True)
    assert [len(reward_signs({"tuning_gain": gain}, settings)) for gain in (0, -0.05)] == [0, 1]
