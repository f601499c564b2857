"""Importing the package leaves the results of Bambi's own models alone."""

import json
import re
import sys

import arviz as az
import bambi as bmb
import cloudpickle
import formulae
import numpy as np
import pandas as pd
import pytest
from cases import (
    FAMILIES,
    assert_same_fit,
    build_normal_prior,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from repository import ROOT, run_command

from monsters import expected, ordered_logit, poisson, quap, waic
from monsters.bambi_compat import read_model
from monsters.bambi_compat.book_model import log_text_ratings_note

STOCK_SCRIPT = """
import json, sys, warnings
import bambi as bmb, numpy as np, pandas as pd, pytensor
if sys.argv[1] == "with":
    import monsters

def halve_values(x):
    return x / 2

def mo(x):
    return 3 * x

rng = np.random.default_rng(1)
data = pd.DataFrame({"x": rng.normal(size=60), "y": rng.poisson(2, 60)})
data = data.assign(
    g=list("abc") * 20,
    genotype=["AA", "Aa", "aa"] * 20,
    year=2000 + np.arange(60) % 20,
    tiny=data["x"] / 1e4,
    exposure=1e7,
    n=1 + np.arange(60) % 2,
)
results = [pytensor.config.numba__fastmath]
# Version 0.2 changed the priors of the first three, and refused the next two.
for formula, family, priors in [
    ("y ~ year + I(year**2)", "gaussian", None),
    ("y ~ offset(log(exposure))", "poisson", None),
    (bmb.Formula("y ~ x", "psi ~ tiny"), "zero_inflated_poisson", None),
    ("weighted(y, n) ~ genotype", "poisson", None),
    ("y ~ x", "poisson", {"misspelt": bmb.Prior("Normal", mu=0, sigma=1)}),
    ("y ~ g/x + mo(year) + poly(tiny, 2)", "poisson", None),
]:
    with warnings.catch_warnings(record=True) as caught:
        model = bmb.Model(formula, data, family, priors)
    model.build()
    results += [repr(type(model)), str(model), [str(w.message) for w in caught]]
    results += [list(model.backend.model.coords), str(model.data.dtypes)]

pytensor.config.numba__fastmath = False  # so that a warm cache gives the same draws
formula = "y ~ halve_values(x) + year * tiny"
model = bmb.Model(formula, data, "poisson")
fit = model.fit(20, 20, chains=1, random_seed=1, quiet=True)
model.compute_log_likelihood(fit)
model.predict(fit, "response", random_seed=1)
for group in sorted(set(fit.children) - {"sample_stats"}):
    results += [(name, v.dims, v.values.tolist()) for name, v in fit[group].items()]
results.append(sorted(fit.posterior.attrs))
print(json.dumps(results))
"""


@pytest.mark.compiles
def test_a_stock_model_is_the_same_with_and_without_the_import():
    actual, expected_results = (
        json.loads(
            run_command(
                sys.executable, "-c", STOCK_SCRIPT, mode, cwd=ROOT
            ).splitlines()[-1]
        )
        for mode in ("with", "without")
    )
    assert actual == expected_results
    assert actual[1] == "<class 'bambi.models.Model'>"


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "Bambi"])
def test_the_spec_is_read_once_until_a_prior_or_an_alias_changes(family):
    model = bmb.Model("y ~ x", simulate_data("ordered"), family)
    spec = read_model(model)
    idata = quap(model, 50)
    waic(model, idata)
    expected(model, idata)
    assert read_model(model) is spec
    model.set_priors({"x": build_normal_prior(1e-3)})
    assert tabulate_draws(quap(model))["x"].abs().max() < 0.01
    model.set_alias({"x": "slope"})
    assert "slope" in quap(model).posterior


