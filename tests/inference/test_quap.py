"""quap is exact where it can be, and says so where it cannot."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import (
    FAMILIES,
    INPUTS,
    build_normal_prior,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from scipy import optimize, special, stats

from monsters import ApproximationWarning, quap

FLAT = bmb.Prior("Flat")


def test_a_gaussian_posterior_is_found_exactly():
    data = simulate_data("zip").assign(z=lambda d: d["x"] + d["trials"] / 100)
    priors = {"common": build_normal_prior(3), "sigma": 2.0}
    model = bmb.Model("y ~ x + z", data, priors=priors, center_predictors=False)
    idata = quap(model, random_seed=1)
    x = np.column_stack([np.ones(len(data)), data["x"], data["z"]])
    covariance = np.linalg.inv(x.T @ x / 4 + np.eye(3) / 9)
    assert tabulate_draws(idata).mean().values == approx(
        covariance @ x.T @ data["y"] / 4
    )
    assert tabulate_draws(idata).cov().values == approx(covariance, rel=1e-5)
    assert idata.posterior.attrs["quap_error"] < 1e-5


@pytest.mark.parametrize("events", [2, 10, 100])
def test_the_error_is_the_known_skew_of_a_log_gamma(events):
    model = bmb.Model(
        "y ~ 1", pd.DataFrame({"y": [events, 0]}), "poisson", {"common": FLAT}
    )
    shift = (np.log(events) - special.digamma(events)) * np.sqrt(events)
    assert quap(model).posterior.attrs["quap_error"] == approx(shift, rel=0.15)


def test_the_jacobian_is_included():
    """With its mean known, sigma's flat-prior mode on the log scale uses n - 1."""
    y = np.random.default_rng(1).normal(size=12)
    priors = {"Intercept": build_normal_prior(1e-6), "sigma": bmb.Prior("HalfFlat")}
    idata = quap(bmb.Model("y ~ 1", pd.DataFrame({"y": y}), priors=priors))
    assert np.log(tabulate_draws(idata)["sigma"]).mean() == approx(
        np.log(y @ y / 11) / 2, abs=1e-4
    )


def test_a_seed_fixes_the_draws_and_nothing_global():
    model = build_simulated_model("zip")
    first, repeated, other = (
        tabulate_draws(quap(model, 7, random_seed=s)) for s in (1, 1, 2)
    )
    assert first.shape == (7, 3)
    assert first.equals(repeated)
    assert not first.equals(other)


def simulate_degenerate_data(family_name, degeneracy, seed):
    data = simulate_data(family_name, row_count=80, seed=seed)
    if degeneracy == "collinear":
        return data.assign(z=3 * data["x"] - 1)
    if degeneracy == "one group at the bottom":
        z = data["group"] == "a"
        return data.assign(
            z=z * 1.0, y=data["y"].mask(z, int(family_name == "ordered"))
        )
    if family_name == "ordered":
        return data.assign(z=data["y"] + data["trials"] / 40)
    return data.assign(
        z=data["trials"] - 17.5, y=data["trials"] * (data["trials"] > 17)
    )


DEGENERACIES = [
    *[
        (family_name, t)
        for family_name in FAMILIES
        for t in ("collinear", "one group at the bottom")
    ],
    ("ordered", "separated"),
    ("beta_binomial", "separated"),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("family_name", "degeneracy"), DEGENERACIES)
def test_no_mode_under_flat_priors_but_one_under_proper_ones(
    family_name, degeneracy, seed, recwarn
):
    data = simulate_degenerate_data(family_name, degeneracy, seed)
    flat = {"common": FLAT} | ({"threshold": FLAT} if family_name == "ordered" else {})
    with pytest.raises(RuntimeError, match=r"no mode.*Look at.*\bz\b"):
        quap(build_simulated_model(family_name, data, "x + z", priors=flat))
    draws = tabulate_draws(
        quap(
            build_simulated_model(
                family_name, data, "x + z", priors={"common": build_normal_prior(10)}
            )
        )
    )
    assert np.isfinite(draws.values).all()
    assert draws["z"].std() < 10
    warned = [w.category for w in recwarn] == [ApproximationWarning]
    assert warned or degeneracy == "collinear"


