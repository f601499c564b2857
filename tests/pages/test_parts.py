"""The page on parts, against SciPy, the Borel-Tanner law and maximum likelihood."""

import numpy as np
import pytest
from scipy import optimize, special, stats

LOG_LIKELIHOOD_SCALE = 10_000  # Keeps the optimizer's objective near 1.


def compute_branching_pmf(y, lam, delta):
    """Sum the Borel-Tanner probability of `y` over the number of first visits."""
    first_visits = np.arange(1, 100)[:, None]
    borel_tanner = (
        first_visits / np.maximum(y, 1) * stats.poisson.pmf(y - first_visits, delta * y)
    )
    positive_pmf = (stats.poisson.pmf(first_visits, lam) * borel_tanner).sum(axis=0)
    return np.where(y == 0, np.exp(-lam), positive_pmf)


def fit_truncated_mle(people, compute_pmf, initial_values):
    """Return the estimates and maximum log-likelihood for the positive counts."""
    columns = ["visits", "health", "chronic", "insurance"]
    rows = people.query("visits > 0").value_counts(columns).reset_index(name="n")
    y = rows["visits"].to_numpy()
    design = np.column_stack(
        [
            np.ones(len(y)),
            rows.health == "poor",
            rows.health == "excellent",
            rows.chronic,
            rows.insurance == "yes",
        ]
    )

    def compute_loss(parameters):
        arguments = np.exp(design @ parameters[:5]), design, parameters[5:]
        pmf = compute_pmf(y, *arguments) / (1 - compute_pmf(0 * y, *arguments))
        return -rows["n"] @ np.log(pmf) / LOG_LIKELIHOOD_SCALE

    result = optimize.minimize(compute_loss, [1, 0, 0, 0, 0, *initial_values])
    return result.x, -LOG_LIKELIHOOD_SCALE * result.fun


def compute_gp_pmf(y, lam, design, coefficients):
    """The generalised Poisson pmf is lam / rate times Poisson(y | lam + delta y)."""
    rate = lam + special.expit(design[:, : len(coefficients)] @ coefficients) * y
    return lam / rate * stats.poisson.pmf(y, rate)


def compute_bnb_pmf(y, mu, design, log_shapes):
    r, k = np.exp(log_shapes)
    return stats.betanbinom._pmf(y, r, 1 + k, mu * k / r)  # `pmf` needs an integer r.


def test_custom_zip_matches_the_closed_form(page):
    family = page("custom_zip")
    y = np.arange(30)
    expected = 0.3 * (y == 0) + 0.7 * stats.poisson.pmf(y, 2)
    np.testing.assert_allclose(family.pmf(y, lam=2, p=0.3), expected)
    assert family.mean(lam=2, p=0.3) == pytest.approx(expected @ y)
    draws = family.draw(np.random.default_rng(1), lam=np.full(100_000, 2), p=0.3)
    proportions = np.bincount(draws, minlength=30) / draws.size
    np.testing.assert_allclose(proportions, expected, atol=0.006)


@pytest.mark.parametrize(("lam", "delta"), [(2, 0.6), (0.3, 0.9), (8, 0.05)])
def test_generalised_poisson_matches_the_branching_process(page, lam, delta):
    family = page("generalised_poisson")
    y = np.arange(90)
    expected = compute_branching_pmf(y, lam, delta)
    np.testing.assert_allclose(family.pmf(y, lam=lam, delta=delta), expected, rtol=1e-9)
    draws = family.draw(np.random.default_rng(1), lam=np.full(10**5, lam), delta=delta)
    proportions = np.bincount(draws, minlength=90)[:90] / draws.size
    np.testing.assert_allclose(proportions, expected, atol=0.006)


def test_slider_distributions_have_equal_mean_and_variance(page):
    y = np.arange(25)  # Pr(y >= 25) is negligible at delta = 0.2.
    traces = page("plot_matched_pmfs")(0.2).data
    gp_pmf, nb_pmf = (np.array(trace.y) for trace in traces)
    for pmf in gp_pmf, nb_pmf:
        moments = [pmf @ y, pmf @ (y - 6) ** 2]
        assert moments == pytest.approx([6, 6 / 0.8**2], rel=0.002)
    assert nb_pmf[0] > gp_pmf[0]


