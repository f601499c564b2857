"""The default priors are weak, and do not depend on how the model is written."""

import re

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import (
    FAMILIES,
    INPUTS,
    assert_skew_is_limited_to,
    build_normal_prior,
    build_simulated_model,
    fit_by_nuts,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from scipy import optimize, special, stats

from monsters import (
    ApproximationWarning,
    beta_binomial,
    expected,
    gamma_poisson,
    ordered_logit,
    ordered_probit,
    quap,
    sample,
)
from monsters.bambi_compat import read_model
from monsters.inference.log_density import LogDensity
from monsters.numpy_backend import inline_graph


def read_input(name):
    return pd.read_csv(INPUTS / f"{name}.csv")


@pytest.mark.parametrize(
    ("filename", "formula", "family", "term", "r_estimate", "se"),
    [
        ("no-intercept", "y ~ 0 + g + year", gamma_poisson(), "year", 0.0657, 0.0106),
        (
            "square",
            "y ~ x + I(x**2)",
            ordered_logit(range(5)),
            "I(x ** 2)",
            -0.00324,
            0.00068,
        ),
        ("product", "y ~ log(pop) * g", gamma_poisson(), "log(pop):g", 0.944, 0.24),
        ("rare-events", "p(y, t) ~ 1", beta_binomial(), "Intercept", -11.6, 0.18),
    ],
)
def test_ill_conditioned_data_agree_with_r(
    filename, formula, family, term, r_estimate, se
):
    draws = tabulate_draws(
        quap(bmb.Model(formula, read_input(filename), family), random_seed=1)
    )[term]
    assert [draws.mean(), draws.std()] == approx([r_estimate, se], abs=se / 4)


def test_a_very_steep_slope_has_an_interval_that_contains_rs_estimate():
    model = bmb.Model("y ~ x", read_input("steep"), ordered_logit(range(4)))
    low, high = tabulate_draws(sample(model, random_seed=1))["x"].quantile(
        [0.055, 0.945]
    )
    assert low < 24.7 < high


def fit_slope_by_maximum_likelihood(data):
    """The ordered logit's slope and its standard error, as R's `clm` finds them."""
    y = pd.factorize(data["y"], sort=True)[0]
    x = data["x"].to_numpy()
    initial_cutpoints = special.logit(np.bincount(y).cumsum()[:-1] / len(y))

    def compute_deviance(gaps, slope):
        edges = np.r_[-np.inf, np.cumsum(np.r_[gaps[0], np.exp(gaps[1:])]), np.inf]
        cdf = special.expit(edges[[y, y + 1]] - slope * x)
        return -2 * np.log(cdf[1] - cdf[0]).sum()

    gaps = np.r_[initial_cutpoints[0], np.log(np.diff(initial_cutpoints))]
    slopes = [0.6, 1.0, 1.4]
    profile = [
        optimize.minimize(compute_deviance, gaps, (slope,)).fun for slope in slopes
    ]
    a, b, _ = np.polyfit(slopes, profile, 2)
    return -b / (2 * a), a**-0.5


def build_hundred_level_case(case):
    if case == "as given":
        return read_input("hundred-levels"), 1.08, 0.109
    rng = np.random.default_rng(1)
    x = rng.normal(size=150)
    centre, rounded_fraction = {"heaped": (50, 0.8), "all heaped, and high": (75, 1)}[
        case
    ]
    y = centre + 9 * (x + rng.logistic(size=150))
    y = np.where(rng.random(150) < rounded_fraction, y.round(-1), y.round()).clip(
        0, 100
    )
    data = pd.DataFrame({"x": x, "y": y})
    return data, *fit_slope_by_maximum_likelihood(data)


HUNDRED_LEVEL_CASES = ["as given", "heaped", "all heaped, and high"]


@pytest.mark.parametrize("case", HUNDRED_LEVEL_CASES)
def test_a_hundred_levels_by_quap(case):
    data, r_estimate, se = build_hundred_level_case(case)
    with pytest.warns(ApproximationWarning, match="for threshold\\."):
        idata = quap(bmb.Model("y ~ x", data, ordered_logit(range(101))), random_seed=1)
    assert tabulate_draws(idata)["x"].mean() == approx(r_estimate, abs=0.75 * se)


@pytest.mark.compiles
@pytest.mark.parametrize("case", HUNDRED_LEVEL_CASES)
def test_a_hundred_levels_by_nuts(case):
    data, r_estimate, se = build_hundred_level_case(case)
    idata = sample(bmb.Model("y ~ x", data, ordered_logit(range(101))), random_seed=1)
    assert idata.posterior.attrs["route"] == "NUTS"
    assert tabulate_draws(idata)["x"].mean() == approx(r_estimate, abs=0.75 * se)


EQUIVALENT_FORMULAS = [
    ("x + I(x**2)", "rescaled + I(rescaled**2)"),
    ("x * group", "rescaled * recoded"),
    ("x + group", "0 + recoded + rescaled"),
    ("x * group", "group / rescaled"),
    ("x * trials", "I(trials - 500) * rescaled"),
]


def summarize_predictions(model):
    mean = expected(model, quap(model, draws=1000, random_seed=1), model.data.head(30))
    return mean.mean(["chain", "draw"]).values, mean.std(["chain", "draw"]).values


def simulate_recoded_columns(family_name, seed):
    rng = np.random.default_rng(seed)
    data = simulate_data(family_name, row_count=250, seed=seed)
    rescaled = (data["x"] + rng.uniform(-500, 500)) * 10 ** rng.uniform(-6, 6)
    order = [*rng.permutation(["b", "c"]).tolist(), "a"]
    return data.assign(
        rescaled=rescaled, recoded=pd.Categorical(data["group"], order, ordered=True)
    )


def assert_same_predictions(first, other):
    mean, sd = summarize_predictions(first)
    other_mean, other_sd = summarize_predictions(other)
    assert np.abs((mean - other_mean) / sd).max() < 0.05
    assert other_sd == approx(sd, rel=0.05)


@pytest.mark.parametrize("seed", range(len(EQUIVALENT_FORMULAS)))
@pytest.mark.parametrize("family_name", FAMILIES)
def test_shifting_rescaling_and_recoding_preserve_predictions(family_name, seed):
    data = simulate_recoded_columns(family_name, seed)
    assert_same_predictions(
        *(
            build_simulated_model(family_name, data, right_side)
            for right_side in EQUIVALENT_FORMULAS[seed]
        )
    )


@pytest.mark.parametrize(
    ("family_name", "key"),
    [("ordered", "scale"), ("zip", "p"), ("gamma_poisson", "theta")],
)
def test_rescaling_in_a_second_formula_preserves_predictions(family_name, key):
    data = simulate_recoded_columns(family_name, 1)
    models = [
        build_simulated_model(family_name, data, further_formulas=[f"{key} ~ {x}"])
        for x in ("x", "rescaled")
    ]
    assert_same_predictions(*models)


@pytest.mark.parametrize(
    ("family_name", "key"), [("zip", "p"), ("beta_binomial", "theta")]
)
def test_a_formula_with_only_an_intercept_changes_nothing(family_name, key):
    data = simulate_data(family_name, row_count=40)
    assert_same_predictions(
        build_simulated_model(family_name, data),
        build_simulated_model(family_name, data, further_formulas=[f"{key} ~ 1"]),
    )


@pytest.mark.parametrize("family_name", FAMILIES)
def test_collinear_and_separated_predictors_give_a_finite_fit(family_name):
    data = simulate_data(family_name, row_count=120).assign(z=lambda d: 3 * d["x"] - 1)
    assert_same_predictions(
        build_simulated_model(family_name, data),
        build_simulated_model(family_name, data, "x + z"),
    )
    data["y"] = data["y"].mask(data["group"] == "a", int(family_name == "ordered"))
    with assert_skew_is_limited_to("group", "Intercept", "theta", "p"):
        draws = tabulate_draws(
            quap(build_simulated_model(family_name, data, "x + group"), random_seed=1)
        )
    assert draws.abs().max().max() < 100


@pytest.mark.parametrize("family", [ordered_logit, ordered_probit])
def test_a_dirichlet_is_the_prior_of_the_levels_proportions(family):
    a = np.array([1.0, 2, 5, 2, 1])
    priors = {"threshold": bmb.Prior("Dirichlet", a=a)}
    model = bmb.Model("y ~ 1", simulate_data("ordered", 9), family(range(1, 6)), priors)
    proportions = model.prior_predictive(1000, random_seed=1).prior["p"].values[0, :, 0]
    for proportion, concentration in zip(proportions.T, a, strict=True):
        assert (
            stats.kstest(
                proportion, stats.beta(concentration, a.sum() - concentration).cdf
            ).pvalue
            > 1e-3
        )
    # Its posterior is then a Dirichlet too, which tests the transform's Jacobian.
    a += np.bincount(model.data["y"] - 1, minlength=5)
    idata = model.predict(sample(model, random_seed=1), inplace=False)
    proportions = idata.posterior["p"].values[:, :, 0].reshape(-1, 5)
    exact = stats.dirichlet(a)
    assert proportions.mean(axis=0) == approx(exact.mean(), abs=0.007)
    assert proportions.var(axis=0) == approx(exact.var(), rel=0.15)


@pytest.mark.parametrize(
    ("family", "latent"),
    [(ordered_logit, stats.logistic), (ordered_probit, stats.norm)],
)
def test_with_groups_the_dirichlet_is_for_the_population(family, latent):
    """The sampled coordinates have the Dirichlet's density, times their Jacobian."""
    a = np.array([1.0, 2, 5, 2, 1])
    priors = {"threshold": bmb.Prior("Dirichlet", a=a)}
    data = simulate_data("ordered", 30)
    model = bmb.Model("y ~ (1|group)", data, family(range(1, 6)), priors)
    density = LogDensity(read_model(model))
    point = np.random.default_rng(1).normal(0, 0.5, density.size)
    steps = 1e-6 * np.eye(density.size)[density.names == "threshold_offset"]

    values = density.constrain(np.vstack([point, point + steps]))
    total_sd = np.sqrt(1 + values["1|group_sigma"] ** 2 / latent.var())
    cdf = latent.cdf(values["threshold"] / total_sd[:, None])
    proportions = np.diff(cdf[0], prepend=0, append=1)
    jacobian = np.linalg.slogdet((cdf[1:] - cdf[0]) / 1e-6).logabsdet
    graph = density.pymc_model.logp([density.pymc_model["threshold_offset"]])
    (actual,) = density.build_batch_function(inline_graph([graph]))(point[None])
    assert actual == approx(stats.dirichlet(a).logpdf(proportions) + jacobian, abs=1e-4)


@pytest.mark.parametrize("center_predictors", [True, False])
def test_the_log_prior_is_that_of_the_stated_priors(center_predictors):
    data = simulate_data("gamma_poisson").assign(x=lambda d: d["x"] + 2)
    priors = {
        "Intercept": build_normal_prior(2),
        "x": build_normal_prior(1),
        "theta": bmb.Prior("Exponential", lam=1),
    }
    model = build_simulated_model(
        "gamma_poisson", data, priors=priors, center_predictors=center_predictors
    )
    idata = quap(model, 200, random_seed=1)
    d = tabulate_draws(idata)
    centered_intercept = d["Intercept"] + center_predictors * d["x"] * data["x"].mean()
    expected_logp = (
        stats.norm.logpdf(centered_intercept, 0, 2)
        + stats.norm.logpdf(d["x"])
        - d["theta"]
    )
    model.compute_log_prior(idata)
    assert sum(idata.log_prior.values()).values[0] == approx(expected_logp)


@pytest.mark.compiles
def test_group_effects_have_the_prior_that_they_state():
    """With counts of successes out of no trials, the posterior is the prior."""
    data = simulate_data("beta_binomial", 40).assign(y=0, trials=0)
    data.loc[0, ["y", "trials"]] = [1, 2]
    population_prior = bmb.Prior(
        "Normal", mu=0, sigma=bmb.Prior("Gamma", alpha=20, beta=20)
    )
    priors = {
        "Intercept": build_normal_prior(0.01, 1),
        "x": build_normal_prior(0.01),
        "group_specific": population_prior,
    }
    model = build_simulated_model(
        "beta_binomial", data, "x + (1 + x|group)", priors=priors | {"theta": 1e-6}
    )
    idata = fit_by_nuts(model)
    for name in ("1|group", "x|group"):
        z = (idata.posterior[name] / idata.posterior[f"{name}_sigma"]).values.reshape(
            -1, 3
        )
        unobserved_effects = z[:, np.array(list("abc")) != data["group"][0]]
        assert np.cov(unobserved_effects.T) == approx(np.eye(2), abs=0.1)
    assert az.summary(idata, ["Intercept"])["mean"].astype(float).item() == approx(
        1, abs=0.01
    )


@pytest.mark.parametrize("family", ["negativebinomial", "poisson", "gaussian"])
@pytest.mark.parametrize(
    ("filename", "right_side", "uncentered_name", "term"),
    [
        ("no-intercept", "0 + g + year", "year", "year"),
        ("square", "x + I(x**2)", "x", "I(x ** 2)"),
        ("product", "log_pop * g", "log_pop", "log_pop:g"),
    ],
)
def test_bambis_defaults_are_refused_for_an_uncentred_predictor(
    filename, right_side, uncentered_name, term, family
):
    data = read_input(filename)
    data = data.assign(log_pop=np.log(data["pop"])) if "pop" in data else data
    with pytest.raises(ValueError, match=rf"Write center\({uncentered_name}\)"):
        quap(bmb.Model(f"y ~ {right_side}", data, family))
    centered_model = bmb.Model(
        f"y ~ {right_side.replace(uncentered_name, f'center({uncentered_name})')}",
        data,
        family,
    )
    actual = tabulate_draws(sample(centered_model, random_seed=1))[
        term.replace(uncentered_name, f"center({uncentered_name})")
    ]
    centered = data.assign(
        **{uncentered_name: data[uncentered_name] - data[uncentered_name].mean()}
    )
    expected_draws = tabulate_draws(
        sample(bmb.Model(f"y ~ {right_side}", centered, family), random_seed=2)
    )[term]
    assert actual.mean() == approx(expected_draws.mean(), abs=expected_draws.std() / 4)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("p(y, t) ~ 1", "beta_binomial"), ("y ~ offset(log(t))", "negativebinomial")],
)
def test_bambis_default_intercept_is_refused_for_rare_events(formula, family):
    model = bmb.Model(formula, read_input("rare-events"), family)
    with pytest.raises(ValueError, match="default prior for the intercept") as error:
        sample(model)
    advice = re.search(r"priors=(.*) to bmb.Model", str(error.value))[1]
    model.set_priors(eval(advice))
    idata = sample(model, random_seed=1)
    low, high = tabulate_draws(idata)["Intercept"].quantile([0.055, 0.945])
    assert -13 < low < -11.6 < high < -9


