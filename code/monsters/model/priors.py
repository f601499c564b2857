"""Default priors: wide, on the data's own scale, however the model is written."""

from collections.abc import Sequence

import bambi as bmb
import numpy as np
import pymc as pm
from bambi.backend.utils import get_distribution_from_prior
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable as Tensor
from scipy import special

from monsters.arrays import FloatArray, compute_weighted_moments
from monsters.families.family import LOG, LOGIT, Family, Support
from monsters.families.monotonic import Steps
from monsters.model.design import Design, LinearPredictor
from monsters.model.response import Response

#: The form that `bmb.Model` takes: a prior by name, nested for each further formula.
type Priors = dict[str, bmb.Prior | float | dict[str, bmb.Prior]]

DEGREES_OF_FREEDOM = 3
SCALE = 2.5
#: In a formula for `p`, a large slope takes p to 0 or 1, where the likelihood is flat.
#: So its tails are lighter, most of all for a predictor that has only a few values.
PROPORTION_DEGREES_OF_FREEDOM = 7
DISCRETE_DEGREES_OF_FREEDOM = 30
DISCRETE_SCALE = 1.25
MAX_DISCRETE_VALUE_COUNT = 5
OVERALL_LOG_ODDS_SD = 1.5
MONOTONIC_TOTAL_SCALE = 5
MIN_LOG_DISPERSION_SD = 3
#: A column whose standard deviation is below this is constant.
MIN_COLUMN_SD = 1e-12
# A level's concentration acts as that many extra ratings, so their sum is kept small.
CONCENTRATION = 0.5
LONG_SCALE_CONCENTRATION = 0.25
LONG_SCALE_MIN_LEVELS = 12


class DefaultPrior(bmb.Prior):
    """A prior that the user did not state. It applies at the average observation."""


class StandardizedPrior(DefaultPrior):
    """A prior for a slope, per standard deviation of its orthogonalized column.

    So the prior is the same for `year` and `year**2` as for their centred forms.
    """

    def __str__(self) -> str:
        return f"{super().__str__()} per standard deviation"


class OverallProportionPrior(DefaultPrior):
    """A prior for the intercept of `p`, through the log-odds of its average over rows.

    The intercept widens with the slopes, as cutpoints do, and so does not shrink them.
    """

    def __str__(self) -> str:
        return f"{super().__str__()} for the overall log-odds"


class MonotonicPrior(bmb.Prior):
    """The prior for the steps of `mo(x)`: a `total`, times Dirichlet proportions."""

    def __init__(self, total: bmb.Prior, steps: Steps) -> None:
        concentration = np.full(len(steps.levels) - 1, steps.concentration)

        def add_steps(name: str, dims: Sequence[str] | None = None) -> Tensor:
            value = add_variable(f"{name}_total", total)
            if len(concentration) > 1:
                value = value * pm.Dirichlet(f"{name}_shares", concentration, dims=dims)
            return pm.Deterministic(name, value, dims=dims)

        super().__init__("Monotonic", auto_scale=False, dist=add_steps)
        self.total = total
        self.concentration = concentration
        self.levels = steps.levels

    def __str__(self) -> str:
        return f"{self.total} * Dirichlet(a: {self.concentration})"


def add_variable(
    name: str, prior: bmb.Prior, dims: Sequence[str] = (), **overrides: Tensor
) -> Tensor:
    """Add a variable with `prior` to the current PyMC model, after its hyperpriors."""
    hyperprior_dims = [dim for dim in dims if not dim.endswith("__factor_dim")]
    arguments = dict(prior.args)
    for key, value in prior.args.items():
        if isinstance(value, bmb.Prior):
            arguments[key] = add_variable(f"{name}_{key}", value, hyperprior_dims)
    if dims:
        arguments["dims"] = list(dims)
    return get_distribution_from_prior(prior)(name, **arguments | overrides)


def build_default_priors(family: Family, design: Design, response: Response) -> Priors:
    """A prior for every parameter and every term."""
    priors: Priors = {}
    for key, parameter in family.parameters.items():
        if key in design.predictors:
            priors[key] = _build_term_priors(
                family, key, design.predictors[key], response
            )
        elif family.support is Support.LEVELS:
            is_long = len(family.levels) >= LONG_SCALE_MIN_LEVELS
            concentration = LONG_SCALE_CONCENTRATION if is_long else CONCENTRATION
            priors["threshold"] = DefaultPrior("Dirichlet", a=concentration)
        elif parameter.link is LOG:
            priors[key] = DefaultPrior("LogNormal", **_get_dispersion_range(response))
        else:
            priors[key] = DefaultPrior("Beta", alpha=1, beta=1)
    return priors


