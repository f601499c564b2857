"""Check that plain Bambi has read a model's formulas and columns as they were meant.

Its design is compared with the one that our own parser gives, so any difference is
found, whatever its cause. The cause only chooses the message.
"""

from collections.abc import Sequence
from dataclasses import replace

import bambi as bmb
import formulae
import numpy as np
import pandas as pd
from bambi.models import ORDINAL_FAMILIES
from bambi.utils import clean_formula_lhs
from formulae.environment import Environment
from formulae.transforms import Proportion
from numpy.typing import NDArray

from monsters.bambi_compat.design import CommonTerm, Design, build_design
from monsters.data.numeric_text import validate_numeric_text
from monsters.model import columns
from monsters.model.formula.evaluation import Evaluator
from monsters.model.formula.expressions import (
    Call,
    find_variables,
    format_expression,
    quote_name,
)
from monsters.model.formula.parser import ParsedFormula, format_term, parse_formula
from monsters.model.formula.transforms import are_equal
from monsters.model.spec import ModelSpec

#: Bambi computes in a column's own precision, which may be float32.
TOLERANCE = 1e-4
#: The most groups with no rows that a term may have in a model that we fit.
MAX_EMPTY_GROUP_COUNT = 500
FAMILY_HINT = "The book's families, such as poisson(), need no such change."


def validate_stock_reading(
    model: bmb.Model, data: pd.DataFrame, weights: NDArray
) -> None:
    """Raise unless Bambi's design is the one that the formulas describe."""
    texts = model.formula.get_all_formulas()
    formulas = list(map(parse_formula, texts))
    _validate_labels(formulas, data)
    columns.validate_missing_codes(formulas, data, weights)
    validate_stock_response(model, data)
    keys = [model.family.likelihood.parent, *model.formula.additionals_lhs]
    for key, text in zip(keys, texts, strict=True):
        right_side = text if key == keys[0] else clean_formula_lhs(text)
        formula = _pool_brackets(parse_formula(text))
        if isinstance(model.family, ORDINAL_FAMILIES):
            formula = formula.add_intercept()
            right_side += " + 1"
        design = model.parameters[key].design
        _validate_design(formula, right_side, design, data, weights)


def validate_stock_response(model: bmb.Model, data: pd.DataFrame) -> None:
    """Raise if Bambi has miscalculated an outcome such as `p(y, a + b)`."""
    expression = parse_formula(model.formula.main).response
    term = model.response_term.term
    if not isinstance(expression, Call) or term.kind == "categoric":
        return
    values = Evaluator(term.components[0].env.namespace).evaluate_factor(
        expression, data
    )
    if isinstance(values, Proportion):
        values = values.eval()
    is_self_contained = all(name in data for name in find_variables(expression))
    if is_self_contained and not are_equal(values, term.data, TOLERANCE):
        source = format_expression(expression, as_source=True)
        raise ValueError(
            f"Bambi miscalculates the outcome {term.name}. Convert its columns with "
            f".astype(float), and write {source}."
        )


def validate_group_counts(spec: ModelSpec) -> None:
    """Raise if Bambi has made a group of every pair of levels, and many are empty."""
    for term in spec.design.group_terms:
        level_count = len(term.factor.levels)
        observed_count = len(np.unique(term.factor.index))
        if level_count - observed_count > MAX_EMPTY_GROUP_COUNT:
            raise ValueError(
                f"Bambi gives {term.key} {level_count} groups, of which "
                f"{observed_count} have rows, and the limit is {MAX_EMPTY_GROUP_COUNT} "
                f"empty groups. Write `data['unit'] = data.groupby("
                f"{list(term.factor.columns)}).ngroup()`, and group by unit. "
                + FAMILY_HINT
            )


def _validate_labels(formulas: Sequence[ParsedFormula], data: pd.DataFrame) -> None:
    inferred = columns.list_inferred_predictors(formulas, data)
    common_variables = columns.list_common_variables(formulas)
    for name in columns.list_predictors(formulas, data):
        column = data[name]
        if not isinstance(column.dtype, pd.CategoricalDtype):
            continue
        reference = f"data[{name!r}]"
        observed = column.cat.remove_unused_categories()
        if columns.merge_unicode_forms(observed) is not observed:
            raise ValueError(
                f"{name!r} has a label in two Unicode forms, which Bambi takes for two "
                f"levels. Write `{reference} = {reference}.str.normalize('NFC')`."
            )
        columns.validate_spellings(column)
        if column.cat.ordered:
            if column.cat.codes.min() > 0 and name in common_variables:
                raise ValueError(
                    f"The baseline of {name!r} has no rows. Write `{reference} = "
                    f"{reference}.cat.remove_unused_categories()`."
                )
        elif name in inferred and column.cat.categories.inferred_type == "string":
            try:  # Bambi has already made a Categorical of any text
                validate_numeric_text(column.astype(str))
            except ValueError as error:
                raise ValueError(
                    f"{error} With Bambi's own families, also write "
                    f"C({quote_name(name)}) in the formula."
                ) from None


