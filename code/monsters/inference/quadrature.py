"""Integrate out a factor's normal effects, by adaptive Gauss-Hermite quadrature.

A level's effects add `matrix[row] @ scale @ z` to one linear predictor, for standard
normal z. In each draw, Newton's method finds the mode of z and the curvature there,
which place the nodes (Liu & Pierce 1994).
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from monsters.arrays import FloatArray, IntArray

#: Takes the indices of some draws, and additions to the linear predictor whose last
#: axes are those draws and the rows. Returns each row's weighted log-likelihood.
type RowLikelihood = Callable[[IntArray, FloatArray], FloatArray]

#: By the number of effects for each level, the numbers of nodes to try for each effect.
#: The last one only checks the one before it.
NODE_COUNTS = {
    1: (3, 5, 9, 15, 25, 41, 71, 121),
    2: (3, 5, 7, 11, 17, 25),
    3: (3, 5, 7, 11),
}
#: The tolerance for the nodes' centres, in conditional standard deviations.
BATCH_TOLERANCE = 0.5
DIFFERENCE_STEP = 1e-3
DIFFERENCE_STENCIL = DIFFERENCE_STEP * np.array([-1, 0, 1])[:, None, None]
MAX_NEWTON_STEPS = 30
#: One step of Newton's method moves a row's linear predictor by at most this.
MAX_NEWTON_STEP = 1.0
#: Nodes of a product rule with less weight than this are dropped.
MIN_NODE_WEIGHT = 1e-12
METROPOLIS_STEP_COUNT = 4
METROPOLIS_DEGREES_OF_FREEDOM = 6


class Expansion(NamedTuple):
    """Each row's log-likelihood, as a quadratic in its addition a: b a - c a**2 / 2."""

    linear: FloatArray
    curvature: FloatArray


class ConditionalNormal(NamedTuple):
    """A normal approximation to z: `mean + scale @ x`, by draw and level."""

    mean: FloatArray
    scale: FloatArray


class Integral(NamedTuple):
    #: Each level's log-likelihood with its effects integrated out, by draw and level.
    log_likelihood: FloatArray
    #: By node, draw and level. The nodes have a further axis, for the elements of z.
    nodes: FloatArray
    probabilities: FloatArray


class GroupIntegrator:
    """For a block of draws. `loadings` is `matrix @ scale`, by draw and row."""

    def __init__(
        self, likelihood: RowLikelihood, loadings: FloatArray, indicator: LevelIndicator
    ) -> None:
        self.likelihood = likelihood
        self.loadings = loadings
        self.indicator = indicator
        self.draws = np.arange(len(loadings))

    def find_modes(
        self, start: Expansion | None, tolerance: float
    ) -> tuple[ConditionalNormal, Expansion]:
        """Iterate until no step exceeds `tolerance` conditional standard deviations."""
        shape = self.loadings.shape[:2]
        linear = np.zeros(shape) + (start.linear if start else 0)
        curvature = np.zeros(shape) + (start.curvature if start else 0)
        mean, scale = self._solve_quadratic(self.loadings, Expansion(linear, curvature))
        z = mean.copy()
        active = self.draws
        for _ in range(MAX_NEWTON_STEPS):
            loadings = self.loadings[active]
            expansion = self._expand_likelihood(
                active, self._compute_additions(loadings, z[active])
            )
            linear[active], curvature[active] = expansion
            mean[active], scale[active] = self._solve_quadratic(loadings, expansion)
            step = mean[active] - z[active]
            row_steps = np.abs(self._compute_additions(loadings, step))
            largest_step = self.indicator.compute_maximum(row_steps)
            damping = MAX_NEWTON_STEP / np.maximum(largest_step, MAX_NEWTON_STEP)
            z[active] += damping[..., None] * step
            sd = np.linalg.norm(scale[active], axis=-1)
            active = active[(np.abs(step) > tolerance * sd).any(axis=(1, 2))]
            if not active.size:
                break
        return ConditionalNormal(z, scale), Expansion(linear, curvature)

    def integrate_effects(self, normal: ConditionalNormal, node_count: int) -> Integral:
        """`node_count` is the number of nodes along each element of z."""
        points, log_weights = build_product_rule(node_count, self.loadings.shape[-1])
        nodes = normal.mean + _transform_vectors(normal.scale, points[:, None, None])
        terms = self._compute_logp(nodes) + log_weights[:, None, None]
        largest = terms.max(axis=0)
        probabilities = np.exp(terms - largest)
        total = probabilities.sum(axis=0)
        probabilities /= total
        log_determinant = np.log(np.diagonal(normal.scale, 0, -2, -1)).sum(axis=-1)
        return Integral(largest + np.log(total) + log_determinant, nodes, probabilities)

    def draw_effects(self, integral: Integral, rng: np.random.Generator) -> FloatArray:
        """A draw of z from its conditional posterior, by draw and level.

        It starts at a node, chosen by its probability, and so with the right moments.
        Independence Metropolis-Hastings steps, from a Student-t, then make it exact.
        """
        _, nodes, probabilities = integral
        size = nodes.shape[-1]
        mean = np.einsum("kdl,kdlq->dlq", probabilities, nodes)
        deviations = nodes - mean
        covariance = np.einsum(
            "kdl,kdlp,kdlq->dlpq", probabilities, deviations, deviations
        )
        whitening = _compute_inverse_root(covariance).swapaxes(-1, -2)
        scale = _transform_vectors(covariance[..., None, :, :], whitening).swapaxes(
            -1, -2
        )
        is_passed = probabilities[:-1].cumsum(axis=0) < rng.random(mean.shape[:2])
        start = np.take_along_axis(
            deviations, is_passed.sum(axis=0)[None, ..., None], 0
        )

        nu = METROPOLIS_DEGREES_OF_FREEDOM
        shape = (METROPOLIS_STEP_COUNT, *mean.shape)
        x = rng.normal(size=shape) * np.sqrt(nu / rng.chisquare(nu, (*shape[:-1], 1)))
        x = np.concatenate([_transform_vectors(whitening, start), x])
        candidates = mean + _transform_vectors(scale, x)
        logq = -(nu + size) / 2 * np.log1p((x**2).sum(axis=-1) / nu)
        log_weights = self._compute_logp(candidates) - logq
        state = candidates[0]
        state_weight = log_weights[0]
        for candidate, weight in zip(candidates[1:], log_weights[1:], strict=True):
            is_accepted = weight + rng.exponential(size=weight.shape) > state_weight
            state = np.where(is_accepted[..., None], candidate, state)
            state_weight = np.where(is_accepted, weight, state_weight)
        return state

    def _compute_logp(self, z: FloatArray) -> FloatArray:
        """Each level's log-likelihood, plus the kernel of the standard normal at z."""
        rows = self.likelihood(self.draws, self._compute_additions(self.loadings, z))
        logp = self.indicator.compute_sum(rows) - (z**2).sum(axis=-1) / 2
        return np.where(np.isnan(logp), -np.inf, logp)

    def _compute_additions(self, loadings: FloatArray, z: FloatArray) -> FloatArray:
        index = self.indicator.index
        additions = z[..., 0].take(index, axis=-1) * loadings[..., 0]
        for element in range(1, z.shape[-1]):
            additions += z[..., element].take(index, axis=-1) * loadings[..., element]
        return additions

    def _expand_likelihood(self, draws: IntArray, additions: FloatArray) -> Expansion:
        """By central differences. A convex log-likelihood gets no curvature."""
        below, center, above = self.likelihood(draws, additions + DIFFERENCE_STENCIL)
        slope = (above - below) / (2 * DIFFERENCE_STEP)
        curvature = np.maximum(2 * center - above - below, 0) / DIFFERENCE_STEP**2
        is_finite = np.isfinite(slope + curvature)
        linear = np.where(is_finite, slope + curvature * additions, 0)
        return Expansion(linear, np.where(is_finite, curvature, 0))

    def _solve_quadratic(
        self, loadings: FloatArray, expansion: Expansion
    ) -> ConditionalNormal:
        """The posterior of z if the log-likelihood were the quadratic `expansion`."""
        columns = np.moveaxis(loadings, -1, 0)
        products = columns[:, None] * (columns * expansion.curvature)
        precision = np.moveaxis(self.indicator.compute_sum(products), (0, 1), (-2, -1))
        precision = precision + np.eye(len(columns))
        scale = _compute_inverse_root(precision)
        score = np.moveaxis(
            self.indicator.compute_sum(columns * expansion.linear), 0, -1
        )
        mean = _transform_vectors(
            scale, _transform_vectors(scale.swapaxes(-1, -2), score)
        )
        return ConditionalNormal(mean, scale)


