"""The units that a criterion leaves out, rows or groups, and their log-likelihood.

An effect that belongs to one unit alone is integrated out. Conditional on it, the unit
would be predicted by a parameter that was fitted to nothing else.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from monsters.arrays import BLOCK_SIZE, BoolArray, FloatArray, IntArray
from monsters.families.outcomes import encode_counts
from monsters.inference.quadrature import (
    BATCH_TOLERANCE,
    NODE_COUNTS,
    GroupIntegrator,
    LevelIndicator,
)
from monsters.model.design import Design, Factor, GroupTerm, Term
from monsters.model.group_effects import GroupBlock, list_blocks
from monsters.model.spec import ModelSpec
from monsters.posterior.draws import ParameterDraws
from monsters.posterior.population import read_population_scale

#: The number of nodes is chosen on this many draws, to give each level this accuracy.
CHECK_DRAW_COUNT = 20
MAX_INTEGRAL_ERROR = 1e-3


class Holdout:
    """The log-likelihood of each unit under one fit's draws."""

    #: The label of each row of a pointwise table, and its number of units.
    labels: pd.Index
    counts: IntArray
    #: For each row of that table, the index of its unit, or -1 if it has none.
    inverse_index: IntArray

    def __init__(self, spec: ModelSpec, posterior: xr.Dataset, integrate: bool) -> None:
        self.spec = spec
        self.y = spec.response.values
        weights = pd.Series(spec.response.weights, name="the outcome's weights")
        self.weights = encode_counts(weights)
        #: The formula whose effects are integrated out, and those blocks.
        self.key = spec.family.parent
        self.blocks: list[GroupBlock] = []
        if integrate and not spec.response_dims:
            self._choose_blocks(posterior)
        self.scales = [read_population_scale(b, posterior) for b in self.blocks]
        self.draws = ParameterDraws(spec, posterior, self._remove_integrated_effects())

    def list_units(self) -> tuple[IntArray, int]:
        """The units in the order in which to score them, and the values for each."""
        raise NotImplementedError

    def compute_logp(self, units: IntArray) -> FloatArray:
        """The log-likelihood by unit and draw."""
        raise NotImplementedError

    def remove_unit(self, unit: int) -> IntArray:
        """Each row's weight, without this unit."""
        raise NotImplementedError

    def find_own_rows(self, factor: Factor) -> BoolArray:
        """Whether each row's level of `factor` belongs to that row's unit alone."""
        raise NotImplementedError

    def select_blocks(self, candidates: list[GroupBlock]) -> list[GroupBlock]:
        """Those of one formula's normal blocks that can be integrated out together."""
        raise NotImplementedError

    def compute_loadings(self, rows: IntArray, draws: IntArray) -> FloatArray:
        """What standard normal effects add to the linear predictor, by draw and row."""
        block_loadings = []
        for block, scale in zip(self.blocks, self.scales, strict=True):
            block_loadings.append(block.matrix[rows] @ scale[draws])
        return np.concatenate(block_loadings, axis=-1)

    def _choose_blocks(self, posterior: xr.Dataset) -> None:
        """Take the first formula that has any. Other effects stay conditioned on."""
        for key, predictor in self.spec.design.predictors.items():
            candidates = []
            for block in list_blocks(predictor.group_terms):
                is_own = self.find_own_rows(block.terms[0].factor)
                has_sd = all(f"{t.name}_sigma" in posterior for t in block.terms)
                if block.is_normal and has_sd and is_own[self.weights > 0].any():
                    matrix = block.matrix * is_own[:, None]
                    candidates.append(block._replace(matrix=matrix))
            if blocks := self.select_blocks(candidates):
                self.key = key
                self.blocks = blocks
                return

    def _remove_integrated_effects(self) -> Design:
        design = self.spec.design
        integrated = [term for block in self.blocks for term in block.terms]

        def remove_effects(term: Term) -> Term:
            if not (isinstance(term, GroupTerm) and term in integrated):
                return term
            is_kept = ~self.find_own_rows(term.factor)
            return replace(term, matrix=term.matrix * is_kept[:, None])

        predictor = design.predictors[self.key].map_terms(
            remove_effects, design.row_count
        )
        return replace(design, predictors=design.predictors | {self.key: predictor})

    def _score_levels(
        self, rows: IntArray, weights: IntArray, index: IntArray
    ) -> FloatArray:
        """By level and draw, the log-likelihood of `rows`. `index` has their levels."""
        indicator = LevelIndicator(index, int(index.max()) + 1)
        all_draws = np.arange(self.draws.draw_count)
        node_count = 0
        value_count = len(rows)
        if self.blocks:
            check = self._build_integrator(
                rows, weights, indicator, all_draws[:CHECK_DRAW_COUNT]
            )
            node_count = _choose_node_count(check)
            value_count *= node_count ** check.loadings.shape[-1]
        results = []
        block_count = min(
            value_count * len(all_draws) // BLOCK_SIZE + 1, len(all_draws)
        )
        for draws in np.array_split(all_draws, block_count):
            if self.blocks:
                integrator = self._build_integrator(rows, weights, indicator, draws)
                normal, _ = integrator.find_modes(None, BATCH_TOLERANCE)
                results.append(
                    integrator.integrate_effects(normal, node_count).log_likelihood
                )
            else:
                linked = self.draws.compute_linked(rows, draws)
                logp = self.draws.compute_log_likelihood(self.y, rows, linked)
                results.append(indicator.compute_sum(logp * weights))
        return np.concatenate(results).T

    def _build_integrator(
        self,
        rows: IntArray,
        weights: IntArray,
        indicator: LevelIndicator,
        draws: IntArray,
    ) -> GroupIntegrator:
        linked = self.draws.compute_linked(rows, draws)

        def compute_likelihood(subset: IntArray, additions: FloatArray) -> FloatArray:
            parameters = self.draws.take_draws(linked, subset)
            parameters[self.key] = parameters[self.key] + additions
            with np.errstate(all="ignore"):  # an outer node may overflow
                return (
                    self.draws.compute_log_likelihood(self.y, rows, parameters)
                    * weights
                )

        loadings = self.compute_loadings(rows, draws)
        return GroupIntegrator(compute_likelihood, loadings, indicator)


