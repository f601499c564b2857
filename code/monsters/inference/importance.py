"""Independence Metropolis-Hastings, with a proposal adapted by importance sampling."""

import numpy as np
import xarray as xr

from monsters.arrays import FloatArray, IntArray
from monsters.inference.convergence import CHAIN_COUNT, TARGET_ESS, compute_convergence
from monsters.inference.log_density import (
    CHECK_POINT_COUNT,
    LogDensity,
    configure_numpy_backend,
)
from monsters.inference.marginal import MarginalDensity, supports_marginalization
from monsters.inference.modes import find_modes
from monsters.inference.optimization import LaplaceApproximation, NoModeError
from monsters.inference.proposal import (
    MixtureProposal,
    WeightedDraws,
    adapt_proposal,
    build_initial_proposal,
    compute_ess,
    exceeds_skew_limit,
    normalize_weights,
)
from monsters.model.spec import ModelSpec

MAX_ATTEMPTS = 3
#: A small posterior whose Laplace error is under this needs little adaptation.
NEARLY_NORMAL_ERROR = 0.1
NEARLY_NORMAL_MAX_SIZE = 30
NEARLY_NORMAL_DRAW_COUNT = 250
MIN_ADAPTATION_DRAW_COUNT = 2000
ADAPTATION_DRAWS_PER_PARAMETER = 100
#: With more parameters, whose squared errors sum to more, NUTS is faster than adapting.
MAX_ADAPTED_SIZE = 80
MAX_TOTAL_ERROR = 0.2
THINNING_MARGIN = 1.2
MAX_THINNING = 40
#: After a failed check, the next attempt is at least this many times as long.
RETRY_GROWTH = 3
MIN_IMPORTANCE_ESS = 2000
#: The largest fraction of a coordinate's variance that one draw may supply.
MAX_VARIANCE_FRACTION = 0.05


class ImportanceSampler:
    route = "importance sampling"

    def supports_model(self, spec: ModelSpec) -> bool:
        return not spec.design.group_terms

    def build_density(self, spec: ModelSpec) -> LogDensity:
        return LogDensity(spec)

    def sample_posterior(
        self, spec: ModelSpec, chain_length: int, rng: np.random.Generator
    ) -> xr.DataTree | None:
        """A fit, or None if the weights or the chains fail their checks."""
        with configure_numpy_backend():
            density = self.build_density(spec)
            draws = sample_points(density, chain_length, rng)
            if draws is None:
                return None
            points, logp = draws
            stats = {"lp": logp, "diverging": np.zeros(logp.shape, dtype=bool)}
            return density.build_fit(points, rng, sample_stats=stats)


class QuadratureSampler(ImportanceSampler):
    """The same, with one grouping factor's effects integrated out and then drawn."""

    route = "quadrature"

    def supports_model(self, spec: ModelSpec) -> bool:
        return supports_marginalization(spec)

    def build_density(self, spec: ModelSpec) -> LogDensity:
        return MarginalDensity(spec)


