import json

import pytest

from whyrl import InputError
from whyrl.data import load

ROWS = [{"prompt": "one\u2028line"}, {"prompt": "二"}]
ONE, TWO = (json.dumps(row, ensure_ascii=False) for row in ROWS)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "rows.jsonl"


@pytest.mark.parametrize(
    "text",
    [
        f"\r\n{ONE}\r\n \r\n{TWO}",
        f"// exported\n{ONE},\n{TWO},\n",
        f"```json\n{ONE}\n{TWO}\n```",
        f"{ONE}\n\ufeff{TWO}\n",
        f"{ONE}{TWO}",
        json.dumps(ROWS),
        json.dumps({"prompts": ROWS}),
        json.dumps([row["prompt"] for row in ROWS]),
        json.dumps({"prompt": {str(n): row["prompt"] for n, row in enumerate(ROWS)}}),
        f"[\n{ONE},\n{TWO},\n]",
        json.dumps({"version": 1, "data": ROWS}),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        f'{ONE}\n{{"prompt": "二", "note": NaN}}',
    ],
)
def test_ways_of_writing_json_give_the_same_rows(file, text):
    file.write_bytes(text.encode())
    assert load(file) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{ONE}\n{{oops}}", "line 2 is not JSON"),
        (f'{{"prompt": "cut\n{ONE}', "line 1 is not JSON"),
        (f"[\n{ONE},\n{{oops}}]", "line 3 is not JSON"),
        (f"[\n{ONE},\n{TWO}", "ends before its list does"),
        (f"[{ONE}, 5]", "item 2 is not a JSON object"),
        ('{"prompt": "p", "prompt": "q"}', "line 1 has a field twice"),
        ('{"prompt": "\\ud83d"}', "half of a character"),
        ('{"prompt": "p", "x": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64"),
        ("[" * 1_000_000, "nested more than 64"),
        ('{"prompt": "p", "x": "' + "x" * 4_000_001 + '"}', "more than 4,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_json_is_named_with_its_place(file, text, message):
    file.write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        load(file)
