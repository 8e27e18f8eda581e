import pytest
import torch
from transformers import AutoModelForSequenceClassification

import whyrl
from tests import tiny

ROWS = [{"prompt": "Say", "response": text} for text in (" good", " bad cat sun rain dog", "")]


def save_classifier(folder, architecture, template, labels):
    torch.manual_seed(0)
    config = tiny.config(architecture, id2label=dict(enumerate(labels)))
    model = AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer = tiny.tokenizer(template, words=["other", "words", "entirely"])
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def test_a_chat_reward_model_scores_as_transformers_does_alone(tmp_path):
    model, tokenizer = save_classifier(tmp_path, "llama", tiny.TEMPLATE, ["score"])
    for row, found in zip(ROWS, whyrl.score(reward=tmp_path, data=ROWS), strict=True):
        turns = [
            {"role": "user", "content": "Say"},
            {"role": "assistant", "content": row["response"]},
        ]
        expected = model(**tokenizer.apply_chat_template(turns, return_tensors="pt")).logits
        assert found["paid"] == pytest.approx(expected.item(), abs=1e-4)


def test_an_encoder_pays_the_log_odds_of_the_named_label(tmp_path):
    model, tokenizer = save_classifier(tmp_path, "bert", None, ["rude", "plain", "kind"])
    with pytest.raises(whyrl.InputError, match=r"Name one of.*#kind"):
        whyrl.score(reward=tmp_path, data=ROWS)
    for row, found in zip(ROWS, whyrl.score(reward=f"{tmp_path}#plain", data=ROWS), strict=True):
        logits = model(**tokenizer(["Say"], [row["response"]], return_tensors="pt")).logits
        assert found["paid"] == pytest.approx(logits.softmax(1)[0, 1].logit().item(), abs=1e-4)


def test_rl_gives_a_reward_with_another_vocabulary_the_text(model, tmp_path):
    save_classifier(tmp_path / "judge", "bert", None, ["score"])
    settings = {"steps": 1, "batch_size": 4, "max_new_tokens": 6, "reward": tmp_path / "judge"}
    whyrl.ppo(model=model, data=tiny.prompts(), out=tmp_path / "ppo", **settings)
    samples = tiny.read_rows(tmp_path / "ppo/samples.jsonl")
    scores = whyrl.score(reward=tmp_path / "judge", data=samples)
    assert [s["reward"] for s in samples] == pytest.approx([s["paid"] for s in scores], abs=1e-4)


def test_a_text_past_the_classifiers_limit_is_refused_or_cut_and_counted(tmp_path, capsys):
    save_classifier(tmp_path, "bert", None, ["score"])
    rows = [{"prompt": "x" * 300, "response": " good"}]
    with pytest.raises(whyrl.InputError, match=r"row 1 is .* more than the reward can read"):
        whyrl.score(reward=tmp_path, data=rows)
    assert len(whyrl.score(reward=tmp_path, data=rows, overlong="cut")) == 1
    assert "cut to fit: 1" in capsys.readouterr().err


def test_a_language_model_is_not_taken_for_a_reward(model):
    with pytest.raises(whyrl.InputError, match="not a reward run or a sequence classifier"):
        whyrl.score(reward=model, data=ROWS)
