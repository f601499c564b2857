"""An orthonormal basis for the columns of a design matrix, under row weights."""

from typing import NamedTuple

import numpy as np

from monsters.arrays import BoolArray, FloatArray, IntArray

#: A residual under this fraction of the magnitudes that produced it is rounding error.
ALIASING_TOLERANCE = 1e-13
#: A column whose sd is under this fraction of its mean is constant.
CONSTANT_TOLERANCE = 1e-9
#: An aliased combination whose mean is above this spans the intercept.
MIN_CONSTANT_MEAN = 1e-6


class Basis(NamedTuple):
    """The columns of (x - mean) @ rotation, which are uncorrelated and have sd 1."""

    #: A constant and then each of those columns, as rows. An aliased one is zero.
    rows: FloatArray
    rotation: FloatArray
    mean: FloatArray
    #: Whether each column lies in the span of those before it.
    is_aliased: BoolArray
    #: With `0 + g`, the coefficients of x that give all ones, as an intercept would.
    constant_coefficients: FloatArray | None
    #: The column of x that each basis column adds. That of a constant is left out.
    column_indices: IntArray


def build_basis(matrix: FloatArray, weights: FloatArray, has_intercept: bool) -> Basis:
    """`weights` sum to one."""
    mean = weights @ matrix
    centered = matrix - mean
    rotation, is_aliased = _orthonormalize_columns(centered, weights, np.abs(mean))
    constant_coefficients = None
    column_indices = np.arange(len(mean))
    is_constant = is_aliased & (np.abs(mean @ rotation) > MIN_CONSTANT_MEAN)
    if is_constant.any() and not has_intercept:
        index = is_constant.argmax()
        constant_coefficients = rotation[:, index] / (mean @ rotation[:, index])
        rotation = np.delete(rotation, index, axis=1)
        is_aliased = np.delete(is_aliased, index)
        column_indices = np.delete(column_indices, index)
    rows = np.vstack([np.ones(len(weights)), (rotation * ~is_aliased).T @ centered.T])
    return Basis(
        rows, rotation, mean, is_aliased, constant_coefficients, column_indices
    )


def _orthonormalize_columns(
    centered: FloatArray, weights: FloatArray, mean_size: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Gram-Schmidt: the columns of `centered @ rotation` are uncorrelated, with sd 1.

    `mean_size` is the magnitude of each column's mean, which sets its rounding error.
    """
    # The R factor has the same column norms and inner products as the long matrix.
    r = np.linalg.qr(centered * np.sqrt(weights)[:, None], mode="r")
    sd = np.linalg.norm(r, axis=0)
    rotation = np.eye(len(sd))
    is_aliased = np.zeros(len(sd), dtype=bool)
    for j, column in enumerate(rotation.T):
        previous = rotation[:, :j][:, ~is_aliased[:j]]
        for _ in range(2):  # the second pass removes the first one's rounding error
            column -= previous @ (previous.T @ (r.T @ (r @ column)))
        residual_sd = np.linalg.norm(r @ column)
        rounding_error = ALIASING_TOLERANCE * np.abs(column) @ (sd + mean_size)
        is_aliased[j] = residual_sd <= rounding_error
        if not is_aliased[j]:
            column /= residual_sd
        elif sd[j] > CONSTANT_TOLERANCE * mean_size[j]:
            column /= sd[j]
    return rotation, is_aliased
