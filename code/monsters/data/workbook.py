"""Read a sheet of an Excel workbook."""

from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
from pandas.api.types import is_list_like

from monsters.data.options import (
    Options,
    add_missing_values,
    drop_empty_columns,
    omit_options,
)
from monsters.data.records import Record, has_default_header, is_skipped
from monsters.data.structure import validate_structure
from monsters.data.totals import validate_no_totals


def read_workbook(path: Path, options: Options) -> pd.DataFrame:
    """Read one sheet with `pandas.read_excel`, and check its structure."""
    engine = options.get("engine") or "openpyxl"
    try:
        workbook = pd.ExcelFile(
            path, engine, engine_kwargs=options.get("engine_kwargs")
        )
    except BadZipFile, KeyError:
        raise ValueError(
            "it is not a valid workbook, or it has a password. Open it in a "
            "spreadsheet program and save it again, as .xlsx or CSV."
        ) from None
    with workbook:
        if "sheet_name" in options:
            sheet_name = options["sheet_name"]
        else:
            sheet_name = _select_sheet(workbook)
        if sheet_name is None or is_list_like(sheet_name):
            raise ValueError(f"sheet_name must be one of {workbook.sheet_names}.")
        options = omit_options(options, {"sheet_name", "engine", "engine_kwargs"})

        records = []
        empty_indices = set()
        if has_default_header(options):
            records = _read_records(workbook, sheet_name)
            validate_structure(records, options)
            footer_start = len(records) - options.get("skipfooter", 0)
            empty_indices = {
                record.index for record in records[:footer_start] if not record.values
            }

        read_options = dict(options)
        if empty_indices:
            read_options["skiprows"] = lambda index: (
                index in empty_indices or is_skipped(index, options)
            )
        read_table = partial(pd.read_excel, workbook, sheet_name)
        table = read_table(**add_missing_values(read_table, read_options))
    table = drop_empty_columns(_strip_text(table))
    validate_no_totals(table, records, options)
    return table


def _read_records(workbook: pd.ExcelFile, sheet_name: str | int) -> list[Record]:
    """Read every row of a sheet as text."""
    sheet = pd.read_excel(workbook, sheet_name, header=None, dtype=str, na_filter=False)
    return [
        Record(index, index + 1, [cell.strip() for cell in cells])
        for index, cells in enumerate(sheet.fillna("").to_numpy())
    ]


def _select_sheet(workbook: pd.ExcelFile) -> str:
    """Select the first visible sheet with values, unless another is longer or wider."""
    names = [
        sheet.title
        for sheet in workbook.book.worksheets
        if sheet.sheet_state == "visible"
    ]
    if len(names) == 1:
        return names[0]
    shapes = {}
    for name in names:
        widths = [
            len(record.values)
            for record in _read_records(workbook, name)
            if record.values
        ]
        if widths:
            shapes[name] = (len(widths), max(widths))
    if not shapes:
        raise ValueError(
            f"no visible sheet has data. Its sheets are {workbook.sheet_names}."
        )

    first_name = next(iter(shapes))
    row_counts, column_counts = zip(*shapes.values(), strict=True)
    if shapes[first_name] == (max(row_counts), max(column_counts)):
        return first_name
    largest_name = max(shapes, key=lambda name: shapes[name][0] * shapes[name][1])
    raise ValueError(
        f"it has several sheets, {list(shapes)}. Name the one with the data, as in "
        f"`sheet_name={largest_name!r}`."
    )


def _strip_cell(cell: object) -> object:
    if isinstance(cell, str):
        return cell.strip()
    return cell


def _strip_text(table: pd.DataFrame) -> pd.DataFrame:
    """Strip the spaces around names and labels. A cell of only spaces is missing."""
    table = table.copy()
    for name, column in table.select_dtypes(["str", "object"]).items():
        stripped = column.map(_strip_cell)
        if not stripped.astype(column.dtype).equals(column):
            table[name] = stripped.mask(stripped == "").infer_objects()
    return table.rename(columns=_strip_cell)
