"""Estimating KL from samples, and adapting its price."""

from torch import Tensor

MAX_LOG_RATIO = 20.0


def kl_estimate(log_ratio: Tensor) -> Tensor:
    """Estimate KL(p || q) from [N] values of log q - log p, drawn from p: the k3 estimator.

    It is unbiased and never negative.
    """
    bounded = log_ratio.clamp(max=MAX_LOG_RATIO)
    return bounded.expm1() - bounded


def adapt_reference_price(price: float, kl: float, target: float) -> float:
    """A proportional controller (Ziegler et al. 2019, section 2.2), with a gain of 0.5 a step."""
    return price * (1 + 0.5 * min(max(kl / target - 1, -0.2), 0.2))


def adapt_update_price(beta: float, kl: float, target: float) -> float:
    """Double or halve the KL-penalty objective's beta (Schulman et al. 2017, section 4)."""
    if kl > target * 1.5:
        return beta * 2
    return beta / 2 if kl < target / 1.5 else beta
