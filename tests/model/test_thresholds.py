"""`"threshold ~ g"` gives each level of g its own cutpoints, as in R's `clm`."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import INPUTS
from pytest import approx
from scipy import special

from monsters import (
    dic,
    effects,
    expected,
    ordered_logit,
    predictive_check,
    quap,
    sample,
    waic,
)

DATA = pd.read_csv(INPUTS / "counts.csv")
WIDE_PRIOR = bmb.Prior("Normal", mu=0, sigma=100)


def build_model(
    formula="r ~ x", data=DATA, further_formulas=("threshold ~ c",), **options
):
    family = ordered_logit(range(1, 6))
    return bmb.Model(bmb.Formula(formula, *further_formulas), data, family, **options)


@pytest.mark.parametrize(
    "priors",
    [None, {"threshold": WIDE_PRIOR, "x": WIDE_PRIOR}],
    ids=["default", "wide"],
)
def test_the_slope_and_the_log_likelihood_agree_with_clm(priors):
    model = build_model(priors=priors)
    idata = sample(model, random_seed=1)
    slope = idata.posterior["x"]
    assert float(slope.mean()) == approx(0.793, abs=0.088 / 4)
    assert float(slope.std()) == approx(0.088, rel=0.05)
    assert idata.posterior["threshold"].dims[2:] == ("threshold_c_dim", "threshold_dim")
    # Counting each row 1,000 times moves the posterior mean to the maximum likelihood.
    repeated = build_model("weighted(r, n) ~ x", DATA.assign(n=1000), priors=priors)
    scores = dic(repeated, quap(repeated, 200, random_seed=1))
    plug_in_deviance = scores["DIC"] - 2 * scores["pDIC"]
    assert plug_in_deviance / -2000 == approx(-866.81, abs=0.01)


@pytest.mark.parametrize("further_formulas", [[], ["scale ~ z"]])
def test_predictions_use_the_cutpoints_of_each_rows_level(further_formulas):
    model = build_model(further_formulas=["threshold ~ c", *further_formulas])
    idata = quap(model, 200, random_seed=1)
    draws = idata.posterior.isel(chain=0)
    level = sorted(DATA["c"].unique())[-1]
    rows = DATA.assign(c=level)
    cutpoints = draws["threshold"].sel(threshold_c_dim=str(level)).values[:, None, :]
    phi = np.outer(draws["x"], rows["x"])[..., None]
    scale = (
        np.exp(np.outer(draws["scale_z"], rows["z"]))[..., None]
        if further_formulas
        else 1
    )
    mean = 5 - special.expit((cutpoints - phi) / scale).sum(axis=-1)
    assert expected(model, idata, rows).values[0] == approx(mean)
    assert effects(model, idata, "c").loc[level, "estimate"] == approx(mean.mean())
    assert predictive_check(model, idata, by="c").data
    with pytest.raises(ValueError, match="'c' is 'unseen' in the new data"):
        expected(model, idata, rows.assign(c="unseen"))


def test_a_table_gives_the_same_fit_as_its_rows():
    rows = DATA.assign(x=DATA["x"].round())
    counts = rows.value_counts(["r", "x", "c"]).reset_index(name="n")
    models = [build_model(data=rows), build_model("weighted(r, n) ~ x", counts)]
    by_row, by_count = (waic(model, quap(model, random_seed=1)) for model in models)
    assert by_row.values == approx(by_count.values, abs=0.1)


def test_a_fit_with_other_strata_is_refused():
    idata = quap(build_model(), 50)
    with pytest.raises(ValueError, match="another model"):
        waic(build_model(data=DATA.assign(c=DATA["c"].values[::-1])), idata)


@pytest.mark.parametrize(
    ("formula", "further_formulas", "message"),
    [
        ("r ~ x + c", "threshold ~ c", "Remove it from the main formula"),
        ("r ~ x", "threshold ~ a + c", "one categorical column"),
        ("r ~ x", "threshold ~ cc", "Did you mean 'c'"),
    ],
)
def test_an_invalid_formula_is_refused(formula, further_formulas, message):
    with pytest.raises(ValueError, match=message):
        build_model(formula, further_formulas=[further_formulas])
