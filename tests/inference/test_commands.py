import pytest

import whyrl
from tests import tiny


def test_sampled_rows_keep_the_prompts_columns(model, tmp_path):
    rows = [{"prompt": [{"role": "user", "content": "你好"}], "id": 7, "order": {"paid": True}}]
    out = tmp_path / "new" / "responses.jsonl"
    sampled = whyrl.sample(model=model, data=rows, samples=3, max_new_tokens=5, out=out)
    assert tiny.read_rows(out) == sampled
    assert len({row["response"] for row in sampled}) == 3
    assert all(row.items() >= rows[0].items() for row in sampled)


def test_sampling_never_overwrites_other_data(model, tmp_path):
    data = tiny.write_rows(tmp_path / "prompts.jsonl", tiny.prompts())
    with pytest.raises(whyrl.InputError, match="would replace the data"):
        whyrl.sample(model=model, data=data, out=data)
    with pytest.raises(whyrl.InputError, match="something other than samples"):
        whyrl.sample(model=model, data=tiny.prompts(), out=data)


def test_a_reward_run_is_not_taken_for_a_policy(reward_run):
    with pytest.raises(whyrl.InputError, match="Give it as --reward"):
        whyrl.sample(model=reward_run, data=tiny.prompts())


def test_check_counts_each_comparison_with_a_majority_once():
    def clarity(completions):
        return [text.count("!") for text in completions]

    def vote(a, b, choice, *dimensions):
        return {"prompt": "p", "a": a, "b": b, "choice": choice, "dimensions": dimensions}

    votes = [
        *[vote("abc!", "abcde", "a", "clarity")] * 3,
        vote("long and loud!", "calm", "b", "tone"),
        vote("same", "same score", "b"),
        vote("x!", "y", "tie"),
    ]
    assert (
        whyrl.check(reward=clarity, data=votes).items()
        >= {
            "accuracy": (1 + 0 + 0.5) / 3,
            "accuracy_length_matched": 1,
            "longer_wins": 1 / 3,
            "comparisons": 3,
            "comparisons_length_matched": 1,
            "reason_auc": 1,
            "votes": 6,
            "votes_without_majority": 1,
        }.items()
    )
