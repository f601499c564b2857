"""The chapter's models give the published numbers, or those of SciPy alone."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import (
    REFERENCE,
    TROLLEY,
    build_normal_prior,
    build_trolley_model,
    fit_by_nuts,
    read_external_data,
    tabulate_draws,
)
from pytest import approx
from scipy import differentiate, optimize, stats
from scipy.special import expit, softmax

from monsters import (
    beta_binomial,
    coeftab,
    compare,
    diagnostics,
    dic,
    load,
    loo,
    quap,
    waic,
    zero_inflated_poisson,
)

RETHINKING = REFERENCE["rethinking"]
EXACT = REFERENCE["exact"]
M11_4_PARAMETERS = ("p_Intercept", "Intercept")


@pytest.fixture(scope="module")
def trolley_fits():
    models = {name: build_trolley_model(name) for name in TROLLEY}
    return {name: (m, quap(m, random_seed=1)) for name, m in models.items()}


def simulate_year():
    """The monks' manuscripts on each day, as chapters/zero-inflation.md draws them."""
    rng = np.random.default_rng(1)
    is_day_off = rng.random(365) < 0.2
    return np.where(is_day_off, 0, rng.poisson(1, size=365))


def compute_m11_4_logp(logit_p, log_lam):
    """The log posterior density of m11.4, up to a constant, by SciPy alone."""
    p = expit(logit_p)
    logp = stats.norm.logpdf(logit_p) + stats.norm.logpdf(log_lam, 0, 10)
    for y, frequency in enumerate(np.bincount(simulate_year())):
        pmf = p * (y == 0) + (1 - p) * stats.poisson.pmf(y, np.exp(log_lam))
        logp = logp + frequency * np.log(pmf)
    return logp


def compute_exact_m11_4_moments():
    """Each parameter's posterior mean and sd, by quadrature."""
    grids = np.meshgrid(np.linspace(-6, 1, 281), np.linspace(-0.6, 0.6, 121))
    weights = softmax(compute_m11_4_logp(*grids))
    moments = {}
    for name, grid in zip(M11_4_PARAMETERS, grids, strict=True):
        mean = np.sum(weights * grid)
        variance = np.sum(weights * (grid - mean) ** 2)
        moments[name] = {"mean": mean, "sd": np.sqrt(variance)}
    return moments


def compute_laplace_m11_4_moments():
    """Each parameter's mean and sd under Laplace's approximation."""

    def compute_loss(point):
        return -compute_m11_4_logp(*point)

    mode = optimize.minimize(compute_loss, [0, 0]).x
    hessian = differentiate.hessian(compute_loss, mode, initial_step=0.1).ddf
    sds = np.sqrt(np.diag(np.linalg.inv(hessian)))
    return {
        name: {"mean": mean, "sd": sd}
        for name, mean, sd in zip(M11_4_PARAMETERS, mode, sds, strict=True)
    }


@pytest.fixture
def m11_4():
    return bmb.Model(
        bmb.Formula("y ~ 1", "p ~ 1"),
        pd.DataFrame({"y": simulate_year()}),
        family=zero_inflated_poisson(),
        priors={
            "Intercept": build_normal_prior(10),
            "p": {"Intercept": build_normal_prior(1)},
        },
    )


def assert_within_monte_carlo_error(idata, name, exact):
    draws = idata.posterior[name]
    for method, estimate in {"mean": draws.mean(), "sd": draws.std()}.items():
        error = float(az.mcse(draws.values, method=method))
        assert float(estimate) == approx(exact[method], abs=4 * error)


@pytest.mark.parametrize("name", TROLLEY)
def test_trolley_coefficients(trolley_fits, name):
    means = coeftab({name: idata for name, (_, idata) in trolley_fits.items()})[
        name
    ].dropna()
    expected = {k: v for k, v in RETHINKING[name].items() if not isinstance(v, list)}
    expected |= {
        f"threshold[{k}]": v for k, v in enumerate(RETHINKING[name]["cutpoints"])
    }
    assert means.to_dict() == approx(expected, abs=0.01)


def test_m11_1_standard_deviations(trolley_fits):
    sd = tabulate_draws(trolley_fits["m11_1"][1]).std().tolist()
    assert sd == approx(RETHINKING["m11_1"]["sd"], rel=0.05)


