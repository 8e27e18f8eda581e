import random

import pytest
import torch

import whyrl
from tests import tiny
from whyrl.data.rows import Row
from whyrl.engine.chat import Chat
from whyrl.engine.locate import locate


def demonstrations(lengths):
    rng = random.Random(0)
    return [
        row | {"response": tiny.phrase(rng, length)}
        for row, length in zip(tiny.prompts(len(lengths)), lengths, strict=True)
    ]


@pytest.mark.parametrize("budget", [None, 20])
def test_the_loss_and_gradient_are_those_of_the_response_tokens_and_the_end(
    model, tmp_path, budget
):
    rows, chat, plain = demonstrations([1, 9, 4]), Chat(locate(model)), tiny.plain_model(model)
    whyrl.sft(model=model, data=rows, out=tmp_path, validation=0, token_budget=budget)
    exchanges = [
        chat.exchanges(Row(where="", prompt=r["prompt"]), [r["response"]], True)[0] for r in rows
    ]
    assert [len(exchange.response) for exchange in exchanges] == [2, 10, 5]
    loss = -torch.cat([tiny.plain_logprobs(plain, exchange) for exchange in exchanges]).mean()
    loss.backward()
    norm = torch.nn.utils.get_total_norm([weight.grad for weight in plain.parameters()])
    (logged,) = tiny.read_rows(tmp_path / "metrics.jsonl")
    assert (logged["loss"], logged["grad_norm"]) == pytest.approx(
        (loss.item(), norm.item()), rel=1e-4
    )


@pytest.mark.parametrize("what", [{}, {"lora_rank": 8}, {"precision": "bfloat16"}])
def test_a_model_learns_to_answer_and_stop_though_its_pad_token_is_its_end(model, tmp_path, what):
    rows = [row | {"response": " good cat"} for row in tiny.prompts(20)]
    summary = whyrl.sft(model=model, data=rows, out=tmp_path, steps=40, learning_rate=0.01, **what)
    assert summary["validation_loss"] < summary["validation_loss_before"] / 2
    turns = [{"role": "user", "content": "Say 3"}]
    tokenizer = tiny.tokenizer()
    ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    reply = tiny.plain_model(tmp_path / "model").generate(**ids, max_new_tokens=9)
    assert tokenizer.decode(reply[0]).endswith("assistant\n good cat<|im_end|>")


def test_the_length_window_and_categories_are_counted(model, tmp_path, capsys):
    rows = demonstrations([2, 3, 4, 5, 6, 0])
    window = {"min_response_tokens": 3, "max_response_tokens": 5}
    summary = whyrl.sft(model=model, data=rows, out=tmp_path, **window)
    assert summary["categories"] == {"bad": 2, "good": 1}
    assert summary["left_out"] == {
        "with a response under 3 tokens": 1,
        "with a response over 5 tokens": 1,
        "with an empty response": 1,
    }
    left_out = tiny.read_rows(tmp_path / "left_out.jsonl")
    assert [row["where"] for row in left_out] == ["data row 1", "data row 5", "data row 6"]
    assert "1 with a response over 5 tokens (first: data row 5)" in capsys.readouterr().err
