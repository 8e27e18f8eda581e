import pytest

from whyrl import InputError
from whyrl.data import load


def votes(*choices, a="a", b="b"):
    return [{"prompt": "p", a: "x", b: "y", "choice": choice} for choice in choices]


@pytest.mark.parametrize(
    ("words", "choice", "strength"),
    [
        (
            [
                "A",
                " a ",
                "\uff21",
                "model_a",
                "Response A",
                "left",
                "A>B",
                "A更好",
                "回答A",
                "左边",
            ],
            "a",
            None,
        ),
        (["b-is-better", "B wins", "second", "B 好", "选B", '[{"selected": "right"}]'], "b", None),
        (["a-is-slightly-better", "A略好", "A好一点"], "a", 1),
        (["B is much better", "B明显更好", "B>>A"], "b", 3),
        (["Tie", "draw", "=", "平局", "一样好"], "tie", None),
        (["Both bad", "tie (bothbad)", "neither", "都不好"], "both_bad", None),
    ],
)
def test_the_ways_of_writing_a_choice(words, choice, strength):
    assert {(row["choice"], row.get("strength")) for row in load(votes(*words))} == {
        (choice, strength)
    }


def test_a_choice_may_name_a_column():
    rows = load(votes("Response 2", "response_1 is better", a="response_1", b="response_2"))
    assert [row["choice"] for row in rows] == ["b", "a"]


def test_numbers_are_never_guessed_and_the_message_proposes_flags_for_them_all():
    with pytest.raises(InputError, match="--choice tie=0 --choice a=1 --choice b=2"):
        load(votes(1, 0, 2.0))
    with pytest.raises(InputError, match="--choice MEANING=0 --choice MEANING=1"):
        load(votes(1, 0))


@pytest.mark.parametrize(
    "mapping",
    [["a=-1", "b=1", "skip=?"], ["-1=a", "1=b", "?=skip"], {-1: "a", 1: "b", "?": "skip"}],
)
def test_a_mapping_works_in_either_direction(mapping):
    assert [row["choice"] for row in load(votes(1, -1, "?"), choice=mapping)] == ["b", "a"]


def test_a_mapping_overrides_a_known_word_and_must_name_a_choice():
    assert load(votes("left"), choice="left=b")[0]["choice"] == "b"
    with pytest.raises(InputError, match="names none of a, b, tie"):
        load(votes("x"), choice="x=y")
