"""%check and %%solution under Run All, in current notebooks and in saved ones."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

# Notebooks as commits 0de6a19 and 40fc930 wrote them. Never regenerate these.
SAVED_DIRECTORY = Path(__file__).with_name("saved")
ANSWER = "day_off = working\ntwo_means = working, 2 * working\nworking = 'mine'"
VERDICTS = "✗ day_off is not right. That is 1 - p.\n✓ two_means is right.\n"


@pytest.fixture(params=["current", "version-2"])
def notebook(request, built_course):
    if request.param == "current":
        path = built_course.directory / "_build/html/_notebooks/other.ipynb"
    else:
        path = SAVED_DIRECTORY / f"{request.param}.json"
    return nbformat.read(path, as_version=4)


def get_answer_index(notebook):
    return next(i for i, cell in enumerate(notebook.cells) if "answer" in cell.metadata)


def run_notebook(notebook, last_cell):
    """Execute `notebook` and then the code `last_cell`, and return their stdout."""
    notebook.cells.append(new_code_cell(last_cell))
    NotebookClient(notebook, shutdown_kernel="immediate").execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "".join(output.get("text", "") for output in outputs)


def test_a_solution_sets_none_of_the_students_variables(notebook):
    stdout = run_notebook(notebook, "%check ex-off\nprint(working)")
    assert "firstsecret 0.1875" in stdout
    assert "✓" not in stdout
    assert stdout.endswith("list of 2 numbers.\n0.8125\n")


def test_an_answer_above_its_placeholder_is_kept_and_changes_no_solution(notebook):
    notebook.cells.insert(get_answer_index(notebook), new_code_cell(ANSWER))
    stdout = run_notebook(notebook, "%check ex-off\nprint(working)")
    assert stdout.count(VERDICTS) == 2
    assert "firstsecret 0.1875" in stdout
    assert stdout.endswith("mine\n")


def test_a_solution_that_raises_explains_why_and_later_cells_run(notebook):
    (lesson,) = (cell for cell in notebook.cells if cell.source == "working = 13 / 16")
    lesson.source = "renamed = 13 / 16"
    stdout = run_notebook(notebook, "print('last cell')")
    assert "This solution raised NameError: name 'working' is not defined" in stdout
    assert "the lesson has been changed" in stdout
    assert "week is not set yet" in stdout
    assert stdout.endswith("last cell\n")


def test_a_version_1_notebook_still_runs():
    notebook = nbformat.read(SAVED_DIRECTORY / "version-1.json", as_version=4)
    assert run_notebook(notebook, "print(day_off)").endswith("0.1875\n")
