import math

import pytest
import torch

import whyrl
from tests import tiny
from whyrl.data.rows import Row
from whyrl.engine.chat import Chat
from whyrl.engine.locate import locate


def test_the_loss_is_the_papers_and_falls_from_log_two(model, tmp_path):
    vote = {"prompt": "Say", "chosen": " good cat", "rejected": " bad"}
    settings = {"model": model, "data": [vote], "schedule": "constant", "learning_rate": 1e-3}
    whyrl.dpo(out=tmp_path / "one", steps=1, **settings)
    whyrl.dpo(out=tmp_path / "two", steps=2, **settings)
    sides = Chat(locate(model)).exchanges(
        Row(where="", prompt=vote["prompt"]), [" good cat", " bad"], end=True
    )
    policy, reference = tiny.plain_model(tmp_path / "one/model"), tiny.plain_model(model)
    won, lost = (
        (tiny.plain_logprobs(policy, side) - tiny.plain_logprobs(reference, side)).sum()
        for side in sides
    )
    expected = -torch.nn.functional.logsigmoid(0.1 * (won - lost)).item()
    losses = [line["loss"] for line in tiny.read_rows(tmp_path / "two/metrics.jsonl")]
    assert losses == pytest.approx([math.log(2), expected], abs=1e-4)
    assert expected < 0.65


def test_it_prefers_the_winners_on_held_out_prompts(model, tmp_path):
    summary = whyrl.dpo(
        model=model, data=tiny.votes(400), out=tmp_path, epochs=2, learning_rate=3e-3
    )
    assert summary["validation_accuracy"] > 0.75
