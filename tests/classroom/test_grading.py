"""`make grade`, on one class that contains every kind of submission."""

import base64
import csv
import shutil
import zipfile
from pathlib import Path
from typing import NamedTuple

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect
from tiny_book import TinyBook

from classroom.autograde import grade_code, remove_install_commands

CORRECT = "day_off = 3 / 16\ntwo_means = [0.812, 1.62]"
VERSION_2_PATH = Path(__file__).with_name("saved") / "version-2.json"
WEEK_KEY = {"name": "week", "shape": [], "among": []}
PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAA"
    "BJRU5ErkJggg=="
)
RICH_TEXT = r"""So $\lambda < 1$, and costs $5 or $6.

$\def\alpha{\text{redefined}}\alpha$

$$\frac{a_1}{b_1} \href{https://a.example}{x}$$

![pasted](attachment:my%20plot.png) ![saved](plot.png)
![remote](https://a.example/a.png)
![outside](../raises/plot.png) <img src=x onerror=alert(1)> <b>bold</b>
"""


class Expected(NamedTuple):
    """The scores of the two exercises, and a part of the `problems` column."""

    first_score: str
    second_score: str
    problem: str = ""


EXPECTED = {
    "=1+1": Expected("1.0", "1.0"),
    "Zoë O'Neill, Jr": Expected("0.5", "1.0"),
    "raises": Expected("0.0", "1.0", "ZeroDivisionError"),
    "crashes": Expected("0.0", "0.0", "kernel died"),
    "blank": Expected("0.0", "0.0"),
    "corrupt": Expected("0.0", "0.0", "not a readable notebook"),
    "missing": Expected("0.0", "0.0", "No notebook was handed in"),
    "copies": Expected("1.0", "1.0", "the best was marked: week 1/homework.ipynb"),
    "tie": Expected("0.0", "0.0", "the best was marked: wrong.ipynb"),
    "above": Expected("1.0", "1.0"),
    "own": Expected("1.0", "1.0", "No answers were recognised in essay.docx."),
    "zip": Expected("1.0", "1.0", "marked: work.zip/a/hw3.ipynb, work.zip/a/week.py"),
    "bad zip": Expected("0.0", "0.0", "work.zip: It is not a readable zip archive"),
    "pdf": Expected("0.0", "0.0", "No answers were recognised in hw3.pdf."),
    "overwrites": Expected("1.0", "0.0", "week was right, but a later cell changed it"),
    "deleted cell": Expected("0.0", "1.0", "day_off passed its saved check, but not"),
}


def read_handout(course):
    return nbformat.read(course.directory / "_build/student/notebooks/other.ipynb", 4)


def answer_handout(course, code, words="<script>I</script> think so.", week="week = 7"):
    notebook = read_handout(course)
    first, text, second = (cell for cell in notebook.cells if "answer" in cell.metadata)
    first.source = code
    second.source = week
    text.source = words
    text.attachments = {"my plot.png": {"image/png": PNG_BASE64}}
    notebook.cells.insert(notebook.cells.index(text) + 1, new_markdown_cell("More."))
    return notebook


def write_submission(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes):
        content = nbformat.writes(content).encode()
    path.write_bytes(content)


