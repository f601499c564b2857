"""Fit a mixture of normals to a posterior, as a proposal for importance sampling.

A draw's weight is the posterior's density over the proposal's. The weighted draws then
update the proposal (population Monte Carlo: Cappé et al. 2008).
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from monsters.arrays import FloatArray, IntArray, map_blocks
from monsters.families.family import TINY
from monsters.inference.optimization import (
    LaplaceApproximation,
    LogpAndGrad,
    compute_precision,
    maximize_logp,
)

# A fraction of each component's draws come from a wider Student-t. They keep the
# weights bounded, and reach regions that the normals would not.
TAIL_FRACTION = 0.08
TAIL_DEGREES_OF_FREEDOM = 3
TAIL_SCALE = 1.5
#: With several components, this fraction have an independent Student-t for each
#: coordinate. They reach one parameter's tail while the others stay typical.
INDEPENDENT_TAIL_FRACTION = 0.25
#: Beyond this many standard deviations, a mixture is fitted to oversample the tails.
TAIL_START = 2
MIN_RESPONSIBILITY = 1e-12
#: A refit ignores draws whose weight is under this fraction of the mean weight.
MIN_RELATIVE_WEIGHT = 0.01
#: Spread over the components, since a light tail still affects a standard deviation.
DEFENSIVE_WEIGHT = 0.2

#: Each skewed coordinate lowers the efficiency, so with too many it is negligible.
MAX_SKEWED_COUNT = 20
SKEWED_ERROR = 0.25

#: Tails are profiled for this many coordinates, of those with at least this error.
PROFILED_COUNT = 6
MIN_PROFILED_ERROR = 0.05
#: The steps along a tail, in standard deviations.
PROFILE_DISTANCES = (2.5, 5, 10, 20, 40, 80)
PROFILE_GTOL = 0.1
#: A profile stops once logp has fallen by this much, or by this fraction of what a
#: normal would, unless optimizing the other coordinates gained `MIN_PROFILE_GAIN`.
MAX_PROFILE_DECREASE = 12
NORMAL_DECREASE_FRACTION = 0.8
MIN_PROFILE_GAIN = 1

MAX_ADAPTATION_ROUNDS = 8
TARGET_EFFICIENCY = 0.7
#: Adaptation stops when the efficiency improves by less than this factor, unless it is
#: so low that its estimate is mostly noise.
MIN_IMPROVEMENT = 1.15
MIN_STALLED_EFFICIENCY = 0.25
#: Below this ESS, weights are clipped at that of the draw with this rank.
MIN_UNCLIPPED_ESS = 100
CLIPPING_RANK = 20


class MixtureProposal(NamedTuple):
    """Component c is `means[c] + scale_matrices[c] @ z`, for z from a mixture."""

    weights: FloatArray
    means: FloatArray
    scale_matrices: FloatArray

    @classmethod
    def from_modes(cls, modes: list[LaplaceApproximation]) -> Self:
        return cls(
            np.full(len(modes), 1 / len(modes)),
            np.array([approximation.mode for approximation in modes]),
            np.array([approximation.scale_matrix for approximation in modes]),
        )

    @property
    def kernel_weights(self) -> FloatArray:
        """The proportions of z from a normal, a multivariate t and independent t's."""
        independent = INDEPENDENT_TAIL_FRACTION if len(self.weights) > 1 else 0
        return np.array([1 - TAIL_FRACTION - independent, TAIL_FRACTION, independent])

    def draw_points(self, rng: np.random.Generator, count: int) -> FloatArray:
        nu = TAIL_DEGREES_OF_FREEDOM
        size = self.means.shape[1]
        points = rng.standard_normal((count, size))
        kernels = rng.choice(len(self.kernel_weights), count, p=self.kernel_weights)
        multivariate_rows = np.flatnonzero(kernels == 1)
        mixing = np.sqrt(nu / rng.chisquare(nu, (len(multivariate_rows), 1)))
        points[multivariate_rows] *= TAIL_SCALE * mixing
        independent_rows = np.flatnonzero(kernels == 2)
        points[independent_rows] = rng.standard_t(nu, (len(independent_rows), size))
        components = rng.choice(len(self.weights), count, p=self.weights)
        for index, mean in enumerate(self.means):
            rows = components == index
            points[rows] = mean + points[rows] @ self.scale_matrices[index].T
        return points

    def compute_logpdf(self, points: FloatArray) -> FloatArray:
        def compute_block(rows: IntArray) -> FloatArray:
            return _sum_log_terms(self._logpdf_by_component(points[rows]))

        indices = np.arange(len(points))
        size = points.shape[1]
        return np.concatenate(
            map_blocks(compute_block, indices, size, "Weighting draws")
        )

    def refit_components(self, points: FloatArray, weights: FloatArray) -> Self:
        """One EM step on weighted draws, shrunk towards the present components."""
        is_relevant = weights > MIN_RELATIVE_WEIGHT / len(weights)
        points = points[is_relevant]
        weights = weights[is_relevant]
        if len(self.weights) > 1:
            weights = _emphasize_tails(points, weights)
        log_densities = self._logpdf_by_component(points)
        responsibilities = weights * special.softmax(log_densities, axis=0)
        means = self.means.copy()
        scale_matrices = self.scale_matrices.copy()
        size = points.shape[1]
        prior_draw_count = 3 * size + 5
        for index, responsibility in enumerate(responsibilities):
            if responsibility.sum() <= MIN_RESPONSIBILITY:
                continue
            draw_weights = responsibility / responsibility.sum()
            step = 1 / (1 + prior_draw_count / compute_ess(draw_weights))
            scale_matrix = self.scale_matrices[index]
            z = np.linalg.inv(scale_matrix) @ (points - means[index]).T
            mean = step * z @ draw_weights
            second_moment = step * (z * draw_weights) @ z.T + (1 - step) * np.eye(size)
            covariance = second_moment - np.outer(mean, mean)
            means[index] += scale_matrix @ mean
            scale_matrices[index] = scale_matrix @ np.linalg.cholesky(covariance)
        totals = responsibilities.sum(axis=1) + DEFENSIVE_WEIGHT / len(means)
        return type(self)(
            totals / totals.sum(), means, _align_scale_matrix(scale_matrices)
        )

    def _logpdf_by_component(self, points: FloatArray) -> FloatArray:
        """log(weight * density), by component and point."""
        coordinates = np.ascontiguousarray(points.T)
        rows = []
        for weight, mean, scale_matrix in zip(*self, strict=True):
            z = np.linalg.inv(scale_matrix) @ (coordinates - mean[:, None])
            log_determinant = np.linalg.slogdet(scale_matrix).logabsdet
            log_kernel = _compute_log_kernel(z, self.kernel_weights)
            rows.append(np.log(weight) - log_determinant + log_kernel)
        return np.array(rows)


