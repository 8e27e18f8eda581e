"""Two processes, with uneven loads, learn what one does."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import whyrl
from tests import tiny
from tests.team import runs
from whyrl.cli.app import main
from whyrl.runs import checkpoints
from whyrl.runs.folder import Run

pytestmark = pytest.mark.xdist_group("torchrun")
ROOT = Path(tiny.__file__).parents[1]


def torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["-m", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)


@pytest.fixture(scope="module")
def together(model, reward_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("together")
    done = torchrun("tests.team.runs", model, reward_run, out)
    assert "SIGKILL" in done.stderr and (out / "killed").exists(), done.stderr[-6000:]
    return out


@pytest.fixture
def alone(model, reward_run, tmp_path):
    def train(command, out=tmp_path / "alone", **changes):
        given = runs.SHARED | {"model": model, "out": out} | runs.jobs(reward_run)[command]
        getattr(whyrl, command)(**given | changes)
        return out

    return train


def assert_same(ours, theirs):
    """Adam's first moment shows a gradient of the wrong scale, which its update would hide."""
    for one, other in zip(Run(ours).metrics(), Run(theirs).metrics(), strict=True):
        assert one | {"seconds": 0} == pytest.approx(other | {"seconds": 0}, rel=2e-3, abs=1e-4)
    states = [checkpoints.read(Run(run).checkpoints()[0]).tensors for run in (ours, theirs)]
    assert set(states[0]) == set(states[1])
    for name in (name for name in states[0] if name.endswith(":exp_avg")):
        torch.testing.assert_close(states[0][name], states[1][name], rtol=1e-2, atol=2e-5)
    weights = [load_file(run / "model/model.safetensors") for run in (ours, theirs)]
    assert weights[0].keys() == weights[1].keys()
    assert max((weights[0][n] - weights[1][n]).abs().mean() for n in weights[0]) < 1e-5


@pytest.mark.parametrize("command", ["sft", "dpo", "reward", "explainer", "ppo", "grpo"])
def test_every_trainer_makes_the_same_updates_whole_and_sharded(command, together, alone):
    expected = alone(command, gradient_checkpointing=False)
    for shard in (False, True):
        assert_same(run := together / f"{command}-{shard}", expected)
        assert any(run.glob("checkpoints/part-1-*")) == shard
    if command == "ppo":
        assert any(line["updates"] < 6 for line in Run(expected).metrics())


def test_when_one_runs_out_of_memory_all_try_again(together, alone):
    expected = alone("sft", validation=0, batch_size=5)
    retried = list(together.glob("sft-short-*"))
    assert len(retried) == 4
    for run in retried:
        assert_same(run, expected)


def test_sharded_bfloat16_learns_alike(together, alone):
    ours, theirs = Run(together / "sft-bfloat16"), Run(alone("sft", precision="bfloat16"))
    for one, other in zip(ours.metrics(), theirs.metrics(), strict=True):
        assert one | {"seconds": 0} == pytest.approx(other | {"seconds": 0}, rel=0.02)


def test_one_process_s_error_reaches_all(together):
    first, second = ((together / f"error-{rank}").read_text() for rank in (0, 1))
    assert first == second and "division by zero" in first


def test_a_run_resumes_after_one_is_killed_in_as_many_or_fewer(model, together, alone, tmp_path):
    killed = together / "killed"
    assert [path.stem for path in Run(killed).checkpoints()] == ["step-00000001"]
    shutil.copytree(killed, tmp_path / "fewer")
    assert_same(alone("grpo", out=tmp_path / "fewer"), together / "grpo-True")

    given = runs.SHARED | runs.jobs(None)["grpo"] | {"model": model, "out": killed}
    given |= {n: tiny.write_rows(tmp_path / f"{n}.jsonl", given[n]) for n in given if "data" in n}
    given |= {"reward": f"{tiny.__file__}:letters", "evidence": f"{runs.__file__}:vowels"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    done = torchrun("whyrl", "grpo", *flags, "--shard", "--json")
    assert done.stderr.count("after step 1") == 1, done.stderr[-6000:]
    assert json.loads(done.stdout)["steps"] == 2
    assert_same(killed, together / "grpo-True")


def test_other_commands_refuse_torchrun(monkeypatch, capsys):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert main(["gate", "anywhere"]) == 2
    assert "torchrun" in capsys.readouterr().err
