"""Causal diagrams: directed graphs of named variables."""

from collections.abc import Collection, Mapping

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from .style import MODEL, OBSERVED
from .traces import escape_label

# In pixels.
CHARACTER_WIDTH = 8
LABEL_PADDING = 8
LABEL_HALF_HEIGHT = 15
UNIT_LENGTH = 100
VERTICAL_MARGIN = 5

# In the units of the nodes' coordinates.
X_PADDING = 0.5
Y_PADDING = 0.2

ARROW_STYLE = dict(arrowcolor=OBSERVED, arrowwidth=1.5, arrowsize=1.4)
HIGHLIGHTED_ARROW_STYLE = dict(arrowcolor=MODEL, arrowwidth=3, arrowsize=0.9)

type Arrow = tuple[str, str]


def _compute_standoff(label: str, direction: NDArray[np.float64]) -> float:
    """Compute the pixels from a label's centre to its box's edge, along `direction`."""
    half_width = CHARACTER_WIDTH * len(label) / 2 + LABEL_PADDING
    relative_steps = abs(direction) / [half_width, LABEL_HALF_HEIGHT]
    return round(1 / relative_steps.max(), 1)


def diagram(
    places: Mapping[str, tuple[float, float]],
    arrows: Collection[Arrow],
    *,
    highlight: Collection[Arrow] = (),
) -> go.Figure:
    """Draw a causal diagram.

    Parameters
    ----------
    places
        Each variable's name, and its (x, y). A unit is at most 100 pixels, and a
        diagram two units wide fits a phone.
    arrows
        Pairs of names, the cause first.
    highlight
        More arrows, drawn thick and in colour: the effect to be estimated.

    Examples
    --------
    >>> from monsters.figures import diagram
    >>> places = {"Rain": (1, 1), "Umbrellas": (0, 0), "Puddles": (2, 0)}
    >>> fig = diagram(places, [("Rain", "Umbrellas")], highlight=[("Rain", "Puddles")])
    >>> [(arrow.x, arrow.y) for arrow in fig.layout.annotations]
    [(0, 0), (2, 0)]
    """
    x, y = zip(*places.values(), strict=True)
    # Text with no colour of its own inherits the page's, in either theme.
    labels = [escape_label(name) for name in places]
    fig = go.Figure(go.Scatter(x=x, y=y, text=labels, mode="text", hoverinfo="skip"))
    for cause, effect in dict.fromkeys([*arrows, *highlight]):
        if cause not in places or effect not in places:
            raise ValueError(
                f"Give both {cause!r} and {effect!r} a position: `places` must have "
                "the coordinates of both ends of an arrow."
            )
        tail_x, tail_y = places[cause]
        head_x, head_y = places[effect]
        displacement = np.array([head_x - tail_x, head_y - tail_y])
        if not displacement.any():
            raise ValueError(
                f"{cause!r} and {effect!r} have the same position: give them different "
                "coordinates in `places`."
            )
        direction = displacement / np.hypot(*displacement)
        is_highlighted = (cause, effect) in highlight
        fig.add_annotation(
            HIGHLIGHTED_ARROW_STYLE if is_highlighted else ARROW_STYLE,
            x=head_x,
            y=head_y,
            ax=tail_x,
            ay=tail_y,
            xref="x",
            yref="y",
            axref="x",
            ayref="y",
            text="",
            startstandoff=_compute_standoff(cause, direction),
            standoff=_compute_standoff(effect, direction),
            arrowhead=2,
        )
    x_range = [min(x) - X_PADDING, max(x) + X_PADDING]
    y_range = [min(y) - Y_PADDING, max(y) + Y_PADDING]
    return fig.update_layout(
        xaxis=dict(visible=False, range=x_range, constrain="domain"),
        # One scale for both axes keeps the arrows' angles the same at any width.
        yaxis=dict(visible=False, range=y_range, constrain="domain", scaleanchor="x"),
        height=round(UNIT_LENGTH * (y_range[1] - y_range[0])) + 2 * VERTICAL_MARGIN,
        margin=dict(l=0, r=0, t=VERTICAL_MARGIN, b=VERTICAL_MARGIN),
        showlegend=False,
    )
