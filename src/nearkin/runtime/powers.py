"""Powers of vectors and scalars. A library's `pow` takes one lane at a time, and differs between systems."""

import math

from nearkin.runtime.kernels import helper
from nearkin.runtime.vectors import Lanes, maximum, minimum, nearest_whole, split_float, two_to_the, where

# Highest first: log2(f) = s * P(s²) for s = (f - 1) / (f + 1), and 2 ** r = Q(r).
_LOGARITHM = tuple(2 / math.log(2) / (2 * i + 1) for i in reversed(range(10)))
_EXPONENTIAL = tuple(math.log(2) ** i / math.factorial(i) for i in reversed(range(14)))


@helper
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Horner's scheme on the even and odd terms apart, which halves the wait. Needs an even count."""
    square = x * x
    odd, even = square * coefficients[0] + coefficients[2], square * coefficients[1] + coefficients[3]
    for i in range(4, len(coefficients), 2):
        odd, even = odd * square + coefficients[i], even * square + coefficients[i + 1]
    return odd * x + even


@helper
def real_power(x: Lanes, p: float) -> Lanes:
    """x ** p for x >= 0 and p > 0. Its p-th root is within about |log x| units in the last place of x."""
    fraction, exponent = split_float(x)
    high = fraction > math.sqrt(2)
    fraction, exponent = where(high, fraction * 0.5, fraction), where(high, exponent + 1.0, exponent)
    s = (fraction - 1.0) / (fraction + 1.0)
    coarse, fine = exponent * p, s * _polynomial(_LOGARITHM, s * s) * p
    whole = nearest_whole(coarse + fine)
    power = _polynomial(_EXPONENTIAL, coarse - whole + fine) * two_to_the(
        minimum(maximum(whole, -1023.0), 1024.0)
    )
    return where(x > 0.0, power, 0.0)


@helper
def whole_power(x: Lanes, p: int) -> Lanes:
    """x ** p for p >= 1, by squaring."""
    power = x
    p -= 1
    while True:
        if p & 1:
            power = power * x
        p >>= 1
        if p == 0:
            return power
        x = x * x
