"""Values for each draw and row: means, parameters, and simulated outcomes."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import xarray as xr

from monsters.arrays import FloatArray, IntArray
from monsters.families.family import Family, Support
from monsters.model.new_data import GroupModes
from monsters.model.spec import ModelSpec
from monsters.posterior.draws import ParameterDraws
from monsters.posterior.integration import evaluate_quantity
from monsters.posterior.quantities import LEVEL_DIM, Quantity

GROUP_OPTIONS = ("known", "typical", "new", "population")


def parse_group(spec: ModelSpec, group: str | Mapping[str, str]) -> GroupModes:
    """Validate the `group` argument of the public functions."""
    modes = [group]
    if isinstance(group, Mapping):
        modes = list(group.values())
        names = sorted({term.factor.name for term in spec.design.group_terms})
        if unknown := [name for name in group if name not in names]:
            raise ValueError(
                f"`group` names {unknown[0]!r}, but the grouping factors are {names}."
            )
    for mode in modes:
        if mode not in GROUP_OPTIONS:
            raise ValueError(f"`group` must be one of {GROUP_OPTIONS}, not {mode!r}.")
    return cast(GroupModes, group)


def predict_quantity(draws: ParameterDraws, quantity: Quantity) -> xr.DataArray:
    def compute_block(rows: IntArray) -> FloatArray:
        values = evaluate_quantity(draws, quantity, rows)
        return np.moveaxis(values, 0, -1) if quantity.levels else values

    coords = {LEVEL_DIM: quantity.levels} if quantity.levels else {}
    return draws.collect_rows(compute_block, None, **coords).rename(quantity.label)


def predict_parameter(draws: ParameterDraws, key: str, level_dim: str) -> xr.DataArray:
    """A book family's parameter. For ratings, `p` is each level's probability."""
    family = cast(Family, draws.family)

    def compute_probabilities(rows: IntArray) -> FloatArray:
        probabilities = family.probabilities(**draws.compute_arguments(rows))
        return np.moveaxis(probabilities, 0, -1)

    def compute_parameter(rows: IntArray) -> FloatArray:
        return family.parameters[key].link.inverse(
            draws.predictors[key].compute_values(rows)
        )

    with np.errstate(over="ignore"):  # a wide prior's rate may be infinite
        if key == family.parent and family.support is Support.LEVELS:
            coords = {level_dim: family.levels}
            return draws.collect_rows(compute_probabilities, None, **coords)
        return draws.collect_rows(compute_parameter)


def simulate_outcomes(
    draws: ParameterDraws, rows: IntArray, rng: np.random.Generator
) -> xr.DataArray:
    """An outcome for each draw in each of `rows`, on the data's own scale."""
    family = draws.family

    def simulate_block(block: IntArray) -> np.ndarray:
        return family.decode(family.draw_codes(rng, **draws.compute_arguments(block)))

    with np.errstate(over="ignore"):
        return draws.collect_rows(simulate_block, rows)
