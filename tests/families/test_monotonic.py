"""`mo(x)` keeps the order of its levels, in any formula and any family."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import build_normal_prior, tabulate_draws
from pytest import approx
from reference_posteriors import compute_max_errors, compute_moments

from monsters import ApproximationWarning, effects, expected, poisson, quap, sample

BANDS = ["low", "middle", "high", "top"]
RNG = np.random.default_rng(1)
DATA = pd.DataFrame(
    {"band": RNG.integers(4, size=4000), "dose": RNG.choice([1, 5, 20], 4000)}
)
DATA["y"] = RNG.poisson(
    np.exp(
        np.array([0, 0.1, 0.7, 1])[DATA["band"]]
        - DATA["dose"].map({1: 0, 5: 0.4, 20: 0.5})
    )
)
DATA["band"] = pd.Categorical.from_codes(DATA["band"], BANDS, ordered=True)


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "Bambi"])
def test_two_terms_recover_their_steps_and_new_rows_keep_the_order(family):
    model = bmb.Model("y ~ mo(band) + mo(dose)", DATA, family)
    idata = sample(model, random_seed=1)
    draws = tabulate_draws(idata)
    steps = {"band)[to middle": 0.1, "band)[to high": 0.6, "dose)[to 5": -0.4}
    for name, true_value in steps.items():
        step_draws = draws[f"mo({name}]"]
        assert step_draws.mean() == approx(true_value, abs=3 * step_draws.std())
    assert idata.posterior["mo(band)_shares"].sum("mo(band)_dim").values == approx(1)

    ordered = pd.DataFrame({"band": ["top", "low"], "dose": 1})
    reordered = ordered.astype(
        {"band": pd.CategoricalDtype(["top", "low"], ordered=True)}
    )
    for new_rows in (ordered, reordered):
        top, low = np.log(expected(model, idata, new_rows)).values.reshape(-1, 2).T
        assert top - low == approx(draws["mo(band)_total"].values)
    assert list(effects(model, idata, "band").index) == BANDS
    with pytest.raises(ValueError, match=r"only the levels \[1, 5, 20\]"):
        expected(model, idata, ordered.assign(dose=2))


def test_a_stated_prior_is_for_the_total_and_a_is_for_the_proportions():
    priors = {"mo(band, a=50)": build_normal_prior(0.2, mu=3)}
    model = bmb.Model("y ~ mo(band, a=50)", DATA.head(30), poisson(), priors)
    prior = model.prior_predictive(500, random_seed=1).prior
    assert float(prior["mo(band, a=50)_total"].mean()) == approx(3, abs=0.03)
    assert float(prior["mo(band, a=50)_shares"].std()) == approx(
        (2 / 9 / 151) ** 0.5, 0.1
    )


def test_two_levels_make_an_ordinary_slope():
    data = DATA.assign(z=1 * (DATA["dose"] > 1))
    priors = {"common": build_normal_prior(1)}
    fits = [
        tabulate_draws(quap(bmb.Model(f"y ~ {z}", data, poisson(), priors)))
        for z in ("mo(z)", "z")
    ]
    assert fits[0]["mo(z)"].mean() == approx(fits[1]["z"].mean(), abs=1e-5)


def test_a_gaussian_outcome_sets_the_scale_of_the_default():
    model = bmb.Model("y ~ mo(band)", DATA.assign(y=1e6 * DATA["y"]))
    means = DATA.groupby("band")["y"].mean()
    total = tabulate_draws(quap(model, random_seed=1))["mo(band)_total"].mean()
    assert total == approx(1e6 * (means["top"] - means["low"]), rel=0.02)


@pytest.mark.parametrize(
    ("right_side", "message"),
    [
        ("mo(text)", "order of 'text'"),
        ("mo(band):dose", "term of its own"),
        ("(mo(band)|dose)", "term of its own"),
    ],
)
def test_a_term_that_would_lose_the_order_raises(right_side, message):
    with pytest.raises(ValueError, match=message):
        bmb.Model(
            f"y ~ {right_side}", DATA.assign(text=DATA["band"].astype(str)), poisson()
        )


def test_quap_warns_of_proportions_that_are_skewed_near_zero():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": np.arange(600) % 4})
    data["y"] = rng.poisson(np.exp(1.0 * (data["x"] == 3)))
    model = bmb.Model("y ~ mo(x, a=0.5)", data, poisson())
    with pytest.warns(ApproximationWarning, match="shares"):
        approximation = quap(model, random_seed=1)
    error = max(
        compute_max_errors(approximation, compute_moments(sample(model, random_seed=1)))
    )
    assert approximation.posterior.attrs["quap_error"] == approx(error, rel=0.25)
