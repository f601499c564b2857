"""A fit can be saved and opened again, even one that version 0.1.0 saved."""

import json
from pathlib import Path

import bambi as bmb
import pandas as pd
import pytest
import xarray as xr
from cases import INPUTS, assert_skew_is_limited_to, simulate_data
from pytest import approx
from simulated import ALL_FAMILIES, build_family

from monsters import (
    beta_binomial,
    diagnostics,
    expected,
    hurdle,
    load,
    negative_binomial,
    ordered_logit,
    ordered_probit,
    pointwise,
    poisson,
    quap,
    sample,
    waic,
    zero_inflated_poisson,
)
from monsters.criteria import standard_error

# Version 0.1.0 wrote these files, and the scores beside them. Never write them again.
STORED_DIRECTORY = Path(__file__).with_name("stored")
VERSION2_SCORES = json.loads(
    (STORED_DIRECTORY / "version2" / "scores.json").read_text()
)
VERSION1_MODELS = {
    "housing": lambda: bmb.Model(
        "weighted(Sat, Freq) ~ Infl + Cont",
        load("housing").convert_dtypes(),
        ordered_logit(["Low", "Medium", "High"]),
    ),
    "articles": lambda: bmb.Model(
        bmb.Formula("art ~ fem + poly(phd, 2) + offset(log(phd))", "p ~ ment"),
        load("biochemists").iloc[::9],
        zero_inflated_poisson(),
    ),
    "admissions": lambda: bmb.Model(
        "p(admit, applications) ~ gender",
        load("ucb_admissions"),
        beta_binomial(),
        {"theta": 3.0},
    ),
    "judges": lambda: bmb.Model(
        "rating ~ temp + (1|judge)", load("wine"), ordered_logit(range(1, 6))
    ),
    "stock": lambda: bmb.Model("deaths ~ mf", load("hurricanes"), "negativebinomial"),
}


def sum_scores(model, idata, ic):
    """The criterion, its standard error and its penalty, however few the draws."""
    rows = pointwise(model, idata, ic)
    counts = rows["n"].to_numpy()
    deviance, penalty = rows.to_numpy().T[:2]
    return [counts @ deviance, standard_error(deviance, counts), counts @ penalty]


@pytest.mark.parametrize("name", VERSION1_MODELS)
def test_version1_fit_has_its_stored_scores(name):
    model = VERSION1_MODELS[name]()
    idata = xr.load_datatree(STORED_DIRECTORY / f"{name}.nc")
    stored_scores = json.loads((STORED_DIRECTORY / "scores.json").read_text())[name]
    assert {"formula", "family", "data"} <= set(idata.posterior.attrs)
    for ic in ("waic", "loo"):
        assert sum_scores(model, idata, ic) == approx(stored_scores[ic], rel=1e-9)
    if "mean" in stored_scores:
        assert float(expected(model, idata).mean()) == approx(
            stored_scores["mean"], rel=1e-9
        )
    other_model = bmb.Model(model.formula, model.data.iloc[1:], model.family, {})
    with pytest.raises(ValueError, match="another model"):
        waic(other_model, idata)


def build_version2_model(name):
    """The model of each fit in stored/version2, which version 0.2.1 wrote."""
    levels = ["Low", "Medium", "High"]
    homes = load("housing")
    homes["influence"] = homes["Infl"].map({"Low": 1, "Medium": 2, "High": 3})
    nested = pd.read_csv(INPUTS / "nested_groups.csv")
    nested = nested[nested["school"].isin(nested["school"].unique()[:5])]
    slopes = pd.read_csv(INPUTS / "varying_slopes.csv")
    students = load("biochemists").iloc[::6]
    recoded = students.astype({"mar": pd.CategoricalDtype(["Single", "Married"])})
    counts = load("biochemists").groupby(["art", "ment"]).size().reset_index(name="n")
    formulas, data, family = {
        "varying_slope": (["y ~ age + (age|patient)"], slopes, poisson()),
        "nested_groups": (["y ~ x + (1|school/room)"], nested, poisson()),
        "monotonic": (
            ["weighted(Sat, Freq) ~ mo(influence) + Cont"],
            homes,
            ordered_logit(levels),
        ),
        "scale": (
            ["rating ~ temp + contact", "scale ~ temp"],
            load("wine"),
            ordered_probit(range(1, 6)),
        ),
        "hurdle": (
            ["art ~ fem + ment", "p ~ ment"],
            students,
            hurdle(negative_binomial()),
        ),
        "stock": (["art ~ fem + ment + (1|kid5)"], students, "poisson"),
        "stock_monotonic": (["art ~ mo(kid5)"], students, "negativebinomial"),
        "categorical": (["art ~ mar"], recoded, negative_binomial()),
        "table_transform": (
            ["weighted(art, n) ~ scale(ment)"],
            counts,
            negative_binomial(),
        ),
    }[name]
    return bmb.Model(bmb.Formula(*formulas), data, family)


