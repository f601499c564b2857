"""The book's data sets, and `load` on files as spreadsheets save them."""

import gzip
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import get_external_path
from pandas.testing import assert_frame_equal

from monsters.data import DATA_DIRECTORY, load
from monsters.data.numeric_text import validate_numeric_text

INPUTS = Path(__file__).with_name("inputs")
CLEAN_CSV = "rating,dose,n\nNone,0.5,3\nMild,1.25,1200\nSevere,2.0,7\n"
TABLE = pd.DataFrame(
    {"rating": ["None", "Mild", "Severe"], "dose": [0.5, 1.25, 2.0], "n": [3, 1200, 7]}
)
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";")
DECIMAL_COMMA_CSV = SEMICOLON_CSV.replace(".", ",")


@pytest.fixture
def load_content(tmp_path):
    def write_and_load(content, **options):
        path = tmp_path / "survey.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, **options)

    return write_and_load


# Rows and totals as the R packages document or hold them.
@pytest.mark.parametrize(
    ("name", "row_count", "totals"),
    [
        ("trolley", 84, {"n": 9930}),
        ("trolley_stories", 210, {"n": 9930}),
        ("trolley_people", 323, {"n": 9930}),
        ("ucb_admissions", 12, {"admit": 1198 + 557, "applications": 4526}),
        ("hurricanes", 94, {"deaths": 4152}),
        ("biochemists", 915, {"art": 1549}),
        ("housing", 72, {"Freq": 1681}),
        ("wine", 72, {"rating": 210}),
        ("esoph", 88, {"ncases": 200, "ncontrols": 775}),
        ("medexp", 5574, {}),
        ("fertility", 917, {"kids": 2168}),
        ("elections", 355, {}),
        ("rats", 32, {"n": 303, "y": 254}),
        ("seeds", 21, {"n": 831, "y": 424}),
        ("ships", 40, {"incidents": 356}),
        ("europe", 1525, {"rating": 10261}),
        ("college", 4739, {"stage": 1832 + 2 * 1687 + 3 * 907 + 4 * 313}),
        ("doctor_visits", 4406, {"visits": 25442}),
    ],
)
def test_data_sets_are_complete_and_documented(name, row_count, totals):
    table = load(name)
    assert len(table) == row_count
    assert table[list(totals)].sum().to_dict() == totals
    assert table.notna().all(axis=None)
    assert_frame_equal(table, pd.read_csv(DATA_DIRECTORY / f"{name}.csv"))
    section = (
        (DATA_DIRECTORY / "README.md")
        .read_text()
        .split(f"## {name}\n")[1]
        .split("##")[0]
    )
    assert [column for column in table if f"`{column}`" not in section] == []


@pytest.mark.parametrize("name", ["trolley", "trolley_stories", "trolley_people"])
def test_trolley_counts_match_original_responses(name):
    path = get_external_path("Trolley.csv")
    answers = pd.read_csv(path, sep=";")
    assert_frame_equal(load(path), answers)
    bands = ["10-17", "18-24", "25-34", "35-49", "50-72"]
    ages = pd.cut(answers.age, [9, 17, 24, 34, 49, 72], labels=bands).astype(str)
    counts = load(name)
    by = list(counts.columns.drop("n"))
    assert_frame_equal(
        counts.sort_values(by, ignore_index=True),
        answers.assign(age=ages).groupby(by).size().reset_index(name="n"),
    )


def test_trolley_people_are_in_order_of_education_and_gave_30_answers_each():
    counts = load("trolley_people")
    order = ", ".join(f"`{level}`" for level in counts.edu.unique())
    assert f"from least to most: {order}." in (DATA_DIRECTORY / "README.md").read_text()
    people = counts.groupby(["edu", "male", "age"]).n.sum() / 30
    assert (people % 1 == 0).all()
    assert (len(people), (people == 1).sum(), people.sum()) == (50, 10, 331)


def test_unknown_name_lists_data_sets():
    with pytest.raises(FileNotFoundError, match=r"'troley'.*ships, .*trolley, .*ucb_"):
        load("troley")


def test_file_in_data_directory_loads_by_name(tmp_path, monkeypatch):
    (tmp_path / "pain.csv").write_text(CLEAN_CSV)
    monkeypatch.setattr("monsters.data.DATA_DIRECTORY", tmp_path)
    assert_frame_equal(load("pain"), TABLE)


