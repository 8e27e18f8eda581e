import json
import os
import subprocess
import sys

import pytest

from tests import tiny
from whyrl import api
from whyrl.cli.app import main

REWARDS = """
def size(completions, **_):
    print("noise from a reward function")
    return [len(text) for text in completions]
"""


@pytest.fixture
def files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").symlink_to(model)
    (tmp_path / "mine.py").write_text(REWARDS)
    (tmp_path / "typo.toml").write_text("max_new_token = 4")
    (tmp_path / "ppo.toml").write_text("steps = 9\nbatch_size = 2\nmax-new-tokens = 4")
    tiny.write_rows(tmp_path / "votes.jsonl", tiny.votes())
    tiny.write_rows(tmp_path / "long.jsonl", [{"prompt": "hi"}, {"prompt": "x" * 300}])
    return tmp_path


def test_the_main_job_runs_from_the_command_line_with_only_json_on_standard_output(files, capsys):
    def results(command):
        assert main([*command.split(), "--json"]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    results("reward --model tiny --data votes.jsonl --out reward --train-layers all")
    (check,) = results("check --reward reward --data votes.jsonl")
    assert check.keys() >= {"accuracy", "accuracy_length_matched", "longer_wins", "reason_auc"}
    mix = "--reward reward --reward mine.py:size --reward-weight 1 --reward-weight -0.5"
    (run,) = results(
        f"ppo --model tiny --data votes.jsonl --out ppo {mix} --config ppo.toml --steps 2"
    )
    assert (run["steps"], run["prompts"]) == (2, 20)
    sampled = results("sample --model ppo --data votes.jsonl --out new.jsonl --max-new-tokens 4")
    scores = results(f"score {mix} --data new.jsonl")
    assert [s["terms"]["size"] for s in scores] == [-0.5 * len(r["response"]) for r in sampled]
    assert list(scores[0])[:4] == ["score", "paid", "terms", "reason"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"--data": "absent.jsonl"}, "Cannot read absent.jsonl: No such file"),
        ({"--data": "mine.py"}, "has no 'prompt', only"),
        ({"--data": "long.jsonl"}, "long.jsonl line 2 is a prompt of 3"),
        ({"--model": "./no/such/model"}, "there is no such folder"),
        ({"--model": None}, "--model is required"),
        ({"--reward": "absent.py:f"}, "no file absent.py"),
        ({"--stepz": "3"}, "--steps"),
        ({"--steps": "many"}, "--steps cannot be 'many'"),
        ({"--config": "typo.toml"}, "The nearest is 'max_new_tokens'"),
        ({"--device": "cuda:99"}, "no cuda:99 device"),
        ({"--out": "votes.jsonl"}, "votes.jsonl is a file"),
    ],
)
def test_bad_input_gets_exit_code_two_and_one_line(files, capsys, change, message):
    flags = {"--model": "tiny", "--data": "votes.jsonl", "--reward": "mine.py:size", "--out": "run"}
    words = [word for pair in (flags | change).items() if pair[1] for word in pair]
    assert main(["ppo", *words]) == 2
    shown = capsys.readouterr()
    (line,) = shown.err.splitlines()
    assert message in line
    assert not shown.out
    assert not (files / "run").exists()


def test_ctrl_c_says_how_to_resume(files, capsys, monkeypatch):
    def interrupt(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(api.SFTSettings, "__init__", lambda _, **given: interrupt(**given))
    assert main(["sft"]) == 130
    assert "same command resumes" in capsys.readouterr().err


def test_help_does_not_import_torch():
    code = "import sys, whyrl.cli.app as app; app.main(['ppo', '--help'])"
    code += "; print('torch' in sys.modules)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--value-warmup" in shown
    assert shown.endswith("False\n")


def test_text_that_the_console_cannot_show_does_not_crash_it(tmp_path):
    command = [sys.executable, "-m", "whyrl", "sft", "--config", "问题😀.toml"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "gbk"}
    )
    assert done.returncode == 2
    assert "问题" in done.stderr.decode("gbk")
