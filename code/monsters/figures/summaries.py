"""Estimates with intervals: by category against the data, and as a forest plot."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from .posterior import Summary, reshape_draws, summarize_draws
from .style import OBSERVED, Colours, resolve_colours
from .traces import (
    SeriesInput,
    build_figure,
    escape_label,
    serialize_coordinates,
    serialize_values,
    split_series,
    wrap_label,
)

SUMMARY_COLUMNS = list(Summary._fields)
# Symbols distinguish models where colours cannot, such as in print.
MARKER_SYMBOLS = ["circle", "square", "diamond", "triangle-up"]
MAX_TICK_LABELS = 16  # that fit across a phone when rotated

# As proportions of the distance between categories.
MAX_MODEL_SPACING = 0.25
MAX_GROUP_WIDTH = 0.7
CATEGORY_PADDING = 0.6

FOREST_LABEL_WIDTH = 18  # characters on a line
FOREST_MARGIN_HEIGHT = 110  # pixels
FOREST_ROW_PADDING = 24
FOREST_INTERVAL_HEIGHT = 10


class ModelSummary(NamedTuple):
    """One model's SUMMARY_COLUMNS, with a row per label. `name` is already escaped."""

    name: str
    table: pd.DataFrame
    colour: str


def _build_interval_traces(
    summaries: Sequence[ModelSummary],
    labels: Sequence[Hashable],
    value_axis: Literal["x", "y"],
) -> list[go.Scatter]:
    """Build each model's error bars along `value_axis`, offset on the other axis."""
    label_axis = "y" if value_axis == "x" else "x"
    model_count = len(summaries)
    traces = []
    for index, (name, table, colour) in enumerate(summaries):
        spacing = min(MAX_MODEL_SPACING, MAX_GROUP_WIDTH / model_count)
        offset = (index - (model_count - 1) / 2) * spacing
        positions = [labels.index(label) + offset for label in table.index]
        estimate, low, high = table[SUMMARY_COLUMNS].to_numpy(dtype=float).T
        symbol = MARKER_SYMBOLS[index % len(MARKER_SYMBOLS)]
        trace = go.Scatter(
            name=name,
            mode="markers",
            marker=dict(color=colour, size=7, symbol=symbol),
            hovertext=[
                "{}: {} ({} to {})".format(
                    escape_label(label), *serialize_values(row, digits=3)
                )
                for label, row in table[SUMMARY_COLUMNS].iterrows()
            ],
            hovertemplate="%{hovertext}",
        )
        trace[label_axis] = serialize_values(positions)
        trace[value_axis] = serialize_values(estimate)
        trace[f"error_{value_axis}"] = dict(
            array=serialize_values(high - estimate),
            arrayminus=serialize_values(estimate - low),
            color=colour,
            width=0,
        )
        traces.append(trace)
    return traces


def _summarize_categories(
    values: ArrayLike | pd.DataFrame, labels: Sequence[Hashable], prob: float
) -> pd.DataFrame:
    """Summarise draws with a column per label, unless they are a summary already."""
    if isinstance(values, pd.DataFrame) and set(SUMMARY_COLUMNS) <= set(values):
        return values.set_axis(labels)
    summary = summarize_draws(reshape_draws(values, len(labels)), prob)
    return pd.DataFrame(summary._asdict(), index=labels)


def _summarize_parameters(
    values: pd.DataFrame | Mapping[str, ArrayLike], prob: float
) -> pd.DataFrame:
    """Summarise draws by parameter name, unless they are a summary already."""
    if set(SUMMARY_COLUMNS) <= set(values):
        return pd.DataFrame(values)
    summaries = {name: summarize_draws(np.ravel(values[name]), prob) for name in values}
    return pd.DataFrame(summaries, index=SUMMARY_COLUMNS).T


def _split_outer_levels(
    tables: Mapping[Hashable, pd.DataFrame], index: pd.MultiIndex
) -> dict[Hashable, pd.DataFrame]:
    """Split each table by all but the last level of `index`, and name the parts."""
    outer_index = [index.get_level_values(level) for level in range(index.nlevels - 1)]
    subtables: dict[Hashable, pd.DataFrame] = {}
    for name, table in tables.items():
        table = table.set_axis(index.get_level_values(-1))
        for keys, subtable in table.groupby(outer_index, sort=False):
            words = [] if name == "" else [str(name)]
            for level_name, key in zip(index.names[:-1], keys, strict=True):
                words.append(f"{level_name}: {key}" if level_name else str(key))
            subtables[", ".join(words)] = subtable
    return subtables