def test_formula_resolves_names_in_the_callers_scope_only():
    def double_values(x):
        return 2 * x

    model = bmb.Model("y ~ double_values(x)", simulate_data("zip"), poisson())
    reference_model = bmb.Model("y ~ x", simulate_data("zip"), poisson())
    slope = tabulate_draws(quap(reference_model, random_seed=1))["x"].values
    assert 2 * tabulate_draws(quap(model, random_seed=1))[
        "double_values(x)"
    ].values == approx(slope)
    n = len(reference_model.data)
    with pytest.raises(ValueError, match="needs a column 'n'"):
        bmb.Model("weighted(y, n) ~ x", simulate_data("zip", n), poisson())
    with pytest.raises(ValueError, match="uses 'arguments'"):
        bmb.Model("y ~ log(arguments)", simulate_data("zip"), poisson())


def test_a_users_subclass_keeps_its_methods():
    class UserModel(bmb.Model):
        def count_rows(self):
            return len(self.data)

    model = UserModel("y ~ x", simulate_data("zip"), poisson())
    assert (model.count_rows(), "x" in quap(model).posterior) == (400, True)


@pytest.mark.parametrize(
    "priors", [None, {"threshold": build_normal_prior(3)}], ids=str
)
def test_a_fitted_model_can_be_pickled(priors):
    model = build_simulated_model("ordered", priors=priors)
    idata = quap(model, random_seed=1)
    unpickled = cloudpickle.loads(cloudpickle.dumps(model))
    assert waic(unpickled, idata).equals(waic(model, idata))
    assert tabulate_draws(quap(unpickled, random_seed=1)).values == approx(
        tabulate_draws(idata).values
    )


@pytest.mark.parametrize("family_name", FAMILIES)
def test_laplace_inference_method_matches_quap(family_name):
    model = build_simulated_model(family_name)
    assert_same_fit(
        quap(model), model.fit(4000, inference_method="laplace"), tolerance=0.1
    )


def test_a_slash_in_a_stock_term_needs_an_alias():
    model = bmb.Model("y ~ I(x / 2)", simulate_data("zip"), "poisson")
    advice = {"I(x / 2)": "I(x over 2)"}
    with pytest.raises(ValueError, match=re.escape(f"model.set_alias({advice})")):
        quap(model)
    model.set_alias(advice)
    assert list(tabulate_draws(quap(model))) == ["Intercept", "I(x over 2)"]


def test_a_slash_nests_one_term_in_another_or_divides():
    family = poisson()
    data = simulate_data("zip").rename(columns={"group": "my group"})
    fits = [
        tabulate_draws(
            quap(bmb.Model(f"y ~ {right_side}", data, family), random_seed=1)
        )
        for right_side in ("`my group`/x", "`my group` + `my group`:x", "I(x / 2)")
    ]
    assert fits[0].equals(fits[1])
    assert list(fits[2]) == ["Intercept", "I(x over 2)"]


@pytest.mark.parametrize(
    "right_side", ["offset(x) + offset(x / 3) + trials", "x + offset(x)"]
)
def test_stock_ordinal_offsets_are_predicted_correctly(right_side):
    data = simulate_data("ordered").astype(
        {"y": pd.CategoricalDtype(range(1, 6), True)}
    )
    book_model = bmb.Model(f"y ~ 0 + {right_side}", data, ordered_logit(range(1, 6)))
    stock_model = bmb.Model(book_model.formula, data, "cumulative")
    idata = quap(book_model, 50, 1)
    p = book_model.predict(idata, inplace=False).posterior["p"].values
    idata.posterior.attrs.clear()
    assert expected(stock_model, idata).values == approx(p @ np.arange(1, 6))


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "Bambi's"])
def test_failed_prediction_preserves_unseen_category_setting(family):
    data = simulate_data("zip")
    model = bmb.Model("y ~ (x|group)", data, family)
    draws = {"Intercept": np.zeros((1, 2))}
    draws |= {name: np.zeros((1, 2, 3)) for name in ("1|group", "x|group")}
    idata = az.from_dict(
        {"posterior": draws},
        dims={name: ["group__factor_dim"] for name in list(draws)[1:]},
    )
    with pytest.raises(ValueError, match="need a column"):
        expected(model, idata, data[["x"]])
    if family != "poisson":
        with pytest.raises(ValueError, match="need a column"):
            model.predict(idata, data=data[["x"]])
    assert formulae.config["EVAL_UNSEEN_CATEGORIES"] == "error"
    second = bmb.Model("y ~ group", data, family)
    with pytest.raises(ValueError, match="'group' is 'A'"):
        expected(second, quap(second), pd.DataFrame({"group": ["A"]}))


