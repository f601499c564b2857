"""Defaults for the options that `pandas.read_csv` and `pandas.read_excel` share."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd
from pandas.api.types import is_string_dtype

# pandas' default also has "None", which is a common level of a rating.
MISSING_VALUES = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]
CONVERSION_OPTIONS = {"converters", "parse_dates", "date_format", "index_col"}

# Keyword arguments of a pandas reader, whose types pandas validates.
type Options = dict[str, Any]
# A pandas reader with its source bound.
type Reader = Callable[..., pd.DataFrame]


def omit_options(options: Options, names: set[str]) -> Options:
    """Return a copy of `options` without `names`."""
    return {name: value for name, value in options.items() if name not in names}


def read_as_text(read_table: Reader, options: Options) -> pd.DataFrame:
    """Read the table with every column as text, and none as the index."""
    return read_table(**omit_options(options, CONVERSION_OPTIONS) | {"dtype": str})


def is_declared_text(name: Hashable, options: Options) -> bool:
    """Return whether the `dtype` option makes the column `name` text."""
    dtype = options.get("dtype")
    if isinstance(dtype, Mapping):
        dtype = dtype.get(name)
    return dtype is not None and is_string_dtype(dtype)


def _to_list(values: object) -> list[Hashable]:
    """Convert a value of `na_values`, which may be None or a scalar, to a list."""
    if values is None:
        return []
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [values]


def add_missing_values(read_table: Reader, options: Options) -> Options:
    """Return `options` with MISSING_VALUES in place of pandas' default `na_values`."""
    if "keep_default_na" in options:
        return options
    requested = options.get("na_values")
    options = options | {"keep_default_na": False, "na_values": MISSING_VALUES}
    if not isinstance(requested, Mapping) and "dtype" not in options:
        return options | {"na_values": MISSING_VALUES + _to_list(requested)}

    na_values: dict[Hashable, list[Hashable]] = {}
    table = read_as_text(read_table, omit_options(options, {"usecols"}))
    for position, (name, column) in enumerate(table.items()):
        values: list[Hashable] = list(MISSING_VALUES)
        # "NA" may be a label among labels, but not among numeric codes.
        if is_declared_text(name, options) and column.str.contains(r"[^\W\d]").any():
            values = [""]
        if isinstance(requested, Mapping):
            values += _to_list(requested.get(name, requested.get(position)))
        else:
            values += _to_list(requested)
        # Under a header of several rows, pandas looks a column up by position only.
        na_values[position] = values
        na_values[name] = values
    return options | {"na_values": na_values}


def drop_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that have neither a name in the file nor any value."""
    empty_names = [
        name
        for name, column in table.items()
        if str(name).startswith("Unnamed: ") and column.isna().all()
    ]
    return table.drop(columns=empty_names)
