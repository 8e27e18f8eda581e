import json
import os
import subprocess
import sys

import pytest

import whyrl
from tests.saving import SHARED, needs_shared, save
from whyrl import InputError
from whyrl.cli.app import main
from whyrl.data import check, convert, load, split


def vote(prompt, a, b, choice, **more):
    return {"prompt": prompt, "a": a, "b": b, "choice": choice} | more


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


VOTES = [
    vote("p", "long one", "no", "a", annotator="1", category="billing"),
    vote("p ", "no", "long one", "b", annotator="1"),
    vote("p", "long one", "no", "b", annotator="2"),
    vote("q", "same", "same", "tie"),
    vote("r", "x", "longer", "a", reason="short"),
]


def test_check_counts_what_may_mislead():
    found = check(VOTES, against=[vote("r", "longer", "x", "tie"), vote("p", "u", "v", "a")])
    assert found["categories"] == {"(none)": 4, "billing": 1}
    assert [found[name] for name in ("prompts", "comparisons", "annotators")] == [3, 3, 2]
    assert [found[name] for name in ("duplicates", "identical", "contradictory")] == [1, 1, 1]
    assert (found["longer_wins"], found["first_wins"]) == (0.5, 0.5)
    assert found["response_characters"] == {"min": 1, "median": 4, "p95": 8, "max": 8}
    assert found["overlap"] == {"prompts": 2, "rows": 4, "pairs": 1, "first": "data row 1"}


def test_an_id_on_each_row_does_not_hide_a_contradiction():
    found = check([each | {"id": number} for number, each in enumerate(VOTES)])
    assert (found["comparisons"], found["pairs"], found["contradictory"]) == (5, 3, 1)


@needs_shared
def test_check_gives_the_published_share_that_the_longer_answer_wins():
    assert check(SHARED / "answers-votes.jsonl.gz")["longer_wins"] == pytest.approx(0.51, abs=0.01)


@pytest.mark.parametrize("layout", ["trl", "trl-chat", "alpaca", "sharegpt"])
def test_other_layouts_put_the_winner_first_and_count_the_ties(tmp_path, layout):
    prompt = [{"role": "system", "content": "s"}, *chat("q", "r", "t")]
    sides = {"model_a": "old", "model_b": "new", "a_acceptable": False, "Score A": 1, "Score B": 2}
    rows = [vote(prompt, "x", "y", "b", reason="why", **sides), vote(prompt, "x", "y", "tie")]
    result = convert(rows, out=tmp_path / "out.json", layout=layout)
    assert (result["rows"], result["skipped"]) == (1, 1)
    swapped = {
        "model_b": "old",
        "model_a": "new",
        "b_acceptable": False,
        "Score B": 1,
        "Score A": 2,
    }
    assert load(tmp_path / "out.json") == [vote(prompt, "y", "x", "a", reason="why", **swapped)]


