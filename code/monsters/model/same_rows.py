"""Check that two models describe the same rows, when their outcomes are equal."""

import pandas as pd

from monsters.model.spec import ModelSpec


def find_row_mismatch(first: ModelSpec, second: ModelSpec) -> str | None:
    """Evidence that row i is another observation in each model, or None.

    Equal outcomes prove little: any two subsets of a sorted file can have them.
    """
    first_data = first.data[first.response.weights > 0]
    second_data = second.data[second.response.weights > 0]
    shared = first_data.columns.drop_duplicates(keep=False).intersection(
        second_data.columns.drop_duplicates(keep=False)
    )
    equal = [name for name in shared if _are_equal(first_data[name], second_data[name])]
    # A model whose predictors are all in the other's table describes that table too.
    if any(set(spec.predictor_columns) <= set(equal) for spec in (first, second)):
        return None
    if equal and not first_data[equal].astype(str).duplicated().any():
        return None  # the equal columns identify each row
    for name in shared.difference(equal):
        if not _is_recoding(first_data[name], second_data[name]):
            return f"their outcomes match, but their column {name!r} does not"
    if not first_data.index.equals(second_data.index):
        return "their outcomes match, but their row labels do not"
    return None


def _are_equal(first: pd.Series, second: pd.Series) -> bool:
    if first.equals(second):
        return True
    values = pd.concat([first.astype(object), second.astype(object)])
    codes = pd.factorize(values.map(_make_hashable))[0].reshape(2, -1)
    return bool((codes[0] == codes[1]).all())


def _make_hashable(value: object) -> object:
    return value if pd.api.types.is_scalar(value) else str(value)


def _is_recoding(first: pd.Series, second: pd.Series) -> bool:
    """Whether one column rescales, bins or relabels the other."""
    pairs = pd.DataFrame({"first": first.to_numpy(), "second": second.to_numpy()})
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        pairs = pairs.dropna()
        sorted_pairs = (
            pairs.sort_values(["first", "second"], ascending=[ascending, True])
            for ascending in (True, False)
        )
        return any(table["second"].is_monotonic_increasing for table in sorted_pairs)
    pairs = pairs.astype(str).drop_duplicates()
    # With no repeated value, any column would be a function of any other.
    return len(pairs) < len(first) and (pairs.nunique() == len(pairs)).any()