def test_docstring_lists_every_data_set():
    listed = re.findall(r"(?m)^ *- ``(\w+)``:", load.__doc__)
    expected = sorted(path.stem for path in DATA_DIRECTORY.glob("*.csv"))
    assert listed == expected, (
        "The docstring of load, in code/monsters/data/__init__.py, needs a line "
        "'- ``name``: description' for each CSV file in data/, in alphabetical order."
    )


def extract_advice(error):
    """Return the code between backticks in an error message."""
    return re.findall("`(.*?)`", str(error.value))


def parse_options(source):
    return eval(f"dict({source})")


def load_with_advice(path, cause):
    """Check that loading fails with `cause`, and retry with the first option given."""
    with pytest.raises(ValueError, match=f"{path.name}.*{cause}") as error:
        load(path)
    return load(path, **parse_options(extract_advice(error)[0]))


EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "semicolons": SEMICOLON_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "decimal commas": DECIMAL_COMMA_CSV,
    "decimal commas and tabs": DECIMAL_COMMA_CSV.replace(";", "\t"),
    "thousands with a point": DECIMAL_COMMA_CSV.replace("1200", "1.200"),
    "thousands with a comma": CLEAN_CSV.replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "CRLF": CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN_CSV.replace("\n", "\n \n"),
    "bare separators": ";;\n" + SEMICOLON_CSV.replace("\n", "\n;;\n"),
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n"),
    "trailing separators below the header": re.sub(r"(\d)\n", r"\1,\n", CLEAN_CSV),
    "empty first column": re.sub(r"(?m)^(?=.)", ",", CLEAN_CSV),
    "padding": CLEAN_CSV.replace(",", "\u00a0 , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN_CSV),
}


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_spreadsheet_files_load_like_clean_ones(load_content, content):
    assert_frame_equal(load_content(content), TABLE)


HEADER, BODY = CLEAN_CSV.split("\n", 1)
# A file, and the cause that its error must name.
FIXABLE_FILES = {
    "title": ("Pain survey\n\n" + CLEAN_CSV, "'Pain survey'.*title"),
    "padded title": ("Pain survey;;\n;;\n" + SEMICOLON_CSV, "title"),
    "title with a comma": ("Pain, 2024\n" + CLEAN_CSV, "title"),
    "separator line": ("sep=;\n" + SEMICOLON_CSV, "line 1"),
    "titles above decimal commas": (
        "Pain, 2024\nWard 3, adults\n" + DECIMAL_COMMA_CSV,
        "line 3",
    ),
    "units": (f"{HEADER}\n,mg,people\n{BODY}", "line 2, 'mg'.*row of units"),
    "placeholder units": (f"{HEADER}\n,-,-\n{BODY}", "line 2.*row of units"),
    "repeated header": (CLEAN_CSV.replace("Mild", f"{HEADER}\nMild"), "line 3 repeats"),
    "total": (CLEAN_CSV + "Total,,1210\n", "line 5.*'Total' in column 'rating'"),
    "total above empty rows": (CLEAN_CSV + "Total,,1210\n,,\n\n", "line 5.*'Total'"),
    "total first": (f"{HEADER}\nTOTAL:,3.75,1210\n{BODY}", "line 2.*'TOTAL:'"),
    "qualified total": (
        DECIMAL_COMMA_CSV + "Total (all);3,75;1.210\n",
        "'Total .all.'",
    ),
    "total without a label": (CLEAN_CSV + ",3.75,1210\n", "line 5.*sum"),
    "note": (CLEAN_CSV + "\nDraft\n", "line 6.*note"),
    "padded note": (CLEAN_CSV + "Source: the 2024 survey,,\n", "line 5.*note"),
    "Windows text": (f"Enquête\n{CLEAN_CSV}".encode("cp1252"), "not UTF-8"),
    "title, units, total and note": (
        f"Pain\n\n{HEADER}\n,mg,people\n{BODY}Total,,1210\n\nDraft\n",
        "title",
    ),
}


@pytest.mark.parametrize(
    ("content", "cause"), FIXABLE_FILES.values(), ids=FIXABLE_FILES
)
def test_following_each_error_gives_the_clean_table(load_content, content, cause):
    with pytest.raises(ValueError, match=f"survey.csv.*{cause}") as error:
        load_content(content)
    options = parse_options(extract_advice(error)[0])
    for _ in range(3):  # a file may have further defects
        try:
            load_content(content, **options)
        except ValueError as next_error:
            options |= parse_options(str(next_error).split("`")[1])
    assert_frame_equal(load_content(content, **options), TABLE)