def test_a_fit_by_bambi_alone_has_its_default_priors_checked_when_it_is_used():
    model = bmb.Model("y ~ offset(log(t))", read_input("rare-events"), "poisson")
    idata = az.from_dict({"posterior": {"Intercept": np.zeros((1, 50))}})
    with pytest.raises(ValueError, match="default prior for the intercept"):
        expected(model, idata)


def test_bambis_own_defaults_stay_for_predictors_that_are_merely_collinear():
    data = simulate_data("zip").assign(c=lambda d: 20 + d["x"])
    model = bmb.Model(
        "y ~ c + f", data.assign(f=(32 + 1.8 * data["c"]).round(6)), "poisson"
    )
    assert model.parameters["mu"].terms["c"].prior.args["sigma"] < 3
    assert tabulate_draws(quap(model))["c"].std() < 3


@pytest.mark.parametrize("family_name", FAMILIES)
def test_two_dummies_that_add_up_to_one_are_both_uncertain(family_name):
    data = simulate_data(family_name).assign(
        m=lambda d: 1 * (d["x"] > 0), f=lambda d: 1 - d["m"]
    )
    model = build_simulated_model(family_name, data, "m + f")
    assert tabulate_draws(quap(model, random_seed=1))[["m", "f"]].std().min() > 2
    assert_same_predictions(build_simulated_model(family_name, data, "m"), model)


def test_bambis_default_in_a_second_formula_is_refused_for_tiny_units():
    data = simulate_data("zip").assign(tiny=lambda d: d["x"] / 1e4)
    data["y"] *= np.random.default_rng(1).random(400) < special.expit(1 + data["x"])
    formula = bmb.Formula("y ~ x", "psi ~ tiny")
    with pytest.raises(ValueError, match=r"Write scale\(tiny\)"):
        quap(bmb.Model(formula, data, "zero_inflated_poisson"))
    slopes = {}
    for x in ("x", "scale(tiny)"):
        formula = bmb.Formula("y ~ x", f"psi ~ {x}")
        model = bmb.Model(formula, data, "zero_inflated_poisson")
        slopes[x] = tabulate_draws(quap(model, random_seed=1))[f"psi_{x}"]
    x = slopes["x"]
    assert slopes["scale(tiny)"].mean() / data["x"].std() == approx(
        x.mean(), abs=x.std() / 4
    )
    assert x.mean() > 2 * x.std()
