"""The results on chapters/proportional-odds.md, against outside values."""

import numpy as np
import pytest
from cases import REFERENCE
from numpy.testing import assert_allclose
from scipy import optimize, special

from monsters import pointwise

R = REFERENCE["maximum_likelihood"]["trolley_m11_3"]


def test_proportional_loo_matches_stock_bambi(page):
    expected = -2 * REFERENCE["stock_bambi"]["m11_3"]["elpd_loo"]
    assert page("comparison")["LOO"]["Proportional"] == pytest.approx(expected, abs=1.5)


def test_saturated_loo_matches_exact_cross_validation(page):
    """Under a flat Dirichlet prior, the leave-one-out probability is a ratio."""
    counts = page("counts")
    held_out_p = counts / (counts.sum(axis=1, keepdims=True) - 1 + 7)
    expected = -2 * np.sum(counts * np.log(held_out_p))
    assert page("comparison")["LOO"]["Saturated"] == pytest.approx(expected, abs=1.5)
    for model, idata in page("fits").values():
        assert pointwise(model, idata, "loo")["pareto_k"].max() < 0.7


def test_saturated_improvement_matches_penalised_likelihood_ratio(page):
    counts = page("counts")
    saturated = np.sum(counts * np.log(counts / counts.sum(axis=1, keepdims=True)))
    expected = 2 * (saturated - R["loglik"]) - 2 * 25
    row = page("comparison").loc["Proportional"]
    assert row["dLOO"] == pytest.approx(expected, abs=1.5)
    assert row["dLOO"] > 3 * row["dSE"]


def test_partial_loo_matches_maximum_likelihood_aic(page):
    counts = page("counts")

    def compute_deviance(parameters):
        cutpoints = parameters[:12].reshape(2, 6)[[0, 0, 0, 1, 0, 1]]
        phi = np.insert(parameters[12:], [0, 2], 0)  # 0 in each group's first condition
        pmf = np.diff(special.expit(cutpoints - phi[:, None]), prepend=0, append=1)
        return -2 * np.sum(counts * np.log(pmf))

    sample_logits = special.logit(counts.cumsum(axis=1)[:, :-1].T / counts.sum(axis=1))
    initial = [*sample_logits[:, 0], *sample_logits[:, 3], 0, 0, 0, 0]
    result = optimize.minimize(lambda x: compute_deviance(x) / counts.sum(), initial)
    row = page("comparison").loc["Partial"]
    assert row["LOO"] == pytest.approx(compute_deviance(result.x) + 2 * 16, abs=1.5)
    assert 0 < row["dLOO"] < row["dSE"]


def test_saturated_log_odds_ratios_match_sample_values(page):
    below = page("counts").cumsum(axis=1)[:, :-1]
    above = page("counts").sum(axis=1, keepdims=True) - below
    log_odds = np.log(below / above)
    variance = 1 / below + 1 / above
    expected = log_odds[0] - log_odds[1:]
    standard_error = np.sqrt(variance[0] + variance[1:])
    assert_allclose(page("observed"), expected)
    assert expected.max() < 0
    draws = page("log_odds_ratios")["Saturated"]
    assert np.all(abs(draws.mean(axis=0) - expected) < standard_error / 4)
    assert_allclose(draws.std(axis=0), standard_error, rtol=0.05)
    assert np.all(page("log_odds_ratios")["Proportional"].std(axis=0) < standard_error)


def test_improvement_remains_with_story_coefficients(page):
    scores = page("comparison")["LOO"]
    pooled_improvement = scores["Proportional"] - scores["Partial"]
    assert page("story_comparison")["dLOO"]["Proportional"] > pooled_improvement / 2


def test_models_agree_on_the_mean_but_not_on_the_midpoint(page):
    changes = page("changes")
    assert np.ptp(changes.loc["mean rating"]) < 0.05
    midpoint = changes.loc["Pr(y = 4)"]
    assert midpoint["Saturated"] < 3 * midpoint["Proportional"] < 0


def test_crossing_boundaries_give_a_negative_probability(page):
    expected = [np.tanh(0.5), 0, 1 / (1 + np.exp(3.2)) - 1 / (1 + np.exp(2.2))]
    assert_allclose(page("p_middle"), expected, atol=1e-12)


def test_gender_log_odds_ratio_changes_sign(page):
    counts = page("load('trolley')").pivot_table("n", "male", "response", aggfunc="sum")
    cdf = counts.cumsum(axis=1).div(counts.sum(axis=1), axis=0).to_numpy()[:, :-1]
    women, men = special.logit(cdf)
    actual = page("gender_effects").mean(axis=0)
    assert_allclose(actual, women - men, atol=0.01)
    assert actual[0] < 0 < actual[-1]


def test_feature_improvements_match_penalised_likelihood_ratios_from_r(page):
    likelihood_ratios = R["likelihood_ratio_against_separate_slopes_5_df"]
    for feature, improvement in page("gains").items():
        assert improvement == pytest.approx(likelihood_ratios[feature] - 2 * 5, abs=1.5)