def _pool_brackets(formula: ParsedFormula) -> ParsedFormula:
    """Bambi correlates no effects, so it codes all those of one grouping together."""
    groupings = [varying.grouping for varying in formula.varying_terms]
    pooled = [
        replace(varying, bracket=groupings.index(varying.grouping))
        for varying in formula.varying_terms
    ]
    return replace(formula, varying_terms=tuple(pooled))


def _sort_levels(data: pd.DataFrame) -> pd.DataFrame:
    """Bambi's baseline for an unordered Categorical is its first in sorted order."""
    data = data.copy(deep=False)
    for name, column in data.items():
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
            observed = column.cat.remove_unused_categories()
            data[name] = observed.cat.reorder_categories(
                sorted(observed.cat.categories)
            )
    return data


def _validate_design(
    formula: ParsedFormula,
    text: str,
    actual: formulae.matrices.DesignMatrices,
    data: pd.DataFrame,
    weights: NDArray,
) -> None:
    predictors = _sort_levels(data[columns.list_predictors([formula], data)])
    namespace = actual.env.namespace
    expected = build_design(formula, predictors, namespace, weights)
    if not _find_differences(actual, expected):
        return
    # A variable such as k in bs(x, df=k) may have changed since Bambi read it.
    current = formulae.design_matrices(text, data, env=actual.env)
    if not (differences := _find_differences(current, expected)):
        return

    name = differences[0]
    unweighted = build_design(formula, predictors, namespace)
    if name not in _find_differences(current, unweighted):
        raise ValueError(
            f"Bambi computes {name} from the table's rows, not from its observations. "
            "Give it a row for each observation, as in "
            f"data.loc[data.index.repeat(data['n'])]. {FAMILY_HINT}"
        )
    terms = _list_terms(expected) | _list_terms(current)
    narrow_columns = [
        column
        for column in sorted(terms[name].var_names & set(data))
        if data[column].dtype.kind in "biuf" and data[column].dtype != float
    ]
    dtypes = dict.fromkeys(narrow_columns, "float")
    widened = formulae.design_matrices(text, data.astype(dtypes), env=actual.env)
    if narrow_columns and name not in _find_differences(widened, expected):
        dtype = data[narrow_columns[0]].dtype
        raise ValueError(
            f"Bambi computes {name} in {dtype}, where it overflows or "
            f"is rounded. Write `data = data.astype({dtypes})`. {FAMILY_HINT}"
        )
    rewritten = _format_design(expected)
    advice = f"Write the right side as {rewritten!r}."
    if not _is_read_correctly(rewritten, data, actual.env, expected):
        advice = "Compute that term as a column of the data, with a plain name."
    raise ValueError(
        f"Bambi misreads {text.strip()!r}, at the term {name}. {advice} {FAMILY_HINT}"
    )


def _is_read_correctly(
    text: str, data: pd.DataFrame, environment: Environment, expected: Design
) -> bool:
    try:
        actual = formulae.design_matrices(text, data, env=environment)
    except Exception:  # formulae raises many types, which share no other base
        return False
    return not _find_differences(actual, expected)


def _list_terms(
    design: Design | formulae.matrices.DesignMatrices,
) -> dict[str, CommonTerm]:
    """Each term by name. Of a group term, only the effect that varies."""
    terms = dict(design.common.terms) if design.common else {}
    if design.group:
        terms |= {name: term.expr for name, term in design.group.terms.items()}
    return terms


def _find_differences(
    actual: formulae.matrices.DesignMatrices, expected: Design
) -> list[str]:
    """The names of the terms in which two designs differ."""
    actual_terms = _list_terms(actual)
    expected_terms = _list_terms(expected)
    if "Intercept" not in actual_terms and actual.model.common_terms:
        # Bambi's ordinal families remove it from the matrix, but not from the model.
        actual_terms |= {t.name: t for t in actual.model.common_terms}

    def is_same(name: str) -> bool:
        if name not in actual_terms or name not in expected_terms:
            return False
        first = actual_terms[name]
        second = expected_terms[name]
        return first.labels == second.labels and are_equal(
            np.squeeze(first.data), np.squeeze(second.data), TOLERANCE
        )

    return [name for name in expected_terms | actual_terms if not is_same(name)]


def _format_design(design: Design) -> str:
    """Write every term out, in a form that Bambi reads correctly."""

    def format_effect(term: formulae.terms.Term) -> str:
        return format_term(tuple(c.expression for c in getattr(term, "components", [])))

    common = design.common.terms.values() if design.common else []
    texts = list(map(format_effect, common))
    if "1" not in texts:
        texts.insert(0, "0")
    elif len(texts) > 1:
        texts.remove("1")
    for term in design.group.terms.values() if design.group else []:
        effect = format_effect(term.expr)
        prefix = "" if effect == "1" else "0 + "
        texts.append(f"({prefix}{effect}|{format_effect(term.factor)})")
    return " + ".join(texts)
