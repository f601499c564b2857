"""What a page becomes as a notebook, and what is kept of a reader's work."""

import re

import nbformat
import pytest
from repository import NOTEBOOKS, ROOT

from booksite.exercises import find_exercise_errors
from booksite.syntax import find_solutions

MYST_PATTERN = re.compile(
    r"\{[a-z:-]+\}`|:::|```\{|^:\w+:|\b(ex|fig|sol)-[a-z]", re.MULTILINE
)
COUNTS_PAGE = "chapters/counts.md"
OTHER_PAGE = "chapters/other.md"
LAST_CELL = "print(6 * 7)\n```\n"

NEW_PAGE = r"""
% A privatecomment.

```{code-cell} ipython3
:tags: [remove-cell]
privatecell = "*5* < $6"
```

(sec-new)=
## A section

It costs {eval}`privatecell`, as {ref}`sec-new`, [this](#sec-new) and {numref}`fig-logo`
say, with {math}`x^2` on [a page](counts.md).

```{figure} ../code/booksite/static/logo.svg
:name: fig-logo
:alt: A logo.

The caption.
```

1. A list, with

   :::{warning}
   % Another privatecomment.
   Take care.
   :::

::::{exercise}
:label: ex-untitled
:class: easy

Think.

:::{dropdown} Hint
Harder.
:::
::::

:::{solution} ex-untitled
:label: sol-untitled

Thought.
:::
"""


def read_notebook(book, path):
    return nbformat.read(book.directory / path, as_version=4)


def join_markdown(notebook):
    return "\n".join(c.source for c in notebook.cells if c.cell_type == "markdown")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_contains_no_myst_and_its_links_lead_to_notebooks(
    name, build_directory
):
    notebook = nbformat.read(
        build_directory / f"html/_notebooks/{name}.ipynb", as_version=4
    )
    nbformat.validate(notebook)
    assert not MYST_PATTERN.search(join_markdown(notebook))
    assert set(re.findall(r"\]\((\S+)\.ipynb\)", join_markdown(notebook))) <= set(
        NOTEBOOKS
    )
    collapsed = [
        c for c in notebook.cells if "jp-MarkdownHeadingCollapsed" in c.metadata
    ]
    text = (ROOT / "chapters" / f"{name}.md").read_text(encoding="utf-8")
    assert len(collapsed) == len(find_solutions(text))


def test_the_books_numbers_are_plain_markdown_in_every_kind_of_notebook(tiny_book):
    tiny_book.run("notebooks")
    tiny_book.run("student")
    for directory in (
        "notebooks",
        "_build/html/_notebooks",
        "_build/student/notebooks",
    ):
        notebook = read_notebook(tiny_book, f"{directory}/counts.ipynb")
        text = join_markdown(notebook)
        assert "The total is 8.0, with $\\lambda > 0$." in text
        assert "Negated, it is \N{MINUS SIGN}8.0." in text
        assert "**Figure 1.** The largest count is 4." in text
        assert "as in McElreath (2016) and [Another page](other.ipynb)" in text
        assert "Statistical Rethinking" in text.partition("## Sources")[2]
        assert "describe the book's own run" in text
        assert ("%pip install" in text) == (directory != "notebooks")
        assert not any(cell.get("outputs") for cell in notebook.cells)
        contents = join_markdown(
            read_notebook(tiny_book, f"{directory}/0-contents.ipynb")
        )
        assert "- [Counts](counts.ipynb)\n- [Another page](other.ipynb)" in contents


def test_a_new_pages_myst_is_converted_and_what_it_hides_stays_hidden(tiny_book):
    tiny_book.replace_text(OTHER_PAGE, LAST_CELL, LAST_CELL + NEW_PAGE)
    tiny_book.run("student")
    for directory in ("_build/html/_notebooks", "_build/student/notebooks"):
        assert "private" not in tiny_book.read_text(f"{directory}/other.ipynb")
        notebook = read_notebook(tiny_book, f"{directory}/other.ipynb")
        nbformat.validate(notebook)
        text = join_markdown(notebook)
        assert not MYST_PATTERN.search(text) and "sec-new" not in text
        assert r"It costs \*5\* \< \$6, as “A section”, this and Figure 1" in text
        assert "$x^2$ on [a page](counts.ipynb)" in text
        assert "![A logo.](attachment:0.svg)\n\n> **Figure 1.** The caption." in text
        assert any("0.svg" in cell.get("attachments", {}) for cell in notebook.cells)
        assert "\n   Take care." in text and "### Exercise 1\n" in text
        assert ("Thought." in text) == ("student" not in directory)


def test_a_cell_may_not_need_one_that_notebooks_leave_out():
    text = (ROOT / "tests/booksite/book" / COUNTS_PAGE).read_text(encoding="utf-8")
    text = text.replace(":tags: [hide-input]", ":tags: [remove-cell]")
    assert "needs counts, pd from a remove-cell" in next(
        find_exercise_errors(text, COUNTS_PAGE, {})
    )


def test_a_readers_edits_are_never_overwritten(tiny_book):
    tiny_book.run("notebooks")
    tiny_book.replace_text("notebooks/other.ipynb", "6 * 7", "my_answer")
    assert "Kept" not in tiny_book.run("notebooks")
    tiny_book.replace_text(
        "notebooks/counts.ipynb", '"Python 3"', '"Python 3 (ipykernel)"'
    )
    tiny_book.replace_text(OTHER_PAGE, "6 * 7", "6 * 8")
    tiny_book.replace_text(COUNTS_PAGE, "Multiply.", "Add.")
    assert "Kept your notebooks/other.ipynb" in tiny_book.run("notebooks")
    assert "my_answer" in tiny_book.read_text("notebooks/other.ipynb")
    assert "Add." in tiny_book.read_text("notebooks/counts.ipynb")
    (tiny_book.directory / "notebooks" / "other.ipynb").unlink()
    tiny_book.run("notebooks")
    assert "6 * 8" in tiny_book.read_text("notebooks/other.ipynb")


@pytest.mark.parametrize("command", ["student", "clean"])
def test_answers_saved_in_the_student_edition_are_preserved(tiny_book, command):
    tiny_book.run("student")
    handout = tiny_book.directory / "_build/student/notebooks"
    tiny_book.replace_text(handout / "other.ipynb", "6 * 7", "my_answer")
    (handout / "mine").mkdir()
    (handout / "mine" / "notes.txt").write_text("my_answer")
    assert "Moved your _build/student/notebooks/other.ipynb" in tiny_book.run(command)
    paths_with_answer = [
        path.relative_to(tiny_book.directory).as_posix()
        for path in sorted(tiny_book.directory.rglob("*.*"))
        if path.is_file() and b"my_answer" in path.read_bytes()
    ]
    (backup_name,) = (path.name for path in tiny_book.directory.glob("notebooks/*"))
    assert paths_with_answer == [
        f"notebooks/{backup_name}/{n}" for n in ("mine/notes.txt", "other.ipynb")
    ]
    assert "Moved" not in tiny_book.run(command)
    assert (tiny_book.directory / "_build").exists() == (command == "student")