@pytest.mark.parametrize(
    ("layout", "record"),
    [
        ("trl", {"prompt": "q", "completion": "r"}),
        ("trl-chat", {"prompt": chat("q"), "completion": chat("q", "r")[1:]}),
        ("alpaca", {"instruction": "q", "input": "", "output": "r", "system": "", "history": []}),
        (
            "sharegpt",
            {"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "r"}]},
        ),
    ],
)
def test_responses_in_each_layout(tmp_path, layout, record):
    convert([{"prompt": "q", "response": "r"}], out=tmp_path / "out.jsonl", layout=layout)
    assert json.loads((tmp_path / "out.jsonl").read_text()) == record


def test_an_export_for_llamafactory_joins_its_index(tmp_path):
    (tmp_path / "dataset_info.json").write_text('{"old": {"ms_hub_url": "a/b"}}')
    convert(VOTES, out=tmp_path / "new.json", layout="sharegpt")
    index = json.loads((tmp_path / "dataset_info.json").read_text())
    assert index["old"] == {"ms_hub_url": "a/b"}
    assert (index["new"]["file_name"], index["new"]["ranking"]) == ("new.json", True)


def test_the_data_is_never_written_over(tmp_path):
    file = save(tmp_path / "train.jsonl", VOTES)
    for command, data, out in (
        (convert, file, file),
        (convert, tmp_path, file),
        (split, file, tmp_path),
    ):
        with pytest.raises(InputError, match="would replace the data"):
            command(data, out=out)
    with pytest.raises(InputError, match="would be read as part of"):
        split(tmp_path, out=tmp_path / "split")
    assert load(file) == VOTES


def sides(rows, folder, **settings):
    split(rows, out=folder, **settings)
    return load(folder / "train.jsonl"), load(folder / "test.jsonl")


@pytest.mark.parametrize("seed", range(3))
def test_a_split_keeps_every_turn_of_a_conversation_together(tmp_path, seed):
    forms = (str, lambda q: f"{q} ", lambda q: chat(q, "r", "and?"))
    rows = [{"prompt": form(f"q{n}"), "n": n} for form in forms for n in range(50)]
    train, test = sides(rows, tmp_path, test=0.2, seed=seed)
    assert (len(train), len(test)) == (120, 30)
    assert not {row["n"] for row in train} & {row["n"] for row in test}
    assert sides(rows[::-1], tmp_path, test=0.2, seed=seed)[1] == test[::-1]


def test_a_split_by_a_column_follows_chains_of_shared_prompts(tmp_path):
    rows = [{"prompt": p, "user": u} for p, u in ("a1", "b1", "b2", "c2", "d3")]
    assert sides(rows, tmp_path, by="user") == (rows[:4], rows[4:])
    with pytest.raises(InputError, match="no split can keep them apart"):
        split(rows[:4], out=tmp_path, by="user")


def test_the_commands_take_a_file_and_mappings(tmp_path, capsys):
    file = save(tmp_path / "votes.csv", [{"Ticket": "p", "a": "x", "b": "y", "choice": "2"}])
    flags = [str(file), "--column", "prompt=Ticket", "--choice", "b=2", "--json"]
    assert main(["data", "convert", *flags, "--out", str(tmp_path / "out.jsonl")]) == 0
    assert load(tmp_path / "out.jsonl") == [vote("p", "x", "y", "b")]
    capsys.readouterr()
    assert main(["data", "check", *flags]) == 0
    assert (
        json.loads(capsys.readouterr().out).items()
        >= {"kind": "votes", "rows": 1, "skipped": 0}.items()
    )
    assert main(["data", "check", str(file)]) == 2


@pytest.mark.parametrize("console", ["gbk", "ascii"])
def test_check_prints_chinese_to_any_console_and_loads_nothing_heavy(tmp_path, console):
    file = save(tmp_path / "votes.csv", [vote("问", "x", "y", "a", category="退款😀")])
    code = (
        "import sys; from whyrl.cli.app import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'torch', 'numpy', 'pyarrow'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", code, "data", "check", file]
    environment = os.environ | {"PYTHONIOENCODING": console}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert "退款".encode(console, "backslashreplace") in done.stdout


def test_training_reads_a_spreadsheet_and_records_its_unfinished_rows(model, tmp_path):
    rows = [{"问题": f"Say {n}", "回答A": " good", "回答B": " bad", "选择": "A"} for n in range(4)]
    file = save(tmp_path / "votes.xlsx", [*rows, rows[0] | {"选择": ""}])
    summary = whyrl.dpo(model=model, data=file, out=tmp_path / "run", steps=1)
    assert summary["left_out"] == {"with no choice": 1}
    assert json.loads((tmp_path / "run" / "left_out.jsonl").read_text())["line"] == 6


def test_sft_does_not_learn_from_responses_that_were_rated_bad(model, tmp_path):
    rows = [{"prompt": "p", "completion": "rude", "label": False}]
    with pytest.raises(InputError, match="holds ratings"):
        whyrl.sft(model=model, data=rows, out=tmp_path)


def test_scores_line_up_with_the_rows_or_there_are_none():
    rows = [{"prompt": "p", "response": None}, {"prompt": "p", "response": "r"}]
    with pytest.raises(InputError, match="row 1 is a row with no response"):
        whyrl.score(reward=lambda completions, **_: [1] * len(completions), data=rows)
