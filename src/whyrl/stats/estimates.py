"""Means with intervals, and ranking quality."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def mean_interval(values: Sequence[float]) -> Estimate:
    """The mean of two or more independent values, with Student's 95% interval."""
    mean = float(np.mean(values))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, mean - margin, mean + margin)


def auc(positives: Sequence[float], negatives: Sequence[float]) -> float:
    """The chance that a positive outranks a negative, with ties as half."""
    wins = stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
    return float(wins) / (len(positives) * len(negatives))
