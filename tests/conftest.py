"""Fixtures that several test files share."""

import contextlib
import functools
import gc
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from browsing import VIEWPORT_WIDTHS
from IPython.utils.capture import CapturedIO
from playwright.sync_api import sync_playwright
from repository import CHAPTERS, ROOT, require_program
from shell import start_shell
from tiny_book import TinyBook

from booksite.execute import KERNEL_ENVIRONMENT
from booksite.pages import extract_steps, read_notebook
from booksite.syntax import find_solutions

# Tests run in parallel and without progress bars, as the build's pages do.
os.environ.update(KERNEL_ENVIRONMENT)

NAVIGATION_TIMEOUT_MS = 180_000  # A long page loads slowly while another test samples.
TOC = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
PAGES = [TOC["root"], *(c["file"] for part in TOC["parts"] for c in part["chapters"])]


def pytest_collection_finish():
    """Exclude imported modules from garbage collection, which small graphs trigger."""
    gc.freeze()
    gc.set_threshold(50_000)


def get_tested_page(test_path):
    return test_path.stem.removeprefix("test_").replace("_", "-")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist loadgroup`, run each file's and each page's tests in one process."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        group = parameters.get("page_name") or get_tested_page(item.path)
        item.add_marker(pytest.mark.xdist_group(group))
    # These tests rerun a page's solutions, which may modify objects that others read.
    items.sort(key=lambda item: "page_name" in item.fixturenames)


def pytest_generate_tests(metafunc):
    """Run a test that takes `book_page` on every page: "chapters/hurdles" and so on."""
    if "book_page" in metafunc.fixturenames:
        metafunc.parametrize("book_page", PAGES)


@pytest.fixture(scope="session")
def built_tiny_book(tmp_path_factory):
    """The tiny book, built once. Tests only read it."""
    book = TinyBook(tmp_path_factory.mktemp("book"))
    book.run("book")
    return book


@pytest.fixture
def tiny_book(built_tiny_book, tmp_path):
    """A private copy of the tiny book, not yet built but with its outputs cached."""
    return copy_book(built_tiny_book, tmp_path)


def copy_book(built_book, directory):
    cache = Path("_build", ".outputs")
    shutil.copytree(built_book.directory / cache, directory / cache)
    return TinyBook(directory)


@pytest.fixture(scope="session")
def built_course(tmp_path_factory):
    """The tiny book with keyed exercises, in both editions. Tests only read it."""
    book = TinyBook(tmp_path_factory.mktemp("course"))
    book.add_exercises()
    book.run("student")
    return book


@pytest.fixture
def course(built_course, tmp_path):
    """A private copy of `built_course`, not yet built but with its outputs cached."""
    book = copy_book(built_course, tmp_path)
    book.add_exercises()
    return book


@pytest.fixture
def counts_path(built_tiny_book):
    return built_tiny_book.directory / "_build/html/chapters/counts.html"


@pytest.fixture(scope="session")
def build_directory():
    """The real book's _build directory."""
    directory = ROOT / "_build"
    assert (directory / "html" / "index.html").exists(), "Run `make book` first."
    return directory


@pytest.fixture(scope="session")
def chromium():
    return require_program("chromium", "chromium")


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[
                "--disable-gpu",
                "--disable-software-rasterizer",
            ],  # No WebGL is used.
        )


@pytest.fixture(scope="module")
def offline_context(browser):
    return browser.new_context(reduced_motion="reduce", has_touch=True, offline=True)


@pytest.fixture
def open_file(offline_context):
    """Open a file. The test fails on any console error or request to another host."""
    page = offline_context.new_page()
    page.set_default_navigation_timeout(NAVIGATION_TIMEOUT_MS)
    errors = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda log: log.type == "error" and errors.append(log.text))
    page.on("request", lambda r: r.url.startswith("http") and errors.append(r.url))

    def open_path(path, device="laptop"):
        page.set_viewport_size({"width": VIEWPORT_WIDTHS[device], "height": 900})
        page.goto(path.as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        return page

    yield open_path
    if page.url.startswith("file:"):
        page.evaluate("localStorage.clear()")  # It stores the chosen theme.
    for open_page in offline_context.pages:
        open_page.close()
    assert not errors


class PageRun(NamedTuple):
    """A page's variables before its first solution and at its end, and its outputs."""

    lesson: dict
    final: dict
    #: What each cell and each {eval} expression printed and displayed.
    outputs: list[CapturedIO]


@pytest.fixture(scope="session")
def execute_page():
    """Execute chapters/`page`.md, at most once in each process."""

    @functools.cache
    def execute_once(page):
        text = (CHAPTERS / f"{page}.md").read_text(encoding="utf-8")
        solutions = find_solutions(text)
        namespace = {}
        lesson = None
        outputs = []
        with contextlib.chdir(CHAPTERS), start_shell(namespace) as run_cell:
            for step in extract_steps(text):
                if lesson is None and solutions and step.line > solutions[0].start:
                    lesson = dict(namespace)
                outputs.append(run_cell(step.code))
        return PageRun(lesson or namespace, namespace, outputs)

    return execute_once


@pytest.fixture(scope="session")
def page_values(execute_page):
    """Evaluate an expression among the variables that a page's cells leave.

    `page_values("zero-inflation", "p_hat")` executes chapters/zero-inflation.md, once
    for the whole session, and returns the object itself.
    """
    return lambda page, expression: eval(expression, execute_page(page).final)


@pytest.fixture
def page(request, page_values):
    """`page_values` for the page that the test file is named after."""
    return functools.partial(page_values, get_tested_page(request.path))


@pytest.fixture(scope="session")
def run_edited_page():
    """Edit a lesson as a reader edits its notebook, run it, and return its namespace.

    `run_edited_page("hurdles", {" + phd": ""})` replaces each key of `edits`, which
    must occur, by its value. Cells tagged `remove-cell` are not in a reader's notebook
    and do not run. The exercises run only with `include_exercises=True`.
    """

    def run_page(page, edits, *, include_exercises=False):
        text = (CHAPTERS / f"{page}.md").read_text(encoding="utf-8")
        if not include_exercises:
            text = text.partition("\n## Exercises")[0]
        for old, new in edits.items():
            assert old in text, f"{page}.md does not contain {old!r}"
            text = text.replace(old, new)
        namespace = {"__name__": "__main__", "display": lambda *objects: None}
        with contextlib.chdir(CHAPTERS):
            for index, cell in enumerate(read_notebook(text).cells):
                tags = cell.metadata.get("tags", [])
                if cell.cell_type == "code" and "remove-cell" not in tags:
                    code = compile(cell.source, f"{page}.md, cell {index}", "exec")
                    exec(code, namespace)
        return namespace

    return run_page