# A file, the cause that its error must name, and the table for each option offered.
AMBIGUOUS_FILES = {
    "points": (
        "day;y\n01.02.2024;1.250\n02.02.2024;950\n",
        "1.250 in column 'y' is ambiguous",
        [
            {"day": ["01.02.2024", "02.02.2024"], "y": [1.25, 950]},
            {"day": ["01.02.2024", "02.02.2024"], "y": [1250, 950]},
        ],
    ),
    "commas": (
        "x\ty\na\t1,250\n",
        "ambiguous",
        [{"x": ["a"], "y": [1250]}, {"x": ["a"], "y": [1.25]}],
    ),
    "total or label": (
        "damage,n\nNone,3\nPartial,4\nTotal,7\n",
        "'Total'",
        [
            {"damage": ["None", "Partial"], "n": [3, 4]},
            {"damage": ["None", "Partial", "Total"], "n": [3, 4, 7]},
        ],
    ),
    "subtotals": (
        "ward,pain,n\nA,low,2\nA,Subtotal,2\nB,low,3\n",
        "'Subtotal' in column 'pain'",
        [
            {"ward": ["A", "B"], "pain": ["low", "low"], "n": [2, 3]},
            {
                "ward": ["A", "A", "B"],
                "pain": ["low", "Subtotal", "low"],
                "n": [2, 2, 3],
            },
        ],
    ),
    "unlabelled total": (
        "y\n1\n2\n3\n4\n5\n15\n",
        "line 7",
        [{"y": [1, 2, 3, 4, 5]}, {"y": [1, 2, 3, 4, 5, 15]}],
    ),
    "no header": ("1,2\n5,6\n", "line 1, '1'.*names=", [{"1": [5], "2": [6]}]),
    "repeated name": (
        "n,n\n1,2\n",
        "two columns are called 'n'",
        [{"n": [1], "n.1": [2]}],
    ),
    "one column of decimal commas": (
        "dose\n0,5\n1,25\n",
        "decimal comma",
        [{"dose": [0.5, 1.25]}],
    ),
    "row names from R": (
        "x,y\nr1,1,2\nr2,3,4\n",
        "line 2 has 3 cells",
        [{"x": [1, 3], "y": [2, 4]}],
    ),
    "two quotes that form a cell": (
        'size,n\nsmall,1\n"big,2\nlong,3\n8 inch",4\n',
        "line 3 opens a quote",
        [
            {"size": ["small", '"big', "long", '8 inch"'], "n": [1, 2, 3, 4]},
            {"size": ["small", "big,2\nlong,3\n8 inch"], "n": [1, 4]},
        ],
    ),
}


@pytest.mark.parametrize(
    ("content", "cause", "expected"), AMBIGUOUS_FILES.values(), ids=AMBIGUOUS_FILES
)
def test_each_option_offered_gives_its_reading(load_content, content, cause, expected):
    with pytest.raises(ValueError, match=cause) as error:
        load_content(content)
    tables = [
        load_content(content, **parse_options(item)) for item in extract_advice(error)
    ]
    assert [table.to_dict("list") for table in tables] == expected


INVALID_FILES = {
    "long row": (CLEAN_CSV.replace("1200", "1,200"), "line 3 has 4 cells"),
    "long first row": (CLEAN_CSV.replace("0.5", "0,5"), "line 2 has 4 cells"),
    "unclosed quote": (CLEAN_CSV.replace("Mild", '"Mild'), "line 3 opens a quote"),
    "unclosed quote in a large file": (
        'x,y\n"a,1\n' + "b,2\n" * 40_000,
        "line 2 opens",
    ),
    "total in any language": (
        "plot,y\na,1\nb,2\nc,3\nd,4\ne,5\n合計,15\n",
        "line 7.*'合計'",
    ),
    "total out of date": ("plot,y\na,1\nb,2\nc,3\nd,4\ne,5\nTotal,14\n", "'Total'"),
    "binary": (b"\x01\x00\x02\x00", "another format"),
    "empty": ("", "No columns"),
}