def _compute_log_kernel(z: FloatArray, kernel_weights: FloatArray) -> FloatArray:
    """The log-density of each column of z, under `MixtureProposal.kernel_weights`."""
    nu = TAIL_DEGREES_OF_FREEDOM
    size = len(z)
    squares = z * z
    squared_norm = squares.sum(axis=0)
    normal = -(size * np.log(2 * np.pi) + squared_norm) / 2
    multivariate = _compute_student_constant(size) - size * np.log(TAIL_SCALE)
    multivariate -= (nu + size) / 2 * np.log(1 + squared_norm / (nu * TAIL_SCALE**2))
    log_product = np.log((1 + squares / nu).prod(axis=0))
    independent = size * _compute_student_constant(1) - (nu + 1) / 2 * log_product
    terms = np.array([normal, multivariate, independent])
    return _sum_log_terms(terms + np.log(kernel_weights)[:, None])


def _compute_student_constant(size: int) -> float:
    """The log-density at zero of a standard Student-t in `size` dimensions."""
    nu = TAIL_DEGREES_OF_FREEDOM
    log_ratio = special.gammaln((nu + size) / 2) - special.gammaln(nu / 2)
    return log_ratio - size / 2 * np.log(nu * np.pi)


def _sum_log_terms(terms: FloatArray) -> FloatArray:
    """As `special.logsumexp` over the first axis, without its slower special cases."""
    largest = terms.max(axis=0)
    return largest + np.log(np.exp(terms - largest).sum(axis=0))


