"""Settings of the commands that use a model without training it, and of the demo."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from whyrl.settings.models import ComputeSettings, RewardMixSettings, SamplingSettings


class SampleSettings(SamplingSettings):
    out: Path | str | None = Field(default=None, description="A JSON Lines file to write.")


class ScoreSettings(RewardMixSettings):
    model: Path | str | None = Field(
        default=None, description="Its tokenizer gives reward functions their completion_ids."
    )
    overlong: Literal["error", "cut"] = Field(
        default="error", description="For a row too long for the reward: error, or cut its start."
    )


class DemoSettings(ComputeSettings):
    out: Path | str = Field(description="The folder for the demo's runs and report.html.")
    model: Path | str = Field(
        default="HuggingFaceTB/SmolLM2-135M-Instruct", description="The chat model to start from."
    )
    steps: int = Field(default=12, gt=0, description="PPO steps.")
    seed: int = Field(default=0, ge=0, lt=2**63, description="Decides every random choice.")
