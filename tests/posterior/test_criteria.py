"""The criteria match their definitions, and reject models that are not comparable."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import (
    build_normal_prior,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from scipy import special, stats

from monsters import (
    coeftab,
    compare,
    criteria,
    diagnostics,
    dic,
    expected,
    loo,
    ordered_logit,
    pointwise,
    poisson,
    quap,
    waic,
)

DATA = simulate_data("zip", row_count=200)


def fit_model(model):
    return model, quap(model, draws=1000, random_seed=1)


@pytest.mark.parametrize("block_size", [7_000, 10**7])
def test_definitions_whatever_the_block_size(block_size, monkeypatch):
    monkeypatch.setattr("monsters.arrays.BLOCK_SIZE", block_size // 10)
    # This term would mean something else on a slice of the data.
    model, idata = fit_model(bmb.Model("y ~ I(x - np.mean(x))", DATA, "poisson"))
    a, b = tabulate_draws(idata).values.T[..., None]
    x = (DATA["x"] - DATA["x"].mean()).values
    y = DATA["y"].values
    logp = stats.poisson.logpmf(y, np.exp(a + b * x))
    penalty = logp.var(axis=0, ddof=1)
    pointwise_waic = -2 * (special.logsumexp(logp, axis=0, b=1 / 1000) - penalty)
    expected_scores = [
        pointwise_waic.sum(),
        np.sqrt(200) * pointwise_waic.std(ddof=1),
        penalty.sum(),
    ]
    assert waic(model, idata).values == approx(expected_scores)

    deviance = -2 * logp.sum(axis=1).mean()
    plug_in = -2 * stats.poisson.logpmf(y, np.exp(a.mean() + b.mean() * x)).sum()
    actual = dic(model, idata)[["DIC", "pDIC"]]
    assert actual.values == approx([2 * deviance - plug_in, deviance - plug_in])


def test_loo_matches_exact_refits_of_a_gaussian_mean():
    y = DATA["x"].values[:30]
    priors = {"Intercept": bmb.Prior("Flat"), "sigma": 1.0}
    model = bmb.Model("x ~ 1", DATA.head(30), priors=priors)
    exact = stats.norm.logpdf(y, (y.sum() - y) / 29, np.sqrt(1 + 1 / 29))
    actual = pointwise(model, quap(model, random_seed=1), "loo")["LOO"]
    assert actual.values == approx(-2 * exact, abs=0.02)


def test_weights_on_a_built_in_family_are_counts_too():
    counts = DATA.value_counts("y").reset_index(name="n")
    priors = {"Intercept": build_normal_prior(5)}
    rows = fit_model(bmb.Model("y ~ 1", DATA, "poisson", priors))
    weighted = fit_model(bmb.Model("weighted(y, n) ~ 1", counts, "poisson", priors))
    for criterion in (waic, loo, dic):
        assert criterion(*weighted).values == approx(criterion(*rows).values, rel=1e-5)


def test_a_high_pareto_k_is_reported_with_its_row():
    data = DATA.set_axis(DATA.index + 1000)
    data.loc[1007, ["x", "y"]] = [9, 3]
    fit = fit_model(bmb.Model("y ~ x", data, "poisson"))
    assert pointwise(*fit, "loo")["pareto_k"].idxmax() == 1007
    with pytest.warns(criteria.ParetoWarning, match=r"\[1007\]"):
        loo(*fit)
    with pytest.warns(criteria.ParetoWarning, match="'outlier'"):
        compare({"outlier": fit}, "loo")


def test_a_row_with_no_trials_adds_nothing():
    data = simulate_data("beta_binomial", row_count=60)
    data.loc[0, ["y", "trials"]] = 0
    scores = pointwise(*fit_model(build_simulated_model("beta_binomial", data)), "loo")
    assert scores.iloc[0, :3].tolist() == approx([0, 0, 0])


@pytest.mark.parametrize("ic", ["waic", "loo", "dic"])
def test_compare_across_families(ic):
    fits = {
        "poisson": fit_model(bmb.Model("y ~ x", DATA, "poisson")),
        "zip": fit_model(build_simulated_model("zip", DATA)),
    }
    result = compare(fits, ic)
    name = ic.upper()
    assert list(result) == [name, "SE", f"d{name}", "dSE", f"p{name}", "weight"]
    assert list(result.index) == ["zip", "poisson"]
    differences = (
        pointwise(*fits["poisson"], ic)[name] - pointwise(*fits["zip"], ic)[name]
    )
    assert result.iloc[1, 2:4].values == approx(
        [differences.sum(), differences.std() * 200**0.5]
    )


def test_compare_with_bambis_families_of_other_outcome_forms():
    ratings = simulate_data("ordered").astype(
        {"y": pd.CategoricalDtype(range(1, 6), True)}
    )
    for family_name, data, stock_family, right_side in [
        ("ordered", ratings, "cumulative", "0 + x"),
        ("beta_binomial", None, "beta_binomial", "x"),
    ]:
        actual = build_simulated_model(family_name, data, right_side)
        reference = bmb.Model(actual.formula, actual.data, stock_family)
        assert (
            compare({"a": fit_model(actual), "b": fit_model(reference)})["dWAIC"].max()
            < 1
        )


@pytest.mark.parametrize(
    ("data", "left_side", "reason"),
    [
        (DATA.head(150), "y", "200 rows and the other 150"),
        (DATA.iloc[::-1], "y", "outcomes or counts differ"),
        (DATA, "I(2 * y)", "outcomes or counts differ"),
        (DATA, "weighted(y, trials)", "outcomes or counts differ"),
    ],
)
def test_compare_refuses_different_observations(data, left_side, reason):
    fits = {
        "a": fit_model(build_simulated_model("zip", DATA)),
        "b": fit_model(build_simulated_model("zip", data, left_side=left_side)),
    }
    with pytest.raises(ValueError, match=f"different observations.*{reason}"):
        compare(fits)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (build_simulated_model("zip", DATA, "1"), "formula"),
        (build_simulated_model("zip", DATA, "x + offset(x)"), "formula"),
        (bmb.Model("y ~ x", DATA, "poisson"), "family"),
        (build_simulated_model("zip", DATA.assign(x=2 * DATA["x"])), "data"),
        (build_simulated_model("zip", DATA, priors={"p": 0.1}), "family"),
    ],
    ids=["fewer terms", "an offset", "family", "data", "a fixed parameter"],
)
def test_a_fit_paired_with_another_model_is_refused(other, reason):
    _, idata = fit_model(build_simulated_model("zip", DATA))
    for criterion in (waic, loo, dic, lambda *fit: compare({"m": fit})):
        with pytest.raises(ValueError, match=f"another model.*{reason}"):
            criterion(other, idata)


@pytest.mark.parametrize("family", ["gaussian", "hurdle_gamma"])
def test_a_density_is_not_compared_with_a_probability(family):
    fits = {
        "counts": fit_model(build_simulated_model("zip", DATA)),
        "amounts": fit_model(bmb.Model("y ~ x", DATA, family)),
    }
    with pytest.raises(ValueError, match=r"'amounts'.*density.*'counts'.*probability"):
        compare(fits)
    fits["counts"] = fit_model(bmb.Model("y ~ 1", DATA, "hurdle_lognormal"))
    assert len(compare(fits)) == 2


def test_invalid_arguments_are_named():
    model, idata = fit_model(build_simulated_model("zip", DATA))
    incomplete_posterior = idata.posterior.dataset.drop_vars("p").drop_attrs()
    for call, message in [
        (lambda: waic(idata, model), "a Bambi model and then its fit"),
        (
            lambda: waic(
                model, xr.DataTree.from_dict({"posterior": incomplete_posterior})
            ),
            r"no \['p'\]",
        ),
        (lambda: compare({"m": idata}), r"\(model, idata\)"),
        (lambda: compare({"m": (model, idata)}, "aic"), "'aic'"),
        (lambda: coeftab({"m": (model, idata)}), "name: idata"),
        (lambda: diagnostics(idata), "NUTS"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_no_function_modifies_its_arguments():
    data = DATA.copy()
    model, idata = fit_model(build_simulated_model("zip", data))
    model.predict(idata, data=data.head(3), kind="response")
    before = idata.copy(deep=True)
    for function in (waic, loo, dic, pointwise, expected):
        function(model, idata)
    compare({"m": (model, idata)})
    assert set(coeftab({"m": idata}).index) == {"Intercept", "x", "p"}
    assert idata.identical(before)
    pd.testing.assert_frame_equal(data, DATA)


def test_a_fit_under_another_coding_is_refused():
    _, idata = fit_model(build_simulated_model("zip", DATA, "group"))
    reversed_levels = DATA.astype(
        {"group": pd.CategoricalDtype(list("cba"), ordered=True)}
    )
    with pytest.raises(ValueError, match="coding"):
        waic(build_simulated_model("zip", reversed_levels, "group"), idata)


def test_a_text_bernoulli_is_an_ordered_logit_with_two_levels():
    data = DATA.assign(y=np.where(DATA["y"] > 1, "yes", "no"))
    families = {"logistic": "bernoulli", "ordered": ordered_logit(["no", "yes"])}
    fits = {k: fit_model(bmb.Model("y ~ x", data, f)) for k, f in families.items()}
    assert compare(fits)["dWAIC"].max() < 0.5


def test_weights_that_are_not_counts_are_refused():
    model = bmb.Model("weighted(y, w) ~ x", DATA.assign(w=0.5), "poisson")
    with pytest.raises(ValueError, match=r"weights.*whole numbers"):
        waic(*fit_model(model))


@pytest.mark.parametrize("draws", [100, 4000])
def test_loo_and_its_threshold_for_k_are_arvizs(draws):
    data = DATA.head(60).copy()
    data.loc[7, ["x", "y"]] = [3.5, 3]
    model = bmb.Model("y ~ x", data, poisson())
    idata = quap(model, draws, random_seed=1)
    scored = model.compute_log_likelihood(idata, inplace=False)
    with pytest.warns(UserWarning, match="shape parameter of Pareto"):
        reference = az.loo(scored, pointwise=True)
    actual = pointwise(model, idata, "loo")
    assert actual["LOO"].values == approx(-2 * reference.elpd_i.values)
    assert actual["pareto_k"].values == approx(reference.pareto_k.values)
    assert actual["pLOO"].sum() == approx(reference.p)
    high_k_count = int((reference.pareto_k > reference.good_k).sum())
    with pytest.warns(
        criteria.ParetoWarning, match=f"{reference.good_k:.2g} in {high_k_count} of"
    ):
        loo(model, idata)


def test_arviz_sees_a_tables_observations():
    counts = DATA.value_counts(["y", "group"]).reset_index(name="n")
    model, idata = fit_model(bmb.Model("weighted(y, n) ~ group", counts, poisson()))
    model.compute_log_likelihood(idata)
    assert -2 * az.loo(idata).elpd == approx(loo(model, idata)["LOO"])
    (observed,) = idata.observed_data.values()
    assert sorted(observed.values) == sorted(DATA["y"])


def test_a_table_too_large_to_expand_points_to_loo():
    counts = DATA.value_counts("y").reset_index(name="n").assign(n=10**8)
    model, idata = fit_model(bmb.Model("weighted(y, n) ~ 1", counts, poisson()))
    with pytest.raises(ValueError, match=r"too many.*`loo`"):
        model.compute_log_likelihood(idata)
    with pytest.raises(ValueError, match="predictive_check"):
        model.predict(idata, kind="response")


def test_a_categorical_outcome_is_scored_as_bambi_scores_it():
    model, idata = fit_model(bmb.Model("group ~ x", DATA, "categorical"))
    model.predict(idata)
    p = idata.posterior["p"].values[0][
        :, range(200), pd.factorize(DATA["group"], True)[0]
    ]
    assert pointwise(model, idata)["pWAIC"].values == approx(np.log(p).var(0, ddof=1))


def test_a_multinomial_outcome_is_a_binomial_with_two_columns():
    data = simulate_data("beta_binomial", 50).assign(
        rest=lambda d: d["trials"] - d["y"]
    )
    multinomial_fit = fit_model(bmb.Model("counts(rest, y) ~ x", data, "multinomial"))
    binomial_fit = fit_model(bmb.Model("p(y, trials) ~ x", data, "binomial"))
    with pytest.warns(criteria.ParetoWarning):  # these counts are over-dispersed
        assert waic(*multinomial_fit)["WAIC"] == approx(
            waic(*binomial_fit)["WAIC"], abs=1
        )
