"""Distributions of draws: densities, ridge plots, sampled curves and interval bands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import ArrayLike, NDArray

from .style import MODEL, Colours, apply_opacity
from .traces import (
    SeriesInput,
    build_figure,
    escape_label,
    serialize_coordinates,
    serialize_values,
    split_series,
)

# These limits keep the JSON of a page's figures small.
MAX_DENSITY_POINTS = 256
MAX_BUNDLE_LINES = 100
MAX_BUNDLE_POINTS = 60

RIDGE_PEAK_HEIGHT = 0.9  # of the tallest density, as a proportion of the row spacing
RIDGE_ROW_HEIGHT = 45  # pixels
RIDGE_MARGIN_HEIGHT = 90

type InferenceData = xr.DataTree | Mapping[str, xr.Dataset]


class Summary(NamedTuple):
    """The mean and the bounds of an equal-tailed interval, by column."""

    estimate: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def draws(idata: InferenceData, names: str | Sequence[str]) -> pd.DataFrame:
    """Tabulate the named parameters: a row per chain and draw, a column per scalar.

    Examples
    --------
    >>> import numpy as np
    >>> from monsters.figures import draws
    >>> import arviz as az
    >>> idata = az.from_dict({"posterior": {"b": np.zeros((4, 100, 2))}})
    >>> list(draws(idata, "b"))
    ['b[0]', 'b[1]']
    """
    if isinstance(names, str):
        names = [names]
    columns = {}
    for name in names:
        values = idata["posterior"][name].transpose("chain", "draw", ...).to_series()
        if values.index.nlevels == 2:
            columns[name] = values
            continue
        dims = values.index.names[2:]
        for labels, element in values.groupby(dims, sort=False):
            subscript = ", ".join(map(str, labels))
            columns[f"{name}[{subscript}]"] = element.droplevel(dims)
    return pd.DataFrame(columns)


def select_thinned_indices(size: int, max_count: int) -> NDArray[np.int_]:
    """Select at most `max_count` evenly spaced indices, with the first and the last."""
    return np.linspace(0, size - 1, min(size, max_count)).round().astype(int)


def reshape_draws(values: ArrayLike, column_count: int) -> NDArray[np.float64]:
    """Flatten the leading dimensions of `values`, to give one row per draw."""
    array = np.asarray(values, dtype=float)
    if array.ndim < 2 or array.shape[-1] != column_count:
        raise ValueError(
            f"Draws must have the shape (draws, {column_count}), not {array.shape}."
        )
    return array.reshape(-1, column_count)


def summarize_draws(values: NDArray[np.float64], prob: float) -> Summary:
    """Compute each column's mean and its equal-tailed interval of mass `prob`."""
    low, high = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return Summary(values.mean(axis=0), low, high)


