"""The gamma-Poisson page, against R and against posteriors computed with SciPy."""

import numpy as np
import pytest
from cases import REFERENCE
from scipy import special, stats
from scipy_posterior import assert_same_moments, sample_by_importance

from monsters import load

R_FITS = REFERENCE["maximum_likelihood"]
STORMS = load("hurricanes").assign(
    intercept=1,
    male=lambda s: s["mf"] == "m",
    damage=lambda s: np.log(s["BaseDam2014"] / 1000),
    early=lambda s: s["Year"] < 1979,
    centred_damage=lambda s: s["damage"] - np.log(10),
    interaction=lambda s: s["male"] * s["centred_damage"],
)
TERMS = ["intercept", "male", "damage"]
NODE_COUNT = 30


def compute_lognormal_logp(y, log_mu, sigma):
    """Integrate each log rate on a grid that spans its Poisson likelihood."""
    low = np.log(stats.gamma.ppf(1e-6, np.maximum(y, 0.9)))
    high = np.log(stats.gamma.isf(1e-6, y + 1))
    nodes, step = np.linspace(low, high, NODE_COUNT, retstep=True)
    integral = 0
    for node in nodes:
        weight = stats.poisson.pmf(y, np.exp(node)) * step
        integral += weight * np.exp(-0.5 * ((node - log_mu) / sigma) ** 2)
    return np.log(integral / (sigma * np.sqrt(2 * np.pi)))


def compute_log_likelihood(family, y, log_mu, dispersion):
    if family == "Poisson-lognormal":
        return compute_lognormal_logp(y, log_mu, dispersion)
    mu = np.exp(log_mu)
    shape = dispersion if family == "NB2" else mu / dispersion
    return stats.nbinom.logpmf(y, shape, shape / (shape + mu))


def fit_reference(family, storms=STORMS, terms=TERMS, theta_mean=100):
    """Sample the coefficients, followed by the log dispersion or its coefficients."""
    x = storms[terms].to_numpy(float)
    y = storms["deaths"].to_numpy()
    size = len(terms)
    prior = stats.norm([2] + [0] * (size - 1), [2] + [1] * (size - 1))
    dispersion_prior = stats.expon(scale=theta_mean if family == "NB1" else 1)

    def compute_logp(points):
        b, dispersion_parameters = np.hsplit(points, [size])
        if family == "distributional":
            dispersion = np.exp(dispersion_parameters @ x.T)
            log_prior = prior.logpdf(dispersion_parameters)
        else:
            dispersion = np.exp(dispersion_parameters)
            log_prior = dispersion_prior.logpdf(dispersion) + dispersion_parameters
        log_likelihood = compute_log_likelihood(family, y, b @ x.T, dispersion)
        return np.hstack([log_likelihood, prior.logpdf(b), log_prior]).sum(axis=1)

    start = [3] + [0] * (size - 1)
    return sample_by_importance(
        compute_logp, start + (start if family == "distributional" else [1])
    )


@pytest.mark.parametrize(
    ("fit_name", "reference_name"),
    [
        ("nb1", "gamma_poisson"),
        ("nb2", "negative_binomial"),
        ("nb2_era", "with_era"),
        ("lognormal", "poisson_lognormal"),
        ("lognormal_era", "poisson_lognormal_with_era"),
    ],
)
def test_slopes_match_r_after_prior_shrinkage(page, fit_name, reference_name):
    reference = R_FITS[f"hurricanes_{reference_name}"]
    posterior = page(f"{fit_name}_idata").posterior
    for term, r_term in {"mf": "mfm", "log(billions)": "log(BaseDam2014)"}.items():
        se = reference["se"][r_term]
        expected_mean = reference["estimate"][r_term] / (1 + se**2)  # Normal(0, 1)
        expected_sd = se / np.hypot(1, se)
        assert float(posterior[term].mean()) == pytest.approx(expected_mean, abs=se / 4)
        assert float(posterior[term].std()) == pytest.approx(expected_sd, rel=0.05)


@pytest.mark.parametrize(
    ("fit_name", "parameter", "reference_name"),
    [("nb1", "theta", "gamma_poisson"), ("nb2", "alpha", "negative_binomial")],
)
def test_dispersion_matches_r(page, fit_name, parameter, reference_name):
    actual = float(page(f"{fit_name}_idata").posterior[parameter].median())
    expected = R_FITS[f"hurricanes_{reference_name}"]["dispersion"]
    assert actual == pytest.approx(expected, rel=0.03)


def test_lognormal_posterior_and_loo_match_numerical_integration(page):
    draws = fit_reference("Poisson-lognormal").draws
    posterior = page("lognormal_idata").posterior
    assert_same_moments(posterior["mf"], draws[:, 1])
    assert_same_moments(posterior["1|storm_sigma"], np.exp(draws[:, 3]))

    log_mu = draws[:, :3] @ STORMS[TERMS].to_numpy(float).T
    y = STORMS["deaths"].to_numpy()
    logp = compute_lognormal_logp(y, log_mu, np.exp(draws[:, 3:]))
    expected = 2 * (special.logsumexp(-logp, axis=0) - np.log(len(draws)))
    actual = page("deviances")["Poisson-lognormal"].to_numpy()
    assert actual == pytest.approx(expected, abs=0.3)
    assert page("pareto_k")["Poisson-lognormal"].max() < 0.7


def test_lognormal_halves_the_nb2_coefficient(page):
    slope = page("lognormal_idata").posterior["mf"]
    nb2_slope = page("nb2_idata").posterior["mf"]
    assert float(slope.mean() / nb2_slope.mean()) == pytest.approx(0.5, abs=0.1)
    assert nb2_slope.quantile(0.945) < 0 < slope.quantile(0.945)


