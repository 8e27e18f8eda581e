"""RLHF that can say why. Each function here is the command of the same name."""

from whyrl import data
from whyrl.api import (
    check,
    demo,
    dimensions,
    dpo,
    explain,
    explainer,
    grpo,
    judge,
    ppo,
    reward,
    sample,
    score,
    sft,
)
from whyrl.errors import InputError, RewardError, WhyrlError

__all__ = [
    "InputError",
    "RewardError",
    "WhyrlError",
    "check",
    "data",
    "demo",
    "dimensions",
    "dpo",
    "explain",
    "explainer",
    "grpo",
    "judge",
    "ppo",
    "reward",
    "sample",
    "score",
    "sft",
]
