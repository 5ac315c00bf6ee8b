"""Student's t distribution, for any positive degrees of freedom."""

from __future__ import annotations

import math


def critical_value(freedom: float, tail: float) -> float:
    """The t that is exceeded with the chance `tail`, which is below a half."""
    low, high = -30.0, 300.0  # its logarithm
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _tail(freedom, math.exp(middle)) > tail else (low, middle)
    return math.exp(high)


def _tail(freedom: float, t: float) -> float:
    a, b, x = freedom / 2, 0.5, freedom / (freedom + t * t)
    # The series converges quickly on one side only, and the function is symmetric.
    return (_beta(a, b, x) if x < (a + 1) / (a + b + 2) else 1 - _beta(b, a, t * t / (freedom + t * t))) / 2


def _beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its hypergeometric series."""
    term = total = 1.0
    n = 0
    while term > total * 1e-15:
        term *= x * (a + b + n) / (a + 1 + n)
        total, n = total + term, n + 1
    scale = math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    return total * math.exp(scale + a * math.log(x) + b * math.log1p(-x))
