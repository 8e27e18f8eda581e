"""Defaults, then a TOML file, then what the caller gave; and the settings that commands share."""

import tomllib
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from whyrl.errors import InputError

Source = Path | str | list[dict[str, Any]]
"""A data file, or its rows."""

RewardSource = Path | str | Callable[..., Any]
"""A reward run, a hub classifier, `file.py:function`, or the function itself."""

AS_LIST = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    config: Path | str | None = Field(
        default=None, description="A TOML file of settings. Flags override it."
    )

    @model_validator(mode="wrap")
    @classmethod
    def _resolve(cls, given: dict[str, Any], validate: Callable[[Any], Self]) -> Self:
        if given.get("config"):
            given = _read_toml(Path(given["config"])) | given
        for name in given.keys() - cls.model_fields.keys():
            if isinstance(given[name], dict):
                raise InputError(f"[{name}] is a table. Put the settings at the file's top level.")
            nearest = get_close_matches(name, cls.model_fields, n=1, cutoff=0)[0]
            raise InputError(f"Unknown setting '{name}'. The nearest is '{nearest}'; see --help.")
        try:
            return validate(given)
        except ValidationError as error:
            raise InputError(cls._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        meaning = cls.model_fields[name].description
        if fault["type"] == "missing":
            return f"{flag(name)} is required. {meaning}"
        return f"{flag(name)} cannot be {fault['input']!r:.60}. {fault['msg']}. {meaning}"


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}. Correct the file.") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


class ComputeSettings(Settings):
    device: str = Field(
        default="auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="auto, cpu, mps, cuda or cuda:N.",
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto", description="float32, bfloat16, or auto: bfloat16 where it is native."
    )
    token_budget: int | None = Field(
        default=None,
        gt=0,
        description="Tokens in one forward pass. It sets memory use, and changes only rounding.",
    )


class DataSettings(ComputeSettings):
    data: Source = Field(description="A JSON Lines file, which may be gzipped.")


class ModelSettings(DataSettings):
    model: Path | str = Field(description="A hub name, a model folder or a run folder.")
    seed: int = Field(default=0, ge=0, lt=2**63, description="Decides every random choice.")
    max_length: int | None = Field(
        default=None,
        gt=1,
        description="Most tokens in a prompt with its response. Default: the model's limit.",
    )
    overlong: Literal["error", "skip", "cut"] = Field(
        default="error",
        description="What to do with a row past --max-length: error, skip, or cut its response.",
    )


class PolicySettings(ModelSettings):
    thinking: bool = Field(
        default=False, description="Let a model such as Qwen3 think before it answers."
    )


class SamplingSettings(PolicySettings):
    samples: int = Field(default=1, gt=0, description="Responses to each prompt.")
    max_new_tokens: int = Field(default=128, gt=0, description="Most tokens in a response.")
    min_new_tokens: int = Field(default=0, ge=0, description="Tokens before a response may end.")
    temperature: float = Field(
        default=1.0, gt=0, description="Divides the logits. For greedy decoding, give --top-k 1."
    )
    top_k: int | None = Field(default=None, gt=0, description="Draw from the K likeliest tokens.")
    top_p: float = Field(
        default=1.0, gt=0, le=1, description="Draw from the likeliest tokens that hold this share."
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.min_new_tokens > self.max_new_tokens:
            raise InputError("--min-new-tokens exceeds --max-new-tokens. Lower it, or raise that.")


class RewardMixSettings(DataSettings):
    reward: Annotated[list[RewardSource] | RewardSource, AS_LIST] = Field(
        description="A reward run, a hub classifier or file.py:function. Repeat it to add several."
    )
    reward_weight: Annotated[list[float] | float, AS_LIST] = Field(
        default=[], description="One weight for each --reward, in order. Default: 1 each."
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        self.weighted_rewards()

    def weighted_rewards(self) -> list[tuple[RewardSource, float]]:
        assert isinstance(self.reward, list) and isinstance(self.reward_weight, list)
        weights = self.reward_weight or [1.0] * len(self.reward)
        if not self.reward or len(weights) != len(self.reward):
            raise InputError(
                f"There are {len(self.reward)} rewards and {len(weights)} weights. "
                "Give at least one --reward, and one --reward-weight each or none."
            )
        return list(zip(self.reward, weights, strict=True))
