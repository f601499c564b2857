"""Simulate replicated data (y_rep), and keep only their totals."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from monsters.arrays import FloatArray, IntArray, iterate_blocks
from monsters.families.family import Support
from monsters.families.outcomes import encode_counts
from monsters.model.design import deduplicate_rows
from monsters.model.new_data import GroupModes, PopulationTerm, build_design
from monsters.model.spec import ModelSpec
from monsters.posterior.count_cells import (
    CELL_COUNT,
    build_cells,
    compute_cell_probabilities,
)
from monsters.posterior.draws import SAMPLE_DIMS, ParameterDraws, count_draws

REPLICATE_COUNT = 400
#: The outcomes for each replicate that locate the distribution in a row of a table.
PILOT_SIZE = 50
MAX_SIMULATED_OBSERVATIONS = 5_000_000
#: Above any simulated count. The sum of two such counts fits in an int64.
MAX_COUNT = 4e18

#: Takes outcomes and their rows. Returns each one's bin, and the amount that it adds.
type Statistic = Callable[[NDArray, IntArray], tuple[ArrayLike, ArrayLike]]


class PredictiveSimulator:
    """Each replicate comes from one posterior draw. Those are evenly spaced."""

    def __init__(
        self, spec: ModelSpec, posterior: xr.Dataset, group: GroupModes, seed: int
    ) -> None:
        self.family = spec.family
        self.y = spec.response.values
        self.trials = spec.response.trials
        self.counts = encode_counts(pd.Series(spec.response.weights, name="weights"))
        self.rng = np.random.default_rng(seed)
        self.design = build_design(spec, None, group)
        if any(isinstance(term, PopulationTerm) for term in self.design.group_terms):
            raise ValueError(
                'Replicated data need groups, which group="population" integrates out. '
                'group="new" draws them from the population.'
            )
        self.draws = ParameterDraws(spec, _thin_draws(posterior), self.design, self.rng)

    def compute_totals(
        self, statistic: Statistic, panel: IntArray, bin_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Totals by panel and bin: for the data, and by replicate for y_rep."""
        panel_count = int(panel.max()) + 1

        def sum_by_bin(rows: IntArray, y: NDArray, counts: ArrayLike) -> FloatArray:
            bins, amounts = statistic(y, rows)
            replicates = np.arange(len(y))[:, None]
            index = (replicates * panel_count + panel[rows]) * bin_count
            index = index + np.asarray(bins, dtype=int)
            weights = np.broadcast_to(np.multiply(counts, amounts), index.shape)
            shape = (len(y), panel_count, bin_count)
            totals = np.bincount(index.ravel(), weights.ravel(), math.prod(shape))
            return totals.reshape(shape)

        observed = sum_by_bin(np.arange(len(self.y)), self.y[None], self.counts)[0]
        unique = deduplicate_rows([*self.design.list_columns(), panel], self.counts)
        counts = unique.weights.astype(int)
        blocks = self._simulate_blocks(statistic, unique.first_index, counts)
        return observed, np.asarray(sum(sum_by_bin(*block) for block in blocks))

    def _simulate_blocks(
        self, statistic: Statistic, rows: IntArray, counts: IntArray
    ) -> Iterator[tuple[IntArray, NDArray, ArrayLike]]:
        """Some rows, their outcomes by replicate and row, and each outcome's frequency.

        A row with far more observations than likely outcomes gets a multinomial draw
        over those outcomes.
        """
        family = self.family
        if family.support is Support.LEVELS:
            outcome_count = len(family.levels)
        else:
            outcome_count = min(self._bound_counts(self.y), 2 * CELL_COUNT)
        is_discrete = family.support is not Support.CONTINUOUS
        is_large = (counts > 2 * outcome_count) & is_discrete
        if (total := counts[~is_large].sum()) > MAX_SIMULATED_OBSERVATIONS:
            raise ValueError(
                f"The check would simulate {total:,} observations one by one, and the "
                f"limit is {MAX_SIMULATED_OBSERVATIONS:,}."
            )
        for row, count in zip(rows[is_large, None], counts[is_large], strict=True):
            outcomes, p = self._tabulate_outcomes(statistic, row)
            y_rep = np.tile(outcomes, (REPLICATE_COUNT, 1))
            yield row.repeat(len(outcomes)), y_rep, self.rng.multinomial(count, p)
        observation_rows = rows[~is_large].repeat(counts[~is_large])
        for block in iterate_blocks(observation_rows, REPLICATE_COUNT, "Simulating"):
            arguments = self.draws.compute_arguments(block)
            yield block, family.draw_codes(self.rng, **arguments), 1

    def _tabulate_outcomes(
        self, statistic: Statistic, row: IntArray
    ) -> tuple[IntArray, FloatArray]:
        """One row's outcomes, and their probabilities by replicate."""
        family = self.family
        arguments = self.draws.compute_arguments(row)
        if family.support is Support.LEVELS:
            p = family.probabilities(**arguments)[..., 0].T
            return np.arange(len(family.levels)), p / p.sum(axis=1, keepdims=True)
        pilot_arguments = self.draws.compute_arguments(row.repeat(PILOT_SIZE))
        sample = family.draw_codes(self.rng, **pilot_arguments)
        end = self._bound_counts(sample)
        boundaries = build_cells(sample, end, lambda y: statistic(y, row)[0])
        return compute_cell_probabilities(family, arguments, boundaries)

    def _bound_counts(self, sample: NDArray) -> int:
        """A count far above any in the data or in `sample`."""
        largest = float(max(np.abs(self.y).max(), sample.max()))
        return int(min(10 * largest + 20, MAX_COUNT))


def _thin_draws(posterior: xr.Dataset) -> xr.Dataset:
    """One chain of `REPLICATE_COUNT` evenly spaced draws."""
    last_index = count_draws(posterior) - 1
    indices = np.linspace(0, last_index, REPLICATE_COUNT).round().astype(int)
    stacked = posterior.stack(replicate=SAMPLE_DIMS, create_index=False)
    thinned = (
        stacked.isel(replicate=indices).drop_vars(SAMPLE_DIMS).rename(replicate="draw")
    )
    thinned = thinned.assign_coords(draw=range(REPLICATE_COUNT)).expand_dims(chain=[0])
    return thinned.transpose(*SAMPLE_DIMS, ...)
