"""Average an outcome's mean or its probabilities over the rows, in every draw."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from monsters.arrays import FloatArray, IntArray, Seed, iterate_blocks
from monsters.model.design import Design, deduplicate_rows
from monsters.model.spec import ModelSpec
from monsters.posterior.draws import ParameterDraws
from monsters.posterior.integration import evaluate_quantity
from monsters.posterior.quantities import Quantity

#: The spacing of a grid for phi. At worst it moves a probability by about a millionth.
GRID_STEP = 1 / 32
#: A hurdle's mean holds this many arrays of a block's size at once.
MEMORY_FACTOR = 3
SAMPLE_ROW_COUNT = 500
#: The numbers of pilot draws to try in turn.
PILOT_DRAW_COUNTS = (50, 200)
#: The fraction of the pilot draws that calibrate the weights. The rest validate them.
TRAINING_FRACTION = 0.7
#: A sample is tried if it divides the rows, and the pilot the draws, by at least this.
MIN_REDUCTION = 4
#: The range of a sample's errors, in posterior sds. The Monte Carlo error is over 0.01.
SAMPLE_TOLERANCE = 0.002
#: A singular value under this fraction of the largest is rounding error.
RANK_TOLERANCE = 1e-10


def average_over_rows(
    spec: ModelSpec,
    posterior: xr.Dataset,
    design: Design,
    quantity: Quantity,
    weights: NDArray,
    subgroup_codes: IntArray,
    seed: Seed,
) -> FloatArray:
    """The weighted average by subgroup, by any level of the outcome, and by draw."""
    unique = deduplicate_rows([*design.list_columns(), subgroup_codes], weights)
    draws = ParameterDraws(spec, posterior, design.take(unique.first_index), seed)
    average_in_full: Callable[..., FloatArray] = _sum_over_rows
    if _depends_only_on_phi(spec, draws):
        average_in_full = _average_on_grid
    unique_codes = subgroup_codes[unique.first_index]
    averages = []
    for code in np.unique(unique_codes):
        rows = np.flatnonzero(unique_codes == code)
        proportions = unique.weights[rows] / unique.weights[rows].sum()
        for pilot_count in PILOT_DRAW_COUNTS:
            average = _average_from_sample(
                draws, quantity, rows, proportions, pilot_count
            )
            if average is not None:
                break
        else:
            average = average_in_full(draws, quantity, rows, proportions)
        averages.append(average)
    return np.array(averages)


def _sum_over_rows(
    draws: ParameterDraws,
    quantity: Quantity,
    rows: IntArray,
    weights: FloatArray,
    draw_indices: slice = slice(None),
) -> FloatArray:
    """`weights` are by row, or by the outcome's level and row."""
    value_count = MEMORY_FACTOR * len(range(draws.draw_count)[draw_indices])
    total = np.zeros(())
    for block in iterate_blocks(np.arange(len(rows)), value_count, "Averaging"):
        values = evaluate_quantity(draws, quantity, rows[block], draw_indices)
        total = total + np.matvec(values, weights[..., block])
    return total


def _average_from_sample(
    draws: ParameterDraws,
    quantity: Quantity,
    rows: IntArray,
    proportions: FloatArray,
    pilot_count: int,
) -> FloatArray | None:
    """The average from a sample of the rows, or None if that is not accurate enough.

    With many rows the posterior is narrow, and their values vary between draws in only
    a few ways. So the sample's weights are calibrated, by least squares, to reproduce
    the full average in some pilot draws. The remaining pilot draws validate them.
    """
    stride = draws.draw_count // pilot_count
    if min(stride, len(rows) // SAMPLE_ROW_COUNT) < MIN_REDUCTION:
        return None
    pilot = slice(None, None, stride)
    exact = _sum_over_rows(draws, quantity, rows, proportions, pilot)
    # A fixed seed gives each value of a predictor the same sample, so errors cancel.
    sample = np.random.default_rng(0).choice(rows, SAMPLE_ROW_COUNT, p=proportions)
    values = evaluate_quantity(draws, quantity, sample, pilot)

    # Differences from the first draw remove the constant term.
    changes = values - values[..., :1, :]
    errors = exact - exact[..., :1] - changes.mean(axis=-1)
    training = slice(int(TRAINING_FRACTION * pilot_count))
    inverse = np.linalg.pinv(changes[..., training, :], rtol=RANK_TOLERANCE)
    weights = 1 / SAMPLE_ROW_COUNT + np.matvec(inverse, errors[..., training])
    offsets = exact - np.matvec(values, weights)
    if not np.all(np.ptp(offsets, axis=-1) <= SAMPLE_TOLERANCE * exact.std(axis=-1)):
        return None
    return offsets[..., :1] + _sum_over_rows(draws, quantity, sample, weights)


def _depends_only_on_phi(spec: ModelSpec, draws: ParameterDraws) -> bool:
    is_ordinal = spec.has_book_family and "threshold" in spec.auxiliary
    if not is_ordinal or spec.strata or len(draws.predictors) > 1:
        return False
    return not draws.predictors[spec.family.parent].populations


def _average_on_grid(
    draws: ParameterDraws, quantity: Quantity, rows: IntArray, proportions: FloatArray
) -> FloatArray:
    """For a block of draws at a time, evaluate the family only on a grid of phi."""
    averages = []
    draw_indices = np.arange(draws.draw_count)
    for block in iterate_blocks(draw_indices, len(proportions), "Averaging"):
        phi = draws.predictors[draws.family.parent].compute_values(rows, block)
        phi, weights = _bin_on_grid(phi, proportions)
        arguments = {"phi": phi} | draws.take_draws(draws.auxiliary, block)
        averages.append(np.vecdot(quantity.compute(**arguments), weights))
    return np.concatenate(averages, axis=-1)


def _bin_on_grid(phi: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Grid points by draw, and weights that reproduce the average over the rows.

    Each row's weight is split among its three nearest grid points, so that the average
    of any quadratic is exact. If the grid would be too large, the rows are returned.
    """
    position = np.multiply(phi, 1 / GRID_STEP, order="C")
    origin = np.floor(position.min(axis=1, keepdims=True)) - 1
    position -= origin
    if not position.max() + 3 < len(weights) / 2:
        return phi, weights
    point_count = int(position.max() + 3)
    nearest = np.rint(position)
    position -= nearest
    index = (nearest.astype(int) + point_count * np.arange(len(phi))[:, None]).ravel()
    terms = np.tile(weights, len(phi))
    moments = []
    for _ in range(3):  # the sums of weight * position**k at each point
        moments.append(np.bincount(index, terms, len(phi) * point_count))
        terms *= position.ravel()
    to_next = (moments[2] + moments[1]) / 2
    to_previous = (moments[2] - moments[1]) / 2
    grid_weights = (
        moments[0] - moments[2] + np.roll(to_next, 1) + np.roll(to_previous, -1)
    )
    grid = GRID_STEP * (origin + np.arange(point_count))
    return grid, grid_weights.reshape(-1, point_count)
