"""Models and simulated data that several test files share."""

import json
import os
import re
import warnings
from contextlib import contextmanager
from pathlib import Path

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from monsters import (
    ApproximationWarning,
    beta_binomial,
    gamma_poisson,
    load,
    ordered_logit,
    zero_inflated_poisson,
)

INPUTS = Path(__file__).with_name("inputs")
REFERENCE = json.loads(Path(__file__).with_name("reference-values.json").read_text())
TROLLEY = {
    "m11_1": "1",
    "m11_2": "action + intention + contact",
    "m11_3": "action + intention + contact + action:intention + contact:intention",
}
FAMILIES = {
    "ordered": lambda: ordered_logit(range(1, 6)),
    "zip": zero_inflated_poisson,
    "beta_binomial": beta_binomial,
    "gamma_poisson": gamma_poisson,
}
CUTPOINTS = np.array([-1.5, -0.4, 0.5, 1.7])


def build_normal_prior(sigma, mu=0):
    return bmb.Prior("Normal", mu=mu, sigma=sigma)


def get_external_path(name):
    directory = os.environ.get("MONSTERS_OUTSIDE_DATA")
    if not directory:
        pytest.skip("set MONSTERS_OUTSIDE_DATA to a directory with rethinking's data")
    return Path(directory) / name


def read_external_data(name):
    return pd.read_csv(get_external_path(name), sep=";")


def build_trolley_model(name, data=None, response="weighted(response, n)"):
    return bmb.Model(
        f"{response} ~ {TROLLEY[name]}",
        load("trolley") if data is None else data,
        family=ordered_logit(range(1, 8)),
        priors={"common": build_normal_prior(10)},
    )


def simulate_data(family_name, row_count=400, seed=1, slope=0.5):
    """Data with a known slope for x, drawn without any of the package's code."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    trials = rng.integers(5, 30, row_count)
    eta = slope * x
    if family_name == "ordered":
        y = 1 + np.searchsorted(CUTPOINTS, eta + rng.logistic(size=row_count))
    elif family_name == "zip":
        y = rng.poisson(np.exp(1 + eta)) * (rng.random(row_count) > 0.3)
    elif family_name == "beta_binomial":
        pbar = special.expit(eta)
        y = stats.betabinom.rvs(trials, 5 * pbar, 5 * (1 - pbar), random_state=rng)
    else:
        y = rng.negative_binomial(np.exp(1 + eta) / 2, 1 / 3)
    group = rng.choice(["a", "b", "c"], row_count)
    return pd.DataFrame({"y": y, "x": x, "trials": trials, "group": group})


def build_simulated_model(
    family_name,
    data=None,
    right_side="x",
    left_side=None,
    further_formulas=(),
    **options,
):
    left_side = left_side or ("p(y, trials)" if family_name == "beta_binomial" else "y")
    return bmb.Model(
        bmb.Formula(f"{left_side} ~ {right_side}", *further_formulas),
        simulate_data(family_name) if data is None else data,
        family=FAMILIES[family_name](),
        **options,
    )


def tabulate_draws(idata):
    """Each scalar parameter's draws, as a column."""
    columns = {}
    for name, draws in idata.posterior.items():
        matrix = draws.values.reshape(draws.shape[0] * draws.shape[1], -1)
        if draws.ndim == 2:
            columns[name] = matrix[:, 0]
        else:
            for level, column in zip(
                draws[draws.dims[2]].values, matrix.T, strict=False
            ):
                columns[f"{name}[{level}]"] = column
    return pd.DataFrame(columns)


def assert_same_fit(first, second, tolerance=0.02, names=None):
    """Means and standard deviations agree to `tolerance` standard deviations."""
    first_draws = tabulate_draws(first)
    second_draws = tabulate_draws(second)
    names = names or list(first_draws)
    limit = tolerance * first_draws.std()[names]
    assert np.all(abs(first_draws.mean() - second_draws.mean())[names] < limit)
    assert np.all(abs(first_draws.std() - second_draws.std())[names] < limit)


@contextmanager
def assert_skew_is_limited_to(*names):
    """quap may warn about these parameters. Any other warning fails the test."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for warning in caught:
        assert warning.category is ApproximationWarning
        skewed = re.search(r"deviations for (.*)\. Use", str(warning.message))[1]
        assert set(skewed.split(", ")) <= set(names)


def fit_by_nuts(model, **options):
    idata = model.fit(
        inference_method="nutpie", chains=4, random_seed=1, quiet=True, **options
    )
    assert max(r.max() for r in az.rhat(idata).data_vars.values()) < 1.01
    assert not idata.sample_stats["diverging"].any()
    return idata