def build_intercept_prior(
    family: Family, key: str, predictor: LinearPredictor, response: Response
) -> DefaultPrior:
    """With no other terms, a further formula gets the prior that its parameter has."""
    link = family.parameters[key].link
    if key == family.parent:
        center = estimate_intercept(link.name, response, predictor.offset)
        return DefaultPrior("StudentT", nu=DEGREES_OF_FREEDOM, mu=center, sigma=SCALE)
    if link is LOG:
        return DefaultPrior("Normal", **_get_dispersion_range(response))
    if predictor.slope_terms:
        return OverallProportionPrior("Normal", mu=0, sigma=OVERALL_LOG_ODDS_SD)
    return OverallProportionPrior("Logistic", mu=0, s=1)


def build_group_sd_prior(column_sd: FloatArray) -> DefaultPrior:
    return DefaultPrior("HalfStudentT", nu=DEGREES_OF_FREEDOM, sigma=SCALE / column_sd)


def build_monotonic_total_prior(outcome_unit: float) -> bmb.Prior:
    sigma = MONOTONIC_TOTAL_SCALE * outcome_unit
    return bmb.Prior("StudentT", nu=DEGREES_OF_FREEDOM, sigma=sigma)


def estimate_intercept(link_name: str, response: Response, offset: FloatArray) -> float:
    """The intercept that roughly gives the outcome's overall rate or proportion."""
    weights = response.weights.astype(float)
    event_count = weights @ response.values + 0.5
    if link_name == "log":
        return np.log(event_count) - special.logsumexp(offset, b=weights)
    proportion = 0.5
    if response.trials is not None:
        proportion = event_count / (weights @ response.trials + 1)
    return special.logit(proportion) - np.average(offset, weights=weights)


def _build_term_priors(
    family: Family, key: str, predictor: LinearPredictor, response: Response
) -> dict[str, bmb.Prior]:
    is_proportion = key != family.parent and family.parameters[key].link is LOGIT
    priors: dict[str, bmb.Prior] = {
        term.key: _build_slope_prior(term.matrix, response.weights, is_proportion)
        for term in predictor.slope_terms
    }
    for term in predictor.group_terms:
        priors[term.key] = _build_group_prior(term.matrix, response.weights)
    if predictor.intercept:
        priors["Intercept"] = build_intercept_prior(family, key, predictor, response)
    return priors


def _build_slope_prior(
    matrix: FloatArray, weights: NDArray, is_proportion: bool
) -> StandardizedPrior:
    nu = DEGREES_OF_FREEDOM
    sigma = SCALE
    if is_proportion and _is_discrete(matrix[weights > 0]):
        nu = DISCRETE_DEGREES_OF_FREEDOM
        sigma = DISCRETE_SCALE
    elif is_proportion:
        nu = PROPORTION_DEGREES_OF_FREEDOM
    return StandardizedPrior("StudentT", nu=nu, mu=0, sigma=sigma)


def _is_discrete(matrix: FloatArray) -> bool:
    value_counts = [len(np.unique(column)) for column in matrix.T]
    return max(value_counts) <= MAX_DISCRETE_VALUE_COUNT


def _build_group_prior(matrix: FloatArray, weights: NDArray) -> DefaultPrior:
    _, sd = compute_weighted_moments(matrix, weights)
    sigma = build_group_sd_prior(np.where(sd > MIN_COLUMN_SD, sd, 1))
    return DefaultPrior("Normal", mu=0, sigma=sigma)


def _get_dispersion_range(response: Response) -> dict[str, float]:
    """A normal for a log dispersion, across the range in which it makes a difference.

    At one end the rows' own rates vary by as much as their mean. At the other, they
    add no more variance than the Poisson or the binomial has.
    """
    weights = response.weights.astype(float)
    mean = (weights @ response.values + 0.5) / weights.sum()
    bounds = [1, max(mean, 1)]
    if response.trials is not None:
        mean_trials = (weights @ response.trials + 1) / weights.sum()
        proportion = mean / mean_trials
        bounds = [1 / (proportion * (1 - proportion)), mean_trials]
    low, high = np.log(bounds)
    sigma = np.hypot(MIN_LOG_DISPERSION_SD, (high - low) / 2)
    return {"mu": (low + high) / 2, "sigma": sigma}
