"""A second run of each page must give the outputs that the build got."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from repository import CHAPTERS, NOTEBOOKS, ROOT, run_command

from booksite.execute import get_cache_paths
from booksite.figures import PLOTLY_MIME_TYPE
from booksite.pages import extract_steps


@pytest.mark.parametrize("page_name", NOTEBOOKS)
def test_a_second_run_gives_the_same_outputs(page_name, execute_page, build_directory):
    """That run is the one whose variables the page's own tests read."""
    steps = extract_steps((CHAPTERS / f"{page_name}.md").read_text(encoding="utf-8"))
    (cache_directory,) = (build_directory / ".outputs").iterdir()
    cache_paths = get_cache_paths(steps, cache_directory)
    outputs = execute_page(page_name).outputs
    for step, cache_path, captured in zip(steps, cache_paths, outputs, strict=True):
        expected = json.loads(cache_path.read_bytes())
        stdout = "".join(output.get("text", "") for output in expected)
        assert captured.stdout == stdout, step.line
        bundles = [output.data for output in captured.outputs if output.data]
        expected_bundles = [output["data"] for output in expected if "data" in output]
        assert json.loads(json.dumps(bundles)) == expected_bundles, step.line


def read_executed_notebook(build_directory, name):
    path = build_directory / f"jupyter_execute/chapters/{name}.ipynb"
    return nbformat.read(path, as_version=4)


def run_nbval(notebook, book_directory, directory):
    """Run nbval with the book's data where the page expects it."""
    shutil.copytree(book_directory / "data", directory / "data")
    (directory / "chapters").mkdir()
    nbformat.write(notebook, directory / "chapters" / "page.ipynb")
    return subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "chapters"],
        cwd=directory,
        capture_output=True,
        encoding="utf-8",
    )


def test_nbval_passes_a_built_notebook(build_directory, tmp_path):
    notebook = read_executed_notebook(build_directory, "own-data")
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    # nbval compares nothing in a cell that has no execution count.
    assert all(cell.execution_count for cell in cells)
    result = run_nbval(notebook, ROOT, tmp_path)
    assert result.returncode == 0, result.stdout[-5000:]
    assert f"{len(cells)} passed" in result.stdout


def test_a_changed_table_figure_or_printed_line_fails(built_tiny_book, tmp_path):
    notebook = read_executed_notebook(built_tiny_book.directory / "_build", "counts")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    table, figure, printed, _ = outputs
    table.data["text/html"] = table.data["text/html"].replace(">57<", ">58<")
    figure.data[PLOTLY_MIME_TYPE]["data"][0]["y"][0] += 1e-9
    printed.text = "something else\n"
    result = run_nbval(notebook, built_tiny_book.directory, tmp_path)
    assert "3 failed, 2 passed" in result.stdout, result.stdout
    for mime_type in ("text/html", PLOTLY_MIME_TYPE, "stdout"):
        assert f"mismatch '{mime_type}'" in result.stdout


SAMPLE = """
import bambi as bmb
from monsters import binomial, load

ucb = load("ucb_admissions")
ucb = ucb.assign(row=ucb["dept"] + ucb["gender"], male=1 * (ucb["gender"] == "male"))
sigmas = {"Intercept": 2, "male": 1, "1|row": bmb.Prior("Exponential", lam=1)}
model = bmb.Model(
    "p(admit, applications) ~ male + (1|row)",
    ucb,
    binomial(),
    {name: bmb.Prior("Normal", mu=0, sigma=sigma) for name, sigma in sigmas.items()},
    center_predictors=False,
    noncentered=False,
)
idata = model.fit(inference_method="nutpie", chains=1, random_seed=1, quiet=True)
print(float(idata.posterior["Intercept"].mean()))
"""


def test_nuts_gives_the_same_draws_with_an_empty_and_a_warm_compiler_cache(tmp_path):
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    first, second = (
        float(run_command(sys.executable, "-c", SAMPLE, cwd=ROOT, env=env))
        for _ in range(2)
    )
    assert first == second