def sample_points(
    density: LogDensity, chain_length: int, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray] | None:
    """Points and their log posterior, by chain and draw. None if a check fails."""
    try:
        modes = find_modes(density)
    except NoModeError:
        return None
    if exceeds_skew_limit(modes[0]) or _is_large_and_skewed(modes[0]):
        return None
    proposal = build_initial_proposal(density.logp_and_grad, modes)
    draw_count = _choose_draw_count(modes[0], proposal)
    check_points = modes[0].draw_points(rng, CHECK_POINT_COUNT)
    min_thinning = 1
    for _ in range(MAX_ATTEMPTS):
        if not density.refine_nodes(check_points):
            return None
        proposal, pilot = adapt_proposal(density.logp_batch, proposal, rng, draw_count)
        pilot_weights = normalize_weights(pilot.logp - pilot.logq)
        thinning = _choose_thinning(proposal, pilot, pilot_weights)
        if thinning > MAX_THINNING:
            return None
        thinning = max(thinning, min_thinning)
        starts = rng.choice(len(pilot_weights), CHAIN_COUNT, p=pilot_weights)
        candidates = proposal.draw_points(rng, CHAIN_COUNT * chain_length * thinning)
        points = np.vstack([pilot.points[starts], candidates])
        logp = np.append(pilot.logp[starts], density.logp_batch(candidates))
        log_weights = logp - proposal.compute_logpdf(points)
        states = _run_metropolis(log_weights, rng)[:, thinning - 1 :: thinning]
        check_points = points[rng.choice(states.ravel(), CHECK_POINT_COUNT)]
        is_reliable = _are_weights_reliable(candidates, log_weights[CHAIN_COUNT:])
        if is_reliable and density.is_accurate(check_points):
            convergence = compute_convergence([points[states]])
            if convergence.is_sufficient(TARGET_ESS):
                return points[states], logp[states]
        proposal = proposal.refit_components(points, normalize_weights(log_weights))
        draw_count = max(draw_count, MIN_ADAPTATION_DRAW_COUNT)
        min_thinning = min(RETRY_GROWTH * thinning, MAX_THINNING)
    return None


def _is_large_and_skewed(laplace: LaplaceApproximation) -> bool:
    total_error = np.square(laplace.estimate_error()).sum()
    return bool(len(laplace.mode) > MAX_ADAPTED_SIZE and total_error > MAX_TOTAL_ERROR)


def _choose_draw_count(laplace: LaplaceApproximation, proposal: MixtureProposal) -> int:
    """The number of draws in each round of adaptation."""
    size = len(laplace.mode)
    if (
        len(proposal.weights) == 1
        and size < NEARLY_NORMAL_MAX_SIZE
        and laplace.estimate_error().max() < NEARLY_NORMAL_ERROR
    ):
        return NEARLY_NORMAL_DRAW_COUNT
    return max(MIN_ADAPTATION_DRAW_COUNT, ADAPTATION_DRAWS_PER_PARAMETER * size)


def _choose_thinning(
    proposal: MixtureProposal, pilot: WeightedDraws, pilot_weights: FloatArray
) -> int:
    """The draws needed for each independent one: the posterior mean of p / q."""
    density_ratio = np.exp(pilot.logq - proposal.compute_logpdf(pilot.points))
    ratios = np.nan_to_num(len(pilot_weights) * pilot_weights * density_ratio)
    thinning = THINNING_MARGIN * pilot_weights @ ratios
    return int(np.clip(np.rint(thinning), 1, MAX_THINNING + 1))


def _run_metropolis(log_weights: FloatArray, rng: np.random.Generator) -> IntArray:
    """The index of the point that each chain holds at each step.

    Chain c starts at point c, and the chains take the remaining points in turn.
    """
    weights = log_weights.tolist()
    state_index = list(range(len(weights)))
    neg_log_uniform = rng.exponential(size=len(weights)).tolist()
    for candidate in range(CHAIN_COUNT, len(weights)):
        current = state_index[candidate - CHAIN_COUNT]
        is_accepted = weights[candidate] + neg_log_uniform[candidate] > weights[current]
        if not is_accepted:
            state_index[candidate] = current
    return np.reshape(state_index[CHAIN_COUNT:], (-1, CHAIN_COUNT)).T


def _are_weights_reliable(points: FloatArray, log_weights: FloatArray) -> bool:
    """Whether the ESS is high enough, and no single draw dominates any variance.

    A chain can pass its diagnostics and yet have missed a tail. That shows in the
    weights, as a rare draw that is far out and has a large weight.
    """
    weights = normalize_weights(log_weights)
    contributions = weights[:, None] * (points - weights @ points) ** 2
    max_variance_fraction = (
        contributions.max(axis=0) / contributions.sum(axis=0)
    ).max()
    return bool(
        compute_ess(weights) > MIN_IMPORTANCE_ESS
        and max_variance_fraction < MAX_VARIANCE_FRACTION
    )
