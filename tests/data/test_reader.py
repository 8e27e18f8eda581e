import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.saving import SHARED, needs_shared, save
from whyrl import InputError
from whyrl.data import check, load
from whyrl.data.containers import sources
from whyrl.data.reader import fingerprint, read, read_prompts
from whyrl.data.rows import Response, Vote
from whyrl.data.tally import Tally
from whyrl.settings.data import ReadSettings

VOTE = {"prompt": "问", "a": "NA", "b": "007", "choice": "a"}
CONTAINERS = ["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "jsonl.gz", "json.gz", "csv.gz"]

# No control characters, which a workbook cannot hold.
characters = st.characters(exclude_categories=("Cs", "Cc", "Cn")) | st.sampled_from(',;"\n\t =[{')
texts = st.text(characters, max_size=30) | st.sampled_from(["NA", "null", "007", "1e5", "=1+1"])
words = st.text("abcxyz语气", min_size=1, max_size=6)
turns = st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant"]), "content": texts})
fields = {
    "prompts": {},
    "responses": {"response": texts},
    "ratings": {"response": texts, "ratings": st.fixed_dictionaries({"tone": st.integers(1, 7)})},
    "votes": {"a": texts, "b": texts, "choice": st.sampled_from(["a", "b", "tie", "both_bad"])}
    | {"annotator": words, "dimensions": st.lists(words, min_size=1, max_size=3, unique=True)},
}
files = st.tuples(
    st.sampled_from(list(fields)),
    st.sampled_from([texts.filter(str.strip), st.lists(turns, min_size=1, max_size=3)]),
).flatmap(
    lambda drawn: st.lists(
        st.fixed_dictionaries({"id": words, "prompt": drawn[1], "own": texts} | fields[drawn[0]]),
        min_size=1,
        max_size=5,
    )
)


@pytest.mark.parametrize("container", CONTAINERS)
@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=files)
def test_rows_come_back_from_every_container(tmp_path, container, rows):
    assert load(save(tmp_path / f"rows.{container}", rows)) == rows


@pytest.mark.parametrize("container", CONTAINERS)
def test_texts_that_look_like_nulls_and_numbers_stay_text(tmp_path, container):
    rows = [{"prompt": t, "response": t, "order": t} for t in ("NA", "None", "null", "007", "1e5")]
    assert load(save(tmp_path / f"rows.{container}", rows)) == rows


@pytest.mark.parametrize("container", ["jsonl", "json", "csv", "tsv"])
def test_a_byte_order_mark_and_a_capital_change_nothing(tmp_path, container):
    typed = [{name.title(): value for name, value in VOTE.items()}]
    assert load(save(tmp_path / f"rows.{container}", typed, "utf-8-sig")) == [VOTE]


@pytest.mark.parametrize(
    ("container", "place"), [("jsonl", "line 2"), ("json", "line 8"), ("json.gz", "line 8")]
)
def test_a_value_of_another_type_is_named_by_file_line_and_field(tmp_path, container, place):
    file = save(tmp_path / f"rows.{container}", [VOTE, VOTE | {"b": {"text": "x"}}])
    with pytest.raises(InputError, match=rf"rows.{container} {place} has .*'x'.* in 'b'"):
        load(file)


def test_rows_with_nothing_to_use_are_counted_with_their_lines(tmp_path):
    rows = [VOTE, VOTE | {"choice": ""}, VOTE | {"prompt": " "}, VOTE | {"b": None}]
    found = check(save(tmp_path / "rows.jsonl", rows))
    assert (found["rows"], found["skipped"]) == (1, 3)
    causes = [(each["line"], each["cause"]) for each in found["skipped_rows"]]
    assert causes == [(2, "with no choice"), (3, "with no prompt"), (4, "with no b")]


def test_a_bad_row_stops_the_reader_unless_it_is_told_to_skip(tmp_path):
    file = save(tmp_path / "rows.jsonl", [VOTE])
    file.write_bytes(file.read_bytes() + b'{"prompt": "cut of\n' + file.read_bytes())
    with pytest.raises(InputError, match=r"line 2 is not JSON.*--bad-rows skip"):
        load(file)
    found = check(file, bad_rows="skip")
    assert (found["rows"], found["skipped_rows"][0]["line"]) == (2, 2)


def test_a_file_with_no_usable_row_is_an_error():
    with pytest.raises(InputError, match="No row is left: 1 with no choice"):
        load([VOTE | {"choice": None}])
    with pytest.raises(InputError, match="The data has no rows"):
        load([])


def test_a_file_of_another_kind_says_which_fields_are_needed():
    with pytest.raises(InputError, match=r"no 'response'.*Responses need prompt, response"):
        read(ReadSettings(data=[VOTE]), Response, Tally())


def test_a_vote_among_prompts_is_not_quietly_read_as_a_prompt():
    with pytest.raises(InputError, match="row 3 holds votes, in a file of prompts"):
        load([{"prompt": "p"}, {"prompt": "q"}, VOTE])


def test_prompts_come_from_any_kind_and_keep_what_a_reward_function_may_need():
    votes = [{"prompt": "p", "chosen": "x", "rejected": "y", "annotator": "n"}] * 2
    others = [{"question": "q", "answer": "r"}, {"prompt": "q", "a": 1, "b": 2}]
    rows = read_prompts(ReadSettings(data=votes + others), Tally())
    expected = [("p", {}), ("q", {"answer": "r"}), ("q", {"a": 1, "b": 2})]
    assert [(row.prompt, row.columns) for row in rows] == expected


def test_the_fingerprint_follows_the_rows_and_not_how_they_are_saved(tmp_path):
    def of(name, rows, **how):
        return fingerprint(
            read(ReadSettings(data=save(tmp_path / name, rows), **how), Vote, Tally())
        )

    assert of("one.csv", [VOTE]) == of("two.xlsx", [VOTE])
    assert of("one.csv", [VOTE]) != of("one.csv", [VOTE], choice="b=a")


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 1000)
    (tmp_path / "big.jsonl.gz").write_bytes(gzip.compress(b" " * 1001))
    with pytest.raises(InputError, match=r"big.jsonl.gz holds more than 2 GiB"):
        load(tmp_path / "big.jsonl.gz")


@needs_shared
@pytest.mark.parametrize(
    ("name", "kind", "rows"),
    [
        ("formats/llamafactory-alpaca-zh.json", "responses", 1000),
        ("formats/llamafactory-dpo-zh.json", "votes", 300),
        # 434 rankings of two, 263 of three, 63 of four, 12 of five, and one of 6, 8 and 10.
        ("formats/oasst-zh-rankings.json", "votes", 434 + 789 + 378 + 120 + 15 + 28 + 45),
        ("formats/openai-axis-rating.jsonl", "ratings", 1),
        ("formats/openai-comparison.jsonl", "votes", 1),
        ("formats/tulu-votes.xlsx", "votes", 1150),
        ("instructions-votes.jsonl.gz", "votes", 2997),
        ("push-back.csv", "prompts", 200),
    ],
)
def test_public_files_load_whole(name, kind, rows):
    found = check(SHARED / name)
    assert (found["kind"], found["rows"], found["skipped"]) == (kind, rows, 0)


@needs_shared
def test_the_tulu_sheet_keeps_ties_strength_acceptability_and_evaluators():
    votes = load(SHARED / "formats/tulu-votes.xlsx")
    assert sum(vote["choice"] == "tie" for vote in votes) == 376
    assert sum(vote.get("strength") == 1 for vote in votes) == 235 + 191
    assert sum(not vote["a_acceptable"] for vote in votes) == 240
    assert len({vote["annotator"] for vote in votes}) == 16
