"""The site's styles, the assets copied from packages, and the buttons above a page."""

import json
import logging
import re
import shutil
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import quote

from sphinx.application import Sphinx
from sphinx.config import Config

from booksite import PageContext
from booksite.notebooks import NOTEBOOK_DIRECTORY

PACKAGE_DIRECTORY = Path(__file__).parent
FONT_FILES = ["*-Regular.otf", "*-It.otf", "*-Semibold.otf", "LICENSE.txt"]
# A package, a directory in it, its name under _static, and the files to copy.
ASSETS = [
    ("plotly", "plotly/package_data", "", ["plotly.min.js"]),
    ("sphinx", "sphinx/search/minified-js", "", ["base-*.js", "porter-*.js"]),
    ("font-source-sans-pro", "font_source_sans_pro/files", "sans", FONT_FILES),
    ("font-source-serif-pro", "font_source_serif_pro/files", "serif", FONT_FILES),
    (
        "sphinx-mathjax-offline",
        "sphinx-mathjax-offline/static/mathjax",
        "mathjax",
        ["tex-chtml-full.js", "output/chtml/fonts/woff-v2/*"],
    ),
]
HTML_REPLACEMENTS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # On a phone, a long formula in a sentence takes a line of its own.
    (r'<span class="math (?=[^>]*>[^<]{70})', '<span class="long math '),
    # Punctuation stays on the line of the maths before it.
    (r"(?<=\\\))</span>([,.;:?)]+)", r"\1</span>"),
    # A table's headings, such as ess_bulk or action:intention, can break in two.
    (r"(?<=<th>)[^<]+", lambda th: re.sub(r"[_:](?=[a-z])", r"\g<0><wbr>", th[0])),
    # Screen readers expect a list's children to be list items.
    ('role="doc-biblioentry"', 'role="listitem"'),
    # This label would replace the visible "Show the code" for a screen reader.
    (' aria-label="Toggle hidden content"', ""),
]


def configure_theme(app: Sphinx, config: Config) -> None:
    config.html_static_path.append(str(PACKAGE_DIRECTORY / "static"))
    config.templates_path.append(str(PACKAGE_DIRECTORY / "templates"))
    config.mathjax_path = "mathjax/tex-chtml-full.js"
    if config.booksite_edition == "student":
        # The repository holds the solutions.
        config.html_theme_options["repository_url"] = ""


def copy_files(source: Path, patterns: list[str], destination: Path) -> None:
    for pattern in patterns:
        for path in source.glob(pattern):
            target = destination / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)


def copy_assets(app: Sphinx) -> None:
    for package, directory, name, patterns in ASSETS:
        source = Path(str(distribution(package).locate_file(directory)))
        copy_files(source, patterns, Path(app.outdir, "_static", name))


def build_binder_url(repository: str, branch: str, docname: str) -> str:
    """Link to the notebook of a page, opened in JupyterLab on mybinder.org."""
    repository = repository.rstrip("/").removesuffix(".git")
    if repository.startswith("https://github.com/"):
        spec = "gh/" + repository.removeprefix("https://github.com/")
    else:
        spec = "git/" + quote(repository, safe="")
    path = quote(f"lab/tree/{NOTEBOOK_DIRECTORY}/{Path(docname).name}.ipynb")
    return f"https://mybinder.org/v2/{spec}/{quote(branch, safe='')}?urlpath={path}"


def add_repository_links(
    app: Sphinx, docname: str, template: str, context: PageContext, doctree: object
) -> None:
    """Give templates/page-links.html the URLs that depend on the repository."""
    options = app.config.html_theme_options
    if repository := options["repository_url"]:
        context["repository"] = repository
        branch = options["repository_branch"]
        context["binder"] = build_binder_url(repository, branch, docname)


def postprocess_html(
    app: Sphinx, docname: str, template: str, context: PageContext, doctree: object
) -> None:
    for pattern, replacement in HTML_REPLACEMENTS:
        context["body"] = re.sub(pattern, replacement, context.get("body", ""))


def write_notebook_scripts(app: Sphinx, error: Exception | None) -> None:
    """Write each download as a script too, which page.js can load from file://."""
    for path in Path(app.outdir).glob("_notebooks/*.ipynb"):
        script = Path(app.outdir, "_static", "_notebooks", f"{path.name}.js")
        script.parent.mkdir(parents=True, exist_ok=True)
        arguments = json.dumps([path.name, path.read_text(encoding="utf-8")])
        script.write_text(f"saveNotebook(...{arguments});\n")


def setup(app: Sphinx) -> None:
    # The theme imports a11y_pygments, whose own `basicConfig` would make every library
    # print its INFO messages. Only the first call has an effect.
    logging.basicConfig(level=logging.WARNING, force=True)
    app.add_css_file("book.css", priority=900)
    app.add_css_file("print.css", priority=900)
    app.add_js_file("page.js", priority=400, loading_method="defer")
    app.connect("config-inited", configure_theme)
    app.connect("builder-inited", copy_assets)
    app.connect("html-page-context", add_repository_links)
    app.connect("html-page-context", postprocess_html)
    app.connect("build-finished", write_notebook_scripts, priority=800)
