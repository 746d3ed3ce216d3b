"""The gain of one method over another, paired by seed, with Student's 95% interval.

Runs with one seed share their start set, so their difference varies less than either of them does.
"""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np


def paired(values: Mapping[int, float], baseline: Mapping[int, float]) -> list[float]:
    """Each seed's value minus its baseline's, for the seeds that both have."""
    return [values[seed] - baseline[seed] for seed in values if seed in baseline]


def deviation(values: Sequence[float]) -> float:
    """The sample standard deviation; NaN for one value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else math.nan


def half_interval(values: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for the mean; NaN for one value."""
    from scipy.special import stdtrit  # here, so that commands which show no gain start sooner

    quantile = float(stdtrit(len(values) - 1, 0.975))
    return quantile * deviation(values) / math.sqrt(len(values))


def shown_mean(values: Sequence[float]) -> float:
    """The mean without the error of floating point, which would round 0.00125 up here and down there."""
    return round(statistics.fmean(values), 12) + 0.0  # adding 0.0 turns -0.0 into 0.0


def format_mean(values: Sequence[float], digits: int = 4) -> str:
    """The mean and the standard deviation, as in `0.8700 ± 0.0265`. No table gives ± another meaning."""
    mean = f"{shown_mean(values):.{digits}f}" if values else ""
    return f"{mean} ± {deviation(values):.{digits}f}" if len(values) > 1 else mean


def format_gain(differences: Sequence[float], digits: int = 4) -> str:
    """The mean of paired differences and its 95% interval, as in `+0.0120 (-0.0030 to +0.0270)`."""
    mean = shown_mean(differences)
    if len(differences) == 1:
        return f"{mean:+.{digits}f} (one seed)"
    half = half_interval(differences)
    return f"{mean:+.{digits}f} ({mean - half:+.{digits}f} to {mean + half:+.{digits}f})"
