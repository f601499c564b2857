"""Each parameter's posterior draws, in any rows of a design."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import bambi as bmb
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from monsters.arrays import FloatArray, Indexer, IntArray, Seed, iterate_blocks
from monsters.families.family import Parameters
from monsters.model.design import Design, LinearPredictor
from monsters.model.group_effects import GroupBlock, list_blocks
from monsters.model.new_data import PopulationTerm
from monsters.model.spec import ModelSpec
from monsters.posterior.population import read_population_scale

SAMPLE_DIMS = ("chain", "draw")
ROW_DIM = "__obs__"


def get_parameter_draws(idata: xr.DataTree) -> xr.Dataset:
    """The posterior, without the values for each row that `predict` adds to it."""
    posterior = idata["posterior"].to_dataset().drop_dims(ROW_DIM, errors="ignore")
    used_dims = {dim for values in posterior.values() for dim in values.dims}
    return posterior.drop_dims(set(posterior.dims) - used_dims)


def count_draws(posterior: xr.Dataset) -> int:
    return posterior.sizes["chain"] * posterior.sizes["draw"]


class GroupDraws(NamedTuple):
    """A block of terms, with an effect for each level."""

    matrix: FloatArray
    #: Each row's level.
    level_index: IntArray
    #: By level, column and draw. Any new levels follow the fitted ones.
    effects: FloatArray


class PopulationDraws(NamedTuple):
    """A block of correlated terms whose effects are integrated out."""

    matrix: FloatArray
    #: By draw, a square root of the effects' covariance.
    scale: FloatArray


class LinearPredictorDraws:
    """One formula's value by draw and row, and then by any of `response_dims`."""

    def __init__(
        self,
        predictor: LinearPredictor,
        posterior: xr.Dataset,
        response_dims: Sequence[str],
        rng: np.random.Generator,
    ) -> None:
        self.posterior = posterior
        self.trailing_dims = [*SAMPLE_DIMS, *response_dims]
        self.response_shape = [posterior.sizes[dim] for dim in response_dims]
        self.value_count = count_draws(posterior) * int(np.prod(self.response_shape))
        terms = predictor.common_terms
        # The offset is a column whose coefficient is 1.
        self.matrix = np.column_stack([predictor.offset, *(t.matrix for t in terms)])
        self.coefficients = np.vstack(
            [np.ones(self.value_count), *(self._flatten_draws(t.name) for t in terms)]
        )
        self.groups: list[GroupDraws] = []
        self.populations: list[PopulationDraws] = []
        for block in list_blocks(predictor.group_terms):
            if isinstance(block.terms[0], PopulationTerm):
                self.populations.append(self._read_population(block))
            else:
                self.groups.append(self._read_groups(block, rng))

    def compute_values(self, rows: Indexer, draws: Indexer = slice(None)) -> FloatArray:
        values = self.matrix[rows] @ self.coefficients[:, draws]
        for matrix, level_index, effects in self.groups:
            row_effects = effects[..., draws][level_index[rows]]
            values += np.einsum("rc,rcd->rd", matrix[rows], row_effects)
        return values.reshape(len(values), -1, *self.response_shape).swapaxes(0, 1)

    def compute_population_sd(self, rows: Indexer, draws: Indexer) -> FloatArray:
        """By draw and row, the sd of the part that `compute_values` leaves out."""
        variance = np.zeros(())
        for matrix, scale in self.populations:
            loadings = np.tensordot(scale[draws], matrix[rows], axes=(1, 1))
            variance = variance + np.square(loadings).sum(axis=1)
        return np.sqrt(variance)

    def _read_population(self, block: GroupBlock) -> PopulationDraws:
        if self.response_shape or not block.is_normal:
            raise ValueError(
                f'group="population" needs {block.terms[0].key!r} to have one effect '
                "for each group, from Normal(0, sigma) with a prior on sigma. Use "
                '"new".'
            )
        return PopulationDraws(
            block.matrix, read_population_scale(block, self.posterior)
        )

    def _flatten_draws(self, name: str, *leading_dims: str) -> FloatArray:
        """A variable as a matrix, with the draws along its rows."""
        values = self.posterior[name].transpose(*leading_dims, ..., *self.trailing_dims)
        return np.ascontiguousarray(values).reshape(-1, self.value_count)

    def _read_groups(self, block: GroupBlock, rng: np.random.Generator) -> GroupDraws:
        term_effects = []
        for term in block.terms:
            values = self._flatten_draws(term.name, term.factor_dim)
            term_effects.append(
                values.reshape(-1, term.matrix.shape[1], self.value_count)
            )
        effects = np.hstack(term_effects)
        index = block.terms[0].factor.index
        new_count = int(index.max()) + 1 - len(effects)
        if new_count > 0:
            new_effects = self._draw_new_effects(block, effects, new_count, rng)
            effects = np.concatenate([effects, new_effects])
        return GroupDraws(block.matrix, index, effects)

    def _draw_new_effects(
        self,
        block: GroupBlock,
        fitted: FloatArray,
        count: int,
        rng: np.random.Generator,
    ) -> FloatArray:
        sigma_names = [f"{term.name}_sigma" for term in block.terms]
        if not (block.is_normal and set(sigma_names) <= set(self.posterior)):
            # The population has no known form, so resample the fitted levels.
            levels = rng.integers(len(fitted), size=(count, 1, self.value_count))
            return np.take_along_axis(fitted, levels, axis=0)
        z = rng.normal(size=(count, *fitted.shape[1:]))
        if block.correlation_name not in self.posterior:
            return z * np.vstack([self._flatten_draws(name) for name in sigma_names])
        return np.einsum(
            "dpq,lqd->lpd", read_population_scale(block, self.posterior), z
        )


