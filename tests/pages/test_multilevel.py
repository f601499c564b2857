"""The multilevel page, against R, closed forms and independent integration."""

import numpy as np
import pytest
from cases import REFERENCE
from scipy import integrate, special, stats

from monsters import diagnostics, load

FITS = REFERENCE["maximum_likelihood"]
UCB = load("ucb_admissions")
ADMITTED = UCB["admit"].to_numpy()
APPLICATIONS = UCB["applications"].to_numpy()
MALE = (UCB["gender"] == "male").to_numpy()


def get_r_estimates(name):
    """Yield R's estimates and standard errors, under the page's term names."""
    for statistic in "estimate", "se":
        values = FITS[name][statistic]
        yield values | {"contact:intention": values["intention:contact"]}


@pytest.mark.parametrize(
    ("idata_expression", "route"),
    [
        ("intercept_idata", "quadrature"),
        ("slope_idata", "quadrature"),
        ("correlated_idata", "quadrature"),
        ("fits['Story'][1]", "quadrature"),
        ("variant_idata", "NUTS"),
    ],
)
def test_the_fits_converge_by_the_stated_route(page, idata_expression, route):
    statistics = diagnostics(page(idata_expression)).loc[route]
    assert statistics["largest R-hat"] < 1.01
    assert statistics["divergences"] == 0


def test_a_varying_slope_widens_the_interval_of_the_gap(page):
    gaps = page("gaps")
    sd = gaps.std()
    assert 2 * sd["Varying intercept"] < sd["Varying slope"] < sd["Beta-binomial"]
    contains_zero = (gaps.quantile(0.055) < 0) & (gaps.quantile(0.945) > 0)
    assert contains_zero.tolist() == [False, True, True, True]


def test_partial_pooling_shrinks_the_extreme_gaps(page):
    draws = page("shrunken_gaps").to_numpy()
    mean_gap = page("gaps")["Varying slope"].mean()
    observed = page("observed_gaps").to_numpy()
    ratios = (draws.mean(axis=0) - mean_gap) / (observed - mean_gap)
    assert all(0 < ratio < 1 for ratio in ratios[[0, 2, 4]])
    low, high = np.quantile(draws, [0.055, 0.945], axis=0)
    assert (low * high > 0).tolist() == [True] + [False] * 5
    assert APPLICATIONS[1] == 108


def test_the_correlation_is_uncertain_and_leaves_the_gap_unchanged(page):
    correlation = page("correlation")
    prior_sd = np.sqrt(1 / 5)  # of a density proportional to 1 - rho**2
    assert correlation.mean() < 0 < np.quantile(correlation, 0.945)
    assert 0.7 * prior_sd < correlation.std() < prior_sd
    expected = page("gaps")["Varying slope"].mean()
    actual = page("correlated_idata").posterior["male"].mean().item()
    assert actual == pytest.approx(expected, abs=0.03)


def test_only_the_gap_in_known_departments_excludes_zero(page):
    differences = page("differences")
    assert (differences["high"] < 0).tolist() == [True, False, False]
    estimate = differences["estimate"]
    assert estimate["typical"] < estimate["population"] < 0


def test_an_intercept_for_each_story_matches_r(page):
    estimate, se = get_r_estimates("trolley_by_story")
    for term, draws in page("coefficients['Story']").items():
        assert draws.mean() == pytest.approx(estimate[term], abs=0.2 * se[term])
        assert draws.std() == pytest.approx(se[term], rel=0.1)


def test_an_intercept_for_each_variant_matches_r(page):
    # R fixes each sd at its maximum-likelihood value, which is low with few groups.
    # Averaging over the sds must therefore give somewhat wider intervals.
    estimate, se = get_r_estimates("trolley_by_story_and_case")
    for term, draws in page("coefficients['Story and variant']").items():
        assert draws.mean() == pytest.approx(estimate[term], abs=0.4 * se[term])
        assert se[term] < draws.std() < 1.4 * se[term]
    posterior = page("variant_idata").posterior
    for group, sd in FITS["trolley_by_story_and_case"]["sd"].items():
        low, high = np.quantile(posterior[f"1|{group}_sigma"], [0.055, 0.945])
        assert low < sd < high


def test_stories_move_the_slope_of_contact_and_variants_widen_it(page):
    coefficients = page("coefficients").values()
    pooled, story, variant = (draws["contact"] for draws in coefficients)
    assert story.mean() < 2 * pooled.mean() < 0
    assert story.std() < 1.5 * pooled.std()
    assert variant.std() > 3 * pooled.std()
    prob_negative = page("coefficients['Story and variant'] < 0").mean()
    assert prob_negative.min() > 0.9
    assert prob_negative["contact:intention"] > 0.99


def test_quantile_residuals_reject_only_the_model_without_variants(page):
    outside_counts = page("outside_counts")
    expected_count = 30 * 0.11
    assert outside_counts["Story"] > 2 * expected_count
    # The mean of 20 binomial counts has a standard error of 0.4.
    assert outside_counts["Story and variant"] == pytest.approx(expected_count, abs=1.5)
    chi_squared = {
        name: (scores**2).sum(axis=1).mean()
        for name, scores in page("z_scores").items()
    }
    critical_value = stats.chi2.ppf(0.99, 30)
    assert chi_squared["Story and variant"] < critical_value < chi_squared["Story"]