@pytest.mark.compiles
def test_nutpie_takes_a_polynomial_that_varies_by_group():
    model = bmb.Model(
        "y ~ poly(x, 2) + (poly(x, 2)|group)", simulate_data("zip", 60), poisson()
    )
    idata = model.fit(
        100, 200, inference_method="nutpie", chains=2, random_seed=1, quiet=True
    )
    assert idata.posterior["poly(x, 2)|group"].shape == (2, 100, 2, 3)
    predicted = model.predict(idata, data=model.data.head(4), inplace=False).posterior
    mean = predicted[model.family.likelihood.parent]
    assert mean.values == approx(expected(model, idata).values[..., :4])


def test_text_ratings_log_the_arviz_note_once(caplog):
    log_text_ratings_note.cache_clear()
    caplog.set_level("INFO", "bambi")
    for levels, log_count in [([1, 2], 0), (["no", "yes"], 1), (["no", "yes"], 1)]:
        data = pd.DataFrame({"y": 9 * levels})
        model = bmb.Model("y ~ 1", data, ordered_logit(levels))
        model.predict(quap(model, 5), "response")
        assert caplog.text.count("model.family.numbered(idata)") == log_count


def test_nested_calls_can_share_a_function():
    data = simulate_data("zip")
    actual = build_simulated_model("zip", data, "scale(log(trials)) + scale(x)")
    reference = build_simulated_model(
        "zip", data.assign(z=np.log(data["trials"])), "scale(z) + scale(x)"
    )
    draws = [tabulate_draws(quap(model, 50, 1)).values for model in (actual, reference)]
    assert draws[0] == approx(draws[1])


@pytest.mark.parametrize("plot", ["pava", "rootogram", "tstat"])
def test_arvizs_plots_take_text_ratings_once_they_are_numbered(plot):
    levels = np.array(["never", "rarely", "often", "mostly", "always"])
    data = simulate_data("ordered", 60)
    model = bmb.Model(
        "y ~ x", data.assign(y=levels[data["y"] - 1]), ordered_logit(levels)
    )
    idata = model.predict(quap(model, 50, 1), "response", inplace=False, random_seed=1)
    options = {"backend": "plotly"} | (
        {"data_type": "ordinal"} if plot == "pava" else {}
    )
    plot_function = getattr(az, f"plot_ppc_{plot}")
    numbered = model.family.numbered(idata)
    assert numbered.observed_data["y"].values.tolist() == (data["y"] - 1).tolist()
    assert plot_function(numbered, **options).viz["figure"].item().data
    assert idata.observed_data["y"].values.tolist() == model.data["y"].tolist()


@pytest.mark.parametrize(
    ("nested_formula", "expanded_formula"),
    [
        (
            "(x + trials):group + I((x - 3)**2)",
            "x:group + trials:group + I((x - 3)**2)",
        ),
        (
            "group/x + offset(log((trials + 1)/2))",
            "group + group:x + offset(log((trials + 1)/2))",
        ),
        ("group/`my x` + `my x2`", "group + group:`my x` + `my x2`"),
        ("0 + C(group)/{x * (x + 1)}", "0 + C(group) + C(group):{x * (x + 1)}"),
    ],
)
def test_expansion_preserves_parentheses_and_backticks(
    nested_formula, expanded_formula
):
    data = simulate_data("zip")
    data = data.assign(**{"my x": data["x"], "my x2": data["trials"]})
    first, second = (
        tabulate_draws(
            quap(bmb.Model(f"y ~ {right_side}", data, poisson()), random_seed=1)
        )
        for right_side in (nested_formula, expanded_formula)
    )
    assert first.equals(second)
