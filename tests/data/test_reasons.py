import random
import tomllib

import pytest

import whyrl
from whyrl.data.dimensions import Dimensions
from whyrl.data.reasons import about_each_side
from whyrl.data.rows import Vote
from whyrl.data.words import sentences


def vote(reason, choice="b", **more):
    return Vote(where="", prompt="p", a="x", b="y", choice=choice, reason=reason, **more)


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("more polite", {"b": "More polite."}),
        ("A clear answer", {"b": "A clear answer."}),
        ("A2 has facts while A1 just shouts.", {"a": "It just shouts.", "b": "It has facts."}),
        ("B is clearer than response A", {"b": "It is clearer than the other."}),
        ("A seemed rude", {"a": "It seemed rude."}),
        ("A didn't answer", {"a": "It didn't answer."}),
        ("A serious answer on vitamin B, too", {"b": "A serious answer on vitamin B, too."}),
        ("Both A1 and A2 are rude", {}),
        ("第一个回答太啰嗦", {"a": "它太啰嗦。"}),
        ("A ignores the question", {"a": "It ignores the question."}),
        ("回答A太啰嗦，B更礼貌", {"a": "它太啰嗦。", "b": "它更礼貌。"}),
    ],
)
def test_a_reason_is_split_into_what_it_says_of_each_response(reason, said):
    assert about_each_side(vote(reason)) == said


def test_sentences_in_both_languages_join_to_the_text():
    assert sentences("Pay 3.5 now. Ok?\n好的。再见") == ["Pay 3.5 now. ", "Ok?\n", "好的。", "再见"]


@pytest.mark.parametrize(
    "themes",
    [
        (
            ["polite and friendly", "a friendly tone", "polite tone"],
            ["accurate facts", "correct facts", "accurate and correct"],
        ),
        (
            ["更礼貌，语气友好", "语气很礼貌", "礼貌而友好"],
            ["信息更准确", "准确，信息正确", "信息是正确的"],
        ),
    ],
)
def test_dimensions_are_found_in_free_text_and_label_the_votes(tmp_path, themes):
    rng = random.Random(0)
    rows = [
        {"prompt": f"q{n}", "chosen": "x", "rejected": "y", "reason": rng.choice(themes[n % 2])}
        for n in range(60)
    ]
    file = tmp_path / "dimensions.toml"
    found = whyrl.dimensions(data=rows, out=file, count=2)
    assert [(each["votes"], each["too_few"]) for each in found["dimensions"]] == [(30, False)] * 2
    written = tomllib.loads(file.read_text("utf-8"))["dimension"]
    assert {frozenset(each["examples"]) for each in written} == set(map(frozenset, themes))
    cited = [
        {v.dimensions for v in Dimensions.read(file).found_in([*map(vote, own)])} for own in themes
    ]
    assert [len(own) for own in cited] == [1, 1] and cited[0] != cited[1]
    with pytest.raises(whyrl.InputError, match="may hold your edits"):
        whyrl.dimensions(data=rows, out=file)


def test_a_rare_theme_is_flagged(tmp_path):
    reasons = ["polite tone"] * 30 + ["cites sources"] * 4
    rows = [
        {"prompt": f"q{n}", "chosen": "x", "rejected": "y", "reason": r}
        for n, r in enumerate(reasons)
    ]
    found = whyrl.dimensions(data=rows, out=tmp_path / "d.toml", count=2)["dimensions"]
    assert [(each["votes"], each["too_few"]) for each in found] == [(30, False), (4, True)]


def test_the_file_renames_and_merges(tmp_path):
    file = tmp_path / "d.toml"
    file.write_text(
        '[[dimension]]\nname = "tone"\nwords = ["polit"]\n'
        '[[dimension]]\nname = "tone"\nwords = ["rude"]'
    )
    votes = [
        vote("Politely put, not rude"),
        vote("prudent"),
        vote("rude", dimensions=("facts", "rude")),
    ]
    assert [v.dimensions for v in Dimensions.read(file).found_in(votes)] == [
        ("tone",),
        (),
        ("facts", "tone"),
    ]


def test_chinese_themes_leave_out_the_small_words_around_them(tmp_path):
    said = ["让客户放心", "另一个没解决问题", "能解决问题", "功能全面"]
    rows = [
        {"prompt": f"{n}", "chosen": "x", "rejected": "y", "reason": said[n % 4]} for n in range(40)
    ]
    found = whyrl.dimensions(data=rows, count=3, out=tmp_path / "d.toml")["dimensions"]
    words = {word for each in found for word in each["words"]}
    assert words == {"客户", "放心", "解决", "问题", "功能", "全面"}