def create_submissions(course):
    """Map each file's path in the class's directory to its notebook or bytes."""
    answer_above_placeholder = read_handout(course)
    placeholder_index = next(
        i for i, c in enumerate(answer_above_placeholder.cells) if "= ..." in c.source
    )
    answer_above_placeholder.cells.insert(
        placeholder_index, new_code_cell(f"{CORRECT}\nweek = 7")
    )
    overwrites = answer_handout(course, CORRECT)
    overwrites.cells.append(new_code_cell("week = 1"))
    deleted_cell = answer_handout(course, "")
    saved_check = new_output("stream", text="✓ day_off has the right form.")
    deleted_cell.cells.append(new_code_cell("pass", outputs=[saved_check]))
    own_cells = [
        new_markdown_cell(r"My own $\alpha$."),
        new_code_cell(f"{CORRECT}\nweek = 7"),
        new_code_cell("week = ..."),
    ]
    write_code = (
        f"assert open('mine.csv').read() == 'data'\n{CORRECT}\nopen('mine.csv', 'w')"
    )
    mistake = f"{CORRECT}\nday_off = working"
    wrong = "day_off = working\ntwo_means = [5, 5]"
    return {
        "=1+1/other.ipynb": answer_handout(course, write_code, RICH_TEXT),
        "Zoë O'Neill, Jr/other.ipynb": answer_handout(course, mistake),
        "raises/other.ipynb": answer_handout(course, "1 / 0"),
        "crashes/other.ipynb": answer_handout(course, "import os\nos._exit(1)"),
        "=1+1/mine.csv": b"data",
        "blank/other.ipynb": nbformat.read(VERSION_2_PATH, as_version=4),
        "corrupt/other.ipynb": b'{"cells": [',
        "missing/.DS_Store": b"",
        "copies/other.ipynb": read_handout(course),
        "copies/week 1/homework.ipynb": answer_handout(course, CORRECT),
        "tie/other.ipynb": read_handout(course),
        "tie/wrong.ipynb": answer_handout(course, wrong, week="week = 8"),
        "above/other.ipynb": answer_above_placeholder,
        "own/hw3.ipynb": new_notebook(cells=own_cells),
        "own/essay.docx": b"",
        "bad zip/work.zip": b"PK",
        "pdf/hw3.pdf": b"",
        "overwrites/other.ipynb": overwrites,
        "deleted cell/other.ipynb": deleted_cell,
        "=1+1/plot.png": base64.b64decode(PNG_BASE64),
        "raises/plot.png": base64.b64decode(PNG_BASE64),
    }