def _align_scale_matrix(scale_matrix: FloatArray) -> FloatArray:
    """One with the same covariance, in which z[j] moves mainly coordinate j."""
    sds = np.linalg.norm(scale_matrix, axis=-1, keepdims=True)
    u, singular_values, _ = np.linalg.svd(scale_matrix / sds)
    return sds * (u * singular_values[..., None, :] @ u.mT)


class WeightedDraws(NamedTuple):
    points: FloatArray
    #: The log-densities of the posterior, and of the proposal that gave the points.
    logp: FloatArray
    logq: FloatArray


def normalize_weights(log_weights: FloatArray) -> FloatArray:
    return special.softmax(np.where(np.isnan(log_weights), -np.inf, log_weights))


def compute_ess(weights: FloatArray) -> float:
    """Kish's effective sample size, for weights that sum to one."""
    return float(1 / (weights @ weights))


def exceeds_skew_limit(approximation: LaplaceApproximation) -> bool:
    skewed_count = (approximation.estimate_error() > SKEWED_ERROR).sum()
    return bool(skewed_count > MAX_SKEWED_COUNT)


def build_initial_proposal(
    logp_and_grad: LogpAndGrad, modes: list[LaplaceApproximation]
) -> MixtureProposal:
    """A component for each mode, and one for each step along a long or curved tail."""
    proposal = MixtureProposal.from_modes(modes)
    errors = modes[0].estimate_error()
    components = []
    for index in np.argsort(-errors)[:PROFILED_COUNT]:
        if errors[index] > MIN_PROFILED_ERROR:
            row = modes[0].scale_matrix[index]
            direction = row / np.linalg.norm(row)
            components += _profile_tail(logp_and_grad, modes[0], direction)
            components += _profile_tail(logp_and_grad, modes[0], -direction)
    if not components:
        return proposal
    means, scale_matrices = map(np.array, zip(*components, strict=True))
    tail_weights = np.full(len(components), 1 / len(components))
    return MixtureProposal(
        np.append(proposal.weights, tail_weights) / 2,
        np.vstack([proposal.means, means]),
        _align_scale_matrix(np.vstack([proposal.scale_matrices, scale_matrices])),
    )


def _profile_tail(
    logp_and_grad: LogpAndGrad, laplace: LaplaceApproximation, direction: FloatArray
) -> list[tuple[FloatArray, FloatArray]]:
    """The mean and scale matrix of a component at each step of a profile likelihood.

    It steps along `direction`, a unit vector in z, and optimizes the other coordinates,
    for as long as the posterior is higher than the Laplace approximation.
    """
    orthogonal = laplace.scale_matrix @ linalg.null_space(direction[None])
    velocity = laplace.scale_matrix @ direction
    previous_point = laplace.mode
    previous_distance = 0.0
    components = []
    for distance in PROFILE_DISTANCES:
        point = previous_point + (distance - previous_distance) * velocity
        extrapolated_logp, _ = logp_and_grad(point)
        if not np.isfinite(extrapolated_logp):
            break
        if orthogonal.size:
            point = maximize_logp(logp_and_grad, point, orthogonal, PROFILE_GTOL)
        logp, _ = logp_and_grad(point)
        decrease = laplace.logp - logp
        is_light = decrease > NORMAL_DECREASE_FRACTION * distance**2 / 2
        is_straight = logp - extrapolated_logp < MIN_PROFILE_GAIN
        if decrease > MAX_PROFILE_DECREASE or (is_light and is_straight):
            break
        precision = compute_precision(logp_and_grad, point, laplace.scale_matrix)
        local_scale = _compute_local_scale(precision, direction, distance)
        components.append((point, laplace.scale_matrix @ local_scale))
        velocity = (point - previous_point) / (distance - previous_distance)
        previous_point = point
        previous_distance = distance
    return components