def test_a_misleading_approximation_warns_and_names_the_parameter():
    data = simulate_degenerate_data("gamma_poisson", "one group at the bottom", 1)
    with pytest.warns(ApproximationWarning, match=r"\bz\b.*model\.fit"):
        idata = quap(
            build_simulated_model(
                "gamma_poisson", data, "z", priors={"z": build_normal_prior(10)}
            )
        )
    assert idata.posterior.attrs["quap_error"] > 0.5


@pytest.mark.parametrize(
    "formulas", [["(1|group) + (1|trials)"], ["(1|group)", "p ~ (1|group)"]]
)
def test_effects_that_quadrature_cannot_integrate_are_refused(formulas):
    with pytest.raises(ValueError, match=r"1\|group.*model\.fit"):
        quap(
            build_simulated_model(
                "zip", right_side=formulas[0], further_formulas=formulas[1:]
            )
        )


def test_a_gaussian_outcome_in_the_millions():
    data = simulate_data("zip").assign(y=lambda d: 5e6 + 2e5 * d["y"])
    draws = tabulate_draws(quap(bmb.Model("y ~ x", data)))
    slope, intercept = np.polyfit(data["x"], data["y"], 1)
    assert draws[["x", "Intercept"]].mean().values == approx(
        [slope, intercept], rel=1e-3
    )


def build_bimodal_model(zeros_far_out, priors=None):
    """Structural zeros vanish quickly as x leaves 0, but some return at x = 14."""
    groups = [(0, 2000, 0.6, 0.5), (1, 300, 0.1, 0.58), (14, 200, zeros_far_out, 4)]
    rows = [
        (x, y, round(n * (p * (y == 0) + (1 - p) * stats.poisson.pmf(y, lam))))
        for x, n, p, lam in groups
        for y in range(12)
    ]
    data = pd.DataFrame(rows, columns=["x", "y", "n"])
    return build_simulated_model(
        "zip",
        data,
        left_side="weighted(y, n)",
        further_formulas=["p ~ x"],
        priors=priors,
    )


def test_the_higher_of_two_modes_is_found():
    wide = {"common": build_normal_prior(100)}
    model = build_bimodal_model(0.05, wide | {"p": wide})
    x, y, n = model.data.values.T

    def deviance(b):
        p = special.expit(b[2] + b[3] * x)
        lam = np.exp(b[0] + b[1] * x)
        return -2 * n @ np.log(p * (y == 0) + (1 - p) * stats.poisson.pmf(y, lam))

    lower, higher = (
        optimize.minimize(deviance, [-0.7, 0.15, 0.3, b]) for b in (-0.2, -2)
    )
    assert lower.fun > higher.fun + 10
    with pytest.warns(ApproximationWarning):  # so steep a slope has a long tail
        idata = quap(model)
    assert tabulate_draws(idata).mean().values == approx(higher.x, abs=0.01)


def test_two_modes_of_like_weight_bring_a_warning():
    priors = {
        "p": {"Intercept": build_normal_prior(1.5), "x": build_normal_prior(0.65)}
    }
    assert quap(build_bimodal_model(0.05, priors)).posterior.attrs["quap_error"] < 0.25
    with pytest.warns(ApproximationWarning, match="p_x"):
        quap(build_bimodal_model(0.12, priors))


def test_a_long_tail_is_seen_at_its_true_size_whatever_the_seed():
    priors = {
        "Intercept": build_normal_prior(10),
        "theta": bmb.Prior("LogNormal", mu=0, sigma=3),
    }
    data = pd.read_csv(INPUTS / "long-tail.csv")
    model = build_simulated_model(
        "gamma_poisson", data, "1", "weighted(y, n)", priors=priors
    )
    with pytest.warns(ApproximationWarning, match="for theta"):
        errors = {
            quap(model, random_seed=s).posterior.attrs["quap_error"] for s in (1, 2)
        }
    assert list(errors) == approx([(1.90 - 1.21) / 0.61], rel=0.1)  # by quadrature


@pytest.mark.parametrize("seed", range(3))
def test_weak_zero_inflation_brings_a_warning(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"y": rng.poisson(1.5, 150) * (rng.random(150) > 0.08)})
    model = build_simulated_model(
        "zip",
        data,
        "1",
        further_formulas=["p ~ 1"],
        priors={"p": {"common": build_normal_prior(5)}},
    )
    with pytest.warns(ApproximationWarning, match="p_Intercept"):
        quap(model)
