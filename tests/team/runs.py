"""Short runs of every trainer: `runs.py MODEL REWARD OUT`, alone or under torchrun."""

import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import torch

import whyrl
from tests import tiny
from whyrl.errors import RewardError
from whyrl.launch import place

SECOND = place()[0] == 1
# One prompt has most of the tokens, and some batches have too few prompts to go round.
PROMPTS = [{"prompt": "Say" + " cat" * length} for length in (60, 1, 2, 3, 9)]
SHARED = {"device": "cpu", "precision": "float32", "token_budget": 96, "learning_rate": 1e-3}
RL = {"data": PROMPTS, "steps": 2, "batch_size": 3, "samples": 3, "max_new_tokens": 8}


def vowels(completions, **_):
    return [text.count("a") + text.count("e") for text in completions]


def jobs(reward):
    said = [row | {"response": " good" * (n + 1)} for n, row in enumerate(PROMPTS)]
    votes = {"data": tiny.reasoned_votes(200), "steps": 2, "batch_size": 24, "train_layers": 2}
    ppo = {"reward": reward, "value_warmup": 0, "minibatches": 3, "max_update_kl": 1e-4}
    watched = {"evidence": vowels, "evidence_data": tiny.prompts(3), "evidence_every": 1}
    return {
        "sft": {"data": said, "steps": 3, "batch_size": 4, "validation": 0.2},
        "dpo": votes | {"token_budget": 40},
        "reward": votes | {"write_reasons": True, "ensemble": 0},
        "explainer": votes | {"reward": reward},
        "ppo": RL | ppo | {"train_layers": "all", "gradient_checkpointing": True},
        "grpo": RL | watched | {"reward": tiny.letters, "train_layers": 2, "top_k": 50},
    }


@contextmanager
def running_out(when, backward=False):
    """The device has no room in the middle of a pass, at each of these calls of an activation."""
    calls = 0

    def fail(*_):
        raise torch.OutOfMemoryError("out of memory")

    def count(module, _, output):
        nonlocal calls
        if "SiLU" in type(module).__name__ and (calls := calls + 1) in when:
            output.register_hook(fail) if backward else fail()

    with torch.nn.modules.module.register_module_forward_hook(count):
        yield
    assert calls >= max(when, default=0)


def main(model, reward, out):
    def train(command, name, **changes):
        given = SHARED | {"model": model, "out": Path(out, name)} | jobs(reward)[command]
        return getattr(whyrl, command)(**given | changes)

    for command in jobs(reward):
        for shard in (False, True):
            train(command, f"{command}-{shard}", shard=shard)
    short = [(False, True, 11), (True, False, 6), (True, False, 15), (True, True, 15)]
    for number, (shard, backward, when) in enumerate(short):
        with running_out({when} if SECOND else (), backward):
            train("sft", f"sft-short-{number}", shard=shard, validation=0, batch_size=5)
    train("sft", "sft-bfloat16", shard=True, precision="bfloat16")

    def failing(completions, **_):
        return 1 / (not SECOND) and tiny.letters(completions)

    try:
        train("grpo", "failed", reward=failing)
    except RewardError as error:
        Path(out, f"error-{place()[0]}").write_text(str(error))

    def killing(completions, **_):
        if SECOND and Path(out, "killed/checkpoints/step-00000001.safetensors").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return tiny.letters(completions)

    killing.__name__ = "letters"
    train("grpo", "killed", reward=killing, shard=True, checkpoint_every=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