class ObservationHoldout(Holdout):
    """A unit is one observation. Those of equal rows are scored once."""

    def __init__(self, spec: ModelSpec, posterior: xr.Dataset, integrate: bool) -> None:
        super().__init__(spec, posterior, integrate)
        self.labels = spec.data.index
        self.counts = self.weights
        self.rows, _, self.inverse_index = spec.unique_rows

    def list_units(self) -> tuple[IntArray, int]:
        # Rows with the same outcome share some of the work, so score them together.
        keys = [
            *self.spec.response.list_columns(),
            *self.spec.design.covariates.values(),
        ]
        order = np.lexsort([key[self.rows] for key in keys])
        value_count = self.draws.draw_count * self.spec.family.memory_factor
        return order, value_count

    def compute_logp(self, units: IntArray) -> FloatArray:
        rows = self.rows[units]
        if any(block.matrix[rows].any() for block in self.blocks):
            return self._score_levels(rows, np.ones_like(rows), np.arange(len(rows)))
        return self.draws.compute_log_likelihood(self.y, rows).T

    def remove_unit(self, unit: int) -> IntArray:
        weights = self.weights.copy()
        weights[self.rows[unit]] -= 1
        return weights

    def find_own_rows(self, factor: Factor) -> BoolArray:
        return (np.bincount(factor.index, self.weights) == 1)[factor.index]

    def select_blocks(self, candidates: list[GroupBlock]) -> list[GroupBlock]:
        return candidates

    def compute_loadings(self, rows: IntArray, draws: IntArray) -> FloatArray:
        """In one row, any number of normal effects add up to one."""
        loadings = super().compute_loadings(rows, draws)
        return np.linalg.norm(loadings, axis=-1, keepdims=True)


class GroupHoldout(Holdout):
    """A unit is all the observations that share a value of the column `by`."""

    def __init__(self, spec: ModelSpec, posterior: xr.Dataset, by: str) -> None:
        if by not in spec.data:
            raise ValueError(f"The data have no column {by!r}, only {list(spec.data)}.")
        is_observed = spec.response.weights > 0
        column = spec.data[by][is_observed]
        if column.isna().any() or column.nunique() < 2:
            raise ValueError(
                f"`by` needs two or more groups, and none missing in {by!r}."
            )
        #: Each row's unit, or -1 if it has no observations.
        self.codes = np.full(len(is_observed), -1)
        self.codes[is_observed], labels = pd.factorize(column, sort=True)
        self.labels = pd.Index(np.asarray(labels), name=by)
        self.counts = np.ones(len(labels), dtype=int)
        self.inverse_index = np.arange(len(labels))
        super().__init__(spec, posterior, integrate=True)

    def list_units(self) -> tuple[IntArray, int]:
        return self.inverse_index, BLOCK_SIZE

    def compute_logp(self, units: IntArray) -> FloatArray:
        results = []
        for unit in units:
            rows = np.flatnonzero(self.codes == unit)
            index = np.zeros_like(rows)
            if self.blocks:
                index = pd.factorize(self.blocks[0].terms[0].factor.index[rows])[0]
            results.append(
                self._score_levels(rows, self.weights[rows], index).sum(axis=0)
            )
        return np.array(results)

    def remove_unit(self, unit: int) -> IntArray:
        return self.weights * (self.codes != unit)

    def find_own_rows(self, factor: Factor) -> BoolArray:
        is_observed = self.codes >= 0
        pairs = np.unique([factor.index[is_observed], self.codes[is_observed]], axis=1)
        unit_counts = np.bincount(pairs[0], minlength=len(factor.levels))
        return (unit_counts == 1)[factor.index]

    def select_blocks(self, candidates: list[GroupBlock]) -> list[GroupBlock]:
        """The blocks of one factor: the coarsest of those that cover the most rows."""
        factors = [block.terms[0].factor for block in candidates]
        factors.sort(
            key=lambda f: (-self.weights @ self.find_own_rows(f), len(f.levels))
        )
        blocks = [b for b in candidates if b.terms[0].factor.name == factors[0].name]
        effect_count = sum(block.matrix.shape[1] for block in blocks)
        return blocks if effect_count in NODE_COUNTS else []


def build_holdout(spec: ModelSpec, posterior: xr.Dataset, by: str | None) -> Holdout:
    if by is None:
        return ObservationHoldout(spec, posterior, integrate=True)
    return GroupHoldout(spec, posterior, by)


def _choose_node_count(integrator: GroupIntegrator) -> int:
    normal, _ = integrator.find_modes(None, BATCH_TOLERANCE)
    node_counts = NODE_COUNTS[integrator.loadings.shape[-1]]
    results = (
        integrator.integrate_effects(normal, count).log_likelihood
        for count in node_counts
    )
    for count, (coarse, fine) in zip(node_counts, pairwise(results), strict=False):
        if np.abs(coarse - fine).max() < MAX_INTEGRAL_ERROR:
            return count
    return node_counts[-1]
