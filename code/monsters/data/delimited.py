"""Read a delimited text file, such as CSV.

pandas parses the values. The `csv` module first splits the text into records, which
give the line numbers and row lengths that pandas does not report.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import groupby
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

from monsters.data.notation import add_notation, is_number
from monsters.data.options import (
    Options,
    add_missing_values,
    drop_empty_columns,
    omit_options,
    read_as_text,
)
from monsters.data.records import (
    Record,
    find_numeric_positions,
    has_default_header,
    is_skipped,
    select_records,
)
from monsters.data.structure import validate_structure
from monsters.data.totals import validate_no_totals

# In order of preference: a comma is the most likely to occur inside a cell.
SEPARATORS = ["\t", ";", "|", ","]
FILE_OPTIONS = {"encoding", "encoding_errors", "compression", "memory_map"}
# With any of these the caller defines the syntax, and pandas gets the text unchanged.
SYNTAX_OPTIONS = {
    "comment",
    "dialect",
    "doublequote",
    "escapechar",
    "lineterminator",
    "quotechar",
    "quoting",
    "skip_blank_lines",
    "skipinitialspace",
}
ENCODING_ADVICE = (
    'If it is text, pass its encoding: `encoding="cp1252"` for Excel\'s CSV in western '
    'Europe and the Americas, or `encoding="utf-16"` for its Unicode text. If it is in '
    "another format, export the table as CSV."
)


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    """Read a file with `pandas.read_csv`, and check its structure."""
    text = _read_text(path, options)
    options = omit_options(options, FILE_OPTIONS)
    if options.get("delimiter") is not None and "sep" not in options:
        options["sep"] = options.pop("delimiter")
    if not options.keys() & {"sep", "dialect"}:
        options["sep"] = _infer_separator(text, options)
    if options.get("skipfooter"):
        options.setdefault("engine", "python")  # the only engine that supports it

    records = []
    separator = options.get("sep") or ""
    if len(separator) == 1 and not options.keys() & SYNTAX_OPTIONS:
        records = list(_split_records(text, separator))
        _validate_quotes(text, records, options)
        if has_default_header(options):
            validate_structure(records, options)
            _validate_row_lengths(records, options)
        text = _join_records(records, options)

    def read_table(**read_options: object) -> pd.DataFrame:
        return pd.read_csv(StringIO(text, newline=""), **read_options)

    read_options = add_missing_values(read_table, options)
    if not options.keys() & {"decimal", "thousands"}:
        read_options = add_notation(
            read_as_text(read_table, read_options), read_options
        )
    table = drop_empty_columns(read_table(**read_options))
    validate_no_totals(table, records, options)
    return table


def _read_text(path: Path, options: Options) -> str:
    """Decompress and decode a file, by the function that `pandas.read_csv` uses."""
    encoding = options.get("encoding") or "UTF-8"
    errors = options.get("encoding_errors", "strict")
    compression = options.get("compression", "infer")
    try:
        with get_handle(
            path, "r", encoding=encoding, errors=errors, compression=compression
        ) as handles:
            text = handles.handle.read()
    except UnicodeError:
        raise ValueError(f"it is not {encoding} text. {ENCODING_ADVICE}") from None
    if "\0" in text:
        raise ValueError(f"it is not {encoding} text. {ENCODING_ADVICE}")
    return text.removeprefix("\N{BYTE ORDER MARK}")


def _build_quote_error(line: int) -> ValueError:
    return ValueError(
        f"line {line} opens a quote that joins the following lines into one cell. "
        "Delete or close that quote, or pass `quoting=3` to read every quote as text. "
        "If the cell does span lines, pass `quoting=0`."
    )


def _split_records(text: str, separator: str) -> Iterator[Record]:
    """Split `text` into records, without the whitespace around each cell."""
    reader = csv.reader(
        StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=separator != " ",
    )
    line = 1
    try:
        for index, cells in enumerate(reader):
            yield Record(index, line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error:  # a cell is longer than csv.field_size_limit()
        raise _build_quote_error(line) from None


def _join_records(records: Sequence[Record], options: Options) -> str:
    """Write `records` as text for pandas, each at its original index."""
    selected = select_records(records, options)
    has_header = bool(selected) and has_default_header(options)
    output = StringIO()
    writer = csv.writer(output, delimiter=options["sep"])
    for record in records:
        cells = record.cells
        if has_header and not any(cells):
            cells = []  # pandas would read bare separators as missing values
        elif has_header and options.get("index_col") is None:
            # pandas would take a trailing separator to mean that rows have names.
            width = len(selected[0].cells)
            if not any(cells[width:]):
                cells = cells[:width]
        writer.writerow(cells)
    return output.getvalue()


def _infer_separator(text: str, options: Options) -> str:
    """Infer the separator that splits the most consecutive records, most evenly."""
    # The limit on length keeps an unmatched quote from raising a csv.Error.
    sample = text[: csv.field_size_limit()]
    scores = {}
    for separator in SEPARATORS:
        reader = csv.reader(
            StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True
        )
        widths = [
            len(cells)
            for index, cells in enumerate(reader)
            if "".join(cells).strip() and not is_skipped(index, options)
        ]
        runs = groupby(widths, key=lambda width: width > 1)
        run_length = max(
            (len(list(run)) for is_split, run in runs if is_split), default=0
        )
        # In a file of one column, a few cells may contain any character.
        if run_length > 1 or (run_length and widths[0] > 1):
            split_counts = Counter(width for width in widths if width > 1)
            scores[separator] = (run_length, max(split_counts.values()))
    return max(scores, key=scores.__getitem__, default=",")


def _validate_quotes(text: str, records: Sequence[Record], options: Options) -> None:
    """Raise a ValueError if an unmatched quote has merged several rows into one."""
    separator = options["sep"]
    lines = StringIO(text, newline="").readlines()
    selected = select_records(records, options)
    numeric_positions = find_numeric_positions(selected[1:])

    def is_data_row(line: str) -> bool:
        cells = line.split(separator)
        if not numeric_positions or len(cells) != len(selected[0].cells):
            return False
        return all(is_number(cells[position].strip()) for position in numeric_positions)

    end_lines = [record.line - 1 for record in records[1:]] + [len(lines)]
    for record in selected:
        record_lines = lines[record.line - 1 : end_lines[record.index]]
        if len(record_lines) == 1:
            continue
        try:
            list(
                csv.reader(
                    record_lines,
                    delimiter=separator,
                    skipinitialspace=True,
                    strict=True,
                )
            )
        except csv.Error:
            raise _build_quote_error(record.line) from None
        # Two unmatched quotes can also form a valid cell.
        if all(map(is_data_row, record_lines)):
            raise _build_quote_error(record.line)


def _validate_row_lengths(records: Sequence[Record], options: Options) -> None:
    """Raise a ValueError for a row whose cells may be in the wrong columns."""
    selected = select_records(records, options)
    if not selected or "on_bad_lines" in options:
        return
    header, *rows = selected
    width = len(header.cells)

    def describe_row(row: Record) -> str:
        return (
            f"line {row.line} has {len(row.cells)} cells, "
            f"but line {header.line} has {width}."
        )

    # R writes no header cell above its row names.
    max_width = width if options.get("index_col") is None else width + 1
    long_rows = [row for row in rows if any(row.cells[max_width:])]
    if long_rows:
        if width == 1:
            advice = 'If the file has one column, or a decimal comma, pass `sep="\\t"`.'
        elif len(long_rows) == len(rows):
            advice = "If the first cell of each row is its name, pass `index_col=0`."
        else:
            advice = (
                f"Quote any cell that contains {options['sep']!r}, such as a number."
            )
        raise ValueError(f"{describe_row(long_rows[0])} {advice}")

    # Some programs omit trailing empty cells. But a row that is alone in lacking the
    # last value may have lost a cell at any position.
    incomplete_rows = [row for row in rows if not row.get_cell(width - 1)]
    if len(incomplete_rows) == 1 and len(incomplete_rows[0].cells) < width:
        raise ValueError(
            f"{describe_row(incomplete_rows[0])} Add the missing separator. If only "
            'its last cells are missing, pass `on_bad_lines="error"`, which accepts '
            "short rows."
        )