def _estimate_density(
    values: ArrayLike,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a grid, and the kernel density estimate of `values` on it."""
    grid, density, _ = array_stats.kde(np.ravel(values).astype(float))
    indices = select_thinned_indices(len(grid), MAX_DENSITY_POINTS)
    return grid[indices], density[indices]


def densities(
    samples: SeriesInput, x_title: str, *, colours: Colours = None, fill: bool = True
) -> go.Figure:
    """Overlay the densities of draws: an array, or a dict or DataFrame of them.

    Examples
    --------
    >>> import numpy as np
    >>> from monsters.figures import densities
    >>> z = np.random.default_rng(1).normal(size=500)
    >>> [t.name for t in densities({"NUTS": z, "quap": z + 1}, "Slope").data]
    ['NUTS', 'quap']
    """
    traces = [
        go.Scatter(
            **serialize_coordinates(*_estimate_density(values)),
            name=name,
            mode="lines",
            line_color=colour,
            fill="tozeroy" if fill else None,
            fillcolor=apply_opacity(colour, 0.2),
        )
        for name, values, colour in split_series(samples, colours)
    ]
    return build_figure(traces, x_title, "Density", yaxis_rangemode="tozero")


def ridge(samples: SeriesInput, x_title: str, *, colours: Colours = MODEL) -> go.Figure:
    """Draw the density of each named set of draws on its own row, first at the top.

    Examples
    --------
    >>> import numpy as np
    >>> from monsters.figures import ridge
    >>> z = np.random.default_rng(1).normal(size=500)
    >>> ridge({"1|2": z, "2|3": z + 1}, "Cutpoint").layout.yaxis.ticktext
    ('1|2', '2|3')
    """
    series = split_series(samples, colours)
    curves = [_estimate_density(item.values) for item in series]
    max_density = max(density.max() for _, density in curves)
    traces = []
    for row, (name, values, colour) in enumerate(series):
        grid, density = curves[row]
        outline_x = np.r_[grid[0], grid, grid[-1]]
        outline_y = np.r_[0, RIDGE_PEAK_HEIGHT * density / max_density, 0] - row
        array = np.asarray(values)
        trace = go.Scatter(
            **serialize_coordinates(outline_x, outline_y),
            mode="lines",
            fill="toself",
            line=dict(color=colour, width=1.5),
            hoveron="points",
            hovertemplate=f"{name}<br>Mean {array.mean():.3g}, "
            f"standard deviation {array.std():.2g}<extra></extra>",
        )
        traces.append(trace)
    yaxis = dict(
        tickvals=[-row for row in range(len(series))],
        ticktext=[item.name for item in series],
    )
    height = RIDGE_MARGIN_HEIGHT + RIDGE_ROW_HEIGHT * len(series)
    return build_figure(traces, x_title, "", yaxis=yaxis, height=height)


def bundle(
    x: ArrayLike,
    curves: ArrayLike,
    x_title: str,
    y_title: str,
    *,
    name: str = "",
    colour: str = MODEL,
) -> go.Figure:
    """Draw up to 100 faint lines from `curves`, which has a row per draw.

    The lines make one trace, and each keeps at most 60 of its points.

    Examples
    --------
    >>> from monsters.figures import bundle
    >>> bundle([0, 1], [[1, 2], [3, 4]], "Intention", "Rating").data[0].y
    (1, 2, None, 3, 4, None)
    """
    matrix = reshape_draws(curves, np.size(x))
    draw_indices = select_thinned_indices(len(matrix), MAX_BUNDLE_LINES)
    point_indices = select_thinned_indices(np.size(x), MAX_BUNDLE_POINTS)
    matrix = matrix[np.ix_(draw_indices, point_indices)]
    separators = np.full(len(matrix), np.nan)  # a missing value ends a line
    curve_trace = go.Scatter(
        x=[*serialize_values(np.asarray(x)[point_indices]), None] * len(matrix),
        y=serialize_values(np.column_stack([matrix, separators]), digits=3),
        name=escape_label(name),
        mode="lines",
        # Unlike the trace's opacity, a colour's alpha accumulates where lines cross.
        line=dict(color=apply_opacity(colour, 0.2), width=1),
        showlegend=False,
    )
    traces = [curve_trace]
    if name:
        # A single curve is too faint to show its colour in the legend.
        legend_trace = go.Scatter(
            x=[None], y=[None], name=escape_label(name), mode="lines"
        )
        legend_trace.line.color = apply_opacity(colour, 0.6)
        traces.append(legend_trace)
    return build_figure(traces, x_title, y_title)


def band(
    x: ArrayLike,
    curves: ArrayLike,
    x_title: str,
    y_title: str,
    *,
    name: str = "",
    colour: str = MODEL,
    prob: float = 0.89,
) -> go.Figure:
    """Draw the mean of `curves`, which has a row per draw, in its shaded interval.

    Examples
    --------
    >>> from monsters.figures import band
    >>> band([0, 1], [[1, 2], [3, 4]], "Damage", "Deaths").data[1].y
    (2, 3)
    """
    summary = summarize_draws(reshape_draws(curves, np.size(x)), prob)
    outline_x = np.r_[x, np.flip(np.asarray(x))]
    outline_y = np.r_[summary.low, np.flip(summary.high)]
    interval_trace = go.Scatter(
        **serialize_coordinates(outline_x, outline_y),
        name=escape_label(name),
        mode="none",
        fill="toself",
        fillcolor=apply_opacity(colour, 0.22),
        hoveron="points",
        showlegend=False,
    )
    mean_trace = go.Scatter(
        **serialize_coordinates(x, summary.estimate),
        name=escape_label(name),
        mode="lines",
        line_color=colour,
    )
    return build_figure([interval_trace, mean_trace], x_title, y_title)
