"""The left side of the main formula: outcomes, frequency weights and trials."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from bambi.transformations import transformations_namespace
from numpy.typing import NDArray

from monsters.arrays import IntArray
from monsters.families.family import Family
from monsters.families.outcomes import encode_counts, validate_rows
from monsters.model.formula.evaluation import Evaluator
from monsters.model.formula.expressions import (
    Call,
    find_variables,
    format_expression,
)
from monsters.model.formula.parser import parse_formula

#: For each function that may wrap an outcome, the role of each of its arguments.
ARGUMENT_ROLES = {
    "weighted": {"x": "y", "weights": "weights"},
    "p": {"successes": "y", "trials": "trials"},
    "prop": {"successes": "y", "trials": "trials"},
    "proportion": {"successes": "y", "trials": "trials"},
}
BOUNDING_FUNCTIONS = ("censored", "truncated", "constrained")


@dataclass(frozen=True, eq=False)
class Response:
    #: Encoded as the family's log-likelihood takes them. A rating is its index from 0.
    values: NDArray
    #: The number of observations that each row stands for.
    weights: NDArray
    trials: IntArray | None

    def list_columns(self) -> list[NDArray]:
        return list(self.values.reshape(len(self.weights), -1).T)


class ResponseFormula:
    """The unevaluated left side of `formula`, whose functions are in `namespace`.

    >>> response = ResponseFormula("weighted(p(admit, applications), n) ~ 1", {})
    >>> response.labels
    {'y': 'admit', 'weights': 'n', 'trials': 'applications'}
    """

    def __init__(self, formula: str, namespace: Mapping[str, object]) -> None:
        outcome = parse_formula(formula).response
        self.name = format_expression(outcome)
        self.columns = set(find_variables(outcome))
        # A notebook's own `n` or `y` must not replace a column that is missing.
        self.functions: dict[str, object] = {
            name: value
            for name, value in namespace.items()
            if callable(value) or inspect.ismodule(value)
        }
        self.expressions = {"y": outcome}
        while isinstance(outcome, Call) and outcome.function in ARGUMENT_ROLES:
            roles = ARGUMENT_ROLES[outcome.function]
            arguments = dict(zip(roles, outcome.arguments, strict=False))
            arguments |= outcome.keywords
            argument_count = len(outcome.arguments) + len(outcome.keywords)
            if arguments.keys() != roles.keys() or argument_count != len(roles):
                raise ValueError(
                    f"{format_expression(outcome)} needs two arguments: "
                    f"{' and '.join(roles)}."
                )
            self.expressions |= {role: arguments[key] for key, role in roles.items()}
            outcome = self.expressions["y"]
        self.labels = {
            role: format_expression(expression)
            for role, expression in self.expressions.items()
        }

    @property
    def outcome_label(self) -> str:
        return self.labels["y"]

    @property
    def is_censored_or_truncated(self) -> bool:
        return getattr(self.expressions["y"], "function", "") in BOUNDING_FUNCTIONS

    def read_response(self, data: pd.DataFrame, family: Family) -> Response:
        """Evaluate and validate the response for one of the book's families."""
        if family.needs_trials != ("trials" in self.expressions):
            form = "y or weighted(y, n)"
            if family.needs_trials:
                form = "p(successes, trials)"
            raise ValueError(f"The {family.name} family's outcome is written {form}.")
        outcomes = self._evaluate_role("y", data)
        values = family.encode(outcomes)
        weights = self._read_counts("weights", data)
        trials = self.read_trials(data)
        if trials is not None:
            requirement = f"cannot exceed {self.labels['trials']!r}"
            validate_rows(outcomes, values <= trials, requirement)
        if weights is None:
            weights = np.ones(len(data), dtype=int)
        return Response(values, weights, trials)

    def read_trials(self, data: pd.DataFrame) -> IntArray | None:
        return self._read_counts("trials", data)

    def _read_counts(self, role: str, data: pd.DataFrame) -> IntArray | None:
        if role not in self.expressions:
            return None
        return encode_counts(self._evaluate_role(role, data))

    def _evaluate_role(self, role: str, data: pd.DataFrame) -> pd.Series:
        expression = self.expressions[role]
        for name in find_variables(expression):
            if name not in data and name.split(".")[0] not in self.functions:
                raise ValueError(
                    f"The outcome needs a column {name!r}, but the data have "
                    f"{list(data)}."
                )
        evaluator = Evaluator(transformations_namespace | self.functions)
        values = evaluator.evaluate_factor(expression, data)
        label = self.labels[role]
        if np.ndim(values) > 1:
            raise ValueError(f"This family takes a plain outcome, not {label}.")
        return pd.Series(values, index=data.index, name=label)