def test_contact_alone_occurs_in_highly_rated_stories(page):
    variants = page("variants")
    posterior = page("fits['Story'][1]").posterior
    story_intercepts = posterior["1|story"].mean(["chain", "draw"]).to_series()
    contact = variants.loc[variants["contact"] == 1, "story"]
    assert contact.nunique() == 5
    assert len(variants.query("contact == 1 and intention == 1")) == 3
    baseline = variants.query("action == 0 and intention == 0")
    means = baseline["story"].map(story_intercepts).groupby(baseline["contact"]).mean()
    assert means[1] > means[0] + 0.3


def test_the_integrated_likelihood_gives_the_posterior_that_sample_found(page):
    log_likelihood = sum(
        page("integrate_likelihood")(rows) for _, rows in page("ucb").groupby("dept")
    )
    weights = special.softmax(page("log_prior") + log_likelihood)
    parameter_names = {"alpha": "Intercept", "beta": "male", "sigma": "1|dept_sigma"}
    for grid, name in parameter_names.items():
        draws = page("intercept_idata").posterior[name].to_numpy()
        expected = pytest.approx(draws.mean(), abs=0.1 * draws.std())
        assert (weights * page(grid)).sum() == expected


def test_the_sum_over_intercepts_matches_adaptive_quadrature(page):
    row_index = 29
    column_index = 14 * 48 + 4
    alpha = page("alpha")[column_index]
    beta = page("beta")[row_index, 0]
    sigma = page("sigma")[column_index]

    def compute_density(u):
        p = special.expit(alpha + beta * MALE[:2] + u)
        likelihood = stats.binom.pmf(ADMITTED[:2], APPLICATIONS[:2], p).prod()
        return likelihood * stats.norm.pdf(u, 0, sigma)

    integral, _ = integrate.quad(compute_density, -4, 4, points=[0.6 - alpha], epsabs=0)
    actual = page("integrate_likelihood(ucb[:2])")[row_index, column_index]
    assert actual == pytest.approx(np.log(integral), abs=1e-6)


def test_loo_by_row_is_optimistic_and_has_high_pareto_k(page):
    row_scores = page("row_scores")
    assert (row_scores["pareto_k"] > 0.7).sum() >= 4
    assert row_scores["LOO"].sum() < page("exact_scores")["New row"].sum() - 5


def test_loo_by_department_matches_the_grid(page):
    expected = page("exact_scores")["New department"].sum()
    actual = page("comparison")["LOO"]["Varying intercept"]
    monte_carlo_sd = 0.35  # over eight seeds, mostly from departments A and F
    assert actual == pytest.approx(expected, abs=3 * monte_carlo_sd)


def test_loo_by_department_favours_the_varying_slope_inconclusively(page):
    comparison = page("comparison")
    assert list(comparison.index) == [
        "Correlated",
        "Varying intercept",
        "Beta-binomial",
    ]
    assert (comparison["dLOO"] < 2 * comparison["dSE"]).iloc[1:].all()


def test_each_departments_gap_is_its_log_odds_ratio(page):
    log_odds = special.logit(ADMITTED / APPLICATIONS)
    gaps = page("unpooled_gaps")
    errors = (gaps["mean"] - (log_odds[MALE] - log_odds[~MALE])) / gaps["sd"]
    assert errors.abs().max() < 0.35
    is_nonzero = gaps["mean"].abs() > 1.2 * gaps["sd"]
    assert is_nonzero.tolist() == [True] + [False] * 5


def test_averaging_over_judges_gives_the_slope_that_ignores_them(page):
    expected_slope = FITS["wine"]["estimate"]["tempwarm"]
    tolerance = FITS["wine"]["se"]["tempwarm"] / 2
    marginal_slope = page("wine_table").loc["marginal", "slope"]
    for actual in marginal_slope, page("pooled_slope"):
        assert actual == pytest.approx(expected_slope, abs=tolerance)
    reference = FITS["wine_by_judge"]
    estimates = reference["estimate"]
    assumed = [3, page("cutpoint"), page("judge_distribution.std()")]
    expected = [estimates["tempwarm"], estimates["2|3"], reference["judge_sd"]]
    assert assumed == pytest.approx(expected, abs=0.1)


def test_a_row_in_a_known_department_matches_a_grid_over_its_intercept(page):
    """Predict B's women from the rest, with B's intercept kept as a parameter."""
    alpha = page("alpha")[:, None]
    sigma = page("sigma")[:, None]
    nodes = page("nodes")
    other_departments = page("ucb").query("dept != 'B'").groupby("dept")
    integrate_likelihood = page("integrate_likelihood")
    log_likelihood = sum(integrate_likelihood(rows) for _, rows in other_departments)
    weights = special.softmax(page("log_prior") + log_likelihood)
    prior_mass = weights @ stats.norm.pdf(nodes, alpha, sigma)
    men_p = special.expit(nodes + page("beta"))
    posterior_mass = prior_mass * stats.binom.pmf(ADMITTED[2], APPLICATIONS[2], men_p)
    node_weights = posterior_mass.sum(axis=0) / posterior_mass.sum()
    women_likelihood = stats.binom.pmf(
        ADMITTED[3], APPLICATIONS[3], special.expit(nodes)
    )
    score = -2 * np.log(node_weights @ women_likelihood)
    exact_scores = page("exact_scores")
    assert exact_scores["New row"][3] == pytest.approx(score)
    assert exact_scores["New row"].sum() < exact_scores["New department"].sum()
