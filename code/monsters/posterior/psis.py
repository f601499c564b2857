"""Pareto-smoothed importance sampling LOO, for many observations at once.

This is ArviZ's calculation (Vehtari et al. 2024), and is tested against it. ArviZ takes
one observation at a time and sorts all its draws, which is most of its LOO's time.
"""

from typing import NamedTuple

import numpy as np

from monsters.arrays import FloatArray
from monsters.families.family import TINY

MAX_PARETO_K = 0.7
#: Below this ESS the tail is a fifth of the draws, and above it 3 sqrt(draws / r_eff).
SHORT_RUN_ESS = 225
#: A row whose log-likelihood varies by less, such as 0 of 0 trials, has no tail.
MIN_LOGP_RANGE = 1e-6
MIN_GRID_SIZE = 30
#: The weakly informative prior on k: its mean, and its weight in draws.
PRIOR_K = 0.5
PRIOR_DRAW_COUNT = 10
#: This many factors are multiplied before each log. They cannot overflow unless k > 10.
FACTORS_PER_LOG = 8


class LooResult(NamedTuple):
    #: Each row's log predictive density, given the other rows and given all of them.
    elpd: FloatArray
    lppd: FloatArray
    pareto_k: FloatArray


def get_max_pareto_k(draw_count: int) -> float:
    """The largest Pareto k at which so many draws give a reliable estimate."""
    return min(1 - 1 / np.log10(draw_count), MAX_PARETO_K)


def compute_lppd(logp: FloatArray) -> FloatArray:
    """The log of each row's mean likelihood. `logp` is by row and draw."""
    max_logp = logp.max(axis=1)
    likelihood = logp - max_logp[:, None]
    np.exp(likelihood, out=likelihood)
    return max_logp + np.log(likelihood.mean(axis=1))


def compute_psis_loo(logp: FloatArray, r_eff: float) -> LooResult:
    """`logp` is the log-likelihood by row and draw.

    A draw's weight is 1 / its likelihood. The largest weights are replaced by the
    quantiles of a generalized Pareto distribution that is fitted to them.
    """
    draw_count = logp.shape[1]
    tail_length = int(draw_count / 5)
    if draw_count * r_eff > SHORT_RUN_ESS:
        tail_length = int(3 * np.sqrt(draw_count / r_eff))
    partitioned = np.partition(logp, tail_length, axis=1)
    tail_logp = np.sort(partitioned[:, : tail_length + 1], axis=1)[:, ::-1]
    min_logp = tail_logp[:, -1:]
    smoothed, k = _smooth_tail(np.exp(min_logp - tail_logp))

    # Outside the tail, a weight times its likelihood is the same for every draw.
    tail_products = np.exp(
        np.log(smoothed.clip(min=TINY)) + tail_logp[:, 1:] - min_logp
    )
    numerator = draw_count - tail_length + tail_products.sum(axis=1)
    bulk_weights = min_logp - partitioned[:, tail_length:]
    np.exp(bulk_weights, out=bulk_weights)
    denominator = bulk_weights.sum(axis=1) + smoothed.sum(axis=1)
    elpd = min_logp[:, 0] + np.log(numerator / denominator)
    has_tail = partitioned.max(axis=1) - min_logp[:, 0] > MIN_LOGP_RANGE
    return LooResult(elpd, compute_lppd(partitioned), np.where(has_tail, k[:, 0], 0))


def _smooth_tail(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each row holds the cutoff and then the tail, increasing to 1. Also returns k."""
    cutoff, tail = np.split(weights, [1], axis=1)
    tail_length = tail.shape[1]
    with np.errstate(all="ignore"):  # a tail of equal weights has no fit: k is NaN
        k, sigma = _fit_generalized_pareto(tail - cutoff)
        log_survival = np.log1p(-(np.arange(tail_length) + 0.5) / tail_length)
        smoothed = np.minimum(cutoff + sigma * np.expm1(-k * log_survival) / k, 1)
    return np.where(np.isfinite(k), smoothed, tail), k


def _fit_generalized_pareto(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Zhang and Stephens' (2009) estimates of k and sigma, for each sorted row."""
    n = x.shape[1]
    grid_size = MIN_GRID_SIZE + int(n**0.5)
    quartile = x[:, [int(n / 4 - 0.5)]]
    grid = 1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))
    b = grid / (3 * quartile) + 1 / x[:, -1:]
    k = _compute_mean_log1p(-b, x)
    profile_logp = n * (np.log(-b / k) - k - 1)
    weights = np.exp(profile_logp - profile_logp.max(axis=1, keepdims=True))
    b = (b * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    k = np.log1p(-b * x).mean(axis=1, keepdims=True)
    k = np.where(quartile > x[:, :1], k, np.nan)
    shrunk_k = (n * k + PRIOR_DRAW_COUNT * PRIOR_K) / (n + PRIOR_DRAW_COUNT)
    return shrunk_k, -k / b


def _compute_mean_log1p(b: FloatArray, x: FloatArray) -> FloatArray:
    """For each row and each of its values of b, the mean of log(1 + b x)."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % FACTORS_PER_LOG)])
    product = np.ones(())
    for part in np.split(padded, FACTORS_PER_LOG, axis=1):
        product = product * (1 + b[:, :, None] * part[:, None, :])
    return np.log(product).sum(axis=2) / x.shape[1]
