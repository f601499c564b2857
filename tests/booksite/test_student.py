"""No solution is anywhere under _build/student."""

import html
import re
import zipfile
from pathlib import Path

import nbformat
import pytest
from repository import ROOT

from booksite.editions import INSTRUCTOR_GUIDE
from booksite.pages import is_notebook
from booksite.syntax import find_solutions

SECRETS = ["word", "_name", "output", "caption", "trace", "plan"]
MIN_DISTINCTIVE_LENGTH = 40  # A shorter line of a solution may occur by chance.


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def normalize_words(text):
    """Reduce HTML, JSON or Markdown to its words, so that each can match another."""
    text = html.unescape(re.sub(r"</?[a-z][^<>]*>|\\n", " ", text))
    return " ".join(re.findall(r"[A-Za-z0-9_]+", text))


def test_the_tiny_student_edition_leaks_nothing(tiny_book):
    tiny_book.set_repository("https://github.com/someone/fork")
    tiny_book.run("book")
    full = read_files(tiny_book.directory / "_build" / "html")
    tiny_book.run("student")
    assert read_files(tiny_book.directory / "_build" / "html") == full

    student = read_files(tiny_book.directory / "_build" / "student")
    for secret in (f"secret{ending}".encode() for ending in SECRETS):
        assert any(secret in content for content in full.values())
        assert not [path for path, content in student.items() if secret in content]
    for link in (b"mybinder.org", b"someone/fork"):
        assert any(link in content for content in full.values())
        assert not [path for path, content in student.items() if link in content]

    page = tiny_book.read_text("_build/student/html/chapters/counts.html")
    assert "Double each count." in page
    assert "Multiply." in page
    text = tiny_book.read_text("_build/student/notebooks/counts.ipynb")
    *_, exercise, answer_cell, _words, _sources = nbformat.reads(
        text, as_version=4
    ).cells
    assert "Double each count." in exercise.source
    assert (answer_cell.cell_type, answer_cell.source) == ("code", "")


def test_a_page_that_needs_a_solution_fails_the_student_edition(tiny_book):
    end = "```{solution-end}\n```\n"
    tiny_book.replace_text(
        "chapters/counts.md", end, end + '\n{eval}`f"{secret_name[0]}"`\n'
    )
    assert "NameError" in tiny_book.run("student", fails=True)
    assert not (tiny_book.directory / "_build" / "student").exists()


def test_a_solution_that_cannot_be_removed_fails_the_student_edition(tiny_book):
    nested = "::::{note}\n:::{solution} ex-double\nA second way.\n:::\n::::\n\n"
    tiny_book.replace_text(
        "chapters/counts.md", "## Exercises", nested + "## Exercises"
    )
    assert "counts.md has a solution inside" in tiny_book.run("student", fails=True)
    assert not (tiny_book.directory / "_build" / "student").exists()


@pytest.fixture(scope="module")
def student_directory(build_directory):
    assert (build_directory / "student" / "notebooks").exists(), (
        "Run `make student` first."
    )
    return build_directory / "student"


def test_no_line_of_a_real_solution_is_in_the_student_edition(student_directory):
    public = ""
    private = []
    for page in [ROOT / "index.md", *ROOT.glob("chapters/*.md")]:
        lines = page.read_text(encoding="utf-8").split("\n")
        for solution in reversed(find_solutions("\n".join(lines))):
            private += map(normalize_words, lines[solution.start : solution.end])
            del lines[solution.start : solution.end]
        public += normalize_words("\n".join(lines))
    public += "".join(
        normalize_words(p.read_text("utf-8")) for p in ROOT.glob("code/**/*.py")
    )
    distinctive_lines = {
        line
        for line in private
        if len(line) > MIN_DISTINCTIVE_LENGTH and line not in public
    }
    assert len(distinctive_lines) > 100

    # The rest of _static is copied from installed packages.
    for path, content in read_files(student_directory).items():
        if "_static" not in path.parts or "figures" in path.parts:
            text = normalize_words(content.decode(errors="replace"))
            assert not [line for line in distinctive_lines if line in text], path


def test_student_pages_have_an_answer_cell_for_each_solution(
    student_directory, book_page
):
    page = student_directory / "html" / f"{book_page}.html"
    assert page.exists() == (book_page != INSTRUCTOR_GUIDE)
    text = (ROOT / f"{book_page}.md").read_text(encoding="utf-8")
    if page.exists() and is_notebook(text):
        assert 'class="solution' not in page.read_text(encoding="utf-8")
        cells = nbformat.read(
            student_directory / "notebooks" / f"{page.stem}.ipynb", 4
        ).cells
        answer_cells = [
            c for c in cells if c.cell_type == "code" and "answer" in c.metadata
        ]
        assert len(answer_cells) == len(find_solutions(text))
        assert "sealed" not in str(cells)


def test_students_are_given_the_package_that_their_notebooks_ask_for(student_directory):
    notebook = nbformat.read(student_directory / "notebooks" / "own-data.ipynb", 4)
    name = re.search(r"%pip install (\S+)`", notebook.cells[1].source)[1]
    assert (student_directory / "html" / "_notebooks" / name).exists()
    with zipfile.ZipFile(student_directory / "notebooks" / name) as wheel:
        files = wheel.namelist()
    assert {"monsters/__init__.py", "monsters/datasets/trolley.csv"} <= set(files)
    assert {f"monsters/datasets/GPL-{n}.txt" for n in (2, 3)} <= set(files)
    assert {Path(file).name for file in files if file.endswith(".md")} == {"README.md"}


def test_students_are_not_sent_to_solutions_or_the_repository(student_directory):
    home = (student_directory / "html" / "index.html").read_text(encoding="utf-8")
    texts = [home[home.index("<article") : home.index("</article>")]]
    for path in student_directory.glob("notebooks/*.ipynb"):
        texts += [cell.source for cell in nbformat.read(path, 4).cells[:3]]
    for text in texts:
        assert not re.search(r"solution|repository|binder|make lab", text, re.I), text
