"""The families work wherever Bambi's own do, and agree with their stock equivalents."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import (
    FAMILIES,
    assert_same_fit,
    build_normal_prior,
    build_simulated_model,
    fit_by_nuts,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from scipy import special, stats

from monsters import dic, expected, loo, ordered_logit, pointwise, poisson, quap, waic
from monsters.bambi_compat import finalize_fit, read_model
from monsters.inference.log_density import LogDensity
from monsters.numpy_backend import build_numpy_function

AUXILIARY_PARAMETERS = {"zip": "p", "beta_binomial": "theta", "gamma_poisson": "theta"}
WEIGHTED_FAMILIES = ["ordered", "zip", "gamma_poisson"]
SAMPLE_DIMS = ["chain", "draw"]


def get_single_variable(group):
    (variable,) = group.data_vars.values()
    return variable


@pytest.mark.parametrize(
    "right_side", ["1", "x + group", "offset(x / 2)", "offset(x) + group"]
)
@pytest.mark.parametrize("family_name", FAMILIES)
def test_bambi_model_methods_work(family_name, right_side):
    data = simulate_data(family_name, row_count=150)
    further_formulas = (
        [f"{AUXILIARY_PARAMETERS[family_name]} ~ 1"]
        if family_name in AUXILIARY_PARAMETERS and right_side == "1"
        else []
    )
    model = build_simulated_model(
        family_name, data, right_side, further_formulas=further_formulas
    )
    idata = quap(model, draws=500, random_seed=1)
    assert (
        get_single_variable(idata.observed_data).values.tolist() == data["y"].tolist()
    )
    assert get_single_variable(model.prior_predictive(20).prior_predictive).shape == (
        1,
        20,
        150,
    )

    model.compute_log_likelihood(idata)
    all_rows = get_single_variable(idata.log_likelihood)
    model.compute_log_likelihood(idata, data=data.tail(3))
    assert get_single_variable(idata.log_likelihood).values == approx(
        all_rows.values[..., -3:]
    )

    new_rows = data.drop(columns="y").head(4)
    model.predict(idata, kind="response", data=new_rows, random_seed=1)
    draws = get_single_variable(idata.posterior_predictive)
    mean = expected(model, idata, new_rows)
    assert draws.shape == mean.shape == (1, 500, 4)
    error = draws.std(SAMPLE_DIMS) / np.sqrt(500)
    assert (abs(draws.mean(SAMPLE_DIMS) - mean.mean(SAMPLE_DIMS)) < 4 * error).all()
    repeated = model.predict(idata, "response", new_rows, inplace=False, random_seed=1)
    assert get_single_variable(repeated.posterior_predictive).equals(draws)
    assert expected(model, idata, new_rows.head(1)).values == approx(
        mean.values[..., :1]
    )


@pytest.mark.parametrize("family_name", FAMILIES)
def test_predictions_use_the_likelihood_that_was_fitted(family_name):
    model = build_simulated_model(
        family_name,
        right_side="offset(x) + offset(x / 3) + group + x",
        center_predictors=False,
    )
    density = LogDensity(read_model(model))
    points = np.random.default_rng(1).normal(0, 0.5, (3, density.size))
    idata = finalize_fit(model, density.build_fit(points[None]))
    pymc_model = density.pymc_model
    prior = build_numpy_function(
        pymc_model.value_vars, [pymc_model.logp(pymc_model.free_RVs)]
    )
    model.compute_log_likelihood(idata)
    totals = get_single_variable(idata.log_likelihood).sum("__obs__").values[0]
    for point, total in zip(points, totals, strict=True):
        (log_prior,) = prior(*density.split_points(point))
        assert density.logp_and_grad(point)[0] - log_prior == approx(total)


@pytest.mark.parametrize("family_name", FAMILIES)
def test_interpret(family_name):
    model = build_simulated_model(family_name)
    idata = quap(model, draws=200, random_seed=1)
    target = "lam" if family_name == "zip" else "mean"
    grid = {"x": [-1.0, 1.0]}
    summary = bmb.interpret.predictions(model, idata, grid, target=target).summary
    new_rows = pd.DataFrame({"x": [-1.0, 1.0]})
    model.predict(idata, data=new_rows)
    main = idata.posterior[model.family.likelihood.parent].mean(SAMPLE_DIMS)
    assert summary["estimate"].values == approx(main.values.ravel())


def test_zip_mean_includes_structural_zeros():
    model = build_simulated_model("zip", further_formulas=["p ~ x"])
    idata = quap(model, draws=50, random_seed=1)
    draws = tabulate_draws(idata)
    reference_value = special.expit(-draws["p_Intercept"] - draws["p_x"]) * np.exp(
        draws["Intercept"] + draws["x"]
    )
    assert expected(model, idata, pd.DataFrame({"x": [1]})).values.ravel() == approx(
        reference_value
    )


@pytest.mark.parametrize(
    ("family_name", "stock_family", "right_side", "convert_parameters"),
    [
        ("ordered", "cumulative", "0 + x", lambda draws: draws),
        (
            "zip",
            "zero_inflated_poisson",
            "x",
            lambda draws: draws.assign(psi=1 - draws["p"]),
        ),
        (
            "beta_binomial",
            "beta_binomial",
            "x",
            lambda draws: draws.rename(theta="kappa"),
        ),
        (
            "gamma_poisson",
            "negativebinomial",
            "1",
            lambda draws: draws.assign(
                alpha=np.exp(draws["Intercept"]) / draws["theta"]
            ),
        ),
    ],
)
def test_log_likelihood_matches_stock_equivalent(
    family_name, stock_family, right_side, convert_parameters
):
    data = simulate_data(family_name, row_count=100)
    if family_name == "ordered":
        data["y"] = pd.Categorical(data["y"], ordered=True)
    book_model = build_simulated_model(family_name, data, right_side)
    idata = quap(book_model, draws=100, random_seed=1)
    stock_model = bmb.Model(book_model.formula, data, stock_family)
    posterior = convert_parameters(idata.posterior.to_dataset()).drop_attrs()
    stock_idata = xr.DataTree.from_dict({"posterior": posterior})
    assert pointwise(stock_model, stock_idata).values == approx(
        pointwise(book_model, idata).values
    )


@pytest.mark.parametrize("family_name", WEIGHTED_FAMILIES)
def test_rows_and_counts_give_the_same_fit_and_criteria(family_name):
    rows = simulate_data(family_name, row_count=600)
    rows["x"] = 3 + rows["x"].clip(lower=0).round()  # skewed, so weights matter
    counts = rows.value_counts(["y", "x"]).reset_index(name="n")
    counts.loc[len(counts)] = {"y": 5, "x": 40, "n": 0}
    # A tight prior on the intercept shows where each model has centred x.
    priors = {
        "threshold" if family_name == "ordered" else "Intercept": build_normal_prior(
            0.3
        )
    }
    row_model = build_simulated_model(family_name, rows, priors=priors)
    table_model = build_simulated_model(
        family_name, counts, left_side="weighted(y, n)", priors=priors
    )
    fit = quap(row_model, random_seed=1)
    assert_same_fit(fit, quap(table_model, random_seed=1))
    same_draws = xr.DataTree.from_dict(
        {"posterior": fit.posterior.dataset.drop_attrs()}
    )
    for criterion in (waic, loo, dic):
        assert criterion(table_model, same_draws).values == approx(
            criterion(row_model, fit).values
        )


@pytest.mark.parametrize("family_name", AUXILIARY_PARAMETERS)
def test_a_second_formula_recovers_a_group_difference(family_name):
    name = AUXILIARY_PARAMETERS[family_name]
    data = simulate_data(family_name, row_count=3000)
    data["dollars"] = 1e-5 * (data["group"] == "a")  # the default prior must scale
    is_selected = data["group"] == "a"
    reference_value = {"zip": special.logit(0.65) - special.logit(0.3)}.get(
        family_name, np.log(4)
    )
    rng = np.random.default_rng(2)
    x = data["x"][is_selected] / 2
    if family_name == "zip":
        y = data["y"][is_selected] * (rng.random(len(x)) > 0.5)
    elif family_name == "gamma_poisson":
        y = rng.negative_binomial(np.exp(1 + x) / 8, 1 / 9)
    else:
        a = 20 * special.expit(x)
        y = stats.betabinom.rvs(
            data["trials"][is_selected], a, 20 - a, random_state=rng
        )
    data.loc[is_selected, "y"] = y
    idata = quap(
        build_simulated_model(
            family_name, data, further_formulas=[f"{name} ~ dollars"]
        ),
        random_seed=1,
    )
    effect = 1e-5 * tabulate_draws(idata)[f"{name}_dollars"]
    assert effect.mean() == approx(reference_value, abs=3 * effect.std())
    assert effect.std() < 0.2


def test_auxiliary_parameter_can_be_constant():
    data = simulate_data("gamma_poisson")
    book_model = build_simulated_model(
        "gamma_poisson", data, priors={"theta": 1e-12, "common": build_normal_prior(5)}
    )
    poisson = bmb.Model("y ~ x", data, "poisson", {"common": build_normal_prior(5)})
    fits = [(model, quap(model, random_seed=1)) for model in (book_model, poisson)]
    assert_same_fit(fits[0][1], fits[1][1])
    assert waic(*fits[0]).values == approx(waic(*fits[1]).values, rel=1e-3)


def test_models_sharing_a_family_have_independent_aliases_and_priors():
    family = ordered_logit(range(1, 6))
    data = simulate_data("ordered")
    reference_model, renamed = (bmb.Model("y ~ x", data, family) for _ in range(2))
    renamed.set_alias(
        {"threshold": "alpha", "x": "beta", "p": "probability", "y": "rating"}
    )
    first = quap(reference_model, random_seed=1)
    second = quap(renamed, random_seed=1)
    assert second.posterior["alpha"].values == approx(
        first.posterior["threshold"].values
    )
    assert waic(renamed, second).values == approx(waic(reference_model, first).values)
    np.testing.assert_allclose(
        expected(renamed, second), expected(reference_model, first)
    )
    reference_model.set_priors({"x": build_normal_prior(1e-3)})
    assert tabulate_draws(quap(reference_model))["x"].abs().max() < 0.01


@pytest.mark.parametrize(
    "prior",
    [
        build_normal_prior(10),
        build_normal_prior(1, mu=np.array([1.0, 0.0, 0.5, 2.0])),
        bmb.Prior("Laplace", mu=0, b=2, transform=pm.distributions.transforms.ordered),
    ],
    ids=str,
)
def test_prior_draws_of_cutpoints_follow_the_ordered_prior(prior):
    model = build_simulated_model(
        "ordered", simulate_data("ordered", 9), priors={"threshold": prior}
    )
    draws = model.prior_predictive(2000, random_seed=1)
    cutpoints = draws.prior["threshold"].values[0]
    p = draws.prior["p"].values
    assert (np.diff(cutpoints) > 0).all()
    assert (p >= 0).all()
    assert p.sum(axis=-1) == approx(1)
    assert set(get_single_variable(draws.prior_predictive).values.flat) == {
        1,
        2,
        3,
        4,
        5,
    }

    rng = np.random.default_rng(1)
    scale = prior.args.get("sigma", prior.args.get("b"))
    unconstrained = getattr(rng, prior.name.lower())(
        prior.args["mu"], scale, (200_000, 4)
    )
    ordered_draws = unconstrained[(np.diff(unconstrained) > 0).all(axis=1)]
    assert stats.ks_2samp(cutpoints, ordered_draws).pvalue.min() > 1e-3


@pytest.mark.compiles
def test_nuts_with_text_ratings_a_year_and_varying_intercepts():
    rng = np.random.default_rng(1)
    data = simulate_data("ordered", row_count=1200)
    levels = np.array(["never", "rarely", "sometimes", "often", "always"])
    data = data.assign(
        y=levels[data["y"] - 1],
        year=2000 + 10 * data["x"],
        site=rng.integers(6, size=1200),
    )
    site_prior = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=0.2))
    model = bmb.Model(
        "y ~ year + poly(trials, 2) + (1|site)",
        data,
        ordered_logit(levels),
        {"1|site": site_prior},
    )
    idata = fit_by_nuts(model, target_accept=0.95)
    slope = tabulate_draws(idata)["year"]
    assert slope.mean() == approx(0.05, abs=3 * slope.std())
    assert (
        get_single_variable(idata.observed_data).values.tolist() == data["y"].tolist()
    )
    idata = idata.sel(draw=slice(49))
    model.predict(idata, kind="response", data=data.head(20))
    assert set(get_single_variable(idata.posterior_predictive).values.flat) == set(
        levels
    )
    model.compute_log_likelihood(idata)
    variance = get_single_variable(idata.log_likelihood).var(SAMPLE_DIMS, ddof=1)
    assert pointwise(model, idata)["pWAIC"].values == approx(variance.values)


def test_zip_with_constant_zero_p_matches_poisson():
    data = simulate_data("zip")
    models = (
        build_simulated_model("zip", data, priors={"p": 0.0}),
        bmb.Model("y ~ x", data, poisson()),
    )
    actual, reference = (waic(model, quap(model, random_seed=1)) for model in models)
    assert actual.values == approx(reference.values)