@pytest.mark.parametrize("name", VERSION2_SCORES)
def test_version2_fit_has_its_stored_scores(name):
    model = build_version2_model(name)
    idata = xr.load_datatree(STORED_DIRECTORY / "version2" / f"{name}.nc")
    scores = VERSION2_SCORES[name]
    for ic in ("waic", "loo"):
        assert sum_scores(model, idata, ic) == approx(scores[ic], rel=1e-9)
    assert float(expected(model, idata).mean()) == approx(scores["mean"], rel=1e-9)


@pytest.mark.parametrize("name", ["categorical", "table_transform"])
def test_version2_fit_predicts_under_the_design_that_it_was_fitted_with(name):
    model = build_version2_model(name)
    idata = xr.load_datatree(STORED_DIRECTORY / "version2" / f"{name}.nc")
    model.predict(idata, data=model.data)
    means = idata.posterior[model.family.parent]
    assert float(means.mean()) == approx(VERSION2_SCORES[name]["mean"], rel=1e-9)


def test_version1_weighted_fit_predicts_each_observation():
    model = VERSION1_MODELS["housing"]()
    idata = xr.load_datatree(STORED_DIRECTORY / "housing.nc")
    model.predict(idata, "response")
    groups = idata.observed_data, idata.posterior_predictive
    assert {group.sizes["__obs__"] for group in groups} == {model.data["Freq"].sum()}


def save_and_load(idata, directory):
    idata.to_netcdf(directory / "fit.nc")
    return xr.load_datatree(directory / "fit.nc")


@pytest.mark.parametrize("name", ALL_FAMILIES)
def test_fit_round_trips_through_netcdf(name, tmp_path):
    family = build_family(name)
    data = simulate_data("ordered", row_count=40)
    left_side = "p(y, trials)" if family.needs_trials else "y"
    model = bmb.Model(f"{left_side} ~ group", data, family)
    # These data say little about a mixture's parameters, or a hurdle's intercept.
    with assert_skew_is_limited_to("p", "theta", "alpha", "Intercept", "group"):
        idata = quap(model, 50, random_seed=1)
    model.predict(idata, "response")
    reloaded = save_and_load(idata, tmp_path)
    assert pointwise(model, reloaded).equals(pointwise(model, idata))


def test_diagnostics_round_trip_through_netcdf(tmp_path):
    idata = sample(VERSION1_MODELS["housing"](), random_seed=1)
    assert diagnostics(save_and_load(idata, tmp_path)).equals(diagnostics(idata))


@pytest.mark.compiles
@pytest.mark.parametrize("route", ["sample", "nutpie", "pymc"])
def test_nuts_fit_round_trips_through_netcdf(route, tmp_path):
    model = VERSION1_MODELS["judges"]()
    options = {"inference_method": route, "cores": 1, "quiet": True}
    idata = (
        sample(model, random_seed=1)
        if route == "sample"
        else model.fit(100, 200, chains=2, random_seed=1, **options)
    )
    reloaded = save_and_load(idata, tmp_path)
    assert pointwise(model, reloaded).equals(pointwise(model, idata))
    assert diagnostics(reloaded).equals(diagnostics(idata))
