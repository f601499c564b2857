"""Raise where a prior would override the data without the user's intending it.

Far from zero, `year` is nearly proportional to its square, `year:x` to `x`, and `year`
itself to a constant. The data then determine huge coefficients that almost cancel. The
book's default priors allow for that, but a stated Normal(0, 10) or Bambi's own defaults
may not.
"""

import bambi as bmb
import numpy as np
from numpy.typing import ArrayLike, NDArray

from monsters.arrays import FloatArray, compute_weighted_moments
from monsters.families.family import TINY, Support
from monsters.model.design import LinearPredictor, Term, stack_terms
from monsters.model.priors import SCALE, DefaultPrior, estimate_intercept
from monsters.model.spec import ModelSpec

#: A predictor is uncentred if its mean is over this many sds from zero.
UNCENTERED_SDS = 10
#: The same for Bambi's defaults, which are narrower than most stated priors.
BAMBI_UNCENTERED_SDS = 2
#: A column is nearly collinear if its residual is under this fraction of its size.
MAX_RESIDUAL_FRACTION = 0.1
#: A prior is too narrow if it lets that residual move the linear predictor by less.
MIN_PRIOR_EFFECT = 0.25
#: Below this standard deviation, a Normal(0, 1) prior on a slope is too narrow.
MIN_UNSCALED_SD = 0.1
#: The most prior standard deviations between an intercept's prior mean and the data.
MAX_INTERCEPT_DISTANCE = 3
PINV_TOLERANCE = 1e-14
#: The names that PyMC's distributions give to their scale.
SCALE_ARGUMENTS = ("sigma", "b", "s", "beta")


def validate_stated_priors(spec: ModelSpec) -> None:
    """For the book's families: raise if a stated prior distorts an uncentred column."""
    threshold = spec.auxiliary.get("threshold")
    for key, predictor in spec.design.predictors.items():
        intercept_prior = getattr(predictor.intercept, "prior", None)
        if threshold and key == spec.family.parent:
            intercept_prior = threshold.prior
        intercept_scale: float | None = None
        if intercept_prior is not None or key == "scale":
            intercept_scale = np.inf  # with centring, its prior constrains no slope
            if not spec.center_predictors:
                intercept_scale = float(np.min(_get_scale(intercept_prior)))
        scales = [np.min(_get_scale(term.prior)) for term in predictor.slope_terms]
        if min([intercept_scale or np.inf, *scales]) == np.inf:
            continue
        for column in _find_uncentered_columns(spec, predictor, UNCENTERED_SDS):
            if _is_overconstrained(spec, predictor, column, intercept_scale):
                raise _build_uncentered_error(column)
    if threshold and "scale" in spec.design.predictors:
        _validate_scale_predictors(spec)


def _validate_scale_predictors(spec: ModelSpec) -> None:
    """Any prior but a default slope's or cutpoint's applies where the scale is 1."""
    main = spec.main_predictor
    priors = [spec.auxiliary["threshold"].prior]
    priors += [term.prior for term in main.slope_terms]
    if main.group_terms or not all(isinstance(p, DefaultPrior) for p in priors):
        scale = spec.design.predictors["scale"]
        if columns := _find_uncentered_columns(spec, scale, UNCENTERED_SDS):
            raise _build_uncentered_error(columns[0])


def validate_bambi_defaults(spec: ModelSpec, main_link: str) -> None:
    """For Bambi's families: raise if one of its default priors contradicts the data."""
    _validate_default_slopes(spec)
    _validate_default_intercept(spec, main_link)
    for key, predictor in spec.design.predictors.items():
        if key != spec.family.parent:
            _validate_default_units(predictor)


def _validate_default_slopes(spec: ModelSpec) -> None:
    """Bambi scales a slope's prior by its column's sd, and ignores collinearity."""
    predictor = spec.main_predictor
    terms = predictor.slope_terms
    has_intercept = predictor.intercept is not None or "threshold" in spec.auxiliary
    # One term with an uncentred column is harmless if an intercept absorbs its mean.
    columns = [
        column
        for column in _find_uncentered_columns(spec, predictor, BAMBI_UNCENTERED_SDS)
        if sum(column in term.columns for term in terms) > has_intercept
    ]
    if not columns:
        return
    ones = np.ones(predictor.row_count)
    matrix = stack_terms(terms, predictor.row_count)
    with_intercept = np.column_stack([matrix, ones]) if has_intercept else matrix
    residual_size = _compute_residual_sizes(with_intercept, ones)[: matrix.shape[1]]
    is_collinear = residual_size < MAX_RESIDUAL_FRACTION * matrix.std(axis=0)
    widths = [term.matrix.shape[1] for term in terms]
    is_default = np.repeat([term.prior.auto_scale for term in terms], widths)
    if (is_collinear & is_default).any():
        raise _build_uncentered_error(columns[0])


