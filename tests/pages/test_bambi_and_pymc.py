"""The PyMC and Bambi versions of four models, against the lessons' own fits."""

import re

import arviz as az
import bambi as bmb
import numpy as np
import pymc as pm
import pytest
from repository import CHAPTERS
from scipy_posterior import assert_same_moments

from monsters import effects, sample

TEXT = (CHAPTERS / "bambi-and-pymc.md").read_text(encoding="utf-8")
NB2_NAMES = {"Intercept": "a", "mf": "b_male", "log(billions)": "b_damage"}
INTERPRETED = {"mode": "FAST_COMPILE"}


def run_listing(page, keyword):
    """Run the page's unexecuted code block with keyword, and return its namespace."""
    listings = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)
    (listing,) = (code for code in listings if keyword in code)
    namespace = page("globals()").copy()
    exec(listing, namespace)
    return namespace


def assert_same_posterior(actual, expected):
    assert_same_moments(actual, np.ravel(expected))


def test_page_imports_only_load_from_monsters():
    assert re.findall(r"^.*import.*monsters.*|^from monsters.*", TEXT, re.M) == [
        "from monsters import load"
    ]


@pytest.mark.parametrize(
    "name", ["ordinal", "zip", "beta_binomial", "bambi_m11_5", "nb2", "bambi_nb2"]
)
def test_chains_converge(page, name):
    idata = page(f"{name}_idata")
    assert az.summary(idata, round_to="none")["r_hat"].max() < 1.01
    assert not idata.sample_stats["diverging"].any()


def test_ordinal_model_matches_lesson(page, page_values):
    actual = page("ordinal_idata").posterior
    model = page_values("ordered-predictors", "m11_3")
    expected = sample(model, random_seed=1).posterior
    for term in page("design"):
        assert_same_posterior(actual["b"].sel(term=term), expected[term])
    for index in range(6):
        cutpoint = actual["cutpoints"][..., index]
        assert_same_posterior(cutpoint, expected["threshold"][..., index])


def test_zip_model_matches_lesson(page, page_values):
    actual = page("zip_idata").posterior
    model = page_values("zero-inflation", "m11_4")
    np.testing.assert_array_equal(page("y"), model.data["y"])
    expected = sample(model, random_seed=1).posterior
    assert_same_posterior(actual["logit_p"], expected["p_Intercept"])
    assert_same_posterior(actual["log_lam"], expected["Intercept"])


def test_beta_binomial_models_match_lesson(page, page_values):
    expected = page_values("beta-binomial", "idata").posterior
    for name, intercept, concentration in [
        ("beta_binomial_idata", "a", "theta"),
        ("bambi_m11_5_idata", "Intercept", "kappa"),
    ]:
        actual = page(name).posterior
        assert_same_posterior(actual[intercept], expected["Intercept"])
        assert_same_posterior(actual[concentration], expected["theta"])
    expected_elpd = page_values("beta-binomial", "mixture_loo").elpd
    assert page("bambi_loo").elpd == pytest.approx(expected_elpd, abs=0.2)


def test_nb2_models_match_lesson(page, page_values):
    expected = page_values("gamma-poisson", "nb2_idata").posterior
    for name, pymc_name in (NB2_NAMES | {"alpha": "alpha"}).items():
        assert_same_posterior(page("nb2_idata").posterior[pymc_name], expected[name])
        assert_same_posterior(page("bambi_nb2_idata").posterior[name], expected[name])


def test_interpret_matches_effects(page, page_values):
    fit = page_values("gamma-poisson", "nb2_model, nb2_idata")
    columns = ["difference", "difference_low", "difference_high"]
    expected = effects(*fit, "mf").loc["m", columns].tolist()
    actual = page("name_effect")[["estimate", "lower_5.5%", "upper_94.5%"]].iloc[0]
    assert actual.tolist() == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("distribution", "model_name"),
    [("pm.OrderedLogistic", "ordinal_model"), ("pm.ZeroInflatedPoisson", "zip_model")],
)
def test_builtin_distribution_matches_potential(page, distribution, model_name):
    source_model = page(model_name)
    with pm.Model() as model:
        run_listing(page, distribution)
    weights = page("trolley")["n"].to_numpy() if model_name == "ordinal_model" else 1
    # model["y"] is a function of the page's free variables, which `values` fixes.
    logp = pm.logp(model["y"], model.rvs_to_values[model["y"]])
    values = {
        "cutpoints": np.linspace(-2, 1, 6),
        "b": np.linspace(-1, 0.5, 5),
        "logit_p": -1.0,
        "log_lam": 0.2,
    }
    inputs = {rv: values[rv.name] for rv in source_model.free_RVs}
    actual = (weights * logp.eval(inputs, **INTERPRETED)).sum()
    expected = source_model["likelihood"].eval(inputs, **INTERPRETED)
    assert actual == pytest.approx(expected)


def test_cumulative_listing_has_one_row_per_rating(page):
    model = run_listing(page, "cumulative_model")["cumulative_model"]
    assert len(model.data) == 9930


def test_bambi_zip_has_opposite_sign_and_interpret_reports_mu(page):
    model = page("bambi_zip")
    idata = page("bambi_zip_idata")
    expected = page("zip_idata").posterior
    assert_same_posterior(-idata.posterior["psi_Intercept"], expected["logit_p"])
    assert_same_posterior(idata.posterior["Intercept"], expected["log_lam"])
    prediction = bmb.interpret.predictions(model, idata, average_by="all").summary
    mu = float(np.exp(idata.posterior["Intercept"]).mean())
    assert prediction["estimate"].item() == pytest.approx(mu)
