"""Exact leave-one-out scores where Pareto k is too high, by ArviZ's `reloo`."""

from dataclasses import replace

import arviz as az
import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from monsters.arrays import FloatArray, IntArray
from monsters.inference.sampling import sample_posterior
from monsters.posterior.draws import SAMPLE_DIMS, get_parameter_draws
from monsters.posterior.groups import attach_metadata
from monsters.posterior.holdout import Holdout, build_holdout

REFIT_DRAW_COUNT = 4000
REFIT_SEED = 0


class RefitWrapper(az.SamplingWrapper):
    """Refits a model without each of `units`.

    A row is left out through its weight, so the design and the levels stay the same.
    """

    def __init__(self, holdout: Holdout, by: str | None, units: IntArray) -> None:
        logp = holdout.compute_logp(units).T[None]
        groups = {"posterior": {"logp": logp}, "log_likelihood": {"y": logp}}
        super().__init__(holdout.spec, az.from_dict(groups, dims={"y": ["unit"]}))
        self.holdout = holdout
        self.by = by
        self.units = units

    def sel_observations(self, idx: int) -> tuple[IntArray, int]:
        return self.holdout.remove_unit(self.units[idx]), self.units[idx]

    def sample(self, modified_observed_data: IntArray) -> xr.DataTree:
        response = replace(self.model.response, weights=modified_observed_data)
        spec = replace(self.model, response=response)
        idata = sample_posterior(spec, REFIT_DRAW_COUNT, REFIT_SEED)
        attach_metadata(spec, idata, omit_offsets=True)
        return idata

    def get_inference_data(self, fitted_model: xr.DataTree) -> xr.DataTree:
        return fitted_model

    def log_likelihood__i(
        self, excluded_obs: int, idata__i: xr.DataTree
    ) -> xr.DataArray:
        holdout = build_holdout(self.model, get_parameter_draws(idata__i), self.by)
        return xr.DataArray(
            holdout.compute_logp(np.array([excluded_obs])), dims=SAMPLE_DIMS
        )


def refit_units(holdout: Holdout, by: str | None, units: IntArray) -> FloatArray:
    """Each unit's log predictive density, from a fit that leaves it out."""
    if not holdout.spec.has_book_family:
        raise ValueError(
            "reloo=True refits the book's families only. Build the model with one, "
            "such as poisson() in place of 'poisson'."
        )
    # ArviZ also computes a standard error, for which it needs a second unit.
    padded = np.append(units, units[0])
    pareto_k = xr.DataArray(np.append(np.full(len(units), np.inf), 0), dims="unit")
    estimate = ELPDDataLOO(
        elpd=0,
        se=0,
        p=0,
        n_samples=holdout.draws.draw_count,
        n_data_points=len(padded),
        scale="log",
        warning=True,
        good_k=0,
        elpd_i=xr.zeros_like(pareto_k),
        pareto_k=pareto_k,
    )
    result = az.reloo(RefitWrapper(holdout, by, padded), estimate, pointwise=True)
    return result.elpd_i.to_numpy()[:-1]
