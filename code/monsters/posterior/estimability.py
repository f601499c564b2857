"""Find the rows whose predictions the fitted data do not determine.

A row is estimable if its design is a linear combination of the fitted rows' designs.
Otherwise it involves an empty cell or an aliased column, and rests on the prior.
"""

import numpy as np
import pandas as pd

from monsters.arrays import BoolArray, FloatArray
from monsters.model.basis import build_basis
from monsters.model.design import Design, stack_terms
from monsters.model.spec import ModelSpec
from monsters.posterior.quantities import Quantity

#: A smaller departure from the fitted rows' span, in columns' sds, is rounding error.
TOLERANCE = 1e-6


class EstimabilityCheck:
    def __init__(self, spec: ModelSpec, quantity: Quantity) -> None:
        self.spec = spec
        #: For each formula: a point in the fitted rows' span, and its null directions.
        self.null_spaces: dict[str, tuple[FloatArray, FloatArray]] = {}
        has_data = spec.response.weights * spec.design.covariates.get("trials", 1) > 0
        for key in spec.design.predictors:
            is_informative = has_data
            if spec.family.name.startswith("hurdle_") and key != spec.family.zero_key:
                if quantity.is_zero_probability:
                    continue
                is_informative = has_data & (spec.response.values > 0)
            matrix = self._stack_columns(spec.design, key)[is_informative]
            # The basis centres the columns. A row of zeros puts the origin in the span.
            matrix = np.vstack([matrix, np.zeros(matrix.shape[1])])
            weights = np.full(len(matrix), 1 / len(matrix))
            basis = build_basis(matrix, weights, has_intercept=True)
            self.null_spaces[key] = (basis.mean, basis.rotation[:, basis.is_aliased])

    def find_inestimable(self, design: Design) -> BoolArray:
        is_inestimable = np.zeros(design.row_count, dtype=bool)
        for key in self.null_spaces:
            is_inestimable |= self._find_departures(design, key).any(axis=1)
        return is_inestimable

    def describe_row(self, design: Design, data: pd.DataFrame, row: int) -> str:
        """Name the cell: an inestimable row's values in the columns that cause that."""
        columns: set[str] = set()
        for key, (_, directions) in self.null_spaces.items():
            is_violated = self._find_departures(design, key)[row]
            sizes = np.abs(self._stack_columns(self.spec.design, key)).max(axis=0)
            sizes[sizes == 0] = 1
            loadings = np.abs(directions[:, is_violated]) * sizes[:, None]
            is_involved = (loadings > TOLERANCE).any(axis=1)
            sources = self._list_sources(key)
            columns.update(*(sources[index] for index in np.flatnonzero(is_involved)))
        cell = ", ".join(f"{name} = {data[name].iloc[row]}" for name in sorted(columns))
        unit_name = "observation"
        if self.spec.family.name.startswith("hurdle_"):
            unit_name = "positive count"
        return (
            f"The data do not determine the outcome at {cell}: no {unit_name} has such "
            "values, and the formula lets them differ freely, so only the prior would "
            "support the result."
        )

    def _find_departures(self, design: Design, key: str) -> BoolArray:
        """By row and null direction, whether the row leaves the fitted rows' span."""
        origin, directions = self.null_spaces[key]
        if not directions.size:
            return np.zeros((design.row_count, 0), dtype=bool)
        centered = self._stack_columns(design, key) - origin
        scale = 1 + np.abs(centered) @ np.abs(directions)
        return np.abs(centered @ directions) > TOLERANCE * scale

    def _stack_columns(self, design: Design, key: str) -> FloatArray:
        """The cutpoints, which act as intercepts, and then the common terms."""
        matrix = stack_terms(design.predictors[key].common_terms, design.row_count)
        stratum = np.zeros(design.row_count, dtype=int)
        if key == self.spec.family.parent:
            stratum = design.covariates.get("stratum", stratum)
        indicators = stratum[:, None] == np.arange(self._count_cutpoint_sets(key))
        return np.hstack([indicators, matrix])

    def _count_cutpoint_sets(self, key: str) -> int:
        if "threshold" not in self.spec.auxiliary:
            return 0
        if self.spec.strata and key == self.spec.family.parent:
            return len(self.spec.strata.levels)
        return 1

    def _list_sources(self, key: str) -> list[frozenset[str]]:
        """For each of `_stack_columns`, the columns of the data that it comes from."""
        strata_columns = frozenset(self.spec.strata.columns if self.spec.strata else [])
        sources = [strata_columns] * self._count_cutpoint_sets(key)
        for term in self.spec.design.predictors[key].common_terms:
            sources += [term.columns] * term.matrix.shape[1]
        return sources
