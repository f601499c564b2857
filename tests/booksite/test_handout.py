"""What students are given, and what their notebooks do."""

import re
import shutil
import sys
import zipfile

import nbformat
import pytest
from nbclient import NotebookClient
from repository import ROOT, UV, run_command

from booksite.exercises import find_exercise_errors

OTHER_PAGE = "chapters/other.md"


def run_notebook(book, path, answer):
    """Execute a notebook with `answer` to its first exercise, and return its stdout."""
    notebook = nbformat.read(book.directory / path, as_version=4)
    next(cell for cell in notebook.cells if "answer" in cell.metadata).source = answer
    NotebookClient(notebook, shutdown_kernel="immediate").execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "".join(output.get("text", "") for output in outputs)


def read_student_edition(course):
    files = (course.directory / "_build" / "student").rglob("*")
    return b"".join(path.read_bytes() for path in files if path.is_file())


def test_the_student_edition_checks_form_alone_until_a_solution_is_released(course):
    secrets = [b"firstsecret", b"rubricsecret", b"secondsecret", b"secretword"]
    path = "_build/student/notebooks/other.ipynb"
    course.run("student")
    content = read_student_edition(course)
    assert not [s for s in [*secrets, b"That is 1 - p"] if s in content]
    assert "sealed" not in course.read_text(path) and "1875" not in course.read_text(
        path
    )
    output = run_notebook(course, path, "day_off = 99\ntwo_means = 1")
    assert "✓ day_off has the right form" in output
    assert "✗ two_means should be a list of 2 numbers, but it is one value" in output

    course.run("student", "ex-off", "chapters/counts.md")
    content = read_student_edition(course)
    assert [s for s in secrets if s not in content] == [b"secondsecret"]
    assert "firstsecret" in course.read_text("_build/student/html/chapters/other.html")
    assert course.read_text(path).count("'sealed'") == 2
    assert "✗ day_off is not right." in run_notebook(course, path, "day_off = 99")

    assert "called ex-of." in course.run("student", "ex-of", fails=True)
    assert read_student_edition(course) == content


def test_a_table_of_contents_may_have_links_and_sections(tiny_book):
    nested = (
        "sections: [{file: chapters/instructors.md}]\n      - url: https://a.example"
    )
    tiny_book.replace_text("_toc.yml", "- file: chapters/instructors", f"  {nested}")
    tiny_book.run("student")
    assert b"secretplan" not in read_student_edition(tiny_book)
    assert "https://a.example" in tiny_book.read_text("_build/student/html/index.html")


def test_pip_gives_a_returning_student_a_new_data_set(tiny_book, tmp_path_factory):
    environment = tmp_path_factory.mktemp("student")
    run_command(UV, "venv", "--seed", "--python", sys.executable, environment, cwd=ROOT)

    def build_and_install():
        tiny_book.run("student")
        notebook = tiny_book.read_text("_build/student/notebooks/other.ipynb")
        name = re.search(r"%pip install (\S+)`", notebook)[1]
        site = tiny_book.directory / "_build/student/html/_notebooks"
        assert [path.name for path in site.glob("*.whl")] == [name]
        assert zipfile.is_zipfile(site / name)
        directory = tiny_book.directory / "_build/student/notebooks"
        run_command(
            environment / "bin/pip",
            "install",
            "--no-index",
            "--no-deps",
            name,
            cwd=directory,
        )
        return sorted(
            path.name for path in environment.glob("**/monsters/datasets/*.csv")
        )

    assert set(build_and_install()) == {"counts.csv"}
    (tiny_book.directory / "data" / "nests.csv").write_text("fleas\n1\n")
    assert set(build_and_install()) == {"counts.csv", "nests.csv"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":tags: [remove-cell]", "", "belongs in a solution, in a remove-cell"),
        ("`two_means`", "them", "does not tell students to set `two_means`"),
        ('accept("week"', 'accept("day_off"', "day_off needs a name that is new"),
        ('accept("week"', 'accept("working"', "working needs a name that is new"),
    ],
)
def test_a_key_that_would_mislead_is_reported(course, old, new, message):
    assert not list(find_exercise_errors(course.read_text(OTHER_PAGE), OTHER_PAGE, {}))
    errors = find_exercise_errors(
        course.read_text(OTHER_PAGE).replace(old, new), OTHER_PAGE, {}
    )
    assert any(re.match(rf"{OTHER_PAGE}:\d+: .*{message}", error) for error in errors)


def test_new_pages_build_as_they_are_and_overwrite_nothing(tiny_book):
    shutil.copytree(ROOT / "docs", tiny_book.directory / "docs")
    # This directory makes ruff sort `monsters` as a first-party import.
    (tiny_book.directory / "code" / "monsters").mkdir()
    make = ["make", "--no-print-directory", "-f", ROOT / "Makefile", "new"]
    for name in ("nests", "fleas"):
        output = run_command(*make, f"PAGE=chapters/{name}.md", cwd=tiny_book.directory)
        line = output.strip().rpartition("as: ")[2]
        tiny_book.replace_text("_toc.yml", "- file", f"{line}\n      - file")
    tiny_book.run("page", "chapters/nests.md")
    tiny_book.run("student")
    assert 'href="#fig-fleas-counts"' in tiny_book.read_text(
        "_build/html/chapters/fleas.html"
    )
    before = tiny_book.read_text(OTHER_PAGE)
    with pytest.raises(AssertionError, match="exist"):
        run_command(*make, f"PAGE={OTHER_PAGE}", cwd=tiny_book.directory)
    assert tiny_book.read_text(OTHER_PAGE) == before
