"""Tests of dal_runs/gains.py."""

import math

import numpy as np
import pytest

from dal_runs import gains


def test_values_are_paired_by_seed_and_not_by_position():
    assert gains.paired({0: 1.0, 1: 2.0, 2: 9.0}, {3: 7.0, 1: 0.5, 0: 0.75}) == [0.25, 1.5]


@pytest.mark.parametrize("seeds, quantile", [(2, 12.706), (3, 4.303), (5, 2.776)])
def test_intervals_are_students(seeds, quantile):
    values = list(range(seeds))
    error = np.std(values, ddof=1) / math.sqrt(seeds)
    assert gains.half_interval(values) == pytest.approx(quantile * error, rel=1e-3)


def test_one_seed_has_no_interval_and_says_so():
    assert math.isnan(gains.half_interval([0.5]))
    assert gains.format_gain([0.5]) == "+0.5000 (one seed)"
    assert gains.format_mean([0.5]) == "0.5000"


def test_a_gain_has_its_interval_and_a_mean_its_deviation():
    assert gains.format_gain([0.01, 0.02, 0.03], digits=3) == "+0.020 (-0.005 to +0.045)"
    assert gains.format_mean([0.01, 0.02, 0.03], digits=3) == "0.020 ± 0.010"


def test_the_order_of_the_arithmetic_does_not_change_a_gain():
    assert gains.format_gain([0.00125 - 1e-16]) == gains.format_gain([0.00125 + 1e-16])
    assert gains.format_gain([0.3 - (0.1 + 0.2)]) == "+0.0000 (one seed)"
