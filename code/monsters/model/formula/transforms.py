"""Apply a formula's functions to observations, when a row stands for several."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd
from formulae import transforms
from numpy.typing import ArrayLike

from monsters.families.monotonic import Steps

#: What an expression evaluates to.
type Value = pd.Series | ArrayLike
#: A function that a formula calls.
type Function = Callable[..., Value]

#: A table is expanded to at most about this many rows for a function to see them.
MAX_EXPANDED_ROW_COUNT = 1_000_000


class TransformOptions(TypedDict, total=False):
    """The arguments of `poly` and `bs` that determine their fitted parameters."""

    degree: int
    df: int
    intercept: bool
    knots: ArrayLike


def fit_transform(
    transform: Function,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    weights: np.ndarray,
) -> None:
    """Set a stateful transform's parameters as if row i occurred `weights[i]` times."""
    if isinstance(transform, Steps):  # its levels do not depend on their frequencies
        return
    fit_weighted = _WEIGHTED_FITS.get(type(transform))
    if fit_weighted is None:
        if weights.sum() > MAX_EXPANDED_ROW_COUNT:
            raise _create_table_error(transform)
        index = np.repeat(np.arange(len(weights)), weights)
        _call_on_rows(transform, arguments, keywords, index, len(weights))
        return
    options = inspect.signature(transform).bind(*arguments, **keywords).arguments
    is_observed = weights > 0
    x = np.asarray(options.pop("x"), dtype=float)[is_observed]
    fit_weighted(transform, x, weights[is_observed], options)


def call_on_observations(
    function: Function,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    weights: np.ndarray,
) -> Value:
    """Call a stateless function, such as np.median, on the table's observations."""
    by_row = function(*arguments, **keywords)
    fraction = min(MAX_EXPANDED_ROW_COUNT / weights.sum(), 1)
    counts = np.ceil(weights * fraction).astype(int)
    index = np.repeat(np.arange(len(weights)), counts)
    expanded = _call_on_rows(function, arguments, keywords, index, len(weights))
    has_rows = np.shape(expanded)[:1] == index.shape
    if are_equal(expanded, _take_rows(by_row, index) if has_rows else by_row):
        return by_row
    if fraction == 1 and not has_rows:
        return expanded
    if fraction == 1 and counts.all():
        by_observation = _take_rows(expanded, np.cumsum(counts) - 1)
        if are_equal(expanded, _take_rows(by_observation, index)):
            return by_observation
    raise _create_table_error(function)


def are_equal(first: Value, second: Value, tolerance: float = 1e-9) -> bool:
    """Whether two values agree, to a `tolerance` relative to the largest number."""
    first_array = np.asarray(first)
    second_array = np.asarray(second)
    if first_array.shape != second_array.shape:
        return False
    if first_array.dtype.kind not in "biuf" or second_array.dtype.kind not in "biuf":
        return np.array_equal(first_array, second_array)
    magnitude = np.abs(first_array[np.isfinite(first_array)].astype(float)).max(
        initial=0
    )
    return np.allclose(
        first_array, second_array, rtol=0, atol=tolerance * magnitude, equal_nan=True
    )


def _create_table_error(function: Function) -> ValueError:
    name = getattr(function, "__name__", type(function).__name__)
    return ValueError(
        f"{name}() depends on other rows, and cannot be weighted by this table's "
        "counts. Write center(x) or scale(x), or compute it as a column of the data."
    )


def _take_rows(value: Value, index: np.ndarray) -> Value:
    if isinstance(value, pd.Series):
        return value.iloc[index]
    if isinstance(value, np.ndarray | pd.Categorical):
        return value[index]
    return np.asarray(value)[index]


def _call_on_rows(
    function: Function,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    index: np.ndarray,
    row_count: int,
) -> Value:
    def select_rows(value: Value) -> Value:
        is_array = isinstance(value, pd.Series | pd.Categorical | np.ndarray)
        if is_array and np.shape(value)[:1] == (row_count,):
            return _take_rows(value, index)
        return value

    return function(
        *map(select_rows, arguments),
        **{key: select_rows(value) for key, value in keywords.items()},
    )


def _fit_moments(
    transform: transforms.Scale,
    x: np.ndarray,
    weights: np.ndarray,
    options: TransformOptions,
) -> None:
    transform.mean = np.average(x, weights=weights)
    transform.std = np.sqrt(np.average((x - transform.mean) ** 2, weights=weights))
    transform.params_set = True


def _fit_polynomial(
    transform: transforms.Polynomial,
    x: np.ndarray,
    weights: np.ndarray,
    options: TransformOptions,
) -> None:
    """Find the three-term recurrence of polynomials orthogonal under `weights`."""
    previous = np.zeros_like(x)
    current = np.ones_like(x)
    for degree in range(options.get("degree", 1) + 1):
        norm = weights @ current**2
        transform.norms2[degree] = norm
        if degree == options.get("degree", 1):
            break
        transform.alpha[degree] = weights @ (x * current**2) / norm
        beta = norm / transform.norms2.get(degree - 1, 1)
        following = (x - transform.alpha[degree]) * current - beta * previous
        previous = current
        current = following


def _fit_spline(
    transform: transforms.BSpline,
    x: np.ndarray,
    weights: np.ndarray,
    options: TransformOptions,
) -> None:
    """Put the inner knots at the observations' quantiles, unless they are given."""
    if options.get("knots") is None and options.get("df") is not None:
        has_intercept = options.get("intercept", False)
        knot_count = options["df"] - options.get("degree", 3) - has_intercept
        probabilities = np.linspace(0, 1, max(knot_count, 0) + 2)[1:-1]
        options["knots"] = _compute_quantiles(x, weights, probabilities)
    transform(x, **options)


def _compute_quantiles(
    x: np.ndarray, weights: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Return np.quantile(np.repeat(x, weights), probabilities), without the repeat."""
    order = np.argsort(x)
    ends = np.cumsum(weights[order])
    ranks = np.column_stack([ends - weights[order], ends - 1]).ravel()
    return np.interp(probabilities * ranks[-1], ranks, np.repeat(x[order], 2))


_WEIGHTED_FITS: dict[type, Callable[..., None]] = {
    transforms.Center: _fit_moments,
    transforms.Scale: _fit_moments,
    transforms.Polynomial: _fit_polynomial,
    transforms.BSpline: _fit_spline,
}
