"""Validate the columns that a model uses, and convert them to the types Bambi needs."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_string_dtype

from monsters.data.numeric_text import validate_numeric_text
from monsters.families.outcomes import normalize_label, normalize_unicode
from monsters.model.design import Design, Factor, LinearPredictor, stack_terms
from monsters.model.formula.evaluation import CONTRAST_FUNCTIONS
from monsters.model.formula.expressions import Call, find_variables
from monsters.model.formula.parser import ParsedFormula

#: A column is aliased if under this fraction of its size lies outside another span.
ALIASING_TOLERANCE = 1e-8

_NINES = [10**digits - 1 for digits in range(2, 10)]
_POSITIVE_CODES = [
    *(nines - step for nines in _NINES for step in (0, 1, 2)),  # 99, 98, 97, 999, ...
    *(nines // 9 * digit for nines in _NINES[1:] for digit in (7, 8)),  # 777, 888, ...
    *(nines + fraction for nines in _NINES[:3] for fraction in (0.9, 0.99)),
]
#: The numbers that surveys and instruments write in place of a missing value.
MISSING_VALUE_CODES = np.array([*_POSITIVE_CODES, *np.negative(_POSITIVE_CODES)])
MISSING_VALUE_CODES = np.append(MISSING_VALUE_CODES, [-9, -77, -88])
#: A code up to this is an outlier at any distance, if no other value is negative.
MAX_NEGATIVE_CODE = -77
#: The key in `DataFrame.attrs` that lists the codes which are real values.
VALID_CODES_KEY = "valid_codes"


def list_predictors(formulas: Sequence[ParsedFormula], data: pd.DataFrame) -> list[str]:
    """The columns on the right side of any formula."""
    factors = [factor for formula in formulas for factor in formula.factors]
    return [name for name in find_variables(*factors) if name in data]


def list_common_variables(formulas: Sequence[ParsedFormula]) -> list[str]:
    """The variables in the terms that do not vary by group."""
    terms = [term for formula in formulas for term in formula.terms]
    return find_variables(*(factor for term in terms for factor in term))


def list_inferred_predictors(
    formulas: Sequence[ParsedFormula], data: pd.DataFrame
) -> list[str]:
    """The predictors whose dtype decides whether they are numbers or categories."""
    factors = [
        factor
        for formula in formulas
        for term in (*formula.terms, *(each.term for each in formula.varying_terms))
        for factor in term
        if not (isinstance(factor, Call) and factor.function in CONTRAST_FUNCTIONS)
    ]
    return [name for name in find_variables(*factors) if name in data]


def select_rows(
    formulas: Sequence[ParsedFormula], data: pd.DataFrame, dropna: bool
) -> pd.DataFrame:
    """The rows that are complete for every formula, with numbers in NumPy's types."""
    outcomes = [name for name in find_variables(formulas[0].response) if name in data]
    used = list(dict.fromkeys(outcomes + list_predictors(formulas, data)))
    if repeated := set(used) & set(data.columns[data.columns.duplicated()]):
        raise ValueError(f"The data have several columns named {sorted(repeated)}.")
    is_missing = data[used].isna()
    counts = is_missing.sum().loc[lambda count: count > 0]
    if not counts.empty:
        if not dropna:
            summary = ", ".join(f"{n} in {name!r}" for name, n in counts.items())
            raise ValueError(
                f"Values are missing: {summary}. Fill them in, or pass dropna=True to "
                "bmb.Model to leave those rows out."
            )
        data = data[~is_missing.any(axis=1)]
    data = data.copy(deep=False)
    for name in used:
        dtype = data[name].dtype
        if dtype.kind in "biuf":
            data[name] = data[name].astype(getattr(dtype, "numpy_dtype", dtype))
    return data


def prepare_data(
    formulas: Sequence[ParsedFormula],
    data: pd.DataFrame,
    categorical: Collection[str],
    dropna: bool,
) -> pd.DataFrame:
    """The rows to fit. Each text predictor is a Categorical with its baseline first."""
    data = select_rows(formulas, data.rename(columns=str), dropna)
    for name in list_inferred_predictors(formulas, data):
        if name not in categorical:
            validate_numeric_text(data[name])
    predictors = list_predictors(formulas, data)
    for name in dict.fromkeys([*predictors, *categorical]):
        if name in categorical or is_string_dtype(data[name].dtype):
            data[name] = data[name].astype("category")
    common_predictors = list_common_variables(formulas)
    for name in predictors:
        if isinstance(data[name].dtype, pd.CategoricalDtype):
            data[name] = merge_unicode_forms(data[name])
            validate_spellings(data[name])
            if name in common_predictors:
                data[name] = drop_unused_baseline(data[name])
    return data


