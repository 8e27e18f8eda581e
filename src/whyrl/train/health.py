"""Unhealthy signs in a finished run, each with its likely cause and a setting to try."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from scipy.stats import linregress

from whyrl.settings.training import RewardSettings

Sign = dict[str, str]
Metrics = Sequence[Mapping[str, Any]]

FEWEST_STEPS = 5
WORSE_LOSS = 0.01
"""A rise in held-out loss that costs about a point of accuracy."""


def _sign(sign: str, cause: str, cure: str) -> Sign:
    return {"sign": sign, "cause": cause, "try": cure}


def rl_signs(metrics: Metrics, takeovers: Mapping[str, str]) -> Iterator[Sign]:
    for name, alarm in takeovers.items():
        yield _sign(
            alarm,
            "that term is the easiest to raise, which may or may not be what you want",
            f"read samples.jsonl, then --cap {name}=NUMBER or --disallow {name}",
        )
    learning = [line for line in metrics if line.get("updates")]
    if len(learning) < FEWEST_STEPS:
        return

    def at_the_end(name: str) -> float | None:
        values = [line.get(name) for line in learning[-max(2, len(learning) // 5) :]]
        return None if None in values else fmean(value or 0.0 for value in values)

    trend = linregress(range(len(learning)), [line["reward"] for line in learning])
    if not trend.slope > trend.stderr:
        yield _sign(
            "the reward did not rise",
            "the updates are too small, or the reward hardly tells these samples apart",
            "a higher --learning-rate, a lower --kl, or more --samples",
        )
    if (entropy := at_the_end("entropy") or 0) < metrics[0]["entropy"] / 3:
        yield _sign(
            f"entropy fell from {metrics[0]['entropy']:.2f} to {entropy:.2f}",
            "the policy is collapsing onto a few replies",
            "a higher --kl, or --kl-target",
        )
    if (in_range := fmean(line["ratio_in_range"] for line in learning)) < 0.8:
        yield _sign(
            f"only {in_range:.0%} of ratios were in [0.8, 1.2]",
            "each step moves the policy too far",
            "a lower --learning-rate, or fewer --epochs",
        )
    if (fit := at_the_end("explained_variance")) is not None and fit < 0:
        yield _sign(
            f"the value model's explained variance ended at {fit:.2f}",
            "it does not keep up with the policy, so advantages are noisy",
            "more --value-warmup, another --value-learning-rate, or grpo",
        )


def reward_signs(result: Mapping[str, Any], settings: RewardSettings) -> list[Sign]:
    if not settings.write_reasons or result.get("tuning_gain", 0) > -WORSE_LOSS:
        return []
    worse = f"held-out loss rose by {-result['tuning_gain']:.3f} while it learnt to write reasons"
    cure = "a lower --reason-weight or --learning-rate, or whyrl explainer beside a plain reward"
    return [_sign(worse, "writing and scoring compete for the same layers", cure)]
