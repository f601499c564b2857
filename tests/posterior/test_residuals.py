"""Quantile residuals are uniform for the true model, and reveal a wrong one."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import FAMILIES, build_simulated_model, simulate_data
from pytest import approx
from scipy import stats

from monsters import compute_quantile_residuals, poisson, quap
from monsters.bambi_compat import finalize_fit
from monsters.inference.log_density import build_datatree


def fit_residuals(model):
    return compute_quantile_residuals(model, quap(model, 200, random_seed=1))


def compute_uniformity_pvalue(residuals):
    return stats.kstest(residuals, "uniform").pvalue


@pytest.mark.parametrize("family_name", FAMILIES)
def test_the_true_model_has_uniform_residuals(family_name):
    residuals = fit_residuals(
        build_simulated_model(family_name, simulate_data(family_name, 2000))
    )
    assert compute_uniformity_pvalue(residuals) > 0.01


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "bambi"])
def test_residuals_lie_between_scipys_cdfs(family):
    data = simulate_data("zip", 100).set_axis(range(300, 100, -2))
    model = bmb.Model("y ~ x + offset(log(trials))", data, family)
    idata = quap(model, 200, random_seed=1)
    residuals = compute_quantile_residuals(model, idata)
    means = idata.posterior.to_dataset().mean()
    rate = np.exp(means["Intercept"].item() + means["x"].item() * data["x"])
    cdf = stats.poisson(rate * data["trials"]).cdf
    assert residuals.index.equals(data.index)
    assert residuals.between(cdf(data["y"] - 1) - 1e-12, cdf(data["y"]) + 1e-12).all()


def test_a_missing_square_shows_against_its_predictor():
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, 500)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.3 * x**2))})
    linear = fit_residuals(bmb.Model("y ~ x", data, poisson()))
    quadratic = fit_residuals(bmb.Model("y ~ x + I(x**2)", data, poisson()))
    assert np.corrcoef(linear, x**2)[0, 1] > 0.5
    assert abs(np.corrcoef(quadratic, x**2)[0, 1]) < 0.1


@pytest.mark.parametrize("family_name", ["gamma_poisson", "zip"])
def test_overdispersion_and_extra_zeros_fill_the_tails(family_name):
    residuals = fit_residuals(
        bmb.Model("y ~ x", simulate_data(family_name, 2000), poisson())
    )
    assert (residuals < 0.05).mean() > 0.1
    assert (residuals > 0.95).mean() > 0.08


@pytest.mark.parametrize("family_name", ["ordered", "zip"])
def test_a_table_has_a_residual_for_each_observation(family_name):
    rows = simulate_data(family_name, 20_000, slope=0)
    table = rows.value_counts(["y", "group"]).reset_index(name="n")
    formulas = ["threshold ~ group"] if family_name == "ordered" else ["p ~ group"]
    residuals = fit_residuals(
        build_simulated_model(family_name, table, "1", "weighted(y, n)", formulas)
    )
    assert residuals.groupby(level=0).size().tolist() == table["n"].tolist()
    assert compute_uniformity_pvalue(residuals) > 0.01


@pytest.mark.parametrize("family", [poisson(), "gaussian"], ids=["counts", "gaussian"])
def test_replicates_estimate_the_cdf_of_large_or_continuous_outcomes(family):
    y = np.random.default_rng(1).poisson(10**6, 300)
    residuals = fit_residuals(bmb.Model("y ~ 1", pd.DataFrame({"y": y}), family))
    sd = y.std() if family == "gaussian" else 1000
    assert residuals.to_numpy() == approx(stats.norm.cdf(y, y.mean(), sd), abs=0.06)


def test_small_groups_leave_residuals_uniform():
    """With a group for each row, the exact posterior is a normal for each group."""
    rng = np.random.default_rng(1)
    y = rng.normal(size=2000) + rng.normal(size=2000)
    model = bmb.Model("y ~ 1 + (1|row)", pd.DataFrame({"y": y, "row": range(2000)}))
    ones = np.ones((1, 50))
    draws = {"Intercept": 0 * ones, "sigma": ones, "1|row_sigma": ones}
    draws["1|row"] = rng.normal(y / 2, np.sqrt(0.5), (1, 50, 2000))
    model.build()
    idata = finalize_fit(model, build_datatree(model.backend.model, draws))
    assert compute_uniformity_pvalue(compute_quantile_residuals(model, idata)) > 0.01
