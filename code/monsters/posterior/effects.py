"""Average marginal effects: the average outcome at each value of one predictor."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from monsters.model.design import Design, GroupTerm, Term
from monsters.model.new_data import GroupModes, build_design, get_group_mode
from monsters.model.spec import ModelSpec
from monsters.posterior.averages import average_over_rows
from monsters.posterior.draws import SAMPLE_DIMS
from monsters.posterior.estimability import EstimabilityCheck
from monsters.posterior.quantities import LEVEL_DIM, Quantity
from monsters.posterior.subgroups import assign_subgroups
from monsters.settings import warn_user

#: A predictor with more distinct values than this is set to `DEFAULT_QUANTILES`.
MAX_DISTINCT_VALUES = 7
DEFAULT_QUANTILES = (0.055, 0.25, 0.5, 0.75, 0.945)


def compute_effect_draws(
    spec: ModelSpec,
    posterior: xr.Dataset,
    predictor: str,
    values: Iterable[Hashable] | None,
    quantity: Quantity,
    by: str | None,
    group: GroupModes,
    seed: int,
) -> xr.DataArray:
    """The averages by chain, draw, any `by`, `predictor`, and any outcome level."""
    if predictor not in spec.predictor_columns:
        raise ValueError(
            f"{predictor!r} is not among the predictors, "
            f"{list(spec.predictor_columns)}."
        )
    if by == predictor:
        raise ValueError(f"`by` must be another column than the predictor, {by!r}.")
    index = _list_values(spec, predictor, values)
    weights = spec.response.weights
    if quantity.is_per_trial:
        weights = weights * spec.design.covariates["trials"]
    subgroups = assign_subgroups(spec, by, weights)
    data = spec.data[weights > 0]
    codes = subgroups.codes[weights > 0]
    weights = weights[weights > 0]

    check = EstimabilityCheck(spec, quantity)
    averages = []
    messages = []
    for value in index:
        rows = data.assign(**{predictor: value})
        design = _merge_new_groups(build_design(spec, rows, group), group)
        average = average_over_rows(
            spec, posterior, design, quantity, weights, codes, seed
        )
        is_inestimable = check.find_inestimable(design)
        if is_inestimable.any():
            messages.append(
                check.describe_row(design, rows, int(is_inestimable.argmax()))
            )
            average[codes[is_inestimable]] = np.nan
        averages.append(average)
    if messages:
        is_complete = ~np.isnan(averages).any(axis=0)
        if not is_complete.any():
            raise ValueError(
                f"{messages[0]} Drop an aliased term or the interaction, choose other "
                "`values`, or use `by` to set those rows apart."
            )
        warn_user(f"{messages[0]} Such averages are NaN.", UserWarning)

    coords = {dim: posterior.get_index(dim) for dim in SAMPLE_DIMS}
    if by is not None:
        coords[by] = pd.Index(subgroups.labels)
    coords[predictor] = index
    if quantity.levels:
        level_dim = spec.response_name if LEVEL_DIM in coords else LEVEL_DIM
        coords[level_dim] = pd.Index(quantity.levels)
    draws = np.moveaxis(np.stack(averages, axis=1), -1, 0)
    draws = draws.reshape([len(labels) for labels in coords.values()])
    return xr.DataArray(draws, list(coords.items()), name=quantity.label)


def _list_values(
    spec: ModelSpec, predictor: str, values: Iterable[Hashable] | None
) -> pd.Index:
    if values is None:
        weights = spec.response.weights
        column = spec.data[predictor][weights > 0]
        is_categorical = spec.predictor_columns[predictor]
        values = _choose_values(column, weights[weights > 0], is_categorical)
    index = pd.Index([values] if np.isscalar(values) else list(values))
    if index.empty:
        raise ValueError("`values` is empty.")
    return index


def _merge_new_groups(design: Design, group: GroupModes) -> Design:
    """Put all the rows in the same level of each factor whose mode is "new"."""

    def merge_levels(term: Term) -> Term:
        if not isinstance(term, GroupTerm) or get_group_mode(group, term) != "new":
            return term
        index = np.full_like(term.factor.index, term.factor.index.min())
        return replace(term, factor=replace(term.factor, index=index))

    predictors = {
        key: predictor.map_terms(merge_levels, design.row_count)
        for key, predictor in design.predictors.items()
    }
    return replace(design, predictors=predictors)


def _choose_values(
    column: pd.Series, weights: NDArray, is_categorical: bool
) -> list[Hashable]:
    """Every distinct value, or rounded quantiles if there are many."""
    distinct = column.drop_duplicates().sort_values().tolist()
    if is_categorical or len(distinct) <= MAX_DISTINCT_VALUES:
        return distinct
    quantiles = np.unique(
        np.quantile(column, DEFAULT_QUANTILES, weights=weights, method="inverted_cdf")
    )
    if len(quantiles) == 1:  # nearly every row has the same value
        return sorted({distinct[0], quantiles[0].item(), distinct[-1]})
    decimals = 1 - int(np.floor(np.log10(np.diff(quantiles).min())))
    rounded = quantiles.round(decimals)
    is_in_range = (rounded >= distinct[0]) & (rounded <= distinct[-1])
    values = np.where(is_in_range, rounded, quantiles)
    if not (values % 1).any():
        values = values.astype(int)
    return values.tolist()
