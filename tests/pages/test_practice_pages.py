"""The code listings on the instructors and side-by-side pages run as printed."""

import re

import numpy as np
import pandas as pd
import pytest
from cases import REFERENCE, TROLLEY
from pytest import approx
from repository import CHAPTERS
from scipy import optimize, special, stats

from booksite.pages import extract_steps
from monsters import coeftab, quap


def test_instructor_examples_run_with_gamma_poisson_imports():
    guide = (CHAPTERS / "instructors.md").read_text(encoding="utf-8")
    lesson = (CHAPTERS / "gamma-poisson.md").read_text(encoding="utf-8")
    cells = [step.code for step in extract_steps(lesson)]
    fleas = np.random.default_rng(1).negative_binomial(1, 1 / 6, 200)
    variables = {}
    exec(next(code for code in cells if "import bambi" in code), variables)
    variables["load"] = lambda _: pd.DataFrame({"fleas": fleas})
    exec(re.search(r"ipython3\n(nest_model = .*?)```", guide, re.DOTALL)[1], variables)
    assert float(variables["mean_draws"].mean()) == approx(fleas.mean(), rel=0.05)
    exec(re.search(r"python\n(import pytensor.*?)```", guide, re.DOTALL)[1], variables)
    family = variables["geometric"]
    counts = np.arange(500)
    assert family.pmf(counts, mu=5) == approx(stats.geom.pmf(counts + 1, 1 / 6))
    draws = family.draw(np.random.default_rng(1), mu=np.full(10_000, 5))
    assert draws.mean() == approx(family.mean(mu=5), abs=0.2)


@pytest.fixture(scope="module")
def namespace():
    """The variables that the Python on the side-by-side page defines."""
    text = (CHAPTERS / "side-by-side.md").read_text(encoding="utf-8")
    variables = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, variables)
    return variables


def compute_means(namespace, model_names):
    return coeftab({name: quap(namespace[name], random_seed=1) for name in model_names})


def test_auxiliary_formulas_match_empirical_estimates(namespace):
    means = compute_means(namespace, ["hurdle_model", "scale_model"])
    uninsured = namespace["hurdle_model"].data.query("insurance == 'no'")["visits"]
    p = special.expit(means["hurdle_model"]["p_Intercept"])
    assert p == approx((uninsured == 0).mean(), abs=0.005)
    # A group's cumulative probits are the cutpoints, shifted and divided by its scale.
    voters = namespace["voters"]
    table = pd.crosstab(voters["rating"], voters["old"], normalize=1)
    young_sd, old_sd = special.ndtri(table.cumsum()[:-1]).std()
    scale_ratio = np.exp(means["scale_model"]["scale_old"])
    assert scale_ratio == approx(young_sd / old_sd, rel=0.05)


def test_python_listings_match_published_fits(namespace):
    means = compute_means(namespace, [*TROLLEY, "m11_5", "hurricane_model"])
    published = REFERENCE["rethinking"]
    for name in TROLLEY:
        cutpoints = means[name].filter(like="threshold").tolist()
        assert cutpoints == approx(published[name]["cutpoints"], abs=0.01)
    intercept = published["m11_5"]["a"]["mean"]
    assert means["m11_5"]["Intercept"] == approx(intercept, abs=0.02)
    r_fit = REFERENCE["maximum_likelihood"]["hurricanes_gamma_poisson"]
    slope = means["hurricane_model"]["mf[m]"]
    assert slope == approx(r_fit["estimate"]["mfm"], abs=r_fit["se"]["mfm"] / 4)
    # R has the damage in millions. The listing, like the lesson, has it in billions.
    estimate = r_fit["estimate"]
    intercept = estimate["(Intercept)"] + np.log(1000) * estimate["log(BaseDam2014)"]
    assert means["hurricane_model"]["Intercept"] == approx(intercept, abs=0.1)


def test_zip_listing_matches_mode_of_r_model(namespace):
    y = namespace["days"]["y"].to_numpy()

    def compute_negative_logp(parameters):
        logit_p, log_rate = parameters
        p = special.expit(logit_p)
        likelihood = p * (y == 0) + (1 - p) * stats.poisson.pmf(y, np.exp(log_rate))
        log_prior = stats.norm.logpdf(parameters, scale=[1, 10]).sum()
        return -np.log(likelihood).sum() - log_prior

    expected = optimize.minimize(compute_negative_logp, [0, 0]).x
    means = compute_means(namespace, ["m11_4"])["m11_4"]
    assert means[["p_Intercept", "Intercept"]].tolist() == approx(expected, abs=0.02)