def _compute_local_scale(
    precision: FloatArray, direction: FloatArray, distance: float
) -> FloatArray:
    """A scale matrix for the local `precision`, bounded by the profile's step size."""
    precision = np.nan_to_num(precision, posinf=0, neginf=0)
    eigenvalues, eigenvectors = np.linalg.eigh(precision)
    precision = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T
    precision += np.outer(direction, direction) * (PROFILE_DISTANCES[0] / distance) ** 2
    eigenvalues, eigenvectors = np.linalg.eigh(precision)
    return eigenvectors / np.sqrt(eigenvalues.clip(min=distance**-2))


def adapt_proposal(
    logp_batch: Callable[[FloatArray], FloatArray],
    proposal: MixtureProposal,
    rng: np.random.Generator,
    draw_count: int,
    target_efficiency: float = TARGET_EFFICIENCY,
) -> tuple[MixtureProposal, WeightedDraws]:
    """Draw, weight and refit, until the proposal is efficient or stops improving.

    Returns the last proposal, and every draw. Their `logq` averages all the proposals.
    """
    proposals = [proposal]
    efficiencies: list[float] = []
    points = np.empty((0, proposal.means.shape[1]))
    logp = np.empty(0)
    log_total = np.empty(0)  # the log of the sum of all the proposals' densities
    while True:
        new_points = proposals[-1].draw_points(rng, draw_count)
        points = np.vstack([points, new_points])
        logp = np.append(logp, logp_batch(new_points))
        earlier_logq = [each.compute_logpdf(new_points) for each in proposals[:-1]]
        earlier_logq.append(np.full(draw_count, -np.inf))
        log_total = np.append(log_total, np.logaddexp.reduce(earlier_logq))
        latest_logq = proposals[-1].compute_logpdf(points)
        log_total = np.logaddexp(log_total, latest_logq)
        logq = log_total - np.log(len(proposals))
        new_weights = normalize_weights((logp - latest_logq)[-draw_count:])
        efficiencies.append(compute_ess(new_weights) / draw_count)
        if efficiencies[-1] > target_efficiency or _has_stalled(efficiencies):
            return proposals[-1], WeightedDraws(points, logp, logq)
        weights = _clip_weights(normalize_weights(logp - logq))
        proposal = proposals[-1].refit_components(points, weights)
        proposals.append(proposal.refit_components(points, weights))


def _has_stalled(efficiencies: list[float]) -> bool:
    """`efficiencies` has each round's ESS per draw."""
    if len(efficiencies) == MAX_ADAPTATION_ROUNDS:
        return True
    earlier_best = max(efficiencies[:-2], default=0)
    return MIN_STALLED_EFFICIENCY < efficiencies[-1] < MIN_IMPROVEMENT * earlier_best


def _emphasize_tails(points: FloatArray, weights: FloatArray) -> FloatArray:
    """Draws far out in any coordinate decide its variance, so propose more of them."""
    weights = weights / weights.sum()
    squares = np.square(points - weights @ points)
    squared_distances = (squares / (weights @ squares)).max(axis=1)
    weights *= np.maximum(squared_distances, TAIL_START**2)
    return weights / weights.sum()


def _clip_weights(weights: FloatArray) -> FloatArray:
    """While a few draws have nearly all the weight, equalize the largest ones."""
    if compute_ess(weights) < MIN_UNCLIPPED_ESS:
        weights = np.minimum(weights, np.sort(weights)[-CLIPPING_RANK] + TINY)
    return weights / weights.sum()