def read_marks(book):
    with open(book.directory / "the class/marks.csv", encoding="utf-8-sig") as file:
        return {row.pop("student"): row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def graded_book(built_course, tmp_path_factory):
    book = TinyBook(tmp_path_factory.mktemp("grading"))
    book.add_exercises()
    book.replace_text(
        "chapters/other.md", "the rubricsecret", "the rubricsecret $1 - p$"
    )
    cache = "_build/.outputs"
    shutil.copytree(built_course.directory / cache, book.directory / cache)
    directory = book.directory / "the class"
    for name, content in create_submissions(built_course).items():
        write_submission(directory / name, content)
    (directory / "zip").mkdir()
    with zipfile.ZipFile(directory / "zip/work.zip", "w") as archive:
        cell = new_code_cell(f"open('mine.csv').close()\n{CORRECT}")
        archive.writestr("a/hw3.ipynb", nbformat.writes(new_notebook(cells=[cell])))
        archive.writestr("a/week.py", "week = 7")
        archive.writestr("a/mine.csv", "")
        archive.writestr("__MACOSX/a/._hw3.ipynb", "")
    (directory / "late.zip").touch()

    def read_student_files():
        return {path: path.read_bytes() for path in directory.glob("[!_]*/**/*.*")}

    files_before = read_student_files()
    output = book.run("the class", module="classroom")
    assert f"[{len(EXPECTED)}/{len(EXPECTED)}]" in output
    assert "in no student's subdirectory: late.zip" in output
    assert read_student_files() == files_before
    return book


def read_feedback(book, student):
    return book.read_text(f"the class/_feedback/{student}.txt")


@pytest.mark.parametrize("student", EXPECTED)
def test_each_submission_gets_its_scores_and_problems(graded_book, student):
    marks = read_marks(graded_book)
    assert len(marks) == len(EXPECTED)
    row = marks["'=1+1" if student == "=1+1" else student]
    first_score, second_score, problem = EXPECTED[student]
    assert (row["ex-off"], row["ex-week"]) == (first_score, second_score), row
    assert float(row["total"]) == float(first_score) + float(second_score)
    assert problem in row["problems"]
    assert bool(problem) == bool(row["problems"]), row
    feedback = read_feedback(graded_book, student)
    assert problem in feedback
    assert "0.1875" not in feedback


def test_feedback_names_a_mistake_even_beside_a_blank_copy(graded_book):
    mistake = "  ✗ day_off is not right. That is 1 - p.\n"
    assert f"{mistake}  ✓ two_means" in read_feedback(graded_book, "Zoë O'Neill, Jr")
    assert mistake in read_feedback(graded_book, "tie")


@pytest.mark.parametrize(
    ("student", "has_answer"),
    [("raises", True), ("own", True), ("blank", False), ("missing", False)],
)
def test_feedback_mentions_only_written_answers_that_exist(
    graded_book, student, has_answer
):
    feedback = read_feedback(graded_book, student)
    assert ("left for your instructor" in feedback) == has_answer
    assert ("No answer in words was found" in feedback) != has_answer


def test_written_answers_render_offline_and_html_stays_text(graded_book, open_file):
    page = open_file(graded_book.directory / "the class/written.html")

    def get_answer(student):
        return page.locator(f"article:has(> h3:text-is('{student}'))")

    expect(page.locator("section")).to_have_count(1)
    expect(page.locator("aside")).to_contain_text("rubricsecret")
    expect(page.locator("aside mjx-container svg")).to_be_visible()
    expect(page.locator("section :is(script, b, a)")).to_have_count(0)
    paragraphs = get_answer("raises").locator("p")
    expect(paragraphs).to_have_text(["<script>I</script> think so.", "More."])
    for student in ("blank", "missing"):
        expect(get_answer(student).locator("p")).to_have_text("No answer in words.")

    answer = get_answer("=1+1")
    expect(answer.locator("mjx-container")).to_have_count(3)
    expect(
        answer.locator("mjx-container[display] [data-mml-node=mfrac]")
    ).to_be_visible()
    expect(answer).to_contain_text("costs $5 or $6")
    expect(answer).to_contain_text("<b>bold</b>")
    expect(answer).to_contain_text("not handed in: https://a.example/a.png")
    expect(answer).to_contain_text("not handed in: ../raises/plot.png")
    images = answer.locator("img")
    assert images.evaluate_all("images => images.map(i => i.naturalWidth)") == [1, 1]

    # The first student redefined \alpha.
    own_answer = get_answer("own")
    expect(own_answer.locator("[data-mml-node=mi] [data-c='1D6FC']")).to_have_count(1)
    expect(own_answer).to_contain_text("hw3.ipynb has none of the exercises")


def test_a_cell_that_hangs_is_interrupted_and_later_cells_run(tmp_path):
    # The first cell shortens the alarm that the kernel has already set.
    blocking_code = "import signal, time\nassert signal.alarm(1) > 50\ntime.sleep(1000)"
    result = grade_code([blocking_code, "week = 7"], tmp_path, [WEEK_KEY], timeout=120)
    assert result.verdicts["week"].is_correct
    (problem,) = result.problems
    assert "stopped after 60 seconds" in problem


def test_a_notebook_that_cannot_be_interrupted_is_killed(tmp_path):
    blocking_code = "import signal, time\nsignal.alarm(0)\ntime.sleep(1000)"
    result = grade_code(["week = 7", blocking_code], tmp_path, [WEEK_KEY], timeout=6)
    assert result == ({}, ["It was still running after 6 seconds."])


def test_chosen_exercises_are_graded_and_earlier_marks_are_kept(built_course, course):
    directory = course.directory / "the class"
    write_submission(directory / "a/other.ipynb", answer_handout(built_course, CORRECT))
    (directory / "marks.csv").write_text("typed in")
    course.run("the class", "ex-week", "counts", "--seconds=99", module="classroom")
    assert course.read_text("the class/marks-earlier-1.csv") == "typed in"
    assert read_marks(course)["a"] == {
        "ex-double": "",
        "ex-week": "1.0",
        "total": "1.0",
        "problems": "counts: No notebook was handed in.",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "There is no directory nowhere"),
        (["data"], "needs a subdirectory for each student"),
        (["code", "ex-none"], "No exercise or page is called ex-none"),
        (["chapters"], "Put loose.ipynb in a subdirectory"),
    ],
)
def test_invalid_arguments_are_rejected_before_the_build(tiny_book, arguments, message):
    (tiny_book.directory / "chapters" / "loose.ipynb").touch()
    assert message in tiny_book.run(*arguments, fails=True, module="classroom")
    assert not (tiny_book.directory / "_build" / "html").exists()


@pytest.mark.parametrize(
    "line", ["%pip install a.whl", "!python -m pip install a", "pip install a"]
)
def test_a_notebook_installs_nothing_while_it_is_graded(line):
    code = f"pip = 1\nif pip:\n    {line}\nuv = 2"
    assert remove_install_commands(code) == "pip = 1\nif pip:\n    pass\nuv = 2"
