"""The options of `effects` agree with direct calculations from the draws."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import build_normal_prior, build_simulated_model, simulate_data
from pytest import approx
from scipy import special

from monsters import (
    binomial,
    effects,
    expected,
    figures,
    hurdle,
    load,
    ordered_logit,
    poisson,
    quap,
)
from monsters.posterior import averages


@pytest.fixture(scope="module")
def admissions_fit():
    formula = "p(admit, applications) ~ gender * dept"
    model = bmb.Model(formula, load("ucb_admissions"), binomial())
    return model, quap(model, 200, random_seed=1)


@pytest.fixture(scope="module")
def strata_fit():
    data = simulate_data("ordered", 200).assign(n=np.arange(200) % 3)
    formula = bmb.Formula("weighted(y, n) ~ x", "threshold ~ group")
    model = bmb.Model(formula, data, ordered_logit(range(1, 6)))
    return model, quap(model, 100, random_seed=1)


def test_by_gives_contrasts_within_each_subgroup(admissions_fit):
    model, idata = admissions_fit
    rows = model.data.sort_values(["dept", "gender"])
    pbar = model.predict(idata, data=rows, inplace=False).posterior["pbar"]
    pbar = pbar.to_numpy().reshape(-1, 6, 2)
    options = {"by": "dept", "of": "probability"}
    table = effects(model, idata, "gender", contrast="ratio", prob=0.5, **options)
    assert table.index.equals(rows.set_index(["dept", "gender"]).index)
    assert table.index.names == ["dept", "gender"]
    assert list(table)[3:] == ["ratio", "ratio_low", "ratio_high"]
    ratios = (pbar / pbar[..., :1]).reshape(-1, 12)
    assert table["ratio"].to_numpy() == approx(ratios.mean(axis=0))
    assert table["ratio_low"].to_numpy() == approx(np.quantile(ratios, 0.25, axis=0))
    assert table["high"].to_numpy() == approx(np.quantile(pbar, 0.75, axis=0).ravel())
    draws = effects(model, idata, "gender", return_draws=True, **options)
    assert draws.dims == ("chain", "draw", "dept", "gender")
    assert draws.to_numpy()[0] == approx(pbar)


def test_probability_with_trials_is_per_trial_and_zero_is_per_row(admissions_fit):
    model, idata = admissions_fit
    rows = model.data.assign(gender="male")
    pbar = model.predict(idata, data=rows, inplace=False).posterior["pbar"].to_numpy()
    trials = rows["applications"].to_numpy()
    assert expected(model, idata, rows, of="probability").to_numpy() == approx(pbar)
    for of, label, values in [
        ("mean", "mean of admit", pbar * trials),
        ("probability", "probability of a success", pbar @ trials / trials.sum()),
        ("zero", "probability of a zero", (1 - pbar) ** trials),
    ]:
        table = effects(model, idata, "gender", "male", of)
        assert table.columns.name == label
        assert table["estimate"].item() == approx(values.mean())


def test_options_work_with_cutpoints_by_stratum(strata_fit):
    model, idata = strata_fit
    cutpoints = idata.posterior["threshold"].to_numpy()[0]
    slope = idata.posterior["x"].to_numpy()[0, :, None, None]
    p = np.diff(special.expit(cutpoints - 2 * slope), prepend=0, append=1)
    options = {"of": "probability", "by": "group", "return_draws": True}
    draws = effects(model, idata, "x", [0, 2], **options)
    assert draws.dims[2:] == ("group", "x", "rating")
    assert draws.sel(x=2).to_numpy()[0] == approx(p)
    rows = pd.DataFrame({"x": 2, "group": ["a", "b", "c"]})
    assert expected(model, idata, rows, of="probability").to_numpy()[0] == approx(p)


def test_subgroups_average_their_own_rows(strata_fit):
    model, idata = strata_fit
    data = model.data
    row_means = expected(model, idata, data.assign(x=1)).mean(["chain", "draw"])
    totals = (data["n"] * row_means.to_numpy()).groupby(data["trials"]).sum()
    subgroup_means = (totals / data.groupby("trials")["n"].sum()).dropna()
    table = effects(model, idata, "x", [1], by="trials").droplevel("x")
    assert table["estimate"].to_dict() == approx(subgroup_means.to_dict())
    assert len(effects(model, idata, "group", by="x")) == 4 * 3


def test_intervals_draws_a_table_with_subgroups(admissions_fit):
    table = effects(*admissions_fit, "dept", by="gender", of="probability")
    figure = figures.intervals(table)
    assert [trace.name for trace in figure.data] == ["gender: female", "gender: male"]
    assert figure.layout.xaxis.ticktext == tuple("ABCDEF")
    assert figure.layout.yaxis.title.text == "probability of a success"
    assert figure.data[1].y == approx(table.loc["male", "estimate"].tolist(), rel=1e-3)
    assert figure == figures.intervals(
        table.index, {"": table}, "dept", "probability of a success"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "x"}, "another column"),
        ({"by": "sex"}, "no column 'sex'"),
        ({"contrast": "odds"}, "'odds'.*return_draws"),
        ({"prob": 95}, "not 95"),
        ({"of": "zero"}, "for counts"),
        ({"group": {"room": "new"}}, "'room', but the grouping factors"),
    ],
)
def test_invalid_options_are_named(strata_fit, options, message):
    with pytest.raises(ValueError, match=message):
        effects(*strata_fit, "x", **options)


def test_an_empty_cell_is_named_and_never_estimated():
    data = simulate_data("zip", 120).assign(arm=["u", "v"] * 60)
    data = data.query("not (group == 'c' and arm == 'v')")
    model = build_simulated_model(
        "zip",
        data,
        "x + arm",
        further_formulas=["p ~ arm * group"],
        priors={"p": {"common": build_normal_prior(1)}},
    )
    idata = quap(model, 50, random_seed=1)
    with pytest.raises(ValueError, match="at arm = v, group = c: no observation"):
        effects(model, idata, "arm")
    with pytest.warns(UserWarning, match="at arm = v, group = c:"):
        table = effects(model, idata, "arm", by="group")
    assert table.index[table["estimate"].isna()].tolist() == [("c", "v")]
    with pytest.warns(UserWarning, match="at arm = v, group = c:"):
        expected(model, idata, data.assign(arm="v"))
    assert effects(model, idata, "x").notna().all(axis=None)
    assert effects(model, idata, "group", ["a", "b"]).notna().all(axis=None)


@pytest.mark.parametrize("family_name", ["ordered", "gamma_poisson"])
def test_an_aliased_column_has_no_effect_of_its_own(family_name):
    data = simulate_data(family_name, 100).eval("year = 2000 + 3 * x")
    model = build_simulated_model(family_name, data, "x + year + trials")
    idata = quap(model, 50, random_seed=1)
    with pytest.raises(ValueError, match=r"at x = 1, year = [\d.]+: "):
        effects(model, idata, "x", [1, 2])
    assert effects(model, idata, "trials").notna().all(axis=None)


def test_a_hurdle_needs_a_positive_count_for_a_mean():
    data = simulate_data("zip", 100)
    data.loc[data["group"] == "b", "y"] = 0
    model = bmb.Model(bmb.Formula("y ~ group", "p ~ x"), data, hurdle(poisson()))
    idata = quap(model, 50, random_seed=1)
    with pytest.raises(ValueError, match="at group = b: no positive count"):
        effects(model, idata, "group")
    assert effects(model, idata, "x", of="zero").notna().all(axis=None)


def test_interpret_names_effects_where_it_would_mislead(strata_fit):
    model = build_simulated_model("zip", further_formulas=["p ~ x"])
    idata = quap(model, 50, random_seed=1)
    with pytest.raises(ValueError, match=r"`lam`, which is not the mean.*effects"):
        bmb.interpret.comparisons(model, idata, "x")
    with pytest.raises(ValueError, match=r"weighted\(y, n\).*effects"):
        bmb.interpret.slopes(*strata_fit, "x")


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "bambi"])
def test_interpret_agrees_with_effects_elsewhere(family):
    model = bmb.Model("y ~ x + group", simulate_data("zip", 60), family)
    idata = quap(model, 50, random_seed=1)
    result = bmb.interpret.comparisons(model, idata, {"x": [0, 1]}, average_by="all")
    difference = effects(model, idata, "x", [0, 1]).loc[1, "difference"]
    assert result.summary["estimate"].item() == approx(difference)


@pytest.mark.parametrize(
    ("family_name", "of"), [("zip", "mean"), ("ordered", "probability")]
)
def test_a_calibrated_sample_of_rows_matches_the_full_average(
    family_name, of, monkeypatch
):
    data = simulate_data(family_name, 3000).assign(n=1 + np.arange(3000) % 3)
    model = build_simulated_model(family_name, data, "x * group", "weighted(y, n)")
    idata = quap(model, 800, random_seed=1)
    actual = effects(model, idata, "group", ["b"], of, return_draws=True)[0, :, 0]
    monkeypatch.setattr(averages, "SAMPLE_TOLERANCE", 0)
    exact = effects(model, idata, "group", ["b"], of, return_draws=True)[0, :, 0]
    assert 0 < (abs(actual - exact) / exact.std("draw")).max() < 0.005


def test_a_sample_that_misses_a_rare_level_is_rejected():
    data = simulate_data("gamma_poisson", 3000)
    data["site"] = np.maximum(20 - np.arange(3000) // 2, 0).astype(str)
    model = build_simulated_model(
        "gamma_poisson",
        data,
        "x + trials + site",
        priors={"site": build_normal_prior(0.5)},
    )
    idata = quap(model, 800, random_seed=1)
    actual = effects(model, idata, "trials", [10], return_draws=True)
    exact = expected(model, idata, data.assign(trials=10)).mean("__obs__")
    assert actual.to_numpy()[..., 0] == approx(exact.to_numpy(), rel=1e-12)
