import pytest

from whyrl import InputError
from whyrl.data import check, load


def chat(*texts, system=None):
    roles = ["user", "assistant"] * len(texts)
    turns = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return [{"role": "system", "content": system}] * bool(system) + turns


def said(text):
    return [{"role": "assistant", "content": text}]


def vote(prompt, a="x", b="y", choice="a", **more):
    return {"prompt": prompt, "a": a, "b": b, "choice": choice} | more


def causes(*records):
    return [each["cause"] for each in check([*records, vote("p")])["skipped_rows"]]


HH = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Help?\n\nAssistant:"
HUMAN, GPT = {"from": "human", "value": "q"}, {"from": "gpt", "value": "x"}


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"prompt": "q", "completion": " x"}, {"prompt": "q", "response": " x"}),
        ({"prompt": chat("q"), "completion": said("x")}, {"prompt": chat("q"), "response": "x"}),
        ({"messages": chat("q", "r", "s", "x")}, {"prompt": chat("q", "r", "s"), "response": "x"}),
        ({"prompt": "q", "messages": chat("q", "x")}, {"prompt": chat("q"), "response": "x"}),
        ({"messages": chat("q")}, {"prompt": chat("q")}),
        (
            {"prompt": "q", "completion": "x", "label": False},
            {"prompt": "q", "response": "x", "ratings": {"label": 0}},
        ),
        ({"prompt": "q", "chosen": "x", "rejected": "y", "margin": 2}, vote("q", margin=2)),
        ({"prompt": chat("q"), "chosen": said("x"), "rejected": said("y")}, vote(chat("q"))),
        ({"chosen": chat("q", "x"), "rejected": chat("q", "y")}, vote(chat("q"))),
        ({"prompt": "q", "chosen": chat("q", "x"), "rejected": chat("q", "y")}, vote(chat("q"))),
        (
            {"chosen": "The sky is grey.", "rejected": "The sky is green."},
            vote("The sky is", " grey.", " green."),
        ),
        (
            {"chosen": "天空，是蓝的", "rejected": "天空，是绿的"},
            vote("天空，", "是蓝的", "是绿的"),
        ),
    ],
)
def test_trl(record, row):
    assert load([record]) == [row]


@pytest.mark.parametrize(("a", "b"), [("Sure", "Sorry"), ("I can", "I can try"), ("Yes", "Yes")])
def test_transcripts_are_split_at_a_turn_and_not_where_they_first_differ(a, b):
    rows = load([{"chosen": f"{HH} {a}", "rejected": f"{HH} {b}"}])
    assert rows == [vote(chat("Hi", "Hello", "Help?"), a, b)]


def test_a_prompt_is_not_made_up_from_two_replies():
    with pytest.raises(InputError, match="--column prompt=NAME"):
        load([{"chosen": "Sure", "rejected": "Sorry"}])


def test_conversations_that_whyrl_cannot_use_are_counted():
    image = [{"role": "user", "content": [{"type": "image"}]}]
    call = [*chat("q"), {"role": "assistant", "tool_calls": [{"name": "f"}]}]
    assert causes(
        {"chosen": f"{HH} x", "rejected": f"{HH.replace('Hello', 'What')} y"},
        {"chosen": chat("q", "x", "more"), "rejected": chat("q", "y")},
        vote(image),
        vote(call),
    ) == [
        "with conversations that differ before the last reply",
        "with no reply at the end",
        "with images or sound",
        "with tool calls",
    ]


def test_an_unknown_speaker_is_an_error():
    with pytest.raises(InputError, match=r"'usr'.* in 'prompt'"):
        load([{"prompt": [{"role": "usr", "content": "q"}]}])


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"instruction": "q", "input": "i", "output": "x"}, {"prompt": "q\ni", "response": "x"}),
        (
            {
                "instruction": "q",
                "input": "",
                "output": "x",
                "system": "s",
                "history": [["h", "r"]],
            },
            {"prompt": chat("h", "r", "q", system="s"), "response": "x"},
        ),
        ({"instruction": "q", "input": "i", "chosen": "x", "rejected": "y"}, vote("q\ni")),
        (
            {"conversations": [HUMAN, GPT], "system": "s"},
            {"prompt": chat("q", system="s"), "response": "x"},
        ),
        (
            {"conversations": [HUMAN], "chosen": GPT, "rejected": GPT | {"value": "y"}},
            vote(chat("q")),
        ),
    ],
)
def test_llamafactory(record, row):
    assert load([record]) == [row]


@pytest.mark.parametrize(
    ("fields", "choices"),
    [
        ({"ranking": ["x", "y", "z"]}, ["a", "a", "a"]),
        ({"output": ["x", "y", "z"]}, ["a", "a", "a"]),
        ({"responses": ["x", "y", "z"], "ranks": [2, 1, 2]}, ["b", "tie", "a"]),
        ({"responses": '["x", "y", "z"]', "scores": "[0.5, 9, 1]"}, ["b", "b", "a"]),
        (
            {"answers": [{"answer": t, "rank": r} for t, r in zip("xyz", (3, 1, 2), strict=True)]},
            ["b", "b", "a"],
        ),
    ],
)
def test_a_ranking_is_a_vote_on_each_pair(fields, choices):
    pairs = zip(("xy", "xz", "yz"), choices, ("7:1-2", "7:1-3", "7:2-3"), strict=True)
    assert load([{"id": 7, "instruction": "q"} | fields]) == [
        vote("q", *ab, c, id=i) for ab, c, i in pairs
    ]


