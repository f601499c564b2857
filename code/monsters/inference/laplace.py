"""The Laplace (quadratic) approximation, and an estimate of its error."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from monsters.arrays import FloatArray, Seed
from monsters.inference.log_density import (
    CHECK_POINT_COUNT,
    LogDensity,
    configure_numpy_backend,
)
from monsters.inference.marginal import MarginalDensity, supports_marginalization
from monsters.inference.modes import find_modes, format_names
from monsters.inference.optimization import LaplaceApproximation
from monsters.inference.proposal import (
    MixtureProposal,
    adapt_proposal,
    build_initial_proposal,
    compute_ess,
    exceeds_skew_limit,
    normalize_weights,
)
from monsters.model.spec import ModelSpec
from monsters.settings import warn_user

#: An error of more than this many standard deviations is large enough to mislead.
MAX_ERROR = 0.5
#: Below this error, with no long tail, the estimate from the gradients is enough.
MAX_LOCAL_ERROR = 0.15
#: The step for the Jacobian of the reported parameters, in standard deviations.
JACOBIAN_STEP = 1e-3
CHECK_SEED = 0
CHECK_DRAW_COUNT = 2000
#: An ESS of this fraction of those draws estimates an error to about 0.05.
CHECK_EFFICIENCY = 0.25
MIN_CHECK_ESS = 100
NEGLIGIBLE_WEIGHT = 1e-15
#: With at least this many draws for each parameter, their moments are made exact.
MIN_DRAWS_PER_PARAMETER = 10


class ApproximationWarning(UserWarning):
    """The posterior is too far from normal for `quap` to be trusted."""


def fit_laplace(spec: ModelSpec, draw_count: int, seed: Seed) -> xr.DataTree:
    """One chain of draws from the approximation. Warns if it is inaccurate."""
    terms = [term.key for term in spec.design.group_terms]
    if terms and not supports_marginalization(spec):
        raise ValueError(
            f"quap cannot fit {terms}. It integrates out one or two normal effects of "
            "a single grouping factor, in one formula of the book's families. Use "
            "sample(model) or model.fit."
        )
    rng = np.random.default_rng(seed)
    with configure_numpy_backend():
        density = MarginalDensity(spec) if terms else LogDensity(spec)
        modes = find_modes(density)
        if terms:
            modes = _refine_modes(density, modes[0])
        names, errors = _estimate_errors(density, modes)
        z = _draw_standard_normal(rng, draw_count, density.size)
        points = modes[0].mode + z @ modes[0].scale_matrix.T
        idata = density.build_fit(points[None], rng)
    if errors.max() > MAX_ERROR:
        inaccurate_names = format_names(names[errors > MAX_ERROR])
        warn_user(
            "The posterior is far from normal: the quadratic approximation is off by "
            f"over {MAX_ERROR} standard deviations for {inaccurate_names}. "
            "Use sample(model) or model.fit.",
            ApproximationWarning,
        )
    idata["posterior"].attrs.update(route="quap", quap_error=float(errors.max()))
    return idata


def _refine_modes(
    density: LogDensity, laplace: LaplaceApproximation
) -> list[LaplaceApproximation]:
    """Add nodes until the quadrature is accurate, and find the modes under it."""
    points = laplace.draw_points(np.random.default_rng(CHECK_SEED), CHECK_POINT_COUNT)
    if not density.refine_nodes(points):
        raise RuntimeError(
            "quap cannot integrate the group-specific effects out accurately. "
            "Use sample(model)."
        )
    return find_modes(density)


def _estimate_errors(
    density: LogDensity, modes: list[LaplaceApproximation]
) -> tuple[NDArray, FloatArray]:
    """Each reported parameter's name, and the error in its mean or sd, in sds.

    The gradients near the mode give a first estimate. Unless they and the profiles of
    the tails show a nearly normal posterior, importance sampling gives a second.
    """
    laplace = modes[0]
    steps = JACOBIAN_STEP * np.vstack([laplace.scale_matrix.T, -laplace.scale_matrix.T])
    names, values = density.tabulate_parameters(laplace.mode + steps)
    forward, backward = np.split(values, 2)
    local_errors = laplace.estimate_error((forward - backward).T / (2 * JACOBIAN_STEP))
    if not exceeds_skew_limit(laplace):
        proposal = build_initial_proposal(density.logp_and_grad, modes)
        if len(proposal.weights) == 1 and local_errors.max() < MAX_LOCAL_ERROR:
            return names, local_errors
        errors = _compare_with_importance_sampling(density, laplace, proposal)
        if errors is not None:
            return names, errors
    coordinate_errors = laplace.estimate_error()
    return np.append(names, density.names), np.append(local_errors, coordinate_errors)


def _compare_with_importance_sampling(
    density: LogDensity, laplace: LaplaceApproximation, proposal: MixtureProposal
) -> FloatArray | None:
    """The errors against the weighted moments, or None if the ESS is too low."""
    rng = np.random.default_rng(CHECK_SEED)
    _, draws = adapt_proposal(
        density.logp_batch, proposal, rng, CHECK_DRAW_COUNT, CHECK_EFFICIENCY
    )
    z = np.linalg.solve(laplace.scale_matrix, (draws.points - laplace.mode).T)
    normal_logp = -np.square(z).sum(axis=0) / 2
    weights = np.array(
        [normalize_weights(logp - draws.logq) for logp in (draws.logp, normal_logp)]
    )
    if min(map(compute_ess, weights)) < MIN_CHECK_ESS:
        return None
    is_relevant = weights.max(axis=0) > NEGLIGIBLE_WEIGHT
    weights = weights[:, is_relevant]
    _, values = density.tabulate_parameters(draws.points[is_relevant])
    means = weights @ values
    sds = np.sqrt([w @ (values - m) ** 2 for w, m in zip(weights, means, strict=True)])
    errors = np.maximum(np.ptp(means, axis=0), np.ptp(sds, axis=0)) / sds.min(axis=0)
    return np.nan_to_num(errors, nan=np.inf)


def _draw_standard_normal(
    rng: np.random.Generator, count: int, size: int
) -> FloatArray:
    """Normal draws that, if they are many, have exactly mean 0 and covariance 1."""
    z = rng.standard_normal((count, size))
    if count < MIN_DRAWS_PER_PARAMETER * size:
        return z
    z -= z.mean(axis=0)
    cholesky_factor = np.linalg.cholesky(z.T @ z / (count - 1))
    return z @ np.linalg.inv(cholesky_factor).T
