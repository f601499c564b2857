"""Draw the observed data beside the model's replicated data."""

from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
import xarray as xr
from numpy.typing import NDArray

from monsters import figures
from monsters.arrays import FloatArray, IntArray
from monsters.families.family import TINY, Support
from monsters.figures.checks import build_rootogram, compute_count_bins
from monsters.figures.style import apply_opacity
from monsters.model.new_data import GroupModes
from monsters.model.spec import ModelSpec
from monsters.posterior.replication import PredictiveSimulator
from monsters.posterior.subgroups import Subgroups, assign_subgroups

#: The ends of the central 89% interval.
INTERVAL_QUANTILES = (0.055, 0.945)
MAX_PANEL_COUNT = 6
MAX_GROUP_COUNT = 60
#: With trials, up to this many rows are each shown alone.
MAX_SEPARATE_ROWS = 30
#: The least mean number of observations in a panel, for ratings and for the rest.
MIN_PANEL_RATINGS = 15
MIN_PANEL_OBSERVATIONS = 40
CONTINUOUS_BIN_COUNT = 12
INTERVAL_OPACITY = 0.3


class Bins(NamedTuple):
    labels: list[str] | list[int]
    #: Where each bin but the first starts.
    edges: NDArray
    title: str


def plot_predictive_check(
    spec: ModelSpec, posterior: xr.Dataset, by: str | None, group: GroupModes, seed: int
) -> go.Figure:
    simulator = PredictiveSimulator(spec, posterior, group, seed)
    counts = simulator.counts
    trials = spec.response.trials
    outcome = spec.response_formula.outcome_label
    # Successes out of varying numbers of trials are shown as proportions.
    denominators = None
    if trials is not None and np.ptp(trials[counts > 0]) > 0:
        denominators = np.maximum(trials, 1)
    if by is None and denominators is not None and counts.sum() <= MAX_SEPARATE_ROWS:
        by = "Row"
        panels = Subgroups(np.arange(len(counts)), spec.data.index.tolist())
    else:
        panels = assign_subgroups(spec, by, counts)
    panel_count = len(panels.labels)
    has_levels = spec.family.support is Support.LEVELS
    min_size = MIN_PANEL_RATINGS if has_levels else MIN_PANEL_OBSERVATIONS
    if by and (panel_count > MAX_PANEL_COUNT or counts.sum() < min_size * panel_count):
        return _plot_group_means(simulator, panels, by, outcome)

    plots = _plot_frequencies(simulator, panels, denominators, outcome)
    if by is None:
        return plots[0]
    titles = [f"{by}: {name}" for name in panels.labels]
    return figures.panels(
        dict(zip(titles, plots, strict=True)), columns=min(panel_count, 2)
    )


def _plot_frequencies(
    simulator: PredictiveSimulator,
    panels: Subgroups,
    denominators: IntArray | None,
    outcome: str,
) -> list[go.Figure]:
    """For each panel, the number of observations in each bin."""
    bins = _choose_bins(simulator, denominators is not None, outcome)

    def assign_bins(y: NDArray, rows: IntArray) -> tuple[IntArray, int]:
        values = y if denominators is None else y / denominators[rows]
        return np.searchsorted(bins.edges, values, side="right"), 1

    observed, replicated = simulator.compute_totals(
        assign_bins, panels.codes, len(bins.labels)
    )
    is_count = simulator.family.support is Support.COUNT and denominators is None
    plot = _plot_rootogram if is_count else _plot_intervals
    plots = []
    for index in range(len(panels.labels)):
        # Slanted labels leave no room for a title above another panel.
        is_last_row = index >= len(panels.labels) - 2
        title = bins.title if is_last_row else ""
        plots.append(plot(bins.labels, observed[index], replicated[:, index], title))
    return plots


def _plot_intervals(
    labels: list[str] | list[int],
    observed: FloatArray,
    replicated: FloatArray,
    title: str,
) -> go.Figure:
    figure = figures.intervals(
        labels, {"Model": replicated}, title, "Observations", observed=observed
    )
    return figure.update_yaxes(rangemode="tozero")


def _plot_rootogram(
    labels: list[str] | list[int],
    observed: FloatArray,
    replicated: FloatArray,
    title: str,
) -> go.Figure:
    """A rootogram, shaded where the bars of 89% of the replicates would end."""
    expected = replicated.mean(axis=0)
    figure = build_rootogram(labels, observed, expected, "Model", title)
    quantiles = np.quantile(replicated, INTERVAL_QUANTILES, axis=0)
    high, low = np.sqrt(expected) - np.sqrt(quantiles)
    figure.add_bar(
        x=figure.data[0].x,
        y=(high - low).round(3).tolist(),
        base=low.round(3).tolist(),
        name="89% of replicates",
        marker_color=apply_opacity(figures.MODEL, INTERVAL_OPACITY),
        hoverinfo="skip",
    )
    return figure.update_layout(barmode="overlay")


def _plot_group_means(
    simulator: PredictiveSimulator, panels: Subgroups, by: str, outcome: str
) -> go.Figure:
    """Each group's mean outcome, or its proportion of successes."""
    family = simulator.family

    def score_outcomes(y: NDArray, rows: IntArray) -> tuple[int, NDArray]:
        return 0, family.scores[y] if family.support is Support.LEVELS else y

    observed, replicated = simulator.compute_totals(score_outcomes, panels.codes, 1)
    sizes = simulator.counts
    y_title = f"Mean of {outcome}"
    if simulator.trials is not None:
        sizes = sizes * simulator.trials
        y_title = f"Proportion of {outcome}"
    group_sizes = np.bincount(panels.codes, sizes)
    group_indices = np.flatnonzero(group_sizes)
    if len(group_indices) > MAX_GROUP_COUNT:  # evenly spaced, from the lowest mean up
        group_indices = group_indices[
            np.argsort(observed[group_indices, 0] / group_sizes[group_indices])
        ]
        group_indices = group_indices[
            np.linspace(0, len(group_indices) - 1, MAX_GROUP_COUNT).astype(int)
        ]
        by = f"{by}: {MAX_GROUP_COUNT} of {len(panels.labels)}, by observed mean"
    return figures.intervals(
        [str(panels.labels[index]) for index in group_indices],
        {"Model": replicated[:, group_indices, 0] / group_sizes[group_indices]},
        by,
        y_title,
        observed=observed[group_indices, 0] / group_sizes[group_indices],
    )


def _choose_bins(
    simulator: PredictiveSimulator, is_proportion: bool, outcome: str
) -> Bins:
    family = simulator.family
    y = simulator.y[simulator.counts > 0]
    if family.support is Support.LEVELS:
        labels = list(map(str, family.levels))
        return Bins(labels, np.arange(1, len(labels)), outcome)
    if is_proportion:
        labels = ["none", *(f"<{tenths}0%" for tenths in range(1, 11)), "all"]
        edges = np.append(TINY, np.arange(1, 11) / 10)
        return Bins(labels, edges, f"Proportion of {outcome}")
    if family.support is Support.COUNT:
        return Bins(*compute_count_bins(y, open_ended=True), outcome)
    edges = np.histogram_bin_edges(y, CONTINUOUS_BIN_COUNT)[1:-1]
    decimals = max(1 - int(np.floor(np.log10(edges[1] - edges[0]))), 0)
    labels = ["lowest", *(f"{edge:.{decimals}f}" for edge in edges)]
    return Bins(labels, edges, f"{outcome}, from")
