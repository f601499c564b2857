"""Every family and combination takes every type of term, and recovers true values."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from cases import CUTPOINTS, assert_skew_is_limited_to, tabulate_draws
from pytest import approx
from scipy import special
from simulated import ALL_FAMILIES, build_family

from monsters import (
    count_family,
    effects,
    expected,
    hurdle,
    loo,
    predictive_check,
    quap,
    sample,
    waic,
    zero_inflated,
)


def build_geometric_family():
    def compute_logp(y, log_mu):
        return y * log_mu - (y + 1) * pt.softplus(log_mu)

    def draw_counts(rng, mu):
        return rng.geometric(1 / (1 + mu)) - 1

    return count_family("geometric", compute_logp, draw_counts, mean=lambda mu: mu)


FAMILIES = {name: build_family(name) for name in ALL_FAMILIES} | {
    family.name: family
    for family in (
        zero_inflated(build_geometric_family()),
        hurdle(build_geometric_family()),
    )
}
INVERSE_LINKS = {"log": np.exp, "logit": special.expit, "identity": np.asarray}


def simulate_model(family, row_count=3000, group_count=0):
    """A model with an offset and a formula for each parameter, and its true values."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        rng.integers(3, size=(row_count, 3)), columns=["x", "z", "step"]
    )
    rows["days"] = rng.integers(1, 3, row_count)
    if group_count:  # Fewer distinct rows make the quadrature faster.
        rows[["x", "z"]] = 2 * rng.integers(2, size=(row_count, 2))
    rows["site"] = np.arange(row_count) % max(group_count, 1)
    main_key, *auxiliary_keys = [key for key in family.parameters if key != "threshold"]
    right_side = "x + mo(step) + offset(log(days))" + " + (1|site)" * bool(group_count)
    is_ordinal = "threshold" in family.parameters
    eta = {
        main_key: 0.4 * rows.x - np.array([0, 0.3, 0.9])[rows.step] + np.log(rows.days)
    }
    eta[main_key] += (
        np.linspace(-0.5, 0.5, group_count)[rows.site] if group_count else 0
    )
    true_values = {"x": 0.4, "mo(step)_total": -0.9}
    for key in auxiliary_keys:
        eta[key] = -0.3 * rows.z + (0 if is_ordinal else 0.5)
        true_values[f"{key}_z"] = -0.3
    parameters = {"threshold": CUTPOINTS} if is_ordinal else {}
    for key, values in eta.items():
        name, link = family.parameters[key]
        parameters[name] = INVERSE_LINKS[link.name](values.to_numpy())
    parameters |= {"trials": 6} if family.needs_trials else {}
    counts = (
        rows.assign(y=family.draw(rng, **parameters))
        .value_counts()
        .reset_index(name="n")
    )
    left_side = "weighted(p(y, 6), n)" if family.needs_trials else "weighted(y, n)"
    formula = bmb.Formula(
        f"{left_side} ~ {right_side}", *(f"{key} ~ z" for key in auxiliary_keys)
    )
    return bmb.Model(formula, counts, family), true_values


def assert_recovers(idata, true_values):
    draws = tabulate_draws(idata)
    for name, value in true_values.items():
        assert draws[name].mean() == approx(value, abs=3.5 * draws[name].std()), name
        assert draws[name].std() < 0.5


@pytest.mark.parametrize("name", FAMILIES)
def test_parameters_are_recovered_from_a_table(name):
    model, true_values = simulate_model(FAMILIES[name])
    idata = sample(model, draws=400, random_seed=1)
    assert idata.posterior.attrs["route"] == "importance sampling"
    assert_recovers(idata, true_values)

    y = model.data["y"]
    n = model.data["n"]
    mean = np.average(y, weights=n)
    assert np.average(
        expected(model, idata).mean(["chain", "draw"]), weights=n
    ) == approx(mean, rel=0.03)
    assert (effects(model, idata, "x")["difference_low"].iloc[1:] > 0).all()
    model.predict(idata.isel(draw=[0]), "response")
    predictions = model.predict(
        idata.isel(draw=slice(5)), "response", inplace=False, random_seed=1
    )
    (y_rep,) = predictions.posterior_predictive.values()
    assert y_rep.shape == (4, 5, n.sum())
    assert float(y_rep.mean()) == approx(mean, rel=0.05)
    assert loo(model, idata)["LOO"] == approx(waic(model, idata)["WAIC"], abs=1)
    assert waic(model, idata)["pWAIC"] == approx(
        tabulate_draws(idata).shape[1] - 3, rel=0.4
    )
    assert "Observed" in [trace.name for trace in predictive_check(model, idata).data]


def fit_by_quap(model):
    # Six groups leave these posteriors skewed.
    with assert_skew_is_limited_to("1|site_sigma", "Intercept", "threshold"):
        idata = quap(model, 300, random_seed=1)
    return model.compute_log_likelihood(idata, inplace=False)


def fit_by_pymc(model):
    options = {"idata_kwargs": {"log_likelihood": True}, "quiet": True}
    return model.fit(150, tune=300, chains=2, random_seed=1, **options)


# PyMC compiles each model, so it gets one family of each kind. test_distributions.py
# compiles every family's log-probability and gradient.
@pytest.mark.parametrize(
    ("name", "fit_model"),
    [
        *[(name, fit_by_quap) for name in FAMILIES],
        pytest.param("ordered_logit", fit_by_pymc, marks=pytest.mark.compiles),
        pytest.param("hurdle_poisson", fit_by_pymc, marks=pytest.mark.compiles),
    ],
)
def test_group_specific_terms_are_recovered(name, fit_model):
    model, true_values = simulate_model(FAMILIES[name], group_count=6)
    (outcome,) = model.prior_predictive(5, random_seed=1).prior_predictive.values()
    assert outcome.shape == (1, 5, 3000)
    idata = fit_model(model)
    assert_recovers(idata, true_values)
    site_effects = idata.posterior["1|site"].mean(["chain", "draw"])
    assert np.corrcoef(site_effects, np.linspace(-1, 1, 6))[0, 1] > 0.8
    (log_likelihood,) = idata.log_likelihood.values()
    penalty = float(log_likelihood.var(["chain", "draw"], ddof=1).sum())
    assert waic(model, idata)["pWAIC"] == approx(penalty)
