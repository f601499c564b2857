"""Progress shows in a notebook, and leaves nothing there that reopens as an error."""

import nbformat
import pytest
from nbclient import NotebookClient

FIT_CODE = """
import bambi as bmb
from monsters import QUIET, load, poisson

print("before")
model = bmb.Model("art ~ 1", load("biochemists"), poisson())
idata = model.fit(inference_method="nutpie", chains=4, random_seed=1, quiet=QUIET)
"""


@pytest.mark.compiles
def test_a_saved_nuts_cell_has_no_widget_and_no_stderr(monkeypatch):
    monkeypatch.delenv("MONSTERS_PROGRESS")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(FIT_CODE)])
    client = NotebookClient(notebook, kernel_name="python3")
    outputs = client.execute().cells[0].outputs
    assert client.widget_state  # so there was a progress bar
    assert outputs[0].text == "before\n"
    assert "stderr" not in [output.get("name") for output in outputs]
    mime_types = [key for output in outputs for key in output.get("data", {})]
    assert not [mime_type for mime_type in mime_types if "widget" in mime_type]