def test_hurdle_fit_is_near_maximum_likelihood(page):
    mle, _ = fit_truncated_mle(page("people"), compute_gp_pmf, [0])
    posterior = page("fits['Hurdle gen. Poisson'][1]").posterior
    expected = {"chronic": mle[3], "insurance": mle[4], "delta": special.expit(mle[5])}
    for name, value in expected.items():
        draws = posterior[name]
        assert float(draws.mean()) == pytest.approx(value, abs=float(draws.std()) / 4)


def test_rootogram_residuals_match_the_caption(page):
    y_rep = page("y_rep")
    frequencies = page("frequencies")
    residuals = {
        name: np.sqrt(np.bincount(y.ravel())[:3] / len(y)) - np.sqrt(frequencies[:3])
        for name, y in y_rep.items()
    }
    assert (residuals["Gen. Poisson"] * [-1, 1, 1] > 1).all()
    assert abs(residuals["NB1"][0]) < 1 < residuals["NB1"][1]
    assert np.abs(residuals["Hurdle gen. Poisson"]).max() < 1
    assert np.quantile(page("tail_counts"), 0.945) < frequencies[40:].sum()


def test_gamma_poisson_predicts_most_of_the_zeros(page):
    # 666 is the expected number at the maximum likelihood estimate.
    assert page("zero_counts['NB1']") == pytest.approx(666, abs=9)


def test_waic_differences_exceed_two_standard_errors(page):
    waic_table = page("waic_table")
    nb1_table = page("nb1_table")
    assert list(waic_table.index[:2]) == [
        "Hurdle gen. Poisson",
        "Zero-inflated gen. Poisson",
    ]
    assert nb1_table.index[0] == "Hurdle NB1"
    for table in waic_table, nb1_table:
        assert (table["dWAIC"] > 2 * table["dSE"]).iloc[1:].all()


def test_models_without_a_zero_component_understate_the_effect_on_zeros(page):
    people = page("people")
    mean_effects = page("mean_effects.estimate")
    zero_effects = page("zero_effects.estimate")
    strata = [people["health"], people["chronic"].clip(upper=3)]
    prob_zero = (people["visits"] == 0).groupby([*strata, people["insurance"]]).mean()
    differences = prob_zero.unstack().diff(axis=1)["yes"].dropna()
    weights = people.groupby(strata).size()[differences.index]
    stratified = np.average(differences, weights=weights)
    np.testing.assert_allclose(
        zero_effects.drop(["Gen. Poisson", "NB1"]), stratified, atol=0.015
    )
    assert (zero_effects[["Gen. Poisson", "NB1"]] > stratified + 0.025).all()
    assert mean_effects.between(1.25, 1.75).all()  # "about one and a half"
    for estimates in mean_effects, -zero_effects:  # "by about a quarter"
        assert np.ptp(estimates) / estimates.median() == pytest.approx(0.25, abs=0.08)


def test_faulty_draws_have_the_wrong_mean_and_the_right_zeros(page):
    draws = page("faulty_draws")
    assert draws.mean() == pytest.approx(2 + 2 * 0.6, abs=0.03)
    assert np.mean(draws == 0) == pytest.approx(np.exp(-2), abs=0.003)


def test_delta_by_health_is_near_maximum_likelihood(page):
    mle, _ = fit_truncated_mle(page("people"), compute_gp_pmf, [0, 0, 0])
    average, poor, excellent = mle[5:]
    expected = special.expit([average + poor, average, average + excellent])
    actual = page("delta_draws.mean(['chain', 'draw'])")
    np.testing.assert_allclose(actual, expected, atol=0.01)
    assert page("delta_table.index[0]") == "By health"
    assert page("delta_table.dLOO.max() < delta_table.dSE.max()")


def test_beta_negative_binomial_matches_scipy_and_aic(page):
    y = np.arange(5000)
    actual = page("bnb_family").pmf(y, mu=6, r=2, k=3)
    np.testing.assert_allclose(actual, stats.betanbinom.pmf(y, 2, 4, 9), rtol=1e-7)
    _, bnb_log_likelihood = fit_truncated_mle(page("people"), compute_bnb_pmf, [1, 1])
    _, gp_log_likelihood = fit_truncated_mle(page("people"), compute_gp_pmf, [0])
    aic_difference = 2 * (bnb_log_likelihood - gp_log_likelihood) - 2
    assert page("bnb_table.dWAIC['Hurdle gen. Poisson']") == pytest.approx(
        aic_difference, abs=4
    )