def intervals[Key: Hashable](
    categories: ArrayLike | pd.DataFrame,
    predicted: Mapping[Key, ArrayLike | pd.DataFrame] | None = None,
    x_title: str | None = None,
    y_title: str | None = None,
    *,
    observed: SeriesInput | None = None,
    colours: Colours = None,
    prob: float = 0.89,
) -> go.Figure:
    """Draw predicted means and intervals by category, with the observed values.

    Parameters
    ----------
    categories
        The labels along the x axis, all different. For one model and over 16
        categories, the axis shows as many as fit, and hovering names the rest. Of a
        MultiIndex, the last level goes along the axis and the others into the legend.
        Or give a table from `effects`, and leave out `predicted`.
    predicted
        For each name in the legend, draws of the shape (draws, categories), or a
        DataFrame with the columns ``estimate, low, high`` and a row per category.
    x_title, y_title, colours
        As for `bars`. A table from `effects` supplies default titles.
    observed
        One value per category, drawn as an open circle.
    prob
        The probability inside each equal-tailed interval.

    Examples
    --------
    >>> from monsters.figures import intervals
    >>> fig = intervals(["A", "B"], {"m": [[1, 5], [3, 7]]}, "Department", "Admitted")
    >>> fig.data[0].hovertext
    ('A: 2 (1.11 to 2.89)', 'B: 6 (5.11 to 6.89)')
    """
    series: dict[Hashable, ArrayLike | pd.DataFrame] = {}
    if predicted is None:
        if not isinstance(categories, pd.DataFrame):
            raise TypeError("Give `predicted`, or a table from `effects` by itself.")
        series = {"": categories}
        x_title = categories.index.names[-1] if x_title is None else x_title
        y_title = categories.columns.name if y_title is None else y_title
        categories = categories.index
    else:
        series.update(predicted.items())
    labels = np.asarray(categories).tolist()
    if len(set(labels)) < len(labels):
        raise ValueError(f"Each category needs a label of its own, not {labels}.")
    tables = {
        name: _summarize_categories(values, labels, prob)
        for name, values in series.items()
    }
    if isinstance(categories, pd.MultiIndex) and observed is None:
        tables = _split_outer_levels(tables, categories)
        labels = categories.unique(level=-1).tolist()
    table_colours = resolve_colours(colours, len(tables))
    summaries = [
        ModelSummary(escape_label(name), table, colour)
        for (name, table), colour in zip(tables.items(), table_colours, strict=True)
    ]
    traces = _build_interval_traces(summaries, labels, value_axis="y")
    positions = list(range(len(labels)))
    tick_labels = [escape_label(label) for label in labels]
    if observed is not None:
        traces += [
            go.Scatter(
                **serialize_coordinates(positions, values),
                name=name or "Observed",
                mode="markers",
                marker=dict(color=colour, size=11, symbol="circle-open", line_width=2),
                cliponaxis=False,  # A value of zero lies on the axis.
                hovertext=tick_labels,
                hovertemplate="%{hovertext}: %{y}",
            )
            for name, values, colour in split_series(observed, OBSERVED)
        ]
    x_range = [-CATEGORY_PADDING, len(labels) - 1 + CATEGORY_PADDING]
    fig = build_figure(traces, x_title or "", y_title or "", xaxis_range=x_range)
    if len(labels) > MAX_TICK_LABELS and len(summaries) == 1:
        # Only a category axis omits labels to fit its width. It has no fractional
        # positions, which the offsets of several models would need.
        aliases = {str(index): label for index, label in enumerate(tick_labels)}
        return fig.update_xaxes(type="category", labelalias=aliases)
    return fig.update_xaxes(tickmode="array", tickvals=positions, ticktext=tick_labels)


def forest[Key: Hashable](
    models: Mapping[Key, pd.DataFrame | Mapping[str, ArrayLike]],
    x_title: str,
    *,
    colours: Colours = None,
    prob: float = 0.89,
) -> go.Figure:
    """Draw each parameter's mean and interval on a row, for one model or several.

    Parameters
    ----------
    models
        For each model, a dict or DataFrame of draws by parameter, such as `draws`
        gives, or a DataFrame with the columns ``estimate, low, high`` and a row per
        parameter. A model may lack some parameters.
    x_title, colours, prob
        As for `intervals`.

    Examples
    --------
    >>> from monsters.figures import forest
    >>> fig = forest({"m1": {"a": [1, 3]}, "m2": {"a": [2, 4], "b": [0, 1]}}, "Slope")
    >>> fig.layout.yaxis.ticktext, fig.data[1].x
    (('a', 'b'), (3, 0.5))
    """
    model_colours = resolve_colours(colours, len(models))
    summaries = [
        ModelSummary(escape_label(name), _summarize_parameters(values, prob), colour)
        for (name, values), colour in zip(models.items(), model_colours, strict=True)
    ]
    all_labels = [label for summary in summaries for label in summary.table.index]
    labels = list(dict.fromkeys(all_labels))
    yaxis = dict(
        tickvals=list(range(len(labels))),
        ticktext=[
            wrap_label(escape_label(label), FOREST_LABEL_WIDTH) for label in labels
        ],
        range=[len(labels) - 0.5, -0.5],
    )
    row_height = FOREST_ROW_PADDING + FOREST_INTERVAL_HEIGHT * len(summaries)
    height = FOREST_MARGIN_HEIGHT + len(labels) * row_height
    traces = _build_interval_traces(summaries, labels, value_axis="x")
    return build_figure(traces, x_title, "", yaxis=yaxis, height=height)
