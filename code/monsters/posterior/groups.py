"""The groups of a fit's `DataTree`: their variables, labels and metadata."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from monsters.arrays import IntArray
from monsters.families.family import Support
from monsters.model.priors import MonotonicPrior
from monsters.model.spec import ModelSpec
from monsters.posterior.draws import ROW_DIM, SAMPLE_DIMS

#: The group that keeps the coordinates in which a book family's fit was sampled.
OFFSETS_GROUP = "offsets"
#: A table of counts is expanded into observations if that makes at most so many values.
MAX_EXPANDED_VALUES = 100_000_000
#: `observed_data` is kept if this many replicates of it would be within that limit.
MIN_REPLICATE_COUNT = 100


def can_expand_counts(weights: NDArray, draw_count: int) -> bool:
    return bool(
        np.all(weights == 1) or weights.sum() * draw_count <= MAX_EXPANDED_VALUES
    )


def expand_counts(weights: IntArray, draw_count: int) -> IntArray:
    """The row of each observation. ArviZ takes every value to be one observation."""
    if not can_expand_counts(weights, draw_count):
        raise ValueError(
            f"The table's {weights.sum():,} observations are too many to hold for "
            "every draw. `loo`, `waic` and `predictive_check` work on the table itself."
        )
    return np.repeat(np.arange(len(weights)), weights)


def store_group(
    idata: xr.DataTree, group: str, name: str, values: xr.DataArray
) -> None:
    attrs = idata["posterior"].attrs
    provenance = {key: attrs[key] for key in attrs if "modeling_interface" in str(key)}
    idata[group] = xr.DataTree(xr.Dataset({name: values}, attrs=provenance))


def store_observations(spec: ModelSpec, idata: xr.DataTree) -> None:
    """Give a fit one outcome for each observation, unless there are millions."""
    if "observed_data" in idata:
        del idata["observed_data"]
    weights = spec.response.weights
    if can_expand_counts(weights, MIN_REPLICATE_COUNT):
        rows = expand_counts(weights, MIN_REPLICATE_COUNT)
        y = spec.family.decode(spec.response.values)[rows]
        observed = xr.DataArray(y, {ROW_DIM: range(len(y))})
        store_group(idata, "observed_data", spec.response_name, observed)


def attach_metadata(spec: ModelSpec, idata: xr.DataTree, omit_offsets: bool) -> None:
    """Label the posterior, add the model's fingerprint, and make the fit savable."""
    posterior = _label_dimensions(spec, idata["posterior"].to_dataset())
    offset_names = [name for name in posterior if str(name).endswith("_offset")]
    if spec.has_book_family:
        posterior = _sort_variables(spec, posterior)
        if offset_names:
            idata[OFFSETS_GROUP] = xr.DataTree(posterior[offset_names].drop_attrs())
    if omit_offsets:
        posterior = posterior[[name for name in posterior if name not in offset_names]]
    idata["posterior"] = posterior.assign_attrs(spec.fingerprint)
    if spec.has_book_family:
        store_observations(spec, idata)
    for node in idata.subtree:
        for key, value in node.attrs.items():
            if isinstance(value, dict | bool | None):  # netCDF has no such attributes
                node.attrs[key] = str(value)


def _label_dimensions(spec: ModelSpec, posterior: xr.Dataset) -> xr.Dataset:
    coords: dict[str, Sequence[str]] = {}
    for predictor in spec.design.predictors.values():
        for term in predictor.slope_terms:
            if isinstance(term.prior, MonotonicPrior) and term.coords:
                dim = f"{term.name}_dim".replace(",", ";")
                coords[dim] = [f"to {level}" for level in term.prior.levels[1:]]
    posterior = posterior.assign_coords(coords)
    # Bambi looks a group-specific term's dimensions up by name, so restore any comma.
    dims = [dim for dim in map(str, posterior.dims) if ";" in dim and "__" in dim]
    posterior = posterior.rename({dim: dim.replace(";", ",") for dim in dims})
    factor_dims = [dim for dim in posterior.dims if str(dim).endswith("__factor_dim")]
    cutpoint_dims = []
    if threshold := spec.auxiliary.get("threshold"):
        cutpoint_dims = [
            dim for dim in posterior.dims if dim == f"{threshold.name}_dim"
        ]
    return posterior.transpose(*SAMPLE_DIMS, ..., *cutpoint_dims, *factor_dims)


def _sort_variables(spec: ModelSpec, posterior: xr.Dataset) -> xr.Dataset:
    """Put the variables in the order of the formulas. `x_sigma` goes with `x`."""
    predictors = spec.design.predictors.values()
    term_names = [term.name for predictor in predictors for term in predictor.terms]
    auxiliary_names = [parameter.name for parameter in spec.auxiliary.values()]
    names = auxiliary_names + term_names
    if spec.family.support is Support.LEVELS:
        names = term_names + auxiliary_names

    def get_rank(variable: object) -> int:
        prefixes = [name for name in names if f"{variable}_".startswith(f"{name}_")]
        return names.index(max(prefixes, key=len)) if prefixes else len(names)

    return posterior[sorted(posterior, key=get_rank)]
