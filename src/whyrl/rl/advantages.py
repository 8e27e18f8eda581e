"""How much better an action was than expected."""

import torch
from torch import Tensor

SPREAD_FLOOR = 1e-4
"""Added to a standard deviation, so that rounding noise is not blown up into a signal."""


def gae(
    rewards: Tensor, values: Tensor, next_values: Tensor, last: Tensor, gamma: float, lam: float
) -> Tensor:
    """Generalised advantage estimation (Schulman et al. 2016, eq. 16). All shapes [time, ...].

    `last` marks an episode's final action. `next_values` is zero after a terminal state.
    """
    advantages = rewards + gamma * next_values - values
    carried = gamma * lam * ~last
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def whiten(values: Tensor) -> Tensor:
    """[..., N] to mean 0 and standard deviation 1 along N. Equal values give zeros."""
    return centre(values) / (values.std(-1, correction=0, keepdim=True) + SPREAD_FLOOR)


def centre(rewards: Tensor) -> Tensor:
    """[G, K] rewards less their group's mean (Dr. GRPO, Liu et al. 2025)."""
    return rewards - rewards.mean(-1, keepdim=True)


def group_relative(rewards: Tensor) -> Tensor:
    """[G, K] rewards in their group's standard deviations (GRPO, Shao et al. 2024)."""
    return centre(rewards) / (rewards.std(-1, keepdim=True) + SPREAD_FLOOR)


def leave_one_out(rewards: Tensor) -> Tensor:
    """[G, K] rewards less the mean of the others in their group (RLOO, Ahmadian et al. 2024)."""
    samples = rewards.shape[-1]
    return centre(rewards) * samples / (samples - 1)


def explained_variance(values: Tensor, returns: Tensor) -> float | None:
    """1 for perfect [N] values and 0 for constant ones. None if the [N] returns do not vary."""
    variance = torch.var(returns, correction=0)
    return float(1 - torch.var(returns - values, correction=0) / variance) if variance else None
