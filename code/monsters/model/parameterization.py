"""Add one formula's coefficients to a PyMC model, in coordinates that sample well.

A variable whose name ends in `_offset` is such a coordinate. As in Bambi, a fit's
posterior shows the coefficients and leaves those out.
"""

import bambi as bmb
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from monsters.arrays import FloatArray
from monsters.families.ordered import LOGISTIC
from monsters.model.basis import build_basis
from monsters.model.design import LinearPredictor, Term, stack_terms
from monsters.model.group_effects import (
    GroupBlock,
    add_normal_effects,
    add_other_effects,
    add_population,
    list_blocks,
)
from monsters.model.priors import (
    DefaultPrior,
    OverallProportionPrior,
    StandardizedPrior,
    add_variable,
)

LOCATION_DISTRIBUTIONS = ("Normal", "StudentT", "Logistic", "Laplace")
#: Only the prior constrains an aliased column, so it gets nearly normal tails.
ALIASED_DEGREES_OF_FREEDOM = 1000
ZERO: Tensor = pt.constant(0.0, dtype="float64")


class LinearPredictorBuilder:
    """A linear predictor, less its offset, as `mean` plus `centered`, which averages 0.

    The slopes with default priors are sampled on an orthonormal basis, in units of
    `unit`. Those coordinates absorb every other term's projection on that basis, which
    removes the posterior correlation between the two. Priors apply to the population,
    so they are shifted by the group-specific terms' projection.

    With `is_marginal`, group-specific effects are left out, to be integrated over.

    `weights` is each row's proportion of the observations, and `information` its rough
    Fisher information about its own linear predictor. Cutpoints act as an intercept.
    """

    mean: Tensor
    #: The slopes with default priors, on the scale of their original columns.
    default_slopes: Tensor

    def __init__(
        self,
        key: str,
        predictor: LinearPredictor,
        weights: FloatArray,
        information: FloatArray,
        unit: Tensor | None = None,
        has_cutpoints: bool = False,
        is_marginal: bool = False,
    ) -> None:
        self.key = key
        self.predictor = predictor
        self.weights = weights
        #: Each slope term's coefficients, by its name.
        self.coefficients: dict[str, Tensor] = {}
        self.default_terms: list[Term] = []
        stated_terms: list[Term] = []
        for term in predictor.slope_terms:
            is_default = isinstance(term.prior, StandardizedPrior)
            (self.default_terms if is_default else stated_terms).append(term)
        self.basis = build_basis(
            stack_terms(self.default_terms, predictor.row_count),
            weights,
            has_intercept=has_cutpoints or predictor.intercept is not None,
        )
        # The slopes contribute concatenate(coordinates) @ coordinate_rows.
        self.coordinates: list[Tensor] = []
        self.coordinate_rows = self.basis.rows[1:]
        #: The projections on the basis. The first element of each is a mean.
        self.stated_projection: Tensor | None = None
        self.group_projection: Tensor | None = None
        #: For each block of normal effects, a square root of their covariance.
        self.population_scales: list[Tensor] = []
        self.group_variance = ZERO

        contributions = []
        for block in list_blocks(predictor.group_terms):
            effects = self._add_group_block(block, information, is_marginal)
            if effects is not None:
                contributions += self._project_effects(block, effects)
        if self.group_projection is not None:
            contributions.append(-self.group_projection @ self.basis.rows)
        if self.basis.is_aliased.size:
            self._add_default_slopes(unit)
        if stated_terms:
            self._add_stated_slopes(stated_terms)
        if self.coordinates:
            coordinates = pt.concatenate(self.coordinates)
            contributions.append(coordinates @ self.coordinate_rows)
        self.centered: Tensor = pt.add(*contributions) if contributions else ZERO
        self._recover_coefficients()

    @property
    def group_mean(self) -> Tensor | None:
        """The group-specific terms' contribution to `mean`."""
        return None if self.group_projection is None else self.group_projection[0]

    def compute_variance(self) -> Tensor:
        """The linear predictor's variance across rows and the population of groups."""
        offset = self.predictor.offset
        offset -= self.weights @ offset
        rows = np.vstack([self.coordinate_rows, offset])
        covariance = (rows * self.weights) @ rows.T
        pieces = [*self.coordinates, np.ones(1)]
        if self.group_projection is not None and self.basis.is_aliased.size:
            pieces[0] = pieces[0] - self.group_projection[1:]
        coordinates = pt.concatenate(pieces)
        variance = (coordinates @ covariance * coordinates).sum()
        return (
            variance + self.group_variance if self.predictor.group_terms else variance
        )

    def register_slopes(self) -> None:
        """Add the slopes with default priors to the model, under their own names."""
        start = 0
        for term in self.default_terms:
            end = start + term.matrix.shape[1]
            slopes = self.default_slopes[start:end]
            self.coefficients[term.name] = slopes
            if term.coords:
                pm.Deterministic(term.name, slopes, dims=list(term.coords))
            else:
                pm.Deterministic(term.name, slopes[0])
            start = end

    def evaluate_at_means(self, only_distant: bool = False) -> Tensor:
        """The slopes' contribution, with each predictor at its mean.

        With `only_distant`, a predictor whose range includes zero is at zero instead.
        """
        total = ZERO
        for term in self.predictor.slope_terms:
            point = self.weights @ term.matrix
            if only_distant:
                point *= (term.matrix.min(axis=0) > 0) | (term.matrix.max(axis=0) < 0)
            if point.any():
                total += self.coefficients[term.name] @ point
        return total

    def add_intercept(
        self, default_prior: bmb.Prior, center_predictors: bool
    ) -> Tensor:
        """Add the intercept, if there is one, and return the whole linear predictor."""
        overall_mean = self.mean
        if self.basis.constant_coefficients is not None:
            name = f"{self.key}_level_offset"
            overall_mean = self._add_shifted_variable(
                name, default_prior, self.group_mean
            )
            shift = (overall_mean - self.mean) * self.basis.constant_coefficients
            self.default_slopes = self.default_slopes + shift
        self.register_slopes()
        if self.predictor.intercept:
            overall_mean = self._add_overall_mean(
                self.predictor.intercept, center_predictors
            )
        value = overall_mean + self.centered
        if self.predictor.offset_terms:
            return value + self.predictor.offset
        return value

    def _add_overall_mean(self, intercept: Term, center_predictors: bool) -> Tensor:
        """Sample the mean of the linear predictor, and derive the intercept from it."""
        if not (self.predictor.slope_terms or self.predictor.group_terms):
            return add_variable(intercept.name, intercept.prior)
        shift = self.group_mean
        if not (center_predictors or isinstance(intercept.prior, DefaultPrior)):
            shift = self.mean
        name = f"{intercept.name}_offset"
        overall_mean = self._add_shifted_variable(name, intercept.prior, shift)
        pm.Deterministic(intercept.name, overall_mean - self.mean)
        return overall_mean

    def _add_shifted_variable(
        self, name: str, prior: bmb.Prior, shift: Tensor | None
    ) -> Tensor:
        """`shift` plus a variable with `prior`. If possible, the sum is sampled."""
        if isinstance(prior, OverallProportionPrior):
            # Averaging over rows shrinks the log-odds by about this factor.
            unit = pt.sqrt(1 + self.compute_variance() / LOGISTIC.variance)
            location = {} if shift is None else {"mu": shift / unit}
            return unit * add_variable(name, prior, (), **location)
        if shift is None:
            return add_variable(name, prior)
        if prior.name in LOCATION_DISTRIBUTIONS and prior.dist is None:
            return add_variable(name, prior, mu=prior.args.get("mu", 0) + shift)
        return add_variable(name, prior) + shift

    def _add_default_slopes(self, unit: Tensor | None) -> None:
        priors = [term.prior for term in self.default_terms for _ in term.matrix.T]
        priors = [priors[index] for index in self.basis.column_indices]
        nu = np.array([prior.args["nu"] for prior in priors], dtype=float)
        nu[self.basis.is_aliased] = ALIASED_DEGREES_OF_FREEDOM
        sigma = np.array([prior.args["sigma"] for prior in priors])
        mu = ZERO
        if self.group_projection is not None:
            mu = self.group_projection[1:] / (1 if unit is None else unit)
        name = f"{self.key}_slopes_offset"
        slopes = pm.StudentT(name, nu, mu=mu, sigma=sigma, shape=len(nu))
        self.coordinates.append(slopes if unit is None else unit * slopes)

    def _add_stated_slopes(self, terms: list[Term]) -> None:
        for term in terms:
            variable = add_variable(term.name, term.prior, list(term.coords))
            self.coefficients[term.name] = pt.atleast_1d(variable)
        slopes = pt.concatenate(list(self.coefficients.values()))
        rows = stack_terms(terms, self.predictor.row_count).T
        projection = (rows * self.weights) @ self.basis.rows.T
        residual_rows = rows - projection @ self.basis.rows
        self.coordinates.append(slopes)
        self.coordinate_rows = np.vstack([self.coordinate_rows, residual_rows])
        self.stated_projection = slopes @ projection

    def _add_group_block(
        self, block: GroupBlock, information: FloatArray, is_marginal: bool
    ) -> Tensor | None:
        """Add a block's population, and return any effects, by level and column."""
        second_moments = (block.matrix.T * self.weights) @ block.matrix
        if not block.is_normal:
            effects = add_other_effects(block)
            variances = (effects @ second_moments * effects).sum(axis=1)
            self.group_variance += variances.mean()
            return effects
        population = add_population(block, self.weights)
        scale = population.scale
        self.population_scales.append(scale)
        self.group_variance += (second_moments @ scale * scale).sum()
        return (
            None if is_marginal else add_normal_effects(block, population, information)
        )

    def _project_effects(self, block: GroupBlock, effects: Tensor) -> list[Tensor]:
        """Add to `group_projection`, and return each column's contribution by row."""
        factor = block.terms[0].factor
        contributions = []
        for k, column in enumerate(block.matrix.T):
            rows = self.basis.rows * self.weights * column
            totals = [
                np.bincount(factor.index, row, len(factor.levels)) for row in rows
            ]
            projection = effects[:, k] @ np.transpose(totals)
            if self.group_projection is not None:
                projection += self.group_projection
            self.group_projection = projection
            contributions.append(effects[:, k][factor.index] * column)
        return contributions

    def _recover_coefficients(self) -> None:
        """Set `mean` and `default_slopes` from the sampled coordinates."""
        self.mean = self.default_slopes = ZERO
        projections = [self.stated_projection, self.group_projection]
        absorbed = [projection for projection in projections if projection is not None]
        if absorbed:
            self.mean = pt.add(*absorbed)[0]
        if self.basis.is_aliased.size:
            coordinates = self.coordinates[0]
            if absorbed:
                coordinates = coordinates - pt.add(*absorbed)[1:]
            self.default_slopes = coordinates @ self.basis.rotation.T
            self.mean += coordinates @ (self.basis.mean @ self.basis.rotation)