def test_only_nb2_and_lognormal_pass_predictive_check(page):
    observed = page("observed_means")
    is_covered = {
        name: observed.between(means.quantile(0.055), means.quantile(0.945)).tolist()
        for name, means in page("replicated_means").items()
    }
    assert is_covered["NB2"] == is_covered["Poisson-lognormal"] == [True] * 3
    assert is_covered["Poisson"] == [False] * 3
    assert not is_covered["NB1"][0]


@pytest.mark.parametrize(("family", "name"), [("NB1", "Katrina"), ("NB2", "Audrey")])
def test_refitting_most_influential_storm_does_not_improve_loo(page, family, name):
    pareto_k = page("pareto_k")[family].reset_index(drop=True)
    index = pareto_k.idxmax()
    assert STORMS["Name"][index] == name
    assert pareto_k.drop(index).max() < 0.7
    training_evidence = fit_reference(family, STORMS.drop(index)).log_evidence
    exact = -2 * (fit_reference(family).log_evidence - training_evidence)
    assert page("deviances")[family].iloc[index] < exact + 1.5


def test_loo_ranks_models_as_r_log_likelihoods_do(page):
    comparison = page("comparison")
    ranking = comparison["LOO"].sort_values().index.tolist()
    assert ranking == ["Poisson-lognormal", "NB2", "NB1", "Poisson"]
    loglik_difference = R_FITS["hurricanes_poisson_lognormal"]["loglik"]
    loglik_difference -= R_FITS["hurricanes_negative_binomial"]["loglik"]
    difference, se = comparison.loc["NB2", ["difference", "its SE"]]
    assert difference > 2 * loglik_difference  # LOO also penalises Audrey's influence
    assert 1.5 < difference / se < 2
    by_storm = page("differences")["NB2"]
    assert by_storm["Audrey 1957"] / difference == pytest.approx(0.5, abs=0.12)
    assert (by_storm > 0).mean() > 0.6


@pytest.mark.parametrize(
    ("family", "fit_name"), [("NB2", "nb2"), ("Poisson-lognormal", "lognormal")]
)
def test_era_shrinks_name_coefficient(page, family, fit_name):
    idata = page(f"{fit_name}_era_idata")
    expected = fit_reference(family, terms=[*TERMS, "early"]).draws
    assert len(idata.observed_data["deaths"]) == len(STORMS)
    assert_same_moments(idata.posterior["mf"], expected[:, 1])
    assert_same_moments(idata.posterior["early"], expected[:, 3])
    assert np.exp(expected[:, 3].mean()) == pytest.approx(2, abs=0.3)
    unadjusted = float(page(f"{fit_name}_idata").posterior["mf"].mean())
    assert 0 < expected[:, 1].mean() / unadjusted < 0.55
    assert np.quantile(expected[:, 1], 0.945) > 0


@pytest.mark.parametrize(
    ("name", "terms"),
    [("Severe storms", ["centred_damage", "interaction"]), ("Without damage", [])],
)
def test_other_specifications_leave_sign_uncertain(page, name, terms):
    terms = ["intercept", "male", "early", *terms]
    expected = fit_reference("Poisson-lognormal", terms=terms).draws[:, 1]
    assert_same_moments(page("name_slopes")[name], expected)
    assert expected.mean() < page("lognormal_era_idata").posterior["mf"].mean()
    assert expected.mean() / expected.std() == pytest.approx(-1, abs=0.3)


def test_simulated_mixture_matches_scipy(page):
    distribution = stats.nbinom(3 / 5, 1 / 6)
    expected = [distribution.mean(), distribution.var(), distribution.pmf(0)]
    np.testing.assert_allclose(page("moments")["formula"], expected)
    np.testing.assert_allclose(page("moments")["simulated"], expected, rtol=0.03)


@pytest.mark.parametrize("prior_mean", [1, 100, 1000])
def test_prior_sensitivity_matches_scipy(page, prior_mean):
    expected = fit_reference("NB1", theta_mean=prior_mean).draws
    assert_same_moments(page("slope_draws")[prior_mean], expected[:, 1])
    assert_same_moments(page("theta_draws")[prior_mean], np.exp(expected[:, 3]))


def test_recent_storms_match_era_adjusted_estimate(page):
    expected = fit_reference("NB2", STORMS[~STORMS["early"]]).draws[:, 1]
    assert_same_moments(page("recent_idata").posterior["mf"], expected)
    adjusted = float(page("nb2_era_idata").posterior["mf"].mean())
    assert expected.mean() == pytest.approx(adjusted, abs=expected.std() / 4)


@pytest.mark.parametrize(
    ("fit_name", "terms"), [("free", TERMS), ("free_era", [*TERMS, "early"])]
)
def test_distributional_regression_matches_scipy(page, fit_name, terms):
    posterior = page(f"{fit_name}_idata").posterior
    expected = fit_reference("distributional", terms=terms).draws
    assert_same_moments(posterior["mf"], expected[:, 1])
    assert_same_moments(posterior["theta_log(billions)"], expected[:, len(terms) + 2])


@pytest.mark.parametrize("name", ["Severe storms", "Without damage"])
def test_nb2_effect_in_other_specifications_depends_on_katrina(page, name):
    slopes = page("nb2_slopes")[name]
    assert slopes["All storms"].mean() < page("name_slopes")[name].mean()
    assert slopes["All storms"].mean() < slopes["No Katrina"].mean()
    assert abs(slopes["No Katrina"].mean()) < slopes["No Katrina"].std()
