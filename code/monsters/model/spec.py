"""`ModelSpec`: the one description of a model that the rest of the package reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import bambi as bmb
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from monsters.families.family import BaseFamily
from monsters.model.design import (
    Design,
    Factor,
    LinearPredictor,
    UniqueRows,
    deduplicate_rows,
)
from monsters.model.response import Response, ResponseFormula

#: Bambi's form: the names of some variables, and a function from them to a log-density.
type Potential = tuple[str | Sequence[str], Callable[..., TensorVariable]]


class AuxiliaryParameter(NamedTuple):
    """A parameter that has no linear predictor."""

    #: Its name in a fit.
    name: str
    #: Its prior, or its fixed value.
    prior: bmb.Prior | ArrayLike


@dataclass(frozen=True, eq=False)
class ModelSpec:
    family: BaseFamily
    #: The rows that are fitted.
    data: pd.DataFrame
    #: The outcome's name in a fit.
    response_name: str
    response_formula: ResponseFormula
    response: Response
    design: Design
    #: By Bambi's name for the parameter.
    auxiliary: dict[str, AuxiliaryParameter]
    #: With "threshold ~ g", the factor whose levels each have their own cutpoints.
    strata: Factor | None
    #: The dimensions that every coefficient has, as in Bambi's categorical family.
    response_dims: list[str]
    #: Whether an intercept's prior applies with the predictors at their means.
    center_predictors: bool
    potentials: Sequence[Potential]
    #: The metadata that a fit of this model holds: see `model.fingerprint`.
    fingerprint: dict[str, str]
    #: For Bambi's own families, the graph that Bambi built. See `model.graph`.
    bambi_graph: pm.Model | None

    @property
    def has_book_family(self) -> bool:
        """Whether the family is one of the book's, and not one of Bambi's."""
        return self.bambi_graph is None

    @property
    def main_predictor(self) -> LinearPredictor:
        return self.design.predictors[self.family.parent]

    @cached_property
    def unique_rows(self) -> UniqueRows:
        """The rows that differ in design or outcome. Each is scored only once."""
        columns = self.response.list_columns() + self.design.list_columns()
        return deduplicate_rows(columns, self.response.weights)

    @cached_property
    def predictor_columns(self) -> dict[str, bool]:
        """Each column on the right of a formula, and whether it is a set of levels."""
        factors = [term.factor for term in self.design.group_terms]
        factors += [self.strata] if self.strata else []
        categorical = {column for factor in factors for column in factor.columns}
        columns = set(categorical)
        for predictor in self.design.predictors.values():
            for term in predictor.terms:
                columns |= term.columns
                categorical |= term.categorical_columns
        return {column: column in categorical for column in sorted(columns)}