def merge_unicode_forms(column: pd.Series) -> pd.Series:
    """Make one level of a Categorical's labels that differ only in Unicode form."""
    labels = column.cat.categories
    new_codes, new_labels = pd.factorize(labels.map(normalize_unicode))
    if len(new_labels) == len(labels):
        return column
    codes = new_codes[column.cat.codes]
    merged = pd.Categorical.from_codes(codes, new_labels, column.cat.ordered)
    return pd.Series(merged, column.index, name=column.name)


def drop_unused_baseline(column: pd.Series) -> pd.Series:
    """Remove a Categorical's first levels if no row has them."""
    if column.empty:
        return column
    # `remove_categories` would sort the levels of an unordered Categorical.
    return column.cat.set_categories(column.cat.categories[column.cat.codes.min() :])


def validate_spellings(column: pd.Series) -> None:
    """Raise if two labels of an unordered Categorical differ only in case or spaces."""
    if column.cat.ordered:
        return
    spellings: dict[str, Hashable] = {}
    for label in column.unique():
        other = spellings.setdefault(normalize_label(label), label)
        if other != label:
            raise ValueError(
                f"{column.name!r} has both {other!r} and {label!r}. Spell them alike, "
                "as .str.strip().str.lower() would. If they do differ, make the column "
                "an ordered pandas Categorical."
            )


def validate_missing_codes(
    formulas: Sequence[ParsedFormula], data: pd.DataFrame, weights: NDArray
) -> None:
    """Raise for a predictor with a code such as 999, far from all its other values."""
    valid_codes = list(data.attrs.get(VALID_CODES_KEY, []))
    for name in list_inferred_predictors(formulas, data):
        if data[name].dtype.kind not in "iuf":
            continue
        values = data[name].to_numpy()[weights > 0]
        codes = [
            code for code in _find_outlying_codes(values) if code not in valid_codes
        ]
        if codes:
            reference = f"data[{name!r}]"
            raise ValueError(
                f"{name!r} is {' or '.join(map(str, codes))} in "
                f"{np.isin(values, codes).sum()} rows, far from all its other values. "
                f"If that means missing, write `{reference} = {reference}.mask("
                f"{reference}.isin({codes}))` and pass dropna=True. If it is a real "
                f"value, write `data.attrs[{VALID_CODES_KEY!r}] = "
                f"{valid_codes + codes}`."
            )


def _find_outlying_codes(values: NDArray) -> list[float]:
    """The codes whose distance from the other values exceeds the others' range."""
    codes = MISSING_VALUE_CODES
    if values.dtype.kind == "f":  # 999.9 is another number in float32
        codes = codes.astype(np.promote_types(values.dtype, np.float32))
    if not (len(values) and np.isin([values.min(), values.max()], codes).any()):
        return []
    is_code = np.isin(values, codes)
    others = values[~is_code].astype(float)
    if not len(others) or np.ptp(others) == 0:
        return []
    candidates = np.unique(values[is_code])
    distances = np.maximum(others.min() - candidates, candidates - others.max())
    is_outlier = distances > np.ptp(others)
    if others.min() >= 0:  # as with -99 among incomes
        is_outlier |= candidates <= MAX_NEGATIVE_CODE
    return candidates[is_outlier].tolist()


def validate_design(design: Design, weights: NDArray) -> None:
    """Raise for a term that is not finite, or whose baseline has no observations."""
    for key, predictor in design.predictors.items():
        if not np.isfinite(predictor.offset).all():
            raise ValueError(f"The offset for {key} is not finite in every row.")
        for term in predictor.terms:
            if not np.isfinite(term.matrix).all():
                raise ValueError(f"{term.key!r} is not finite in every row.")
        if not weights.all():
            _validate_baselines(predictor, weights)


def _validate_baselines(predictor: LinearPredictor, weights: NDArray) -> None:
    for term in predictor.slope_terms:
        is_baseline = ~term.matrix.any(axis=1)
        if term.coords and is_baseline.any() and not weights[is_baseline].any():
            raise ValueError(
                f"The baseline of {term.key!r} has a count of zero in every row. "
                "Drop those rows."
            )


def validate_strata(strata: Factor, predictor: LinearPredictor) -> None:
    """Raise for a term of the main formula that the strata's cutpoints absorb."""
    for term in predictor.slope_terms:
        matrix = pd.DataFrame(stack_terms([term], predictor.row_count))
        residuals = matrix - matrix.groupby(strata.index).transform("mean")
        is_aliased = residuals.abs().max() < ALIASING_TOLERANCE * matrix.abs().max()
        if is_aliased.any():
            raise ValueError(
                f"'threshold ~ {strata.name}' already gives each {strata.name} its own "
                f"cutpoints, so {term.key!r} has no effect left to estimate. Remove "
                "it from the main formula."
            )
