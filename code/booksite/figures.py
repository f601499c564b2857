"""Put Plotly figures on the page, for static/figures.js to draw."""

import hashlib
import json
from html import escape
from pathlib import Path
from typing import ClassVar

from docutils import nodes
from myst_nb.core.render import MimeData, NbElementRenderer
from sphinx.application import Sphinx

from booksite import PageContext

PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json"
DEFAULT_HEIGHT = 420  # pixels, as in static/figures.js


class Renderer:
    """MyST-NB's plug-in for Plotly outputs, named in pyproject.toml."""

    mime_priority_overrides: ClassVar[list[tuple[str, str, int]]] = [
        ("*", PLOTLY_MIME_TYPE, 1)
    ]

    @staticmethod
    def handle_mime(
        renderer: NbElementRenderer, data: MimeData, inline: bool
    ) -> list[nodes.Element] | None:
        if data.mime_type != PLOTLY_MIME_TYPE:
            return None
        options = data.cell_metadata.get("mystnb", {})
        alt = options.get("image", {}).get("alt", "")
        if not (alt and options.get("figure", {}).get("caption")):
            renderer.logger.warning(
                "a figure needs mystnb.figure.caption and mystnb.image.alt",
                line=data.line,
            )
        figure = data.content
        assert isinstance(figure, dict)
        # Reserving the height prevents a layout shift when the figure is drawn.
        height = float(figure["layout"].get("height", DEFAULT_HEIGHT))
        plot = json.dumps(figure)
        key = hashlib.sha256(plot.encode()).hexdigest()[:12]
        markup = (
            f'<div class="plot" role="img" aria-label="{escape(alt)}" '
            f'data-figure="{key}" style="min-height: {height:g}px"></div>'
        )
        return [nodes.raw("", markup, format="html", plot=f'"{key}": {plot}')]


def add_scripts(
    app: Sphinx,
    docname: str,
    template: str,
    context: PageContext,
    doctree: nodes.document | None,
) -> None:
    """Write a page's figures as a script, since a file:// page cannot fetch JSON."""
    raw_nodes = doctree.findall(nodes.raw) if doctree else []
    if plots := [node["plot"] for node in raw_nodes if "plot" in node]:
        script = Path(app.outdir, "_static", "figures", f"{docname}.js")
        script.parent.mkdir(parents=True, exist_ok=True)
        figures = ",".join(["...window.bookFigures", *plots])
        script.write_text(f"window.bookFigures = {{{figures}}};\n")
        app.add_js_file(f"figures/{docname}.js", loading_method="defer")
        app.add_js_file("figures.js", loading_method="defer")


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", add_scripts)
