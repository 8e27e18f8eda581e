"""The commands as Python functions. Each takes its settings as keywords, and loads torch late."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from whyrl.settings.base import Settings
from whyrl.settings.inference import DemoSettings, SampleSettings, ScoreSettings
from whyrl.settings.training import (
    DPOSettings,
    GRPOSettings,
    PPOSettings,
    RewardSettings,
    SFTSettings,
)

Keywords = ParamSpec("Keywords")
Given = TypeVar("Given", bound=Settings)
Result = TypeVar("Result")


def _takes(
    settings: Callable[Keywords, Given],
) -> Callable[[Callable[[Given], Result]], Callable[Keywords, Result]]:
    """Turn a function of a settings object into a function of that object's keywords."""

    def decorate(function: Callable[[Given], Result]) -> Callable[Keywords, Result]:
        @wraps(function)
        def command(*positional: Keywords.args, **keywords: Keywords.kwargs) -> Result:
            if positional:
                raise TypeError(f"{function.__name__}() takes keywords only, such as data=...")
            return function(settings(*positional, **keywords))

        vars(command).update(settings=settings, __signature__=signature(settings))
        return command

    return decorate


@_takes(SFTSettings)
def sft(settings: SFTSettings) -> dict[str, Any]:
    """Fine-tune a model on demonstrations."""
    from whyrl.train.sft import train_sft

    return train_sft(settings)


@_takes(RewardSettings)
def reward(settings: RewardSettings) -> dict[str, Any]:
    """Train a reward model on votes."""
    from whyrl.train.reward import train_reward

    return train_reward(settings)


@_takes(PPOSettings)
def ppo(settings: PPOSettings) -> dict[str, Any]:
    """Train a model against a reward with PPO."""
    from whyrl.train.online import train_online

    return train_online(settings)


@_takes(GRPOSettings)
def grpo(settings: GRPOSettings) -> dict[str, Any]:
    """Train a model against a reward with GRPO or RLOO."""
    from whyrl.train.online import train_online

    return train_online(settings)


@_takes(DPOSettings)
def dpo(settings: DPOSettings) -> dict[str, Any]:
    """Train a model directly on votes, with no reward model."""
    from whyrl.train.dpo import train_dpo

    return train_dpo(settings)


@_takes(SampleSettings)
def sample(settings: SampleSettings) -> list[dict[str, Any]]:
    """Sample a model's responses to prompts."""
    from whyrl.inference.sample import sample_responses

    return sample_responses(settings)


@_takes(ScoreSettings)
def score(settings: ScoreSettings) -> list[dict[str, Any]]:
    """Score responses with a reward, term by term."""
    from whyrl.inference.score import score_responses

    return score_responses(settings)


@_takes(ScoreSettings)
def check(settings: ScoreSettings) -> dict[str, Any]:
    """Measure how well a reward predicts votes."""
    from whyrl.inference.score import check_reward

    return check_reward(settings)


@_takes(DemoSettings)
def demo(settings: DemoSettings) -> dict[str, Any]:
    """Train a small support agent from simulated votes, and write a report."""
    from whyrl.pipeline.demo import run_demo

    return run_demo(settings)