def test_numbers_that_could_be_ranks_or_an_order_are_not_guessed():
    record = {"prompt": "q", "responses": ["x", "y"], "ranking": [2, 1]}
    with pytest.raises(InputError, match="--column ranks=ranking"):
        load([record])
    assert load([record], column="ranks=ranking") == [vote("q", choice="b")]


def test_openai_comparisons_and_ratings():
    info = {"id": "t3", "post": "P", "title": "T", "subreddit": "pets", "article": None}
    prompt = "SUBREDDIT: r/pets\n\nTITLE: T\n\nPOST: P\n\nTL;DR:"
    summaries = [{"text": "x", "policy": "ref", "note": "n"}, {"text": "y", "note": None}]
    record = {"info": info, "summaries": summaries, "choice": 1, "worker": "w"}
    about = {"category": "pets", "post_id": "t3", "annotator": "w"}
    expected = vote(prompt, choice="b", model_a="ref", note_a="n", confidence=8, **about)
    assert load([record | {"extra": {"confidence": 8}}]) == [expected]
    summary = {"text": "x", "axes": {"overall": 3, "coverage": None}, "note": "thin"}
    rated = {"prompt": prompt, "response": "x", "ratings": {"overall": 3}, "reason": "thin"}
    assert load([{"info": info, "summary": summary, "worker": "w"}]) == [rated | about]


def test_helpsteer_ratings_and_preferences():
    prompt = "q\n<extra_id_1>Assistant\nr\n<extra_id_1>User\ns"
    axes = {"helpfulness": 4, "correctness": 3, "coherence": 2, "complexity": 1, "verbosity": 0}
    rated = {"prompt": chat("q", "r", "s"), "response": "x", "ratings": axes}
    assert load([{"prompt": prompt, "response": "x"} | axes]) == [rated]
    two = {"prompt": "q", "response_1": "x", "response_2": "y", "preference_elaboration": "why"}
    assert load([two | {"preference_strength": -3}]) == [vote("q", strength=3, reason="why")]
    three = {"context": chat("q"), "response1": "x", "response2": "y", "overall_preference": 1}
    people = [{"score": 2, "reasoning": "fuller"}, {"score": -100}]
    assert load([three | {"individual_preference": people}]) == [
        vote(chat("q"), choice="b", strength=2, reason="fuller", overall_preference=1),
        vote(chat("q"), choice="both_bad", overall_preference=1),
    ]


def test_chatbot_arena():
    sides = {"conversation_a": chat("q", "x", "r", "z"), "conversation_b": chat("q", "y", "r", "z")}
    battle = sides | {"winner": "tie (bothbad)", "judge": "u1", "model_a": "m"}
    expected = vote(chat("q"), choice="both_bad", annotator="u1", model_a="m", turn=1)
    assert load([battle | {"turn": 1}]) == [expected]
    assert causes(battle | {"turn": 2}) == ["with conversations that differ before the last reply"]
    lists = {"prompt": '["q"]', "response_a": '["x"]', "response_b": '["y"]'}
    winners = {"winner_model_a": "0", "winner_model_b": "1", "winner_tie": "0"}
    assert load([lists | winners]) == [vote(chat("q"), choice="b")]


def test_label_studio():
    result = [
        {"type": "pairwise", "from_name": "pw", "value": {"selected": "right"}},
        {"type": "textarea", "from_name": "note", "value": {"text": ["kinder"]}},
        {"type": "choices", "from_name": "dimensions", "value": {"choices": ["tone"]}},
    ]
    annotations = [{"completed_by": 3, "result": result}, {"was_cancelled": True, "result": result}]
    data = {"prompt": "q", "answer1": "x", "answer2": "y"}
    task = {"id": 9, "data": data, "annotations": annotations}
    expected = vote("q", choice="b", id=9, annotator="3")
    assert load([task]) == [expected | {"reason": "kinder", "dimensions": ["tone"]}]
    assert causes(task, task | {"annotations": []}) == ["with no choice"] * 2
    unanswered = check([data | {"annotator": 3, "pw": "left"}, data])
    assert (unanswered["rows"], unanswered["skipped"]) == (1, 1)
    tone = {"type": "pairwise", "from_name": "tone", "value": {"selected": "left"}}
    twice = task | {"annotations": [{"result": [tone, result[0]]}]}
    with pytest.raises(InputError, match="several votes"):
        load([twice])
    assert load([twice], column="choice=pw")[0]["choice"] == "b"
    short = data | {"id": 9, "annotator": 3, "comparison": [{"selected": "right"}]}
    assert load([short]) == [expected]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"Ticket": "Help?", "chosen": "I am on it", "rejected": "I do not"}, "prompt=Ticket"),
        ({"prompt": "q", "a": "x", "b": "y", "chosen": "b", "rejected": "a"}, "choice=chosen"),
        (
            {"Prompt": "q", "Response 1": "x", "Response 2": "y", "Overall preference": "1"},
            "choice=Overall preference",
        ),
    ],
)
def test_what_only_resembles_a_layout_is_not_read_as_it(record, message):
    with pytest.raises(InputError, match=message):
        load([record])


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"question": "q", "answer": ["x", "y"]}, {"prompt": "q", "answer": ["x", "y"]}),
        (
            {"instruction": "q", "context": "c", "response": "x"},
            {"prompt": "q\nc", "response": "x"},
        ),
        (
            {"prompt": chat("q", system="s"), "chosen": chat("q", "x"), "rejected": chat("q", "y")},
            vote(chat("q", system="s")),
        ),
        ({"prompt": "q", "response_0": "x", "response_1": "y", "choice": "a"}, vote("q")),
    ],
)
def test_no_part_of_a_row_is_lost_or_changes_sides(record, row):
    assert load([record]) == [row]
