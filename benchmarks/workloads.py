"""The workloads that whyrl and TRL are timed on. Both sides read them from here."""

import gzip
import json
import resource
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 48
LEARNING_RATE = 1e-6
KL = 0.04
PPO_EPOCHS = 2


@dataclass(frozen=True)
class Workload:
    method: str
    file: str
    prompts: int
    samples: int
    trl_micro_batch: int
    """Rows in one TRL forward pass."""
    trl_attention: str = "eager"
    """In bfloat16 on a CPU, it is a little faster than sdpa."""


WORKLOADS = {
    "ppo-chat": Workload("ppo", "chat.jsonl.gz", prompts=16, samples=1, trl_micro_batch=8),
    "ppo-tldr": Workload("ppo", "tldr.jsonl.gz", prompts=8, samples=1, trl_micro_batch=2),
    "grpo-chat": Workload("grpo", "chat.jsonl.gz", prompts=2, samples=8, trl_micro_batch=16),
    "grpo-tldr": Workload("grpo", "tldr.jsonl.gz", prompts=2, samples=8, trl_micro_batch=2),
    "reward-tldr": Workload("reward", "tldr.jsonl.gz", prompts=8, samples=2, trl_micro_batch=1),
    "sft-chat": Workload("sft", "chat.jsonl.gz", prompts=16, samples=1, trl_micro_batch=1),
    "dpo-tldr": Workload("dpo", "tldr.jsonl.gz", prompts=8, samples=2, trl_micro_batch=1),
}


def batch(workload: Workload, data: Path) -> list[dict[str, str]]:
    """The file's first rows, which every step trains on. The next row's response is the loser."""
    with gzip.open(data / workload.file, "rt", encoding="utf-8") as lines:
        rows = [json.loads(next(lines)) for _ in range(workload.prompts + 1)]
    return [
        {"prompt": row["prompt"], "chosen": row["response"], "rejected": other["response"]}
        for row, other in pairwise(rows)
    ]


def distinct_tokens(completion_ids: list[list[int]], **_: object) -> list[float]:
    """GRPO's reward: it costs nothing and differs within a group."""
    return [float(len(set(ids))) for ids in completion_ids]


def report(seconds: list[float], version: str) -> None:
    """Hand one side's result to the parent process, on the last line of standard output."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    print("\n" + json.dumps({"seconds": seconds, "peak_gb": peak_bytes / 1e9, "version": version}))
