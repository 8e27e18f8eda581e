from datetime import date

import pytest
from openpyxl import load_workbook

from tests.saving import workbook
from whyrl import InputError
from whyrl.data import check, load

HEADER = ["prompt", "a", "b", "choice"]
VOTES = [HEADER, ["p", "x", "y", "a"]]
GUIDE = [["prompt", "what the customer wrote"], ["a", "one reply"]]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "votes.xlsx"


def edit(file, change):
    book = load_workbook(file)
    change(book.active)
    book.save(file)


def test_the_sheet_of_votes_is_found_beside_a_guide_and_below_a_title(file):
    workbook(file, guide=GUIDE, march=[["March"], [], *([None, *row] for row in VOTES)], empty=[])
    assert load(file) == [dict(zip(*VOTES, strict=True))]


def test_several_sheets_of_votes_must_be_chosen_between(file):
    workbook(file, Li=VOTES, Wang=[HEADER, ["q", "x", "y", "b"]])
    with pytest.raises(InputError, match=r"\['Li', 'Wang'\]. Give --sheet"):
        load(file)
    assert [row["prompt"] for row in load(file, sheet=["wang", 1])] == ["q", "p"]
    with pytest.raises(InputError, match="no sheet 'Zhao'"):
        load(file, sheet="Zhao")


def test_a_sheet_with_unknown_names_is_not_passed_over(file):
    workbook(file, Li=VOTES, Wang=[["prompt", "a", "b", "pick"], VOTES[1]])
    with pytest.raises(InputError, match="several sheets"):
        load(file)


def test_typed_cells_are_text(file):
    workbook(
        file, s=[["prompt", "n", "x", "on", "ok"], [42, 7.0, 0.1 + 0.2, date(2024, 3, 1), True]]
    )
    assert load(file) == [{"prompt": "42", "n": "7", "x": "0.3", "on": "2024-03-01", "ok": "TRUE"}]


def test_a_merged_prompt_belongs_to_each_of_its_rows(file):
    workbook(file, s=[*VOTES, [None, "x", "z", "b"]])
    edit(file, lambda sheet: sheet.merge_cells("A2:A3"))
    assert [row["prompt"] for row in load(file)] == ["p", "p"]


def test_a_reply_lost_to_a_formula_error_is_counted_with_its_sheet_row(file):
    (lost,) = check(workbook(file, s=[*VOTES, [], ["p", "#NAME?", "y", "a"]]))["skipped_rows"]
    assert (lost["line"], lost["cause"]) == (4, "with #NAME? in place of a")


def test_a_stray_cell_far_away_is_refused_before_it_fills_the_memory(file):
    edit(workbook(file, s=VOTES), lambda sheet: sheet.cell(1_000_000, 16_000, "x"))
    with pytest.raises(InputError, match="spans more than 50,000,000 cells"):
        load(file)


def test_a_cut_off_workbook_is_named(file):
    file.write_bytes(workbook(file, s=VOTES).read_bytes()[:900])
    with pytest.raises(InputError, match=r"votes.xlsx is not a workbook that can be read"):
        load(file)
