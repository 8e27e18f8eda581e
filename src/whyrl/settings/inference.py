"""Settings of the commands that use a model without training it, and of the demo."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from whyrl.settings.base import Seed
from whyrl.settings.data import Names, ReadSettings, Source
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


class ExplainSettings(ScoreSettings):
    first: int = Field(default=100, gt=0, description="Explain this many of the file's first rows.")
    sentences: int = Field(
        default=3, ge=0, description="Sentences to show for each response. 0 is much faster."
    )


class CheckSettings(ScoreSettings):
    out: Path | str | None = Field(default=None, description="An HTML page to write.")
    dimensions: Path | str | None = Field(
        default=None, description="A file from whyrl dimensions. Default: the reward run's own."
    )
    expert: Names = Field(default=[], description="An annotator whose votes are an expert's.")
    near: Source | None = Field(default=None, description="Votes from a related domain.")
    far: Source | None = Field(default=None, description="Votes from an unrelated domain.")
    edits: Source | None = Field(
        default=None, description="Your own edit pairs: chosen is the original, rejected the edit."
    )
    edited: int = Field(default=32, ge=0, description="Responses to try each built-in edit on.")


class JudgeSettings(ComputeSettings, ReadSettings):
    judge: Path | str = Field(description="A judge's TOML file.")
    out: Path | str = Field(description="A .jsonl file for the votes, with the judge's drafts.")


class DimensionsSettings(ReadSettings):
    out: Path | str = Field(description="A new TOML file for the proposed dimensions.")
    count: int = Field(default=8, gt=0, le=32, description="How many to propose.")


class DemoSettings(ComputeSettings):
    out: Path | str = Field(description="The folder for the demo's runs and report.html.")
    model: Path | str = Field(
        default="HuggingFaceTB/SmolLM2-135M-Instruct", description="The chat model to start from."
    )
    steps: int = Field(default=14, gt=0, description="PPO steps, for each of the two models.")
    quick: bool = Field(default=False, description="Stop at the first verdict.")
    seed: Seed = 0