def _validate_default_intercept(spec: ModelSpec, link_name: str) -> None:
    """Bambi centres a count's intercept on 0, however rare or common the events."""
    predictor = spec.main_predictor
    intercept = predictor.intercept
    is_count = spec.family.support is Support.COUNT and spec.response.values.ndim == 1
    if not (is_count and link_name in ("log", "logit")):
        return
    if intercept is None or not intercept.prior.auto_scale:
        return
    center = estimate_intercept(link_name, spec.response, predictor.offset)
    if abs(center) > MAX_INTERCEPT_DISTANCE * _get_scale(intercept.prior):
        raise ValueError(
            f"Bambi's default prior for the intercept, {intercept.prior}, is far from "
            f"the data's {center:.1f} and would bias it. Pass priors={{'Intercept': "
            f"bmb.Prior('Normal', mu={center:.0f}, sigma={SCALE})}} to bmb.Model."
        )


def _validate_default_units(predictor: LinearPredictor) -> None:
    """In a further formula, Bambi's default prior ignores a predictor's units."""
    for term in predictor.slope_terms:
        sd = term.matrix.std(axis=0)
        is_too_narrow = (sd > 0) & (sd * _get_scale(term.prior) < MIN_UNSCALED_SD)
        is_default = term.prior.auto_scale and not term.categorical_columns
        if is_default and is_too_narrow.any():
            raise ValueError(
                f"{term.key!r} has a standard deviation of {sd.min():.2g}, so Bambi's "
                f"default prior for {term.name!r} would shrink its slope to zero. "
                f"Write scale({term.key}) in that formula, or state the prior."
            )


def _find_uncentered_columns(
    spec: ModelSpec, predictor: LinearPredictor, sd_count: float
) -> list[str]:
    """The numeric columns in use whose mean is over `sd_count` sds from zero."""
    names = sorted({name for term in predictor.slope_terms for name in term.columns})
    uncentered = []
    for name, column in spec.data[names].select_dtypes("number").items():
        mean, sd = compute_weighted_moments(column, spec.response.weights)
        if abs(mean) > sd_count * sd:
            uncentered.append(str(name))
    return uncentered


def _is_overconstrained(
    spec: ModelSpec,
    predictor: LinearPredictor,
    column: str,
    intercept_scale: float | None,
) -> bool:
    """Whether a prior is too narrow for a nearly collinear column's residual.

    `intercept_scale` is the scale of the intercept's prior, or None if there is none.
    """
    weights = spec.response.weights
    terms: list[Term] = predictor.slope_terms
    if intercept_scale is not None:  # then only the terms that involve `column` matter
        related = set().union(*(t.columns for t in terms if column in t.columns))
        terms = [term for term in terms if term.columns <= related]
    matrix = stack_terms(terms, predictor.row_count)
    _, sd = compute_weighted_moments(matrix, weights)
    scales = np.hstack(
        [np.broadcast_to(_get_scale(t.prior), t.matrix.shape[1]) for t in terms]
    )
    if intercept_scale is not None:
        matrix = np.column_stack([matrix, np.ones(predictor.row_count)])
        sd = np.append(sd, 1)
        scales = np.append(scales, intercept_scale)
    residual_size = _compute_residual_sizes(matrix, weights)
    is_collinear = residual_size < MAX_RESIDUAL_FRACTION * sd
    return bool(np.any(is_collinear & (residual_size < MIN_PRIOR_EFFECT / scales)))


def _compute_residual_sizes(matrix: FloatArray, weights: NDArray) -> FloatArray:
    """The root mean square residual of each column, regressed on all the others."""
    weighted = matrix * np.sqrt(weights / weights.sum())[:, None]
    norms = np.linalg.norm(weighted, axis=0).clip(min=TINY)
    inverse = np.linalg.pinv(weighted / norms, rtol=PINV_TOLERANCE)
    return norms / np.linalg.norm(inverse, axis=1).clip(min=TINY)


def _get_scale(prior: bmb.Prior | ArrayLike | None) -> FloatArray | float:
    """A prior's scale. It is infinite for the book's defaults, and if there is none."""
    if isinstance(prior, DefaultPrior) or not isinstance(prior, bmb.Prior):
        return np.inf
    scales = (prior.args[name] for name in SCALE_ARGUMENTS if name in prior.args)
    return next(scales, np.inf)


def _build_uncentered_error(column: str) -> ValueError:
    return ValueError(
        f"{column!r} is so far from zero that the priors would distort its effect. "
        f"Write center({column}) wherever the formula has it."
    )
