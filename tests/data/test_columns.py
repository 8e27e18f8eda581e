import re
import shlex

import pytest

from whyrl import InputError
from whyrl.data import load

VOTE = {"prompt": "Where is my parcel?", "a": "I do not know.", "b": "Let me look.", "choice": "b"}


def renamed(*names):
    return [dict(zip(names, VOTE.values(), strict=True))]


@pytest.mark.parametrize(
    "names",
    [
        (" PROMPT", "A ", "B", "Choice"),
        ("问题", "回答A", "回答 B", "选择"),
        ("Question", "Response (A)", "Response (B)", "Winner (A, B or tie)"),
        ("instruction", "output_1", "output_2", "preference"),
    ],
)
def test_usual_names_need_no_mapping(names):
    assert load(renamed(*names)) == [VOTE]


@pytest.mark.parametrize(
    "names", [("Ticket", "Old bot", "New bot", "Pick"), ("prompt", "a", "b", "Pick")]
)
def test_the_flags_that_the_message_proposes_read_the_file(names):
    with pytest.raises(InputError) as failure:
        load(renamed(*names))
    flags = re.findall(r"--column ('[^']*'|\S+)", str(failure.value))
    assert load(renamed(*names), column=[shlex.split(flag)[0] for flag in flags]) == [VOTE]


def test_two_columns_for_one_field_are_not_chosen_between():
    rows = [{"question": "q", "query": "r"}]
    with pytest.raises(InputError, match=r"several columns that could be 'prompt'"):
        load(rows)
    assert load(rows, column={"prompt": "query"}) == [{"prompt": "r", "question": "q"}]


def test_a_column_that_a_mapping_displaces_is_kept():
    rows = [{"prompt": "p", "id": 1, "item": 7}]
    assert load(rows, column="item=id") == [{"prompt": "p", "id": 7, "original_id": 1}]


def test_a_mistyped_mapping_is_an_error():
    with pytest.raises(InputError, match="no column 'Notes'"):
        load([VOTE | {"Note": "n"}], column="reason=Notes")
    with pytest.raises(InputError, match="The nearest is 'prompt'"):
        load([VOTE], column="promt=Ticket")


def test_beside_our_prompt_other_tools_names_are_the_users_columns():
    rows = [{"prompt": "p", "answer": "4", "system": "billing", "input": "web"}]
    assert load(rows) == rows


def test_ratings_may_each_have_a_column():
    row = {"prompt": "p", "response": "r"}
    found = load(
        [row | {"tone rating": "4", "准确性评分": "5.5", "Fun": 1}], column="ratings.fun=Fun"
    )
    assert found == [row | {"ratings": {"tone": 4, "准确性": 5.5, "fun": 1}}]
    assert load([row | {"rating": "3"}], column="ratings=") == [row | {"rating": "3"}]
    with pytest.raises(InputError, match="has '1,5' in 'tone rating'"):
        load([row | {"tone rating": "1,5"}])
