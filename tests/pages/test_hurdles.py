"""The hurdles page and its likelihoods, against R and closed forms."""

import numpy as np
import pytest
from cases import REFERENCE
from scipy import optimize, special, stats

from monsters import load, pointwise, quap

HURDLE_MLE = REFERENCE["maximum_likelihood"]["biochemists_hurdle"]
TERMS = ["Intercept", "fem", "mar", "kid5", "phd", "ment", "p_Intercept", "p_ment"]


def compute_hurdle_poisson_pmf(y, lam, p):
    return np.where(y == 0, p, (1 - p) * stats.poisson.pmf(y, lam) / -np.expm1(-lam))


def compute_hurdle_gamma_pdf(y, mu, alpha, psi):
    density = stats.gamma.pdf(np.where(y == 0, 1, y), alpha, scale=mu / alpha)
    return np.where(y == 0, 1 - psi, psi * density)


def compute_hurdle_lognormal_pdf(y, mu, sigma, psi):
    density = stats.lognorm.pdf(y, sigma, scale=np.exp(mu))
    return np.where(y == 0, 1 - psi, psi * density)


def compute_zinb_pmf(y, mu, alpha, p):
    return p * (y == 0) + (1 - p) * stats.nbinom.pmf(y, alpha, alpha / (alpha + mu))


@pytest.mark.parametrize(
    ("fit_expression", "compute_likelihood"),
    [
        ("fits['Hurdle Poisson']", compute_hurdle_poisson_pmf),
        ("nb_fits['ZINB']", compute_zinb_pmf),
        ("gamma_model, gamma_idata", compute_hurdle_gamma_pdf),
        ("lognormal_model, lognormal_idata", compute_hurdle_lognormal_pdf),
    ],
)
def test_likelihood_matches_the_closed_form(page, fit_expression, compute_likelihood):
    model, idata = page(fit_expression)
    idata = idata.isel(chain=[0], draw=slice(25))
    draws = model.predict(idata, inplace=False).posterior
    parameters = {name: np.atleast_3d(draws[name])[0] for name in model.parameters}
    y = model.data[model.response_term.name].to_numpy()
    likelihood = compute_likelihood(y, **parameters)
    penalty = np.log(likelihood).var(axis=0, ddof=1)
    expected = -2 * (np.log(likelihood.mean(axis=0)) - penalty)
    np.testing.assert_allclose(pointwise(model, idata)["WAIC"], expected, rtol=1e-7)


def test_hurdle_matches_r(page):
    posterior = quap(page("fits['Hurdle Poisson'][0]"), random_seed=1).posterior
    for name, r_name in zip(TERMS, HURDLE_MLE["estimate"], strict=True):
        standard_error = HURDLE_MLE["se"][r_name]
        sign = -1 if name.startswith("p_") else 1  # R models Pr(y > 0).
        assert sign * float(posterior[name].mean()) == pytest.approx(
            HURDLE_MLE["estimate"][r_name], abs=standard_error / 10
        )
        assert float(posterior[name].std()) == pytest.approx(standard_error, rel=0.02)


def test_closed_form_matches_the_log_likelihood_in_r():
    data = load("biochemists")
    mle = list(HURDLE_MLE["estimate"].values())
    design = np.column_stack(
        [data.fem == "Women", data.mar == "Single", data.kid5, data.phd, data.ment]
    )
    lam = np.exp(mle[0] + design @ mle[1:6])
    psi = special.expit(mle[6] + mle[7] * data.ment)
    actual = np.log(compute_hurdle_poisson_pmf(data.art, lam, 1 - psi)).sum()
    assert actual == pytest.approx(HURDLE_MLE["loglik"], abs=0.001)


def test_negative_binomial_has_the_lowest_loo(page):
    table = page("loo_table")
    assert list(table.index) == ["NB", "ZIP", "Hurdle Poisson", "Poisson"]
    assert table.loc["ZIP", "dLOO"] > 2 * table.loc["ZIP", "dSE"]


def test_only_the_poisson_predicts_too_few_zeros(page):
    rootograms = page("rootograms")
    zero_counts = {name: plot.data[1].y[0] ** 2 for name, plot in rootograms.items()}
    assert zero_counts.pop("Poisson") < 200
    assert list(zero_counts.values()) == pytest.approx([275] * 3, abs=10)


