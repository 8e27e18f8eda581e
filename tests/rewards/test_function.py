import asyncio

import pytest

import whyrl

CHAT = [{"role": "user", "content": "hi"}]
ROWS = [
    {"prompt": "plain", "response": " good", "answer": 42, "category": "x"},
    {"prompt": CHAT, "response": " bad"},
]


def test_a_function_is_called_as_trl_calls_it(model):
    seen = {}

    def spy(**arguments):
        seen.update(arguments)
        return [1, 2]

    whyrl.score(reward=spy, data=ROWS, model=model)
    assert [ids[1:] for ids in seen.pop("completion_ids")] == [[2], [2]]
    assert seen == {
        "prompts": ["plain", CHAT],
        "completions": [" good", [{"role": "assistant", "content": " bad"}]],
        "answer": [42, None],
        "category": ["x", None],
    }


def test_weighted_terms_add_up_and_none_leaves_one_out():
    async def one(completions):
        await asyncio.sleep(0)
        return [1.0] * len(completions)

    def answer(answer, **_):
        return answer

    first, second = whyrl.score(reward=[one, answer, one], reward_weight=[1, 0.5, -3], data=ROWS)
    assert first["terms"] == {"one": 1, "answer": 21, "one_2": -3}
    assert (
        first["reason"]
        == "It gains on answer (+21.00) and one (+1.00), but loses on one_2 (-3.00)."
    )
    assert (first["score"], first["paid"], second["score"]) == (19, 19, -2)
    assert "answer" not in second["terms"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda answer: [a or float("nan") for a in answer], "gave nan for .*' bad' to data row 2"),
        (lambda answer: [a or float("inf") for a in answer], "gave inf for .*row 2"),
        (lambda answer: answer, "Every term gave None for .*row 2"),
        (lambda answer: [a + 1 for a in answer], "raised TypeError.*' bad' to data row 2"),
        (lambda answer: 1.0, "returned 1.0 for 2 completions"),
        (lambda answer: ["high", "low"], "a number or None for each"),
        (lambda solution: [], "missing a required.*'solution'.*may take answer"),
    ],
)
def test_a_faulty_function_stops_with_the_sample_named(function, message):
    with pytest.raises(whyrl.InputError, match=message):
        whyrl.score(reward=function, data=ROWS)


def test_a_function_comes_from_a_file_that_may_import_its_neighbours(tmp_path):
    (tmp_path / "whyrl_test_neighbour.py").write_text("VALUE = 3\n")
    (tmp_path / "mine.py").write_text(
        "from whyrl_test_neighbour import VALUE\ndef three(prompts): return [VALUE] * len(prompts)"
    )
    assert whyrl.score(reward=f"{tmp_path}/mine.py:three", data=ROWS)[0]["terms"] == {"three": 3}
    with pytest.raises(whyrl.InputError, match=r"no function 'tree'.*mine\.py:three"):
        whyrl.score(reward=f"{tmp_path}/mine.py:tree", data=ROWS)
