import gzip

import pytest

from whyrl import InputError
from whyrl.data import reader
from whyrl.data.reader import read, read_prompts
from whyrl.data.rows import Response, Vote

LINE = '{"prompt": "问", "a": "NA", "b": "007", "choice": "a", "order": 5}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.jsonl", LINE.encode()),
        ("marked.jsonl", LINE.encode("utf-8-sig")),
        ("windows.jsonl", ("\n" + LINE + "\n").replace("\n", "\r\n").encode()),
        ("typed.jsonl", LINE.replace('"prompt"', '" Prompt"').replace('"a",', '"A ",').encode()),
        ("zipped.jsonl.gz", gzip.compress(LINE.encode())),
        ("pair.jsonl", '{"prompt": "问", "chosen": "NA", "rejected": "007", "order": 5}'.encode()),
    ],
)
def test_ways_of_saving_a_vote_give_the_same_row(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (vote,) = read(tmp_path / name, Vote)
    assert (vote.prompt, vote.a, vote.b, vote.choice) == ("问", "NA", "007", "a")
    assert vote.columns == {"order": 5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no rows"),
        (LINE.encode() + b"{oops}", "line 2 is not JSON"),
        (b"[1]", "line 1 is not a JSON object"),
        (LINE.encode("gb18030"), "not UTF-8"),
        (LINE.replace('"prompt"', '"question"').encode(), "line 1 has no 'prompt'.*question"),
        (LINE.replace('"a",', '"left",').encode(), "'choice' cannot be 'left'.*both_bad"),
        (LINE.replace('"NA"', "null").encode(), "'a' cannot be None"),
        (LINE.replace('"问"', '""').encode(), "'prompt' is empty"),
        (LINE.replace('"问"', '[{"role": "user"}]').encode(), "'prompt' cannot be"),
        (b'{"prompt": "p", "chosen": "x"}', "has no 'rejected'"),
        (b'{"prompt": "' + b"x" * 300 + b'"}', "reaches 200 characters"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, content, message, monkeypatch):
    monkeypatch.setattr(reader, "MAX_LINE_CHARACTERS", 200)
    (tmp_path / "votes.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=rf"votes\.jsonl.*{message}"):
        read(tmp_path / "votes.jsonl", Vote)


def test_a_file_of_another_kind_says_which_fields_are_needed():
    with pytest.raises(InputError, match=r"no 'response'.*need prompt and response"):
        read([{"prompt": "p", "chosen": "x", "rejected": "y"}], Response)


def test_prompts_come_from_any_kind_of_row():
    votes = [{"prompt": "p", "chosen": "x", "rejected": "y", "annotator": "n"}] * 2
    rows = read_prompts([*votes, {"prompt": "q", "response": "r"}, {"prompt": "q", "order": 1}])
    expected = [("p", {}), ("q", {"response": "r"}), ("q", {"order": 1})]
    assert [(row.prompt, row.columns) for row in rows] == expected
