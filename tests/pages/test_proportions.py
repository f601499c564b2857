"""The page on proportions, against SciPy, R and the raw data."""

import numpy as np
import pytest
from scipy import special, stats

# glmmTMB(vote ~ south, family = beta_family()) on the contested districts.
BETA_MLE = {"Intercept": 0.22248, "south": 0.05496, "kappa": 8.73}


def test_log_likelihood_matches_scipy(page):
    idata = page("idata").isel(chain=0, draw=slice(5))
    y = page("districts.vote").to_numpy()
    mu, zoi, coi = (idata.posterior[name].values for name in ["mu", "zoi", "coi"])
    kappa = idata.posterior["kappa"].values[:, None]
    interior = (1 - zoi) * stats.beta.pdf(y, mu * kappa, (1 - mu) * kappa)
    expected = np.select([y == 0, y == 1], [zoi * (1 - coi), zoi * coi], interior)
    np.testing.assert_allclose(np.exp(idata.log_likelihood["vote"]), expected)


def test_draws_match_the_distribution_when_zoi_and_coi_are_scalars(page):
    y = page("simulated_y")
    assert np.mean(y == 0) == pytest.approx(0.3 * 0.1, abs=0.003)
    assert np.mean(y == 1) == pytest.approx(0.3 * 0.9, abs=0.006)
    interior = y[(y > 0) & (y < 1)]
    assert stats.kstest(interior, stats.beta(0.4 * 9, 0.6 * 9).cdf).statistic < 0.01
    assert y.mean() == pytest.approx(page("exact_mean"), abs=0.005)


def test_slider_probabilities_sum_to_one(page):
    beta, point_masses = page("plot_zoib")(0.4).data
    assert [sum(beta.y), sum(point_masses.y)] == pytest.approx([0.6, 0.4], abs=0.001)


@pytest.mark.parametrize("name", BETA_MLE)
def test_beta_component_matches_r(page, name):
    draws = page("idata").posterior[name]
    tolerance = float(draws.std()) / 4
    assert float(draws.mean()) == pytest.approx(BETA_MLE[name], abs=tolerance)


def test_zoi_slope_matches_quadrature(page):
    districts = page("districts")
    is_south = (districts["south"] == "yes").to_numpy()
    is_boundary = districts["vote"].isin([0, 1]).to_numpy()
    intercept, slope = np.meshgrid(np.linspace(-3, 0, 50), np.linspace(-1, 3, 50))
    logit = intercept[..., None] + slope[..., None] * (is_south - is_south.mean())
    log_likelihood = stats.bernoulli.logpmf(is_boundary, special.expit(logit)).sum(-1)
    log_prior = -((intercept / 1.5) ** 2) / 2 - slope**2 / 2
    expected = np.sum(special.softmax(log_likelihood + log_prior) * slope)
    draws = page("idata").posterior["zoi_south"]
    assert float(draws.mean()) == pytest.approx(expected, abs=float(draws.std()) / 7)


def test_unopposed_democrats_explain_most_of_the_regional_difference(page):
    districts = page("districts")
    differences = page("differences")
    contested = districts.query("0 < vote < 1")
    for name, data in {"mean": districts, "mean if contested": contested}.items():
        raw_difference = 100 * data.groupby("south")["vote"].mean().diff()["yes"]
        lower, upper = np.quantile(differences[name], [0.055, 0.945])
        assert lower < raw_difference < upper
        assert (lower > 0) == (name == "mean")
    assert differences["mean if contested"].mean() < differences["mean"].mean() / 2


def test_predictive_check_matches_the_caption(page):
    observed = dict(zip(*page("bin_labels, observed_counts"), strict=True))
    limits = np.quantile(page("replicated_counts['ZOIB']"), [0.055, 0.945], axis=0)
    lower, upper = (dict(zip(observed, values, strict=True)) for values in limits)
    assert sum(observed.values()) == 355
    assert all(lower[label] < observed[label] < upper[label] for label in "01")
    assert all(observed[label] <= lower[label] for label in ["0.4-0.5", "0.5-0.6"])
    assert all(observed[label] > upper[label] for label in ["0.3-0.4", "0.6-0.7"])


def test_clipped_beta_regression_depends_on_epsilon(page):
    draws = page("kappa_draws")
    assert np.ptp(draws.mean()) > 5 * draws.std().max()
    assert draws.mean().max() < BETA_MLE["kappa"] / 3


def test_holder_improves_predictions_and_separates_the_boundaries(page):
    row = page("loo_table").loc["South"]
    assert -row["elpd_diff"] > 5 * row["dse"]
    uncontested = page("uncontested")
    assert ((uncontested["vote"] == 1) == (uncontested["holder"] == "Democrat")).all()
    assert abs(page("holder_gap.mean()")) < page("holder_gap.std()")
