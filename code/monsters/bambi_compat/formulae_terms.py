"""Subclasses of formulae's terms that evaluate our own parse of a formula."""

import formulae
import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox, Treatment
from formulae.terms.call_resolver import LazyCall, LazyVariable
from formulae.transforms import Offset
from formulae.utils import row_khatri_rao_sparse
from scipy import sparse

from monsters.model.formula.evaluation import Evaluator
from monsters.model.formula.expressions import Call, Expression, find_variables
from monsters.model.formula.transforms import Value


class Factor(formulae.terms.Call):
    """An evaluated factor, in the form of a component of a formulae term."""

    def __init__(
        self,
        expression: Expression,
        name: str,
        evaluator: Evaluator,
        data: pd.DataFrame,
        weights: np.ndarray | None,
    ) -> None:
        variables = list(map(LazyVariable, find_variables(expression)))
        super().__init__(LazyCall(name, variables, {}))
        self.name = name
        self.expression = expression
        self.evaluator = evaluator
        values = evaluator.evaluate_factor(expression, data, weights)
        if isinstance(expression, Call):
            self.call.stateful_transform = evaluator.transforms.get(expression)
        self.contrast = getattr(values, "contrast", None) or Treatment()
        self.values = self._convert_values(values, len(data))
        if isinstance(self.values, pd.Categorical):
            self.kind = "categoric"
            self.levels = self.values.categories.tolist()
        else:
            self.kind = "offset" if isinstance(values, Offset) else "numeric"

    def _convert_values(
        self, values: Value, row_count: int
    ) -> pd.Categorical | np.ndarray:
        if isinstance(values, Offset):
            values = np.broadcast_to(values.x, row_count)
        elif isinstance(values, CategoricalBox):
            values = pd.Categorical(values.data, values.levels, ordered=True)
        if np.shape(values)[:1] != (row_count,):
            raise ValueError(f"{self.name!r} does not have one value for each row.")
        if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
            labels = self._validate_complete(pd.Categorical(values))
            return labels if labels.ordered else labels.remove_unused_categories()
        array = np.asarray(values)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype.kind in "Mm":
            raise ValueError(f"{self.name!r} holds dates or times. Make it a number.")
        return self._validate_complete(pd.Categorical(array))

    def _validate_complete(self, values: pd.Categorical) -> pd.Categorical:
        if missing_count := values.isna().sum():
            raise ValueError(f"{self.name!r} is missing in {missing_count} rows.")
        return values

    def get_labels(self) -> pd.Categorical:
        """Return the values as the labels of groups, even if they are numbers."""
        if self.values.ndim > 1:
            raise ValueError(
                f"{self.name!r} has several columns, so cannot group rows."
            )
        return self._validate_complete(pd.Categorical(self.values))

    def evaluate_values(self, data: pd.DataFrame) -> pd.Categorical | np.ndarray:
        values = self.evaluator.evaluate_factor(self.expression, data)
        return self._convert_values(values, len(data))

    def set_data(self, spans_intercept: bool = False) -> None:
        self.spans_intercept = spans_intercept
        if not isinstance(self.values, pd.Categorical):
            self.value = self.values.astype(float, copy=False)
            return
        if spans_intercept:
            self.contrast_matrix = self.contrast.code_with_intercept(self.levels)
        else:
            self.contrast_matrix = self.contrast.code_without_intercept(self.levels)
        self.value = self.contrast_matrix.matrix[self.values.codes]

    def eval_new_data(self, data_mask: pd.DataFrame) -> np.ndarray:
        values = self.evaluate_values(data_mask)
        if self.kind == "categoric":
            return self.eval_new_data_categoric(np.asarray(values))
        return np.asarray(values, dtype=float)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factor) and self.expression == other.expression

    def __hash__(self) -> int:
        return hash(self.expression)


class _GroupIndicators(sparse.csr_array):
    """One 1 in each row. Bambi takes `argmax`, which is slow in SciPy."""

    def argmax(self, axis: int) -> np.ndarray:
        return self.indices.astype(int)


class GroupTerm(formulae.terms.GroupSpecificTerm):
    """A varying term with one group for each combination of levels in the data."""

    def __init__(
        self,
        effect: formulae.terms.Term | formulae.terms.Intercept,
        grouping: list[Factor],
        block: int | None,
    ) -> None:
        super().__init__(effect, formulae.terms.Term(*grouping))
        #: Terms with the same `block` are correlated. None is for an independent term.
        self.block = block
        self.kind = effect.kind
        columns = [factor.get_labels() for factor in grouping]
        index = np.zeros(len(effect.data), dtype=int)
        for column in columns:
            combined = index * len(column.categories) + column.codes
            index = pd.factorize(combined, sort=True)[0]
        first_rows = np.unique(index, return_index=True)[1]
        self._keys = pd.MultiIndex.from_arrays([c[first_rows] for c in columns])
        self.groups = [":".join(map(str, key)) for key in self._keys]
        self.data = _multiply_by_groups(effect.data, index, len(self.groups))
        indicators = _multiply_by_groups(np.ones(len(index)), index, len(self.groups))
        self.factor.data = _GroupIndicators(indicators)

    @property
    def name(self) -> str:
        """Bambi splits this name at '|', so a column's own is replaced."""
        effect = "1" if self.kind == "intercept" else self.expr.name
        sides = (effect, self.factor.name)
        return "|".join(side.replace("|", "\N{BROKEN BAR}") for side in sides)

    @property
    def labels(self) -> list[str]:
        effects = ["1"] if self.kind == "intercept" else self.expr.labels
        return [
            f"{effect}|{self.factor.name}[{group}]"
            for group in self.groups
            for effect in effects
        ]

    def eval_new_data(self, data: pd.DataFrame) -> sparse.csr_matrix:
        """As in formulae, rows of unknown groups share one extra group."""
        columns = [factor.evaluate_values(data) for factor in self.factor.components]
        index = self._keys.get_indexer(pd.MultiIndex.from_arrays(columns))
        group_count = len(self.groups) + (index < 0).any()
        index[index < 0] = len(self.groups)
        return _multiply_by_groups(self.expr.eval_new_data(data), index, group_count)


def _multiply_by_groups(
    values: np.ndarray, index: np.ndarray, group_count: int
) -> sparse.csr_matrix:
    return row_khatri_rao_sparse(values.reshape(len(index), -1), index, group_count)
