"""The zero-inflation page, against R, closed forms and simulated parameter values."""

import bambi as bmb
import numpy as np
import pytest
from cases import REFERENCE
from scipy import optimize, special, stats

from monsters import effects, hurdle, poisson, quap, sample

# Estimates and standard errors from pscl::zeroinfl(kids ~ education + decades).
FERTILITY_MLE = {
    "education": (-0.04224, 0.00771),
    "decades": (0.10884, 0.01836),
    "p_education": (0.2035, 0.07167),
    "p_decades": (0.5446, 0.22305),
}


def interval_contains(draws, value):
    lower, upper = np.quantile(draws, [0.055, 0.945])
    return lower < value < upper


def compute_zip_pmf(y, p, lam):
    return p * (y == 0) + (1 - p) * stats.poisson.pmf(y, lam)


def read_rootogram(figure):
    """Return the observed frequencies, and the predicted means and 89% limits."""
    observed = np.array(figure.data[-1].customdata)
    means = np.array(figure.data[0].customdata)[: len(observed)]
    limits = [trace.customdata for trace in figure.data[1 : len(observed) + 1]]
    return observed, means, *np.transpose(limits)


def test_zip_recovers_the_parameters_and_poisson_is_biased(page):
    assert interval_contains(page("p"), 0.2)
    assert interval_contains(page("lam"), 1)
    assert np.quantile(page("poisson_rate"), 0.945) < 0.9


def test_structural_probability_matches_quadrature(page):
    frequencies = np.bincount(page("year.y"))
    logit_p, log_lam = np.meshgrid(np.linspace(-5, 1, 121), np.linspace(-0.6, 0.6, 61))
    p = special.expit(logit_p)
    lam = np.exp(log_lam)
    pmf = compute_zip_pmf(np.arange(len(frequencies)), p[..., None], lam[..., None])
    log_prior = -(logit_p**2) / 2 - (log_lam / 10) ** 2 / 2
    weights = special.softmax(np.log(pmf) @ frequencies + log_prior)
    draws = page("prob_structural")
    expected = np.sum(weights * p / pmf[..., 0])
    # The quadratic approximation's error is about 0.3 sd for this model.
    assert float(draws.mean()) == pytest.approx(expected, abs=0.4 * float(draws.std()))
    assert page("zip_idata.posterior.p_Intercept.mean()") > np.sum(weights * logit_p)
    assert interval_contains(draws, page("day_off.sum() / zero_count"))


def test_rootograms_show_the_poisson_misfit(page):
    observed, means, lower, _ = read_rootogram(page("rootograms['Poisson']"))
    assert observed.tolist() == np.bincount(page("year.y")).tolist()
    assert observed[1] < lower[1]
    assert (observed > means)[[0, 3, 4, 5]].all()
    observed, _, lower, upper = read_rootogram(page("rootograms['ZIP']"))
    assert ((lower <= observed) & (observed <= upper)).all()


def test_loo_favours_the_zip_by_under_two_standard_errors(page):
    row = page("loo_table").loc["Poisson"]
    assert 0 < -row["elpd_diff"] < 2 * row["dse"]


def test_estimate_p_maximizes_the_likelihood(page):
    y = page("year.y").to_numpy()
    result = optimize.minimize(
        lambda x: -np.log(compute_zip_pmf(y, *x)).sum(),
        [0.3, 1],
        bounds=[(0.01, 0.9), (0.1, 5)],
    )
    assert page("estimate_p")(y[None])[0] == pytest.approx(result.x[0], abs=1e-4)


def test_sampling_sd_matches_the_fisher_information(page):
    y = np.arange(30)
    step = 1e-6
    pmf = compute_zip_pmf(y, 0.2, 1)
    shifted = [compute_zip_pmf(y, 0.2 + step, 1), compute_zip_pmf(y, 0.2, 1 + step)]
    gradients = (np.array(shifted) - pmf) / step
    covariance = np.linalg.inv(365 * gradients / pmf @ gradients.T)
    assert page("counts_sd") == pytest.approx(covariance[0, 0] ** 0.5, rel=0.1)
    assert page("observed_sd") == pytest.approx(np.sqrt(0.2 * 0.8 / 365), rel=0.07)


@pytest.mark.parametrize("name", FERTILITY_MLE)
def test_fertility_slopes_match_r(page, name):
    draws = page("fertility_idata").posterior[name]
    estimate, standard_error = FERTILITY_MLE[name]
    assert interval_contains(draws, estimate)
    assert not interval_contains(draws, 0)
    # The Normal(0, 1) prior on logit p conflicts mildly with an estimate near -3.
    assert float(draws.mean()) == pytest.approx(estimate, abs=0.75 * standard_error)


