"""Special functions as vectorized NumPy arithmetic, faster than SciPy on long arrays.

They work in place where they can, which avoids allocating temporary arrays.
"""

import numpy as np
from scipy import special

from monsters.arrays import FloatArray

#: NumPy's exp is slow where it underflows, which is a little below this argument.
MIN_EXPONENT = -700.0
#: Above this argument, 1 + exp(x) equals exp(x) in double precision.
MAX_EXPONENT = 37.0

ERFCX_MIN_SIZE = 2000
ERFCX_MAX_ARGUMENT = 1e33
# A rational approximation, with coefficients by increasing power. It interpolates
# erfcx(x) where (x - 2.5) / (x + 2.5) is one of 18 Chebyshev nodes, to 13 digits.
ERFCX_NUMERATOR = (
    1.000000000000007,
    2.1063896767167014,
    2.179057974692271,
    1.4157396379962603,
    0.6264349465562176,
    0.19294634110926245,
    0.04054208610823497,
    0.005365543664833922,
    0.0003497797601954654,
)
ERFCX_DENOMINATOR = (
    1.0,
    3.234768843814055,
    4.829103748347655,
    4.382283638759619,
    2.6755726006545593,
    1.1459465277000844,
    0.34674357478863393,
    0.07216896088553985,
    0.009510178530945485,
    0.000619968482927255,
)


def compute_clipped_exp(x: FloatArray) -> FloatArray:
    """The `exp_x` that softplus and its derivative, the sigmoid, can share."""
    return np.exp(np.clip(x, MIN_EXPONENT, MAX_EXPONENT))


def compute_softplus(x: FloatArray, exp_x: FloatArray | None = None) -> FloatArray:
    """log(1 + exp(x)): the log of the rounded sum, corrected for that rounding.

    Without AVX-512, NumPy's `log1p` takes twice as long as its `log`.
    """
    if exp_x is None:
        exp_x = compute_clipped_exp(x)
    total = 1 + exp_x
    result = exp_x - (total - 1)
    result /= total
    result += np.log(total)
    return np.maximum(result, x)


def compute_sigmoid(x: FloatArray, exp_x: FloatArray | None = None) -> FloatArray:
    """1 / (1 + exp(-x))."""
    if exp_x is None:
        exp_x = compute_clipped_exp(x)
    result = exp_x / (1 + exp_x)
    result *= x > MIN_EXPONENT
    return result


def log1mexp(x: FloatArray) -> FloatArray:
    """log(1 - exp(x)), with a small absolute error."""
    return np.log(-np.expm1(x))


def erfcx(x: FloatArray) -> FloatArray:
    """exp(x**2) erfc(x). SciPy takes short arrays, and any outside the range."""
    if np.size(x) < ERFCX_MIN_SIZE or not 0 < x.min() <= x.max() < ERFCX_MAX_ARGUMENT:
        return special.erfcx(x)
    result = _evaluate_polynomial(x, ERFCX_NUMERATOR)
    result /= _evaluate_polynomial(x, ERFCX_DENOMINATOR)
    return result


def _evaluate_polynomial(x: FloatArray, coefficients: tuple[float, ...]) -> FloatArray:
    """Horner's rule, in place."""
    result = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result
