"""`sample` gives the exact posterior, by whichever route it picks."""

import bambi as bmb
import numpy as np
import pytest
from cases import (
    build_normal_prior,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from reference_posteriors import (
    build_quadrature_cases,
    compute_max_errors,
    integrate_bimodal_zip,
)

from monsters import arrays, diagnostics, pointwise, sample

EXACT = build_quadrature_cases() | {"two modes": integrate_bimodal_zip}


def assert_converged(idata, route):
    statistics = diagnostics(idata).loc[route]
    assert idata.posterior.attrs["route"] == route
    assert statistics["largest R-hat"] < 1.01
    assert statistics.filter(like="ESS").min() > 400
    assert statistics["divergences"] == 0


@pytest.mark.parametrize("case", EXACT)
def test_awkward_posteriors_match_quadrature(case):
    model, exact = EXACT[case]()
    for seed in (1, 2):
        idata = sample(model, random_seed=seed)
        assert_converged(idata, "importance sampling")
        assert max(compute_max_errors(idata, exact)) < 0.1


def test_a_seed_fixes_the_draws_and_they_come_in_four_chains():
    model = build_simulated_model("zip")
    first, repeated, other = (sample(model, 200, random_seed=s) for s in (1, 1, 2))
    assert first.posterior["x"].shape == first.sample_stats["lp"].shape == (4, 50)
    assert tabulate_draws(first).equals(tabulate_draws(repeated))
    assert not tabulate_draws(first).equals(tabulate_draws(other))


@pytest.mark.parametrize("terms", ["x", "x + (1|group)"])
def test_results_do_not_depend_on_the_thread_count(terms, monkeypatch):
    model = build_simulated_model("zip", simulate_data("zip", 100), terms)
    results = []
    for thread_count in (1, 3):
        monkeypatch.setattr(arrays, "THREAD_COUNT", thread_count)
        idata = sample(model, random_seed=1)
        results.append([tabulate_draws(idata), pointwise(model, idata, "loo")])
    for serial, parallel in zip(*results, strict=True):
        assert serial.equals(parallel)


def test_a_stock_gaussian_has_its_known_posterior():
    data = simulate_data("zip", 30)
    priors = {"common": build_normal_prior(3), "sigma": 2.0}
    model = bmb.Model("y ~ x", data, priors=priors, center_predictors=False)
    x = np.column_stack([np.ones(30), data["x"]])
    covariance = np.linalg.inv(x.T @ x / 4 + np.eye(2) / 9)
    draws = tabulate_draws(sample(model, random_seed=1))
    sd = np.sqrt(np.diag(covariance))
    assert draws.mean().values == approx(
        covariance @ x.T @ data["y"] / 4, abs=sd.min() / 10
    )
    assert draws.std().values == approx(sd, rel=0.05)