def test_a_zero_component_adds_little_to_the_negative_binomial(page):
    table = page("nb_table")
    assert list(table.index) == ["ZINB", "Hurdle NB", "NB"]
    assert (table["dLOO"] < 2 * table["dSE"]).iloc[1:].all()


def test_effect_of_paying_is_near_the_raw_difference(page):
    people = page("people")
    pays_effect = page("pays_effect")
    outcomes = {
        "per cent who spend": 100 * (people["med"] > 0),
        "dollars per person": people["med"],
    }
    for name, outcome in outcomes.items():
        groups = outcome.groupby(people["pays"])
        expected = groups.mean().diff()[1]
        tolerance = np.hypot(*groups.sem()) / 2
        assert float(pays_effect[name].mean()) == pytest.approx(expected, abs=tolerance)


def test_hurdle_equals_zip_without_predictors(page):
    art = load("biochemists")["art"]
    rate = optimize.brentq(lambda mu: mu / -np.expm1(-mu) - art[art > 0].mean(), 1, 5)
    table = page("intercept_table")
    np.testing.assert_allclose(table.loc["lam"], rate, atol=0.01)
    np.testing.assert_allclose(table.loc["Pr(0)"], (art == 0).mean(), atol=0.005)
    assert np.ptp(table.loc["WAIC"]) < 0.2
    assert page("zip_prob_zero") == pytest.approx(0.2 + 0.8 * stats.poisson.pmf(0, 1))


def test_zero_component_is_a_logistic_regression(page):
    logistic_summary = page("logistic_summary")
    hurdle_summary = page("hurdle_summary")
    logistic = quap(page("logistic_model"), random_seed=1).posterior
    joint = quap(page("fits['Hurdle Poisson'][0]"), random_seed=1).posterior
    for name, r_name in {"Intercept": "zero_(Intercept)", "ment": "zero_ment"}.items():
        assert -float(logistic[name].mean()) == pytest.approx(
            HURDLE_MLE["estimate"][r_name], abs=0.002
        )
        for statistic in np.mean, np.std:
            assert float(statistic(logistic[name])) == pytest.approx(
                float(statistic(joint[f"p_{name}"])), abs=0.001
            )
        # The page's fits have other draws: allow four standard errors of 1,000 draws.
        tolerance = 4 * HURDLE_MLE["se"][r_name] / 1000**0.5
        assert logistic_summary["mean"][name] == pytest.approx(
            hurdle_summary["mean"][f"p_{name}"], abs=tolerance
        )


def test_probability_of_no_articles_matches_r(page):
    mle = HURDLE_MLE["estimate"]
    ment = np.array([0, 10, 20])
    expected = special.expit(-mle["zero_(Intercept)"] - mle["zero_ment"] * ment)
    np.testing.assert_allclose(page("zero_effect.estimate"), expected, atol=0.005)


def test_lognormal_fits_the_bins_better_and_the_mean_worse(page):
    people = page("people")
    bin_table = page("bin_table")
    design = np.column_stack(
        [np.ones(len(people)), people.pays, people.physlim == "yes", people.decades]
    )
    is_positive = (people["med"] > 0).to_numpy()
    log_amounts = np.log(people["med"][is_positive])
    coefficients, residual_ss, *_ = np.linalg.lstsq(design[is_positive], log_amounts)
    variance = residual_ss / is_positive.sum()
    expected_mean = np.mean(is_positive * np.exp(design @ coefficients + variance / 2))
    assert page("lognormal_y_rep.mean()") == pytest.approx(expected_mean, rel=0.02)
    assert page("lognormal_idata.posterior['pays'].mean().item()") == pytest.approx(
        coefficients[1], abs=0.005
    )
    assert page("gamma_y_rep.mean()") == pytest.approx(people["med"].mean(), rel=0.03)
    errors = bin_table.sub(bin_table["observed"], axis=0).abs().loc["0-10":"300-1,000"]
    assert (errors["lognormal"] < 0.6 * errors["gamma"]).all()
