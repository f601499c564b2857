"""The right sides of a model's formulas, as arrays with a row for each row of data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import bambi as bmb
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from monsters.arrays import FloatArray, Indexer, IntArray


@dataclass(frozen=True, eq=False)
class Term:
    """One term of a formula."""

    #: Its name in the formula and in `priors`.
    key: str
    #: Its name in a fit, which has any alias or prefix.
    name: str
    #: A column for each coefficient.
    matrix: FloatArray
    prior: bmb.Prior
    #: The dimensions of its coefficients in a fit, and their labels.
    coords: dict[str, Sequence[str]]
    #: The columns of the data that `matrix` is computed from.
    columns: frozenset[str]
    #: Those of `columns` that it treats as a set of levels.
    categorical_columns: frozenset[str]
    #: Computes `matrix` for any table, with the fitted levels, knots and centres.
    transform: Callable[[pd.DataFrame], ArrayLike]

    def take(self, rows: Indexer) -> Self:
        return replace(self, matrix=self.matrix[rows])


@dataclass(frozen=True, eq=False)
class Factor:
    """A partition of the rows: a grouping factor, or the strata of the cutpoints."""

    #: As a formula writes it: "school", or "school:room".
    name: str
    columns: tuple[str, ...]
    levels: Sequence[str]
    #: Each row's index in `levels`. An index past the end is a new level.
    index: IntArray

    def take(self, rows: Indexer) -> Self:
        return replace(self, index=self.index[rows])


@dataclass(frozen=True, eq=False)
class GroupTerm(Term):
    """A term whose coefficients vary between the levels of a factor."""

    factor: Factor
    #: The dimension of the factor's levels in a fit.
    factor_dim: str
    #: The terms of one linear predictor that share a block have correlated effects.
    block: str

    def take(self, rows: Indexer) -> Self:
        return replace(self, matrix=self.matrix[rows], factor=self.factor.take(rows))


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The right side of one formula."""

    #: The name of the predicted parameter in a fit.
    name: str
    intercept: Term | None
    slope_terms: list[Term]
    group_terms: list[GroupTerm]
    offset_terms: list[Term]
    row_count: int

    @property
    def common_terms(self) -> list[Term]:
        if self.intercept is None:
            return self.slope_terms
        return [self.intercept, *self.slope_terms]

    @property
    def terms(self) -> list[Term]:
        return [*self.common_terms, *self.group_terms, *self.offset_terms]

    @property
    def offset(self) -> FloatArray:
        return stack_terms(self.offset_terms, self.row_count).sum(axis=1)

    def map_terms(self, function: Callable[[Term], Term], row_count: int) -> Self:
        """A copy with `function` applied to every term. It must keep their types."""
        return replace(
            self,
            intercept=self.intercept and function(self.intercept),
            slope_terms=[function(term) for term in self.slope_terms],
            group_terms=[cast(GroupTerm, function(term)) for term in self.group_terms],
            offset_terms=[function(term) for term in self.offset_terms],
            row_count=row_count,
        )


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that determines each row's distribution, given the parameters."""

    #: By Bambi's name for the parameter, the main one first.
    predictors: dict[str, LinearPredictor]
    #: The data that the family takes besides the outcome: `trials` or `stratum`.
    covariates: dict[str, IntArray]
    row_count: int

    @property
    def group_terms(self) -> list[GroupTerm]:
        predictors = self.predictors.values()
        return [term for predictor in predictors for term in predictor.group_terms]

    def take(self, rows: IntArray) -> Design:
        predictors = {
            key: predictor.map_terms(lambda term: term.take(rows), len(rows))
            for key, predictor in self.predictors.items()
        }
        return Design(predictors, self.take_covariates(rows), len(rows))

    def take_covariates(self, rows: Indexer) -> dict[str, IntArray]:
        return {name: values[rows] for name, values in self.covariates.items()}

    def list_columns(self) -> list[NDArray]:
        """Every array that can distinguish two rows."""
        columns: list[NDArray] = list(self.covariates.values())
        for predictor in self.predictors.values():
            columns += [term.factor.index for term in predictor.group_terms]
            for term in predictor.terms:
                if term is not predictor.intercept:
                    columns += list(term.matrix.T)
        return columns


class UniqueRows(NamedTuple):
    #: The first occurrence of each unique row.
    first_index: IntArray
    #: The total weight of each unique row.
    weights: FloatArray
    #: The unique row that each original row equals, or -1 if its weight is zero.
    inverse_index: IntArray


def deduplicate_rows(columns: Sequence[NDArray], weights: NDArray) -> UniqueRows:
    """Merge the rows that are equal in all of `columns`, and add up their weights."""
    rows = np.flatnonzero(weights)
    codes = np.zeros(len(rows), dtype=int)
    for column in columns:
        column_codes, unique_values = pd.factorize(column[rows])
        if len(unique_values) == len(rows):
            codes = column_codes
            break
        if len(unique_values) > 1:
            codes = pd.factorize(codes * len(unique_values) + column_codes)[0]
    inverse_index = np.full(len(weights), -1)
    inverse_index[rows] = codes
    # Codes are in order of first appearance, so each new maximum is a first occurrence.
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return UniqueRows(rows[is_first], np.bincount(codes, weights[rows]), inverse_index)


def stack_terms(terms: Sequence[Term], row_count: int) -> FloatArray:
    """The design matrix of `terms`, in column-major order."""
    return np.vstack([np.empty((0, row_count)), *(term.matrix.T for term in terms)]).T