class ParameterDraws:
    """Every parameter's draws in the rows of `design`. `seed` is for new groups."""

    def __init__(
        self, spec: ModelSpec, posterior: xr.Dataset, design: Design, seed: Seed = None
    ) -> None:
        rng = np.random.default_rng(seed)
        self.family = spec.family
        self.design = design
        self.posterior = posterior
        self.draw_count = count_draws(posterior)
        self.predictors = {
            key: LinearPredictorDraws(predictor, posterior, spec.response_dims, rng)
            for key, predictor in design.predictors.items()
        }
        self.auxiliary: Parameters = {}
        self.fixed_keys = {
            key
            for key, (_, prior) in spec.auxiliary.items()
            if not isinstance(prior, bmb.Prior)
        }
        for key, (name, prior) in spec.auxiliary.items():
            value = prior if key in self.fixed_keys else self._read_auxiliary(name)
            self.auxiliary[key] = self.family.apply_link(key, value)

    def take_draws(self, linked: Parameters, draws: Indexer) -> Parameters:
        return {
            key: values if key in self.fixed_keys else values[draws]
            for key, values in linked.items()
        }

    def compute_linked(self, rows: Indexer, draws: Indexer = slice(None)) -> Parameters:
        """The parameters on the link scale, under Bambi's names."""
        return self.take_draws(self.auxiliary, draws) | {
            key: predictor.compute_values(rows, draws)
            for key, predictor in self.predictors.items()
        }

    def compute_arguments(
        self, rows: Indexer, draws: Indexer = slice(None)
    ) -> Parameters:
        """The keywords of the family's `mean`, `probabilities` and `draw_codes`."""
        parameters = self.family.apply_inverse_links(self.compute_linked(rows, draws))
        return parameters | self.design.take_covariates(rows)

    def compute_log_likelihood(
        self, y: NDArray, rows: IntArray, linked: Parameters | None = None
    ) -> FloatArray:
        """One observation's log-likelihood by draw and row. `y` has every row's.

        `linked` replaces the result of `compute_linked(rows)`.
        """
        if linked is None:
            linked = self.compute_linked(rows)
        covariates = self.design.take_covariates(rows)
        return self.family.compute_log_likelihood(y[rows], linked, **covariates)

    def collect_rows(
        self,
        function: Callable[[IntArray], NDArray],
        rows: IntArray | None = None,
        **trailing_coords: Sequence[Hashable],
    ) -> xr.DataArray:
        """Apply `function` to blocks of `rows`, or of all rows, and label the result.

        It returns an array by draw, row and any dimension in `trailing_coords`.
        """
        if rows is None:
            rows = np.arange(self.design.row_count)
        shape = (self.draw_count, len(rows), *map(len, trailing_coords.values()))
        values = None
        positions = np.arange(len(rows))
        for block in iterate_blocks(positions, self.draw_count, "Evaluating rows"):
            result = function(rows[block])
            if values is None:  # with draws adjacent in memory, as each block has them
                values = np.empty(shape, result.dtype, order="F")
            values[:, block[0] : block[-1] + 1] = result
        if values is None:
            values = np.empty(shape)
        coords: dict[str, Sequence[Hashable] | NDArray]
        coords = {dim: self.posterior[dim].to_numpy() for dim in SAMPLE_DIMS}
        coords[ROW_DIM] = positions
        coords |= trailing_coords
        labeled_shape = [len(labels) for labels in coords.values()]
        return xr.DataArray(values.reshape(labeled_shape), coords, list(coords))

    def _read_auxiliary(self, name: str) -> FloatArray:
        """By draw and then by the variable's own dimensions, or one column if none."""
        values = self.posterior[name].transpose(*SAMPLE_DIMS, ...).to_numpy()
        return values.reshape(self.draw_count, *values.shape[2:] or [1])
