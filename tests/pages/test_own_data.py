"""The page "Your own data" runs on a reader's file, with only its settings changed."""

from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import build_normal_prior, simulate_data
from pytest import approx
from repository import CHAPTERS

import monsters
from booksite.pages import extract_steps

RATING_LABELS = ["never", "rarely", "sometimes", "often", "always"]


def run_page(data, directory, **settings):
    """Return the page's namespace, after running it on `data` saved as a file."""
    path = directory / "mine.csv"
    data.to_csv(path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    defaults = {"outcome": "y", "predictor": "x", "terms": "x", "covariates": "1"}
    namespace = {}
    for step in extract_steps((CHAPTERS / "own-data.md").read_text(encoding="utf-8")):
        exec(step.code, namespace)
        if step.code.startswith("source = "):
            namespace |= defaults | {"source": str(path), "by": None} | settings
    return namespace


def count_points_outside_intervals(figure):
    count = 0
    for replicated, observed in zip(figure.data[::2], figure.data[1::2], strict=True):
        differences = np.subtract(observed.y, replicated.y).round(2)
        count += np.sum(differences > np.add(replicated.error_y.array, 0.01))
        count += np.sum(-differences > np.add(replicated.error_y.arrayminus, 0.01))
    return count


def test_the_wine_is_as_the_page_says(page):
    model = page("model")
    idata = page("idata")
    effect = page("effect")
    sample_means = model.data.groupby("temp")["rating"].mean()
    assert effect["estimate"].to_dict() == approx(sample_means.to_dict(), abs=0.1)
    assert monsters.effects(model, page("reloaded_idata"), "temp").equals(effect)
    assert not Path(page("directory")).exists()
    assert page("ranking").index[0] == "with temp"
    by_temperature = page("residuals").groupby(model.data["temp"])
    assert by_temperature.min().max() < 0.1
    assert by_temperature.max().min() > 0.9
    check = monsters.predictive_check(model, idata, by="temp")
    assert count_points_outside_intervals(check) == 0
    check = monsters.predictive_check(model, idata, by="judge")
    assert count_points_outside_intervals(check) >= 2
    assert (pd.crosstab(model.data["judge"], model.data["bottle"]) == 1).all(axis=None)


@pytest.mark.parametrize(
    ("family_name", "settings"),
    [
        ("ordered", {"family": monsters.ordered_logit(RATING_LABELS)}),
        (
            "zip",
            {
                "family": monsters.zero_inflated_poisson(),
                "extra_formulas": ["p ~ group"],
            },
        ),
        (
            "beta_binomial",
            {"family": monsters.beta_binomial(), "outcome": "p(y, trials)"},
        ),
        ("gamma_poisson", {"family": monsters.gamma_poisson()}),
        ("gamma_poisson", {"family": monsters.hurdle(monsters.negative_binomial())}),
        ("gamma_poisson", {"family": "negativebinomial"}),
    ],
)
def test_own_data_runs_on_a_readers_file(family_name, settings, tmp_path):
    data = simulate_data(family_name, row_count=200)
    if family_name == "ordered":
        data["y"] = np.array(RATING_LABELS)[data["y"] - 1]
    namespace = run_page(data, tmp_path, covariates="group", by="group", **settings)
    slope = namespace["idata"].posterior["x"]
    assert float(slope.mean()) == approx(0.5, abs=3 * float(slope.std()))
    assert namespace["effect"]["estimate"].is_monotonic_increasing


def test_own_data_keeps_the_offset_in_its_baseline(tmp_path):
    rng = np.random.default_rng(1)
    days = rng.choice([7, 365], 200)
    data = pd.DataFrame({"y": rng.poisson(days / 20), "days": days, "x": [1, 2] * 100})
    settings = {"family": monsters.poisson(), "covariates": "offset(log(days))"}
    assert run_page(data, tmp_path, **settings)["ranking"]["dLOO"].iloc[1] < 10


def test_own_data_takes_a_table_and_shows_a_small_difference(tmp_path):
    table = {"y": [0, 1, 0, 1], "x": [*"aabb"], "n": [9360, 640, 9150, 850]}
    settings = {"family": monsters.poisson(), "outcome": "weighted(y, n)"}
    namespace = run_page(pd.DataFrame(table), tmp_path, **settings)
    difference = namespace["report"].loc["b", "Difference (89% interval)"]
    assert float(difference.split()[0]) == approx(0.021, abs=0.001)
    assert namespace["ranking"].index[0] == "with x"


def test_own_data_labels_a_probability_and_reports_an_interaction(tmp_path):
    namespace = run_page(
        simulate_data("beta_binomial", 100),
        tmp_path,
        family=monsters.beta_binomial(),
        outcome="p(y, trials)",
        covariates="group",
        terms="x + x:group",
        priors={"x:group": build_normal_prior(1)},
        of="probability",
        within="group",
        contrast="ratio",
        prob=0.95,
    )
    report = namespace["report"]
    assert list(report) == [
        "Probability of a success (95% interval)",
        "Ratio (95% interval)",
    ]
    assert report.index.names == ["group", "x"]
    assert report.iloc[:, 1].eq("reference").sum() == 3
    assert len(namespace["figure"].data) == 3


@pytest.mark.parametrize("name", ["x", "common"])
def test_own_data_gives_the_readers_priors_to_both_models(name, tmp_path):
    priors = {
        "Intercept": bmb.Prior("Normal", mu=3, sigma=0.001),
        name: bmb.Prior("Normal", mu=0, sigma=0.001),
    }
    data = pd.DataFrame({"y": [18, 25, 21, 30], "x": [0, 1, 0, 1]})
    namespace = run_page(data, tmp_path, family=monsters.poisson(), priors=priors)
    assert namespace["effect"]["difference"].iloc[-1] == approx(0, abs=0.01)
    for _, idata in namespace["fits"].values():
        assert float(idata.posterior["Intercept"].mean()) == approx(3, abs=0.01)


def test_own_data_takes_a_varying_intercept(tmp_path):
    namespace = run_page(
        monsters.load("wine").rename(columns={"rating": "y", "temp": "x"}),
        tmp_path,
        covariates="contact + (1 | judge)",
        by="judge",
    )
    assert "1|judge" in namespace["fits"]["without x"][1].posterior
    sample_means = namespace["data"].groupby("x")["y"].mean()
    assert namespace["effect"]["estimate"].to_dict() == approx(
        sample_means.to_dict(), abs=0.1
    )
    difference = namespace["effect"].loc["warm", "difference"]
    assert difference == approx(sample_means.diff()["warm"], abs=0.1)
