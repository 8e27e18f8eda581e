import pytest

from tests.saving import delimited
from whyrl import InputError
from whyrl.data import check, load

TABLE = [
    ["prompt", "a", "b", "choice", "annotator", "dimensions", "reason"],
    ["退款, 还没到", '他说"等"\n明天', "NA", "tie", "007", "语气;tone", "都一样"],
    ["Why; how?", "1e5", "", "b", "w2", "", ""],
]
ROWS = [
    {"prompt": "退款, 还没到", "a": '他说"等"\n明天', "b": "NA", "choice": "tie"}
    | {"annotator": "007", "dimensions": ["语气", "tone"], "reason": "都一样"},
    {"prompt": "Why; how?", "a": "1e5", "b": "", "choice": "b", "annotator": "w2"},
]
CLEAN = delimited(TABLE, lineterminator="\n")
CHINESE = [["问题", "回答A", "回答B", "选择", "标注员", "维度", "理由"], *TABLE[1:]]

SAVED = {
    "semicolons": delimited(TABLE, delimiter=";").encode(),
    "unicode text": delimited(TABLE, delimiter="\t").encode("utf-16"),
    "chinese excel": delimited(CHINESE).replace("tie", "平局").encode("gb18030"),
    "crlf inside cells": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "title": ('"Votes, March",,\n\nPrompt,v2\n' + CLEAN).encode(),
    "sep line": ("sep=;\n" + delimited(TABLE, delimiter=";")).encode(),
    "blank rows": CLEAN.replace("\nWhy", "\n,,,\n  \n\nWhy").encode(),
    "margins": delimited([["", *row, ""] for row in TABLE]).encode(),
    "spaces": delimited(TABLE, quoting=1).replace('","', '", "').encode(),
    "joined": delimited([*TABLE[:2], *TABLE[::2]]).encode(),
    "fenced": f"```csv\n{CLEAN}```\n".encode(),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "votes.csv"


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_a_sheet_give_the_same_rows(file, way):
    file.write_bytes(SAVED[way])
    assert load(file) == ROWS


def test_a_long_cell_of_many_lines_is_whole(file):
    essay = "line, of text\n" * 20_000
    file.write_text(delimited([["prompt", "response"], ["p", essay]]))
    assert load(file) == [{"prompt": "p", "response": essay}]


def test_in_a_list_of_prompts_a_comma_is_text(file):
    file.write_text('prompt\nHello, world\n"Two\nlines"\nquestion\n')
    assert [row["prompt"] for row in load(file)] == ["Hello, world", "Two\nlines", "question"]


def test_a_value_that_is_also_a_name_is_not_taken_for_the_header(file):
    file.write_text("Ticket,Type\nWhere is it?,complaint\nHow much?,question\nThanks,other\n")
    with pytest.raises(InputError, match=r"line 2 .*--column prompt=Ticket"):
        load(file)


def test_messages_in_a_cell_are_read_as_pandas_writes_them(file):
    messages = [{"role": "user", "content": "it's"}]
    file.write_text(delimited([["prompt"], [repr(messages)]]))
    assert load(file) == [{"prompt": messages}]


def test_a_skipped_row_has_the_line_that_an_editor_shows(file):
    file.write_text(CLEAN + "Total,,,\n", encoding="utf-8")
    assert [each["line"] for each in check(file)["skipped_rows"]] == [5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prompt,response\nHi, there,ok\n", "line 2 has 3 cells, and the header 2"),
        ('prompt,response\np,r\np,"open\np,r\n', "line 3 has a cell that starts with a double"),
        ('prompt\tresponse\n"Hi" he said\tr\n', "line 2 has a cell that starts with a double"),
        ("prompt,a,b,choice,choice\np,x,y,a,b\n", "several columns that could be 'choice'"),
        ("prompt\n" + "x" * 4_000_001, "line 2 has a cell of more than 4,000,000"),
        ("prompt,a,b,choice\n", "has no rows"),
        ("", "has no rows"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_table_is_named_with_its_line(file, text, message):
    file.write_text(text)
    with pytest.raises(InputError, match=message):
        load(file)


@pytest.mark.parametrize("text", ["Questions\nNo.,Question\n1,q\n", "Prompts\nQuestion\nq\n"])
def test_a_title_that_is_also_a_name_is_not_taken_for_the_header(file, text):
    file.write_text(text)
    assert [row["prompt"] for row in load(file)] == ["q"]


@pytest.mark.parametrize(
    "text",
    [
        "Instruction:,Pick one\nTicket,Old,New,Pick\nq,x,y,1\n",
        "Term,Translation\ncat,猫\nquestion,回答\ndog,狗\n",
    ],
)
def test_known_words_do_not_make_a_header_of_another_row(file, text):
    file.write_bytes(text.encode())
    with pytest.raises(InputError, match="has no 'prompt'"):
        load(file)
