"""WAIC, LOO and DIC, counting each observation in a table of counts."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from monsters.arrays import FloatArray, IntArray, map_blocks
from monsters.model.spec import ModelSpec
from monsters.posterior.draws import SAMPLE_DIMS, count_draws
from monsters.posterior.holdout import Holdout, ObservationHoldout, build_holdout
from monsters.posterior.psis import compute_lppd, compute_psis_loo, get_max_pareto_k
from monsters.posterior.refits import refit_units
from monsters.settings import warn_user

CRITERIA = ("WAIC", "LOO", "DIC")
MIN_DRAW_COUNT = 25
MAX_REPORTED_ROWS = 5
#: WAIC is suspect where a penalty exceeds this (Vehtari, Gelman & Gabry 2017).
MAX_WAIC_PENALTY = 0.4
#: It is unreliable if such rows have a high Pareto k, or sum to this far from LOO.
MAX_WAIC_ERROR = 1


class ParetoWarning(UserWarning):
    """Some observations are too influential for LOO or WAIC to be reliable."""


def compute_pointwise(
    spec: ModelSpec, posterior: xr.Dataset, ic: str, by: str | None, reloo: bool
) -> pd.DataFrame:
    """The deviance, the penalty, any Pareto k, and the count `n`, by row or group."""
    name = ic.upper()
    _validate_arguments(spec, posterior, name, by, reloo)
    score_units: Callable[[IntArray, FloatArray], list[FloatArray]]
    if name == "DIC":
        holdout: Holdout = ObservationHoldout(spec, posterior, integrate=False)
        means = posterior.mean(SAMPLE_DIMS).expand_dims(chain=[0], draw=[0])
        score_units = partial(
            _score_dic, ObservationHoldout(spec, means, integrate=False)
        )
    else:
        holdout = build_holdout(spec, posterior, by)
        score = _score_loo if name == "LOO" else _score_waic
        score_units = partial(score, _compute_relative_efficiency(posterior))

    def score_block(units: IntArray) -> FloatArray:
        logp = np.ascontiguousarray(holdout.compute_logp(units))
        return np.transpose(score_units(units, logp))

    # The last row stays zero. It serves rows with no observations, whose index is -1.
    scores = np.zeros((holdout.inverse_index.max() + 2, 3))
    units, value_count = holdout.list_units()
    scores[units] = np.vstack(map_blocks(score_block, units, value_count, name))
    max_pareto_k = get_max_pareto_k(count_draws(posterior))
    if reloo and (units := np.flatnonzero(~(scores[:, 2] <= max_pareto_k))).size:
        lppd = scores[units, 1] - scores[units, 0] / 2
        elpd = refit_units(holdout, by, units)
        scores[units] = np.transpose([-2 * elpd, lppd - elpd, np.zeros(len(units))])

    deviance, penalty, diagnostic = scores[holdout.inverse_index].T
    table = pd.DataFrame({name: deviance, f"p{name}": penalty}, holdout.labels)
    table.attrs.update(max_pareto_k=max_pareto_k, by=by)
    if name == "LOO":
        table["pareto_k"] = diagnostic
    elif name == "WAIC":
        table.attrs["error"] = float(holdout.counts @ diagnostic)
    table["n"] = holdout.counts
    return table


def _validate_arguments(
    spec: ModelSpec, posterior: xr.Dataset, name: str, by: str | None, reloo: bool
) -> None:
    if name not in CRITERIA:
        raise ValueError(f"`ic` is 'waic', 'loo' or 'dic', not {name.lower()!r}.")
    if name != "LOO" and (by is not None or reloo):
        raise ValueError(f"`by` and `reloo` are for ic='loo', not for {name}.")
    if spec.response_formula.is_censored_or_truncated:
        raise ValueError(f"The criteria cannot score the outcome {spec.response_name}.")
    draw_count = count_draws(posterior)
    if draw_count < MIN_DRAW_COUNT:
        raise ValueError(f"{name} needs many draws, but this fit has {draw_count}.")


def _score_waic(r_eff: float, units: IntArray, logp: FloatArray) -> list[FloatArray]:
    """The third array is the distance from LOO, in the rows with a large penalty."""
    penalty = logp.var(axis=1, ddof=1)
    deviance = -2 * (compute_lppd(logp) - penalty)
    error = np.zeros(len(logp))
    if (is_suspect := penalty > MAX_WAIC_PENALTY).any():
        elpd, _, pareto_k = compute_psis_loo(logp[is_suspect], r_eff)
        is_reliable = pareto_k <= get_max_pareto_k(logp.shape[1])
        distance = np.abs(deviance[is_suspect] + 2 * elpd)
        error[is_suspect] = np.where(is_reliable, distance, np.inf)
    return [deviance, penalty, error]


def _score_loo(r_eff: float, units: IntArray, logp: FloatArray) -> list[FloatArray]:
    elpd, lppd, pareto_k = compute_psis_loo(logp, r_eff)
    return [-2 * elpd, lppd - elpd, pareto_k]


def _score_dic(
    at_means: Holdout, units: IntArray, logp: FloatArray
) -> list[FloatArray]:
    plug_in_logp = at_means.compute_logp(units)[:, 0]
    penalty = 2 * (plug_in_logp - logp.mean(axis=1))
    return [-2 * (plug_in_logp - penalty), penalty, np.zeros(len(logp))]


def sum_pointwise(scores: pd.DataFrame, model_name: str | None = None) -> pd.Series:
    """Add up a pointwise table, and warn if its criterion is unreliable."""
    name, penalty_name = scores.columns[:2]
    _warn_if_unreliable(scores, model_name)
    counts = scores["n"].to_numpy()
    deviance = scores[name].to_numpy()
    return pd.Series(
        {
            name: counts @ deviance,
            "SE": standard_error(deviance, counts),
            penalty_name: counts @ scores[penalty_name].to_numpy(),
        }
    )


def standard_error(values: FloatArray, n: IntArray) -> float:
    """The standard error of a sum in which each value occurs n times.

    Examples
    --------
    >>> import numpy as np
    >>> from monsters.criteria import standard_error
    >>> standard_error(np.array([1.0, 3.0]), n=np.array([1, 1]))
    2.0
    """
    count = n.sum()
    sum_of_squares = n @ (values - n @ values / count) ** 2
    return float(np.sqrt(count * sum_of_squares / (count - 1)))


def _warn_if_unreliable(scores: pd.DataFrame, model_name: str | None) -> None:
    name = scores.columns[0]
    by = scores.attrs["by"]
    call = "loo(model, idata" if model_name is None else "compare(fits, ic='loo'"
    if name == "LOO":
        label = "Pareto k"
        values = scores["pareto_k"]
        limit = scores.attrs["max_pareto_k"]
        call += "" if by is None else f", by={by!r}"
        advice = f"{call}, reloo=True) refits without each of them."
    elif name == "WAIC" and scores.attrs["error"] > MAX_WAIC_ERROR:
        label = "pWAIC"
        values = scores["pWAIC"]
        limit = MAX_WAIC_PENALTY
        advice = f"Use {call}), which is more robust."
    else:
        return
    high = values[~(values <= limit)]
    if high.empty:
        return
    subject = name if model_name is None else f"{name} for {model_name!r}"
    units = "rows" if by is None else "groups"
    warn_user(
        f"{subject} is unreliable: {label} exceeds {limit:.2g} in {len(high)} of the "
        f"{units}, first at index {high.index[:MAX_REPORTED_ROWS].tolist()} (the "
        f"largest is {high.max():.2f}). {advice}",
        ParetoWarning,
    )


def _compute_relative_efficiency(posterior: xr.Dataset) -> float:
    """The mean ESS per draw, as ArviZ's LOO computes it."""
    if posterior.sizes["chain"] == 1:
        return 1.0
    efficiencies = [
        array_stats.ess(values.to_numpy(), 0, 1, method="mean", relative=True).ravel()
        for values in posterior.values()
    ]
    return float(np.nanmean(np.hstack(efficiencies)))