class LevelIndicator:
    """Reduces the last axis from rows to levels. `index` has each row's level."""

    def __init__(self, index: IntArray, level_count: int) -> None:
        self.index = index
        self.level_count = level_count
        self.order = np.argsort(index, kind="stable")
        self.is_sorted = bool((np.diff(index) >= 0).all())
        self.levels, self.starts = np.unique(index[self.order], return_index=True)

    def compute_sum(self, values: FloatArray) -> FloatArray:
        return self._reduce_rows(np.add, values)

    def compute_maximum(self, values: FloatArray) -> FloatArray:
        return self._reduce_rows(np.maximum, values)

    def _reduce_rows(self, function: np.ufunc, values: FloatArray) -> FloatArray:
        """A level with no rows gets 0."""
        if not self.is_sorted:
            values = values.take(self.order, axis=-1)
        if len(self.levels) < len(self.index):
            values = function.reduceat(values, self.starts, axis=-1)
        if len(self.levels) == self.level_count:
            return values
        result = np.zeros((*values.shape[:-1], self.level_count))
        result[..., self.levels] = values
        return result


@cache
def build_product_rule(node_count: int, size: int) -> tuple[FloatArray, FloatArray]:
    """Nodes x, and log-weights for the integral of f(x) / sqrt(2 pi)**size."""
    points, weights = np.polynomial.hermite_e.hermegauss(node_count)
    nodes = np.array(list(product(points, repeat=size)))
    node_weights = np.prod(list(product(weights / weights.sum(), repeat=size)), axis=1)
    is_kept = (node_weights > MIN_NODE_WEIGHT) | (size == 1)
    nodes = nodes[is_kept]
    return nodes, np.log(node_weights[is_kept]) + (nodes**2).sum(axis=1) / 2


def _transform_vectors(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """`matrices @ vectors`. For tiny matrices, a loop over columns is faster."""
    result = matrices[..., 0] * vectors[..., :1]
    for column in range(1, vectors.shape[-1]):
        result += matrices[..., column] * vectors[..., column, None]
    return result


def _compute_inverse_root(precision: FloatArray) -> FloatArray:
    """The upper triangular S with S @ S.T = inv(precision), by Gram-Schmidt.

    Unlike `np.linalg.cholesky`, it does not raise for a draw whose values overflowed.
    """
    size = precision.shape[-1]
    root = np.zeros(precision.shape) + np.eye(size)
    for j in range(size):
        column = root[..., j]
        for earlier in np.moveaxis(root[..., :j], -1, 0):
            overlap = (earlier * precision[..., j]).sum(axis=-1, keepdims=True)
            column -= overlap * earlier
        column /= np.sqrt((column * precision[..., j]).sum(axis=-1, keepdims=True))
    return root