@pytest.mark.parametrize(
    ("content", "cause"), INVALID_FILES.values(), ids=INVALID_FILES
)
def test_invalid_file_raises_with_its_cause(load_content, content, cause):
    with pytest.raises(ValueError, match=cause):
        load_content(content)


def test_single_short_row_raises_and_can_be_accepted(load_content):
    content = "id,x,y\na,1,2\nb,3\nc,4,5\n"
    with pytest.raises(
        ValueError, match="line 3 has 2 cells, but line 1 has 3"
    ) as error:
        load_content(content)
    (advice,) = extract_advice(error)
    assert_frame_equal(
        load_content(content, **parse_options(advice)),
        pd.read_csv(io.StringIO(content)),
    )


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encoding_error_names_an_option_that_works(load_content, encoding):
    content = CLEAN_CSV.replace("Mild", "Léger").encode(encoding)
    with pytest.raises(ValueError, match=f'not UTF-8.*`encoding="{encoding}"`'):
        load_content(content)
    assert_frame_equal(
        load_content(content, encoding=encoding), TABLE.replace("Mild", "Léger")
    )


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("count\n10\n0\n\n205\n", [10, 0, 205]),
        ("count\n0\n3\n0\n3\n", [0, 3, 0, 3]),
        (
            "my rating\nvery low\nhigh; I think\nNone\n",
            ["very low", "high; I think", "None"],
        ),
        (
            "rating\nGood\nAverage\nPoor\nAverage\n",
            ["Good", "Average", "Poor", "Average"],
        ),
        ("day\n01.02.2024\n02.02.2024\n", ["01.02.2024", "02.02.2024"]),
    ],
)
def test_one_column_stays_one_column(load_content, content, values):
    assert load_content(content).to_dict("list") == {content.split("\n")[0]: values}


VALID_FILES = {
    **{
        name: (INPUTS / f"{name}.csv").read_text()
        for name in ["ends-on-average", "adds-up", "blank-last-row", "likert_labels"]
    },
    "open top category": "kids,n\n0,5\n1,7\n2,4\n3+,2\n",
    "top category in words": "kids,n\n0,5\n1,7\n2,4\n3 or more,2\n",
    "a word among numbers": "kids,n\n?,5\n1,7\n2,4\n",
    "non-responses in the first row": "x,y\nno,no\n1,2\n3,4\nno,no\n5,6\n7,8\n",
    "numbers among the names": "dept,1,2\nA,5,6\n",
    "a label that starts with total": "surgery,n\nTotal knee,5\nPartial knee,6\n",
    "a comment beside a sum": "comment,y\nI like it all,3\nno,1\nok,2\n",
    "lists in cells": "id,likes\n1,tea;milk\n2,tea;jam\n3,jam;milk\n",
    "semicolons between digits": "id,picks,y\n1,2;3,4\n2,1;3,5\n3,1;2,1\n",
    "quoted lists of two": 'id,picks\n1,"2,3"\n2,"1,2"\n',
    "three decimals": "x,y\n1.250,1\n2.375,2\n",
    "quoted cells": 'id,note\n1,"yes , and ""no"""\n2,"two\nlines, here"\n',
    "inches": 'size,n\n5" disk,2\n8" disk,3\n',
    "a named column with no answers": "a,b\n1,\n2,\n",
    "trailing empty cells omitted": "a,b,note\n1,2\n3,4,late\n5,6\n",
    "row names from pandas": ",rating\nAnn,Good\nBo,Poor\n",
    "names that R made unique": "a,a.1\n1,2\n",
    "no rows": "a,b\n",
}


@pytest.mark.parametrize("content", VALID_FILES.values(), ids=VALID_FILES)
def test_valid_file_loads_as_pandas_reads_it(load_content, content):
    assert_frame_equal(load_content(content), pd.read_csv(io.StringIO(content)))


