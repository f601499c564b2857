"""The build's own behaviour, tried on the tiny book in tests/booksite/book."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import unquote

import nbformat
import psutil
import pytest
from bs4 import BeautifulSoup

from booksite.exercises import find_exercise_errors

COUNTS_PAGE = "chapters/counts.md"
OTHER_PAGE = "chapters/other.md"
COUNTS_TEXT = (Path(__file__).parent / "book" / COUNTS_PAGE).read_text(encoding="utf-8")


def read_html(book, page, directory="_build/html"):
    return BeautifulSoup(book.read_text(f"{directory}/{page}.html"), "html.parser")


def select_texts(soup, selector):
    return [" ".join(element.text.split()) for element in soup.select(selector)]


def test_eval_gives_the_value_at_its_position_in_the_page(built_tiny_book):
    paragraphs = select_texts(
        read_html(built_tiny_book, "chapters/counts"), "article p"
    )
    assert r"The total is 8.0, with \(\lambda > 0\)." in paragraphs
    assert "Negated, it is \N{MINUS SIGN}8.0." in paragraphs


def test_figures_have_numbered_captions_and_text_alternatives(built_tiny_book):
    page = read_html(built_tiny_book, "chapters/counts")
    assert select_texts(page, "figcaption") == [
        "Figure 1 The largest count is 4.#",
        "Figure S1 A secretcaption.#",
    ]
    assert (
        page.select_one(".plot")["aria-label"] == 'Three bars, <one> for each "count".'
    )


def test_a_solution_is_collapsed_with_its_cells_and_figures_inside(built_tiny_book):
    page = read_html(built_tiny_book, "chapters/counts")
    assert select_texts(page, ".exercise .difficulty") == ["medium"]
    solution = page.select_one("details.solution:not([open])")
    assert solution.summary.text == "Solution to Exercise 1"
    assert "secretoutput" in solution.text
    assert "The doubled counts sum to 16." in solution.text
    assert solution.select(".plot")


def test_the_table_of_exercises_follows_the_source(tiny_book):
    def read_table_row():
        return select_texts(
            read_html(tiny_book, "chapters/instructors"), ".exercise-table td"
        )

    tiny_book.run("book")
    assert read_table_row() == ["Counts", "", "1 Doubling the counts", ""]
    tiny_book.replace_text(COUNTS_PAGE, ":class: medium", ":class: hard")
    tiny_book.run("book")
    assert read_table_row() == ["Counts", "", "", "1 Doubling the counts"]


def test_pages_run_again_when_their_code_a_helper_or_data_changes(tiny_book):
    log = tiny_book.directory / "chapters" / "ran.log"
    helper = tiny_book.directory / "code" / "monsters" / "helper.py"
    helper.parent.mkdir()
    helper.write_text("x = 1\n")
    logging_code = "with open('ran.log', 'a') as log:\n    log.write('{} ')\n"
    tiny_book.replace_text(
        COUNTS_PAGE, "total = -total", logging_code.format("counts") + "total = -total"
    )
    tiny_book.replace_text(
        OTHER_PAGE, "print(6", logging_code.format("other") + "print(6"
    )

    def get_executed_pages():
        log.write_text("")
        tiny_book.run("book")
        return sorted(log.read_text().split())

    assert get_executed_pages() == ["counts", "other"]
    assert get_executed_pages() == []
    tiny_book.replace_text(OTHER_PAGE, "6 * 7", "6 * 8")
    tiny_book.replace_text(COUNTS_PAGE, "Negated", "Turned round")
    assert get_executed_pages() == ["other"]
    assert select_texts(read_html(tiny_book, "chapters/other"), ".cell_output") == [
        "48"
    ]
    assert "Turned round" in read_html(tiny_book, "chapters/counts").text
    helper.write_text("x = 2\n")
    assert get_executed_pages() == ["counts", "other"]
    tiny_book.replace_text("data/counts.csv", "4", "5")
    assert get_executed_pages() == ["counts", "other"]
    assert "The total is 9.0" in read_html(tiny_book, "chapters/counts").text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("print(6 * 7)", "1 / 0", r"other.md:9: .*raised ZeroDivisionError"),
        ("# Another page", "# Page\n\n{ref}`nowhere`", r"other.md:9: .*'nowhere'"),
    ],
    ids=["raising cell", "warning"],
)
def test_plain_jupyter_book_fails_and_fails_again(tiny_book, old, new, message):
    entry_point = "from jupyter_book.cli.main import main\nmain()"
    tiny_book.write_text("jupyter_book_cli.py", entry_point)
    tiny_book.replace_text(OTHER_PAGE, old, new)
    for _ in range(2):
        output = tiny_book.run("build", ".", module="jupyter_book_cli", fails=True)
        assert re.search(message, output), output
    tiny_book.replace_text(OTHER_PAGE, new, old)
    tiny_book.run("build", ".", module="jupyter_book_cli")


def test_an_edit_that_breaks_another_pages_link_fails_the_build(tiny_book):
    tiny_book.run("book")
    tiny_book.replace_text("index.md", "count\n  A whole", "tally\n  A whole")
    assert re.search(r"counts.md:\d+: .*'count'", tiny_book.run("book", fails=True))


def test_an_interrupted_build_does_not_make_the_next_one_pass(tiny_book):
    tiny_book.run("book")
    tiny_book.replace_text(OTHER_PAGE, "print(6 * 7)", "1 / 0")
    tiny_book.write_text(
        "interrupted_build.py",
        "import signal, sphinx.builders as b, booksite.__main__ as commands\n"
        "b.Builder.write = lambda *_: signal.raise_signal(signal.SIGINT)\n"
        "commands.main()",
    )
    output = tiny_book.run("book", module="interrupted_build", fails=True)
    assert "Interrupted" in output
    assert "ZeroDivisionError" in tiny_book.run("book", fails=True)


def test_a_build_does_not_enable_the_info_messages_of_libraries(tiny_book):
    tiny_book.write_text(
        "log_after_build.py",
        "import logging, booksite.__main__ as commands\n"
        "commands.main()\n"
        "logging.getLogger('arviz').info('info message')\n"
        "logging.getLogger('arviz').warning('warning message')",
    )
    output = tiny_book.run("book", module="log_after_build")
    assert "info message" not in output
    assert "warning message" in output


def test_ctrl_c_stops_the_build_and_its_running_cell(tiny_book):
    blocking_code = "import os, time\nos.mkdir(f'pid-{os.getpid()}')\ntime.sleep(500)"
    tiny_book.replace_text(OTHER_PAGE, "print(6 * 7)", blocking_code)
    command = [sys.executable, "-m", "booksite", "book"]
    build = subprocess.Popen(command, cwd=tiny_book.directory, stderr=subprocess.PIPE)
    while not (started := list(tiny_book.directory.glob("chapters/pid-*"))):
        assert build.poll() is None
        time.sleep(0.1)
    kernel = psutil.Process(int(started[0].name.removeprefix("pid-")))
    build.send_signal(signal.SIGINT)
    assert b"Traceback" not in build.communicate(timeout=100)[1]
    assert build.returncode == 1
    kernel.wait(timeout=100)


def test_a_page_removed_from_the_contents_leaves_nothing_behind(tiny_book):
    def find_files_with_solution():
        tiny_book.run("book")
        files = (tiny_book.directory / "_build" / "html").rglob("*.*")
        secret = re.compile(rb"secret(word|trace|_name)")
        return [file for file in files if secret.search(file.read_bytes())]

    assert find_files_with_solution()
    tiny_book.replace_text("_toc.yml", "      - file: chapters/counts\n", "")
    tiny_book.replace_text(
        "index.md", "{doc}`chapters/counts`,\n{numref}`fig-counts` and", ""
    )
    assert not find_files_with_solution()


@pytest.mark.parametrize("options", ["tags: [hide-input", "mystnb: {figure: A plot}"])
@pytest.mark.parametrize(
    "command", [["book"], ["lint", OTHER_PAGE]], ids=["book", "lint"]
)
def test_unreadable_options_are_named_by_file_and_line(tiny_book, options, command):
    tiny_book.replace_text(OTHER_PAGE, "print(6", f"---\n{options}\n---\nprint(6")
    output = tiny_book.run(*command, fails=True)
    assert re.search(r"other.md: .*at line 9", output)
    assert "Traceback" not in output


def test_outputs_that_a_reader_should_not_see_fail_the_build(tiny_book):
    noisy_code = "import os, warnings\nwarnings.warn('careful')\nprint(os.getcwd())"
    tiny_book.replace_text(OTHER_PAGE, "print(6 * 7)", noisy_code)
    tiny_book.replace_text(COUNTS_PAGE, 'f"{total:.1f}"', "total")
    tiny_book.replace_text(COUNTS_PAGE, '  image: {alt: "Three taller bars."}\n', "")
    output = tiny_book.run("book", fails=True)
    assert re.search(r"other.md:9: .*wrote to stderr:\n.*careful", output)
    assert re.search(r"other.md:9: .*shows a path on this machine", output)
    assert re.search(r"counts.md:25: .*would read np.int64\(8\)", output)
    assert re.search(r"counts.md:\d+: .*a figure needs", output)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":class: medium\n", "", "ex-double has no difficulty"),
        ("{dropdown} Hint", "{note}", "ex-double has no hint"),
        ("{solution-start} ex-double", "{note}", "ex-double has no solution"),
        ("{solution-start} ex-double", "{solution-start} ex-x", "matches no exercise"),
        ("{solution-end}", "{note}", "has no {solution-end}"),
        (":label: sol-double", ":label: ex-double", "ex-double is repeated"),
        (":label: ex-double\n", "", "has no :label:"),
    ],
)
def test_an_invalid_exercise_is_reported(old, new, message):
    assert not list(find_exercise_errors(COUNTS_TEXT, COUNTS_PAGE, {}))
    errors = find_exercise_errors(COUNTS_TEXT.replace(old, new), COUNTS_PAGE, {})
    assert any(re.match(rf"{COUNTS_PAGE}:\d+: .*{message}", error) for error in errors)


def test_a_label_repeated_on_another_page_fails_the_build(tiny_book):
    exercise = COUNTS_TEXT[COUNTS_TEXT.index("## Exercises") :]
    tiny_book.replace_text(
        OTHER_PAGE, "# Another page", f"# Another page\n\n{exercise}"
    )
    output = tiny_book.run("book", fails=True)
    assert re.search(
        rf"{OTHER_PAGE}:\d+: the label ex-double is repeated from {COUNTS_PAGE}", output
    )


def test_one_page_is_checked_without_the_others(tiny_book):
    tiny_book.replace_text(OTHER_PAGE, "print(6 * 7)", "1 / 0")
    (tiny_book.directory / "index.md").unlink()
    output = tiny_book.run("page", COUNTS_PAGE)
    assert "Not checked, as it is not on this page: term count" in output
    assert read_html(tiny_book, "chapters/counts", "_build/page/counts/html").select(
        ".plot"
    )


def test_cells_are_linted_and_formatted(tiny_book):
    before = tiny_book.read_text(OTHER_PAGE)
    tiny_book.replace_text(OTHER_PAGE, "print(6 * 7)", "import os\nprint( 6*7 )")
    output = tiny_book.run("page", OTHER_PAGE, fails=True)
    assert f"{OTHER_PAGE}:9: line 1 of the cell: F401" in output
    assert f"{OTHER_PAGE}:9: run `make format" in output
    tiny_book.replace_text(OTHER_PAGE, "import os\n", "")
    tiny_book.run("format", OTHER_PAGE)
    assert tiny_book.read_text(OTHER_PAGE) == before


def test_without_a_repository_a_notebook_page_has_only_downloads(built_tiny_book):
    link, wheel = read_html(built_tiny_book, "chapters/other").select(".page-links a")
    assert (
        built_tiny_book.directory / "_build/html/chapters" / wheel["href"]
    ).is_file()
    text = built_tiny_book.read_text(f"_build/html/chapters/{link['href']}")
    notebook = nbformat.reads(text, as_version=4)
    nbformat.validate(notebook)
    assert f"`%pip install {Path(wheel['href']).name}`" in notebook.cells[1].source
    assert notebook.cells[-2].source == "print(6 * 7)"
    assert not read_html(built_tiny_book, "index").select(".page-links a")


def test_with_a_repository_notebook_pages_launch_on_binder(tiny_book):
    tiny_book.run("book")
    tiny_book.set_repository("https://github.com/someone/fork")
    tiny_book.run("book")
    link = read_html(tiny_book, "chapters/other").select_one("a.launch")["href"]
    assert unquote(link).startswith(
        "https://mybinder.org/v2/gh/someone/fork/main?urlpath=lab/tree/notebooks/other"
    )
    assert not read_html(tiny_book, "index").select("a.launch")
    path = tiny_book.directory / "_build/html/_notebooks/other.ipynb"
    note = nbformat.read(path, as_version=4).cells[1].source
    assert "`%pip install git+https://github.com/someone/fork@main`" in note