def test_zip_fits_the_fertility_zeros_but_not_the_ones_and_twos(page):
    row = page("fertility_table").loc["NB"]
    assert row["dWAIC"] > 2 * row["dSE"]
    for name, figure in page("fertility_rootograms").items():
        observed, _, lower, upper = read_rootogram(figure)
        assert (lower[0] < observed[0] < upper[0]) == (name == "ZIP")
        assert observed[1] < lower[1]
        assert observed[2] > upper[2]


def test_education_effects_agree_with_a_hurdle_model(page):
    formula = page("fertility_model.formula")
    priors = page("regression_priors")
    model = bmb.Model(formula, page("women"), hurdle(poisson()), priors)
    idata = quap(model, draws=1000, random_seed=1)
    mean_effect = page("mean_effect")
    zero_effect = page("zero_effect")
    for quantity, actual in {"mean": mean_effect, "zero": zero_effect}.items():
        expected = effects(model, idata, "education", [12, 16], of=quantity)
        np.testing.assert_allclose(actual["estimate"], expected["estimate"], atol=0.03)
    assert zero_effect.loc[16, "difference_low"] > 0
    mean_among_mothers = mean_effect["estimate"] / (1 - zero_effect["estimate"])
    assert mean_among_mothers[16] < mean_among_mothers[12] - 0.2


def test_moments_recover_the_parameters(page):
    y = np.arange(60)
    pmf = compute_zip_pmf(y, 0.35, 2.5)
    mean = pmf @ y
    actual = page("solve_moments")(mean, pmf @ (y - mean) ** 2)
    assert actual.tolist() == pytest.approx([0.35, 2.5])


@pytest.mark.parametrize("p", [0, 0.05, 0.1, 0.2, 0.4])
def test_bias_and_coverage_equal_their_exact_values(page, p):
    totals = np.arange(1, 600)
    days_worked = np.arange(366)
    days_pmf = stats.binom.pmf(days_worked, 365, 1 - p)
    totals_pmf = stats.poisson.pmf(totals[:, None], days_worked) @ days_pmf

    def compute_coverage(value):
        cdf = special.gammainc(totals, 365 * value)
        return totals_pmf @ ((cdf > 0.055) & (cdf < 0.945))

    row = page("bias_table").loc[p]
    assert row["estimate"] == pytest.approx(1 - p, abs=0.005)
    assert row["covers rate"] == pytest.approx(compute_coverage(1), abs=0.03)
    assert row["covers mean"] == pytest.approx(compute_coverage(1 - p), abs=0.03)


def test_offset_recovers_the_ratio_per_scribe(page):
    ratios = page("rate_ratios")
    assert interval_contains(ratios["per scribe"], 0.4 / 0.25)
    assert interval_contains(ratios["per house"], (4 * 0.4) / (12 * 0.25))


def test_pooled_records_match_quadrature(page):
    y, days = page("records").to_numpy().T
    assert y.sum() == page("year.y.sum()")
    assert days.sum() == 365
    log_rate, logit_p = np.meshgrid(np.linspace(-0.6, 0.3, 60), np.linspace(-6, 0, 60))
    rate = np.exp(log_rate)
    p = special.expit(logit_p)
    pmf = compute_zip_pmf(y, p[..., None], rate[..., None] * days)
    log_prior = -((log_rate / 1.5) ** 2) / 2 - logit_p**2 / 2
    weights = special.softmax(np.log(pmf).sum(-1) + log_prior)
    for draws, values in zip(page("daily_rate, record_p"), [rate, p], strict=True):
        expected = np.sum(weights * values)
        tolerance = float(draws.std()) / 10
        assert float(draws.mean()) == pytest.approx(expected, abs=tolerance)


def test_biochemists_zip_matches_r(page):
    reference = REFERENCE["maximum_likelihood"]["biochemists_zip"]
    mle = reference["estimate"]
    model = page("article_fits['p ~ ment'][0]")
    posterior = sample(model, draws=1000, random_seed=1).posterior
    names = ["Intercept", "fem", "mar", "kid5", "phd", "ment", "p_Intercept", "p_ment"]
    for name, r_name in zip(names, mle, strict=True):
        tolerance = reference["se"][r_name] / 4
        assert float(posterior[name].mean()) == pytest.approx(
            mle[r_name], abs=tolerance
        )
    ment = np.array([0, 10, 20])
    log_lam = mle["count_(Intercept)"] + 3 * mle["count_phd"] + ment * mle["count_ment"]
    p = special.expit(mle["zero_(Intercept)"] + ment * mle["zero_ment"])
    expected = (1 - p) * np.exp(log_lam)
    np.testing.assert_allclose(page("by_mentor.expected"), expected, rtol=0.03)
    assert page("article_table.index[0]") == "p ~ ment"


def test_zero_inflated_binomial_recovers_the_parameters(page):
    pmf = page("zib_pmf")
    np.testing.assert_allclose(pmf["family"], pmf["formula"], rtol=1e-6)
    assert interval_contains(page("trap_p"), 0.3)
    assert interval_contains(page("trap_q"), 0.25)