@pytest.mark.parametrize("seed", range(10))
def test_random_table_survives_each_regional_format(load_content, seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(3, 40)
    labels = ["a, b", "c; d", 'the "e"', "two\nlines", "None", "é|f"]
    expected = pd.DataFrame(
        {
            "label, text": rng.choice(labels, row_count),
            "count": rng.poisson(3, row_count),
            "dose; mg": rng.normal(0, 100, row_count).round(2),
        }
    ).sample(frac=1, axis="columns", random_state=seed)
    for sep, decimal in [(",", "."), (";", "."), (";", ","), ("\t", ","), ("|", ".")]:
        content = expected.to_csv(index=False, sep=sep, decimal=decimal)
        assert_frame_equal(load_content(content), expected)


CODED_CSV = "site,score,n\na,99,99\nNA,2,\nc,3,7\nd,4,8\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CODED_CSV, {"na_values": {1: [99]}}),
        (CODED_CSV, {"na_values": {"score": 99}, "usecols": ["score", "n"]}),
        (CODED_CSV, {"na_values": {1: [99]}, "usecols": [1, 2]}),
        (CODED_CSV, {"na_values": {1: [99]}, "index_col": 0}),
        (CODED_CSV, {"na_values": {1: [99]}, "skipfooter": 1, "engine": "python"}),
        (CODED_CSV, {"na_values": {99}}),
        (CODED_CSV, {"na_values": None}),
        (CODED_CSV, {"na_filter": False}),
        ("\nA survey\n" + CODED_CSV, {"header": 1}),
        ("a,a,b\n" + CODED_CSV, {"header": [0, 1]}),
        ("a,a,b\n" + CODED_CSV, {"header": [0, 1], "na_values": {2: [99]}}),
        (CODED_CSV, {"header": None}),
        (CODED_CSV, {"header": 0, "names": ["a", "b", "c"]}),
        ("a,1,2\nb,3,4\n", {"names": ["a", "b", "c"]}),
        (CODED_CSV, {"usecols": [0, 2]}),
        (CODED_CSV, {"usecols": lambda name: name != "n"}),
        (CODED_CSV, {"keep_default_na": False}),
        (CODED_CSV, {"keep_default_na": False, "na_values": {"n": [""]}}),
        (CLEAN_CSV, {"keep_default_na": True}),
        (CODED_CSV, {"skiprows": [1, 2]}),
        (CODED_CSV, {"skiprows": lambda index: index == 3}),
        (CODED_CSV + "\n", {"skipfooter": 2, "engine": "python"}),
        (CODED_CSV + "e,1,2,3\n", {"nrows": 1, "dtype": str}),
        (CODED_CSV + "e,1,2,3\n", {"on_bad_lines": "skip"}),
        (CODED_CSV, {"dtype": {"n": "Int64", "site": "category"}}),
        (CODED_CSV, {"dtype_backend": "numpy_nullable"}),
        (CODED_CSV, {"converters": {"score": lambda cell: cell + "!"}}),
        ("day,y\n2024-01-02,1\n", {"parse_dates": ["day"], "index_col": "day"}),
        ("# a; b; c\n" + CODED_CSV, {"comment": "#"}),
        ("x,y\n'a,b',1\n", {"quotechar": "'"}),
        ("x,y\n a,1\n", {"skipinitialspace": False}),
        ("x\ty\na\t1\n", {"dialect": "excel-tab"}),
        (CODED_CSV.replace(",", ":"), {"delimiter": ":"}),
        (CODED_CSV.replace(",", ":"), {"sep": None, "engine": "python"}),
        ("a  b\n 1 99\nNA\t3\n", {"sep": r"\s+", "na_values": {"b": [99]}}),
        ("x;y\n1.234;1\n", {"sep": ";", "decimal": "."}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_options_mean_what_they_mean_in_pandas(load_content, content, options):
    expected = pd.read_csv(io.StringIO(content), **options)
    assert_frame_equal(load_content(content, **options), expected)


def test_file_options_mean_what_they_mean_in_pandas(load_content, tmp_path):
    compressed = gzip.compress(DECIMAL_COMMA_CSV.encode())
    assert_frame_equal(load_content(compressed, compression="gzip"), TABLE)
    (tmp_path / "survey.csv.gz").write_bytes(compressed)
    assert_frame_equal(load(tmp_path / "survey.csv.gz"), TABLE)
    assert load_content(b"x\ncaf\xe9\n", encoding_errors="replace").x.tolist() == [
        "caf\ufffd"
    ]


def test_row_names_as_pandas_writes_them(load_content):
    assert_frame_equal(load_content(TABLE.to_csv(), index_col=0), TABLE)


@pytest.mark.parametrize("na_values", [[7], {"n": [7]}, {2: 7}], ids=str)
def test_none_stays_a_label_beside_na_values(load_content, na_values):
    expected = TABLE.assign(n=[3, 1200, None])
    assert_frame_equal(load_content(CLEAN_CSV, na_values=na_values), expected)


@pytest.mark.parametrize(
    "dtype", [str, {"species": str}, {"species": "string"}], ids=str
)
def test_na_is_a_label_in_a_declared_text_column(dtype):
    species = load(INPUTS / "rodents.csv", dtype=dtype)["species"]
    assert species.value_counts().to_dict() == {"DM": 30, "NA": 30, "PP": 30}


def test_na_is_missing_among_numeric_codes(load_content):
    schools = load_content("school\n01\nNA\n", dtype={"school": str})["school"]
    assert schools.fillna("missing").tolist() == ["01", "missing"]


def test_decimal_commas_are_numbers_and_dates_stay_text():
    assert load(INPUTS / "decimal_comma.csv")["dosis"].tolist() == [1.5, 2.25, 0.5]
    path = INPUTS / "german.csv"
    expected = pd.read_csv(
        path, sep=";", decimal=",", thousands=".", dtype={"Datum": str}
    )
    assert expected.loc[3].tolist() == ["04.01.2025", 1207, 13.4]
    assert_frame_equal(load(path), expected)
    assert_frame_equal(load(path, skipfooter=1), expected[:-1])
    assert_frame_equal(load(path, index_col=0), expected.set_index("Datum"))
    assert load(path, dtype={"Anzahl": float}).loc[3, "Datum"] == "04.01.2025"


@pytest.mark.parametrize(
    ("name", "cause", "options"),
    [
        ("short_rows.csv", "not UTF-8", {"sep": ";", "encoding": "cp1252"}),
        ("qualtrics.csv", "second header", {"skiprows": [1, 2]}),
        # pandas' C engine miscounts skiprows where lines end in a carriage return.
        ("surveymonkey.csv", "second header", {"skiprows": [1], "engine": "python"}),
        ("total_row.csv", "line 14.*'Summe'", {"nrows": 12}),
        ("stray_quote.csv", "line 3", {"quoting": 3}),
        ("thousands_tab.txt", "1.250.*ambiguous", {"sep": "\t"}),
    ],
)
def test_advice_works_on_exported_files(name, cause, options):
    expected = pd.read_csv(INPUTS / name, **options)
    assert_frame_equal(load_with_advice(INPUTS / name, cause), expected)


def test_total_is_a_label_where_it_is_not_a_sum():
    damage = load(INPUTS / "rating_total.csv")["damage"]
    assert damage.tolist() == ["None", "Partial", "Total", "Partial", "Total"]


def test_workbook_is_cleaned_and_checked_like_a_csv_file(tmp_path):
    path = tmp_path / "survey.xlsx"
    padded = TABLE.replace("Mild", "Mild ").rename(columns={"n": " n"})
    padded.to_excel(path, index=False, startrow=2, startcol=1)
    assert_frame_equal(load(path), TABLE)

    rows = [list(TABLE), *TABLE.to_numpy().tolist()]
    empty_row = [None] * 3
    for cause, cells in {
        "title": [["Pain survey", None, None], empty_row, *rows],
        "labelled 'Total'": [empty_row, *rows, empty_row, ["Total", None, 1210]],
    }.items():
        pd.DataFrame(cells).to_excel(path, index=False, header=False)
        assert_frame_equal(load_with_advice(path, cause), TABLE)


@pytest.mark.parametrize(
    "options",
    [
        {"thousands": ".", "decimal": ","},
        {"usecols": "B:C", "nrows": 1},
        {"header": [0, 1]},
        {"converters": {"x": str}},
        {"na_values": {"x": [1.5]}},
        {"sheet_name": "second"},
    ],
    ids=" ".join,
)
def test_workbook_options_mean_what_they_mean_in_pandas(tmp_path, options):
    path = tmp_path / "survey.xlsx"
    table = pd.DataFrame({"site": ["a", "b"], "x": [1.5, 2.25], "y": ["1.200,5", "3"]})
    with pd.ExcelWriter(path) as writer:
        table.to_excel(writer, sheet_name="first", index=False)
        table[["x"]].to_excel(writer, sheet_name="second", index=False)
    assert_frame_equal(load(path, **options), pd.read_excel(path, **options))


def test_hidden_sheets_and_notes_are_not_read_as_data():
    assert load(INPUTS / "hidden_first.xlsx")["count"].tolist() == [30, 40]
    table = load_with_advice(INPUTS / "notes_first.xlsx", "'Notes', 'Data'")
    assert table["count"].tolist() == [3, 4]


def test_stata_file_loads_as_pandas_reads_it(tmp_path):
    path = tmp_path / "survey.dta"
    TABLE.astype({"rating": "category"}).to_stata(path, write_index=False)
    assert_frame_equal(load(path), pd.read_stata(path))
    assert list(load(path, columns=["n"])) == ["n"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.sav", "SPSS"),
        ("a.XLS", "Excel 97"),
        ("a.rds", "R data"),
        ("a.xlsx", "not a valid workbook"),
    ],
)
def test_unsupported_format_is_named(tmp_path, name, cause):
    (tmp_path / name).write_text(CLEAN_CSV)
    with pytest.raises(ValueError, match=f"{name}.*{cause}.*CSV"):
        load(tmp_path / name)


AGES = [str(age) for age in range(60, 90)]


@pytest.mark.parametrize(
    "values",
    [
        ["1 - Never", "2", "3", "4", "5 - Always"],
        ["Never", "2", "3", "4", "Always"],
        ["0", "1", "2", "3", "4+"],
        [0, 1, 2, "3 or more"],
        ["1", "2", "2,3", "1,2,3"],
        ["101", "102", "103A"],
        ["007", "012", "X"],
        ["0.5", "1", "2"],
        ["10-19", "20-29", "30"],
        ["01.02.2024", "02.02.2024"],
        ["control", "control", "1"],
        AGES,
        [1.5, 2.5],
        [True, False, None],
        pd.Categorical(["1", "2", "?"]),
        [],
    ],
    ids=lambda values: str(list(values)[:5]),
)
def test_labels_and_codes_are_not_numeric_text(values):
    assert validate_numeric_text(pd.Series(values, name="x")) is None


@pytest.mark.parametrize(
    ("values", "example", "expected"),
    [
        (["0", "1", "?", None], "?", [0, 1, np.nan, np.nan]),
        (["1", "2", "3", "refused"], "refused", [1, 2, 3, np.nan]),
        (["1", "2", "#DIV/0!"], "#DIV/0!", [1, 2, np.nan]),
        (["2", "1,5", "2,25"], "1,5", [2, 1.5, 2.25]),
        (["1.200,5", "3"], "1.200,5", [1200.5, 3]),
        (["1,200", "3"], "1,200", [1200, 3]),
        (["1\u00a0200", "1'300", "3"], "1\u00a0200", [1200, 1300, 3]),
        (["$1,200.50", "$3"], "$1,200.50", [1200.5, 3]),
        (["5%", "12.5%"], "5%", [5, 12.5]),
        (["\u22123.5", "2"], "\u22123.5", [-3.5, 2]),
        ([1.5, "2,25", 3], "2,25", [1.5, 2.25, 3]),
        ([f"{age}.5" for age in AGES], "60.5", np.arange(60.5, 90)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_numeric_text_raises_with_statements_that_work(values, example, expected):
    original = pd.DataFrame({"my x": values})
    with pytest.raises(
        ValueError, match=f"'my x'.*{re.escape(repr(example))}"
    ) as error:
        validate_numeric_text(original["my x"])
    results = []
    for statement in extract_advice(error):
        if statement.startswith("data["):
            data = original.copy()
            exec(statement, {"data": data, "pd": pd})
            validate_numeric_text(data["my x"])
            results.append(data["my x"])
    np.testing.assert_array_equal(results[0], expected)
    assert results[-1].dtype == "category"


def test_na_values_advice_applies_to_one_column(load_content):
    content = "kids,note\n0,?\n1,a\n?,b\n2,c\n"
    with pytest.raises(ValueError, match="na_values") as error:
        validate_numeric_text(load_content(content)["kids"])
    table = load_content(content, **parse_options(extract_advice(error)[0]))
    np.testing.assert_array_equal(table["kids"], [0, 1, np.nan, 2])
    assert table["note"].tolist() == ["?", "a", "b", "c"]


@pytest.mark.parametrize("value", ["90+", "about 70", "70 years"])
def test_inexact_measurement_is_not_called_missing(value):
    with pytest.raises(ValueError, match=f"'age'.*{re.escape(value)}") as error:
        validate_numeric_text(pd.Series([*AGES, value], name="age"))
    assert "na_values" not in str(error.value)
