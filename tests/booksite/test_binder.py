"""The workflow that publishes the book, and the JupyterLab that Binder's files make."""

import os
import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from jupyter_lab import TIMEOUT_MS, start_jupyterlab
from playwright.sync_api import expect, sync_playwright
from repository import (
    ROOT,
    copy_repository,
    create_environment,
    install_packages,
    run_command,
)
from test_notebooks import MYST_PATTERN

from booksite.theme import build_binder_url

# What repo2docker 2026.12 installs for Python 3.14 before it reads the repository.
BASE_REQUIREMENTS = [
    "jupyterlab==4.5.11",
    "notebook==7.5.8",
    "ipykernel==7.4.0",
    "ipywidgets==8.1.9",
]


def test_the_workflow_points_the_buttons_at_the_fork_that_runs_it(tmp_path):
    workflow = yaml.safe_load((ROOT / ".github/workflows/book.yml").read_bytes())
    steps = workflow["jobs"]["test"]["steps"]
    (script,) = (s["run"] for s in steps if "_config.yml" in s.get("run", ""))
    config = tmp_path / "_config.yml"
    config.write_bytes((ROOT / "_config.yml").read_bytes())
    expected = yaml.safe_load(config.read_bytes())
    for name in ("first/book", "second/fork"):
        env = {"GITHUB_SERVER_URL": "https://github.com", "GITHUB_REPOSITORY": name}
        run_command("sh", "-ec", script, cwd=tmp_path, env=os.environ | env)
        expected["repository"]["url"] = f"https://github.com/{name}"
        assert yaml.safe_load(config.read_bytes()) == expected


@pytest.fixture(scope="module")
def binder(chromium, build_directory, tmp_path_factory):
    """Follow the steps of repo2docker, with uv for its first pip."""
    directory = tmp_path_factory.mktemp("binder")
    repository_directory = copy_repository(directory / "repository")
    python = (
        (repository_directory / "runtime.txt")
        .read_text()
        .strip()
        .removeprefix("python-")
    )
    bin_directory = create_environment(
        directory / "environment", python, *BASE_REQUIREMENTS, cwd=repository_directory
    )
    install_packages(
        bin_directory.parent, "-r", "requirements.txt", cwd=repository_directory
    )
    run_command(bin_directory / "pip", "install", ".", cwd=repository_directory)
    # The pages have run once already, for the site.
    shutil.copytree(
        build_directory / ".outputs", repository_directory / "_build" / ".outputs"
    )
    # Only HOME is inherited, for the compiler cache in it.
    env = {
        "HOME": os.environ["HOME"],
        "PATH": f"{bin_directory}:{os.defpath}",
        "IPYTHONDIR": str(directory / "ipython"),
        "JUPYTER_CONFIG_DIR": str(directory / "config"),
        "JUPYTER_DATA_DIR": str(directory / "data"),
        "JUPYTER_RUNTIME_DIR": str(directory / "runtime"),
    }
    # Binder's JupyterLab would keep the cells that are off the screen out of the page.
    settings = directory / "config/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    run_command("./postBuild", cwd=repository_directory, env=env)
    return repository_directory, env


def test_the_requirements_are_compatible_with_binders(binder):
    repository_directory, env = binder
    assert "No broken requirements" in run_command(
        "pip", "check", cwd=repository_directory, env=env
    )


def test_a_data_set_that_a_reader_adds_is_found(binder):
    repository_directory, env = binder
    (repository_directory / "data" / "nests.csv").write_text("nest,fleas\na,3\nb,4\n")
    script = "from monsters import load; print(load('nests').fleas.sum())"
    assert (
        run_command(
            "python", "-c", script, cwd=repository_directory / "notebooks", env=env
        )
        == "7\n"
    )


def test_on_binder_the_sampler_and_blas_use_one_core(binder):
    repository_directory, env = binder
    script = (
        "import pymc.sampling.parallel, scipy.linalg, threadpoolctl\n"
        "print(pymc.sampling.parallel._cpu_count())\n"
        "print(max(pool['num_threads'] for pool in threadpoolctl.threadpool_info()))"
    )
    many_cores_env = env | {"PYTHON_CPU_COUNT": "64"}
    output = run_command(
        "./start", "python", "-c", script, cwd=repository_directory, env=many_cores_env
    )
    assert output == "1\n1\n"


def test_the_launch_button_opens_a_notebook_that_runs_and_renders(binder, chromium):
    button_url = build_binder_url(
        "https://github.com/a/b", "main", "chapters/beta-binomial"
    )
    (path,) = parse_qs(urlsplit(button_url).query)["urlpath"]
    with start_jupyterlab(*binder) as (url, token), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{url}{path}?token={token}")
        page.get_by_text("| Idle").wait_for()
        notebook = page.locator(".jp-Notebook")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
        expect(notebook.locator(".js-plotly-plot").first).to_be_attached(
            timeout=TIMEOUT_MS
        )
        expect(notebook.get_by_text("[*]:")).to_have_count(0, timeout=TIMEOUT_MS)
        expect(notebook.locator(".jp-mod-error")).to_have_count(0)
        page.set_default_timeout(30_000)

        for selector in (".js-plotly-plot .trace", "mjx-container[display]"):
            notebook.locator(selector).first.scroll_into_view_if_needed()
            expect(notebook.locator(selector).first).to_be_visible(timeout=TIMEOUT_MS)
        expect(notebook.locator("mjx-merror")).to_have_count(0)
        text = "\n".join(notebook.locator(".jp-RenderedHTMLCommon").all_text_contents())
        assert "Figure 1." in text and "Difficulty: easy." in text
        assert not MYST_PATTERN.search(text) and "UserWarning" not in text

        hint = notebook.locator("details", has_text="Hint").first
        expect(hint.locator("p")).to_be_hidden()
        hint.locator("summary").click()
        expect(hint.locator("p")).to_be_visible()
        solution = notebook.locator(
            ".jp-Cell:has(h3[data-jupyter-id^='Solution:'])"
        ).first
        answer = solution.locator("xpath=following-sibling::*[1]")
        expect(answer).to_be_hidden()
        solution.locator(".jp-showHiddenCellsButton").click()
        expect(answer).to_be_visible(timeout=TIMEOUT_MS)
