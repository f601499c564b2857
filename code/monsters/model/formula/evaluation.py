"""Evaluate a formula's factors on a table, with no integer overflow."""

import difflib
import functools
from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np
import pandas as pd
from formulae.categorical import ENCODINGS
from formulae.transforms import TRANSFORMS, Polynomial

from monsters.families.outcomes import normalize_unicode
from monsters.model.formula.expressions import (
    BACKTICK_HINT,
    Call,
    Expression,
    List,
    Literal,
    Name,
    Operation,
    format_expression,
)
from monsters.model.formula.transforms import (
    Function,
    Value,
    call_on_observations,
    fit_transform,
)

#: Every integer up to this one is exact as a float.
MAX_EXACT_INTEGER = 2**53

_UNARY_OPERATORS = {"+": np.positive, "-": np.negative}
_ARITHMETIC_OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.remainder,
    "**": np.power,
}
_LOGICAL_OPERATORS = {
    "&": np.logical_and,
    "|": np.logical_or,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_ARITHMETIC_UFUNCS = (
    *_UNARY_OPERATORS.values(),
    *_ARITHMETIC_OPERATORS.values(),
    np.square,
    np.reciprocal,
)
_BUILTINS = TRANSFORMS | ENCODINGS
CONTRAST_FUNCTIONS = ("C", "S", "T")
_R_EQUIVALENTS = {
    "factor": "C(x)",
    "as.factor": "C(x)",
    "relevel": "T(x, 'baseline')",
    "cbind": "p(successes, trials)",
    "ifelse": "np.where(condition, a, b)",
    "ns": "bs(x, df=4)",
    "s": "bs(x, df=4)",
    "TRUE": "True",
    "FALSE": "False",
}


class Evaluator:
    """Evaluates expressions, and remembers the parameters of `scale(x)` and the like.

    `namespace` has the functions and variables that a call may use besides columns.
    """

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self.namespace = namespace
        #: The fitted instance for each call to a stateful transform.
        self.transforms: dict[Call, Function] = {}

    def evaluate_factor(
        self,
        expression: Expression,
        data: pd.DataFrame,
        weights: np.ndarray | None = None,
    ) -> Value:
        """Evaluate a factor. Row i of `data` stands for `weights[i]` observations."""
        if isinstance(expression, Name) and expression.identifier not in data:
            raise create_name_error(expression.identifier, data.columns)
        try:
            # Callers report a value that is not finite, with the name of its term.
            with np.errstate(all="ignore"):
                return self._evaluate_node(expression, data, weights)
        except TypeError as error:
            source = format_expression(expression, as_source=True)
            raise ValueError(f"Cannot evaluate {source}: {error}") from error

    def _evaluate_node(
        self, expression: Expression, data: pd.DataFrame, weights: np.ndarray | None
    ) -> Value:
        evaluate_argument = functools.partial(
            self._evaluate_node, data=data, weights=weights
        )
        match expression:
            case Literal(value):
                return value
            case Name(identifier):
                return _widen_dtype(self._get_variable(identifier, data))
            case List(items):
                return list(map(evaluate_argument, items))
            case Operation(symbol, (operand,)):
                return _apply_arithmetic(
                    _UNARY_OPERATORS[symbol], evaluate_argument(operand)
                )
            case Operation(symbol, operands):
                return _apply_operator(symbol, *map(evaluate_argument, operands))
            case Call():
                arguments = list(map(evaluate_argument, expression.arguments))
                keywords = {
                    key: evaluate_argument(value) for key, value in expression.keywords
                }
                return self._call_function(expression, arguments, keywords, weights)

    def _get_variable(self, name: str, data: pd.DataFrame) -> Value:
        if name in data:
            return data[name]
        try:
            return self._resolve_name(name)
        except KeyError, AttributeError:
            raise create_name_error(name, data.columns) from None

    def _resolve_name(self, name: str) -> Value:
        root, *attributes = name.split(".")
        value = _BUILTINS[root] if root in _BUILTINS else self.namespace[root]
        return functools.reduce(getattr, attributes, value)

    def _get_function(self, name: str) -> Function:
        try:
            function = self._resolve_name(name)
        except KeyError, AttributeError:
            function = None
        if callable(function):
            return function
        hint = "Define it first, or put an operator before the parenthesis."
        if name in _R_EQUIVALENTS:
            hint = f"Write {_R_EQUIVALENTS[name]}."
        elif hasattr(np, name):
            hint = f"Write np.{name}."
        raise ValueError(f"The formula uses {name!r}, which is not a function. {hint}")

    def _call_function(
        self,
        call: Call,
        arguments: list[Value],
        keywords: dict[str, Value],
        weights: np.ndarray | None,
    ) -> Value:
        function = self._get_function(call.function)
        if getattr(function, "__stateful_transform__", False):
            if function is Polynomial and arguments:
                arguments[0] = _convert_to_float(arguments[0])
            if call not in self.transforms:
                self.transforms[call] = cast(Function, function())
                if weights is not None:
                    fit_transform(self.transforms[call], arguments, keywords, weights)
            return self.transforms[call](*arguments, **keywords)
        if function in _ARITHMETIC_UFUNCS and not keywords:
            return _apply_arithmetic(function, *arguments)
        if call.function in CONTRAST_FUNCTIONS and arguments:
            arguments[0] = _mark_ordered(arguments[0])
        is_elementwise = call.function in _BUILTINS or isinstance(function, np.ufunc)
        if weights is None or is_elementwise:
            return _widen_dtype(function(*arguments, **keywords))
        return _widen_dtype(
            call_on_observations(function, arguments, keywords, weights)
        )


def create_name_error(name: str, columns: Iterable[object]) -> ValueError:
    """Return the error for a name in a formula that is not a column."""
    names = [str(column) for column in columns]
    hint = f"The columns are {names}."
    if name in _R_EQUIVALENTS and name.isupper():
        hint = f"Write {_R_EQUIVALENTS[name]}."
    elif matches := difflib.get_close_matches(name, names, n=1):
        hint = f"Did you mean {matches[0]!r}?"
    if any(name in column and not column.isidentifier() for column in names):
        hint += f" {BACKTICK_HINT}"
    return ValueError(f"The formula uses {name!r}, which the data lack. {hint}")


def _get_dtype_kind(value: Value) -> str:
    if isinstance(value, bool | int | float):
        return np.dtype(type(value)).kind
    return getattr(getattr(value, "dtype", None), "kind", "O")


def _widen_dtype(value: Value) -> Value:
    """Convert to 64 bits. NumPy would take the logarithm of an int8 in float16."""
    if not isinstance(value, pd.Series | np.ndarray):
        return value
    kind = _get_dtype_kind(value)
    if kind in "iu" and value.dtype.itemsize < 8 and not np.any(pd.isna(value)):
        return value.astype(np.int64)
    return value.astype(float) if kind == "f" else value


def _convert_to_float(value: Value) -> Value:
    if _get_dtype_kind(value) not in "biu":
        return value
    if isinstance(value, pd.Series):
        return value.astype(float)
    return np.asarray(value, dtype=float)


def _apply_operator(symbol: str, left: Value, right: Value) -> Value:
    indices = [x.index for x in (left, right) if isinstance(x, pd.Series)]
    if len(indices) == 2 and not indices[0].equals(indices[1]):
        raise TypeError("its operands differ in index. Make each a column of the data.")
    if symbol in _ARITHMETIC_OPERATORS:
        return _apply_arithmetic(_ARITHMETIC_OPERATORS[symbol], left, right)
    return _LOGICAL_OPERATORS[symbol](
        _match_label(left, right), _match_label(right, left)
    )


def _match_label(value: Value, column: Value) -> Value:
    """Return a string in the Unicode form that a categorical `column` has it in."""
    if isinstance(value, str) and hasattr(column, "cat"):
        for label in column.cat.categories:
            if normalize_unicode(label) == normalize_unicode(value):
                return label
    return value


def _apply_arithmetic(ufunc: np.ufunc, *operands: Value) -> Value:
    """Compute in floating point, so that nothing overflows and True + True is 2.

    An exact result of integers is converted back, to label the levels of `C(x + 1)`.
    """
    result = ufunc(*map(_convert_to_float, operands))
    if ufunc is np.divide or any(_get_dtype_kind(x) not in "biu" for x in operands):
        return result
    if not np.all((np.abs(result) <= MAX_EXACT_INTEGER) & (result == np.round(result))):
        return result
    return result.astype(np.int64) if np.ndim(result) else int(result)


def _mark_ordered(value: Value) -> Value:
    """formulae keeps the order of a Categorical's levels only if it is `ordered`."""
    if isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype):
        return value.cat.remove_unused_categories().cat.as_ordered()
    return value