def test_waic_table(trolley_fits):
    result = compare(trolley_fits)
    assert list(result) == ["WAIC", "SE", "dWAIC", "dSE", "pWAIC", "weight"]
    assert list(result.index) == ["m11_3", "m11_2", "m11_1"]
    assert result["weight"].tolist() == approx([1, 0, 0])
    tolerances = {"WAIC": 1.5, "dWAIC": 1.5, "SE": 1, "dSE": 1, "pWAIC": 0.7}
    for name, expected in RETHINKING["waic"].items():
        for column, value in expected.items():
            assert result.loc[name, column] == approx(value, abs=tolerances[column])


@pytest.mark.compiles
def test_loo_by_either_fit_is_stock_bambis(trolley_fits):
    stock = REFERENCE["stock_bambi"]["m11_3"]
    model, approximate = trolley_fits["m11_3"]
    sampled = fit_by_nuts(model)
    for idata in (approximate, sampled):
        result = loo(model, idata)
        assert result["LOO"] == approx(-2 * stock["elpd_loo"], abs=1.5)
        assert result["SE"] == approx(2 * stock["se"], abs=1)
        assert result["pLOO"] == approx(stock["p_loo"], abs=0.7)
    for group in ("posterior", "observed_data"):
        assert set(approximate[group]) == set(sampled[group])
    assert approximate.observed_data.equals(sampled.observed_data)


def test_the_original_rows_give_the_same_fit(trolley_fits):
    rows = build_trolley_model("m11_3", read_external_data("Trolley.csv"), "response")
    idata = quap(rows, random_seed=1)
    assert tabulate_draws(idata).mean().values == approx(
        tabulate_draws(trolley_fits["m11_3"][1]).mean().values, abs=1e-4
    )
    assert waic(rows, idata).values == approx(
        waic(*trolley_fits["m11_3"]).values, abs=0.7
    )


def test_m11_4_by_quap(m11_4):
    idata = quap(m11_4, random_seed=1)
    for name, expected in compute_laplace_m11_4_moments().items():
        draws = tabulate_draws(idata)[name]
        actual = {"mean": draws.mean(), "sd": draws.std()}
        assert actual == approx(expected, abs=0.02)


def test_quap_error_matches_the_true_error_for_m11_4(m11_4):
    laplace = compute_laplace_m11_4_moments()["p_Intercept"]
    exact = compute_exact_m11_4_moments()["p_Intercept"]
    shift = (laplace["mean"] - exact["mean"]) / laplace["sd"]
    errors = {quap(m11_4, random_seed=s).posterior.attrs["quap_error"] for s in (1, 2)}
    assert len(errors) == 1
    assert errors.pop() == approx(shift, rel=0.2)


@pytest.mark.compiles
def test_m11_4_by_nuts(m11_4):
    idata = fit_by_nuts(m11_4)
    for name, exact in compute_exact_m11_4_moments().items():
        assert_within_monte_carlo_error(idata, name, exact)


@pytest.mark.compiles
def test_m11_5_by_nuts_with_its_criteria():
    exact = EXACT["m11_5"]
    model = bmb.Model(
        "p(admit, applications) ~ 1",
        load("ucb_admissions"),
        family=beta_binomial(),
        priors={
            "Intercept": build_normal_prior(2),
            "theta": bmb.Prior("Exponential", lam=1),
        },
    )
    idata = fit_by_nuts(model, draws=5000)
    assert_within_monte_carlo_error(idata, "Intercept", exact["a"])
    assert_within_monte_carlo_error(idata, "theta", exact["theta"])
    pbar = expit(tabulate_draws(idata)["Intercept"]).quantile([0.025, 0.5, 0.975])
    assert pbar.tolist() == approx(exact["pbar_quantiles_2.5_50_97.5"], abs=0.01)

    actual = pd.concat([waic(model, idata), dic(model, idata)])
    for name in ("WAIC", "pWAIC", "DIC", "pDIC"):
        assert actual[name] == approx(exact[name], abs=0.15)
    exact_loo = -2 * exact["elpd_leaving_out_one_row"]
    assert loo(model, idata)["LOO"] == approx(exact_loo, abs=0.15)

    scored = model.compute_log_likelihood(idata, inplace=False)
    idata["log_likelihood"] = scored["log_likelihood"]
    assert loo(model, idata)["LOO"] == approx(-2 * az.loo(idata).elpd, abs=1e-6)
    convergence = diagnostics(idata).iloc[0]
    assert convergence["largest R-hat"] == approx(
        max(az.rhat(idata.posterior[v].values) for v in ("Intercept", "theta")),
        abs=1e-3,
    )
    assert convergence["divergences"] == 0
