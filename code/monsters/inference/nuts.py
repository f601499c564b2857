"""NUTS by nutpie, run again with other settings until its diagnostics pass."""

from math import ceil

import numpy as np
import nutpie
import xarray as xr

from monsters.arrays import FloatArray, iterate_blocks
from monsters.inference.convergence import (
    CHAIN_COUNT,
    MIN_ESS,
    TARGET_ESS,
    compute_convergence,
)
from monsters.inference.log_density import (
    Arrays,
    LogDensity,
    build_datatree,
    configure_numpy_backend,
)
from monsters.inference.nutpie_model import NutpieModel, build_nutpie_model
from monsters.model.graph import count_scored_rows
from monsters.model.spec import ModelSpec
from monsters.settings import QUIET, warn_user

MAX_RUNS = 4
MAX_THINNING = 16
#: With at most this many rows a run is cheap, and aims for `TARGET_ESS`.
MAX_CHEAP_ROW_COUNT = 2000
INITIAL_TARGET_ACCEPT = 0.85
INITIAL_TUNE = 300
RETRY_TUNE = 500
#: After divergences, the target rejection rate is divided by this.
REJECTION_DIVISOR = 4
#: A longer run aims for this multiple of the ESS, and grows by a factor in this range.
ESS_MARGIN = 1.2
MIN_GROWTH = 2
MAX_GROWTH = 4
#: Up to this many parameters, the mass matrix also adapts to their correlations: to
#: each direction whose variance differs from the diagonal's by over the factor below.
MAX_LOW_RANK_SIZE = 100
EIGENVALUE_CUTOFF = 2.0
#: PyMC's names for nutpie's statistics.
STATISTIC_NAMES = {"logp": "lp", "energy": "energy", "step_size": "step_size"}


class SamplingWarning(UserWarning):
    """`sample` reached its limit on runs before the draws passed its checks."""


class NutsSampler:
    route = "NUTS"

    def supports_model(self, spec: ModelSpec) -> bool:
        return True

    def sample_posterior(
        self, spec: ModelSpec, chain_length: int, rng: np.random.Generator
    ) -> xr.DataTree:
        """A fit. Warns if the last run still fails its diagnostics.

        A run that is only too short is extended. One with divergences is discarded.
        """
        with configure_numpy_backend():
            density = LogDensity(spec)
            model = build_nutpie_model(density)
        is_cheap = count_scored_rows(spec) <= MAX_CHEAP_ROW_COUNT
        target_ess = TARGET_ESS if is_cheap else MIN_ESS
        target_accept = INITIAL_TARGET_ACCEPT
        tune = INITIAL_TUNE
        thinning = 1
        runs: list[xr.Dataset] = []
        for _ in range(MAX_RUNS):
            draw_count = chain_length * thinning - sum(r.sizes["draw"] for r in runs)
            if not draw_count:
                break
            runs.append(_run_nutpie(model, draw_count, tune, target_accept, rng))
            draws = xr.concat(runs, "draw")
            points = draws["unconstrained_draw"].to_numpy()[:, ::thinning]
            posterior = _constrain_in_blocks(density, points)
            stats = _thin_statistics(draws, thinning)
            divergence_count = int(draws["diverging"].sum())
            reported = [k for k in posterior if not k.endswith("_offset")]
            convergence = compute_convergence(posterior[name] for name in reported)
            has_converged = convergence.is_sufficient(target_ess)
            if has_converged and not divergence_count:
                break
            if divergence_count:
                runs.clear()
                tune = RETRY_TUNE
                target_accept = 1 - (1 - target_accept) / REJECTION_DIVISOR
            if not has_converged:
                shortfall = ESS_MARGIN * target_ess / convergence.ess
                growth = np.fmin(np.maximum(shortfall, MIN_GROWTH), MAX_GROWTH)
                thinning = min(ceil(thinning * growth), MAX_THINNING)
        if divergence_count or not convergence.is_sufficient(MIN_ESS):
            warn_user(
                f"After repeated runs of NUTS, R-hat is {convergence.r_hat:.3f}, the "
                f"smallest ESS is {convergence.ess:.0f} and {divergence_count} draws "
                "diverged, so do not rely on this fit. The data probably say little "
                "about some parameter. Find it with az.summary, then give it a "
                "narrower prior or drop its term.",
                SamplingWarning,
            )
        return build_datatree(density.pymc_model, posterior, sample_stats=stats)


def _run_nutpie(
    model: NutpieModel,
    draw_count: int,
    tune: int,
    target_accept: float,
    rng: np.random.Generator,
) -> xr.Dataset:
    """The unconstrained draws and the sampler's statistics, by chain and draw."""
    adaptation: dict[str, str | float] = {}
    if model.compiled.n_dim <= MAX_LOW_RANK_SIZE:
        adaptation["adaptation"] = "low_rank"
        adaptation["mass_matrix_eigval_cutoff"] = EIGENVALUE_CUTOFF
    sampler = nutpie.sample(
        model.compiled,
        draws=draw_count,
        tune=tune,
        chains=CHAIN_COUNT,
        cores=model.thread_count,
        seed=int(rng.integers(2**30)),
        target_accept=target_accept,
        save_warmup=False,
        store_unconstrained=True,
        progress_bar=not QUIET,
        blocking=False,  # Otherwise Ctrl-C would return the draws so far as a result.
        **adaptation,
    )
    try:
        stats = sampler.wait()["sample_stats"].to_dataset()
    except BaseException:
        sampler.cancel()
        raise
    return stats[["unconstrained_draw", "diverging", *STATISTIC_NAMES]]


def _constrain_in_blocks(
    density: LogDensity, points: FloatArray
) -> dict[str, FloatArray]:
    """`density.constrain`, in bounded memory: a cutpoint may depend on every row."""
    chain_count, draw_count, _ = points.shape
    value_count = chain_count * count_scored_rows(density.spec)
    with configure_numpy_backend():
        blocks = [
            density.constrain(points[:, draws])
            for draws in iterate_blocks(
                np.arange(draw_count), value_count, "Transforming draws"
            )
        ]
    return {name: np.hstack([block[name] for block in blocks]) for name in blocks[0]}


def _thin_statistics(stats: xr.Dataset, thinning: int) -> Arrays:
    """A kept draw is marked as diverging if any draw that it replaces diverged."""
    thinned = {
        name: stats[nutpie_name].to_numpy()[:, ::thinning]
        for nutpie_name, name in STATISTIC_NAMES.items()
    }
    diverging = stats["diverging"].to_numpy().reshape(CHAIN_COUNT, -1, thinning)
    return thinned | {"diverging": diverging.any(axis=-1)}
