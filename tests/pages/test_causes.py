"""The causes page, against the raw counts, individual ratings and quadrature."""

import numpy as np
import pandas as pd
import pytest
from cases import read_external_data
from scipy import special, stats

from monsters import effects, figures, load

UCB = load("ucb_admissions").pivot(index="dept", columns="gender")
PROPORTIONS = UCB["admit"] / UCB["applications"]
DEPARTMENT_GAPS = 100 * (PROPORTIONS["male"] - PROPORTIONS["female"])


def test_total_effect_matches_pooled_difference(page):
    pooled = 100 * UCB["admit"].sum() / UCB["applications"].sum()
    actual = page("berkeley")["estimate"]["Total"]
    assert actual == pytest.approx(pooled["male"] - pooled["female"], abs=0.3)


def test_common_gap_matches_mantel_haenszel_difference(page):
    weights = UCB["applications"].prod(axis=1) / UCB["applications"].sum(axis=1)
    expected = np.average(DEPARTMENT_GAPS, weights=weights)
    actual = page("berkeley")["estimate"]["Direct, one gap"]
    assert actual == pytest.approx(expected, abs=0.3)


def test_interaction_effect_matches_quadrature(page):
    intercept, slope = np.mgrid[-5:4:451j, -3:3:301j]
    log_prior = stats.norm.logpdf(intercept, 0, 2) + stats.norm.logpdf(slope)
    p = special.expit(np.stack([intercept, intercept + slope], axis=-1))
    gaps = []
    for y, n in zip(UCB["admit"].values, UCB["applications"].values, strict=True):
        log_likelihood = np.log(p) @ y + np.log1p(-p) @ (n - y)
        weights = special.softmax(log_prior + log_likelihood)
        gaps.append(100 * np.sum(weights * (p[..., 1] - p[..., 0])))
    department_sizes = UCB["applications"].sum(axis=1)
    estimates = page("berkeley")["estimate"]
    actual = estimates["Direct, six gaps"]
    assert actual == pytest.approx(np.average(gaps, weights=department_sizes), abs=0.15)
    # The prior shrinks the standardised difference, -4.3, by about a tenth.
    standardised = np.average(DEPARTMENT_GAPS, weights=department_sizes)
    assert actual == pytest.approx(standardised, rel=0.15)
    assert actual / estimates["Direct, one gap"] == pytest.approx(2, abs=0.3)


def test_only_department_a_has_interval_excluding_zero(page):
    low, high = page("gaps").quantile([0.055, 0.945]).to_numpy()
    assert (low < 0).all()
    assert (high < 0).tolist() == [True] + [False] * 5


@pytest.mark.parametrize("selection", [0, 1, 2])
def test_simulated_university_matches_quadrature(page, selection):
    ability = np.linspace(-6, 6, 601)
    male = np.arange(2)[:, None, None]
    well_funded = np.arange(2)[:, None]
    p_choice = special.expit(-1 + 2 * male + selection * ability)
    weight = stats.bernoulli.pmf(well_funded, p_choice) * stats.norm.pdf(ability)
    weight /= weight.sum()
    p_admit = special.expit(-1.2 + 1.5 * well_funded + ability + 0.3 * male)
    rates = (weight * p_admit).sum(axis=2) / weight.sum(axis=2)
    estimate = 100 * (rates[1] - rates[0]) @ weight.sum(axis=(0, 2))
    true_effect = 100 * (weight * (p_admit[1] - p_admit[0])).sum()

    _, actual = page("simulations")[selection]
    assert actual["True"] == pytest.approx(true_effect, abs=0.05)
    assert actual["Estimated"] == pytest.approx(estimate, abs=0.7)  # 3 standard errors
    if selection == 0:
        assert estimate == pytest.approx(true_effect)
    else:
        assert estimate < 0 < true_effect


def test_stratum_model_matches_regression_on_individual_means(page):
    ratings = read_external_data("Trolley.csv")
    by_person = ratings.groupby(["id", "edu", "male", "age"])
    people = by_person["response"].mean().reset_index()
    education = pd.get_dummies(people["edu"].map(page("level_map")))
    ages = pd.get_dummies(pd.cut(people["age"], [0, 17, 24, 34, 49, 72]))
    x = np.column_stack([people["male"], education[page("levels")[1:]], ages])
    x = x.astype(float)
    slopes, (rss,), *_ = np.linalg.lstsq(x, people["response"])
    residual_variance = rss / (len(x) - x.shape[1])
    standard_errors = np.sqrt(residual_variance * np.diag(np.linalg.inv(x.T @ x)))
    intervals = {
        0: page("gender_effect").filter(like="difference"),
        5: page("education").loc["Stratum means"],
    }
    for index, actual in intervals.items():
        estimate, low, high = actual
        se = standard_errors[index]
        assert estimate == pytest.approx(slopes[index], abs=se / 10)
        # The page estimates sigma from the strata, with a chi-squared sampling error.
        df = len(page("strata")) - x.shape[1]
        variance_ratio = ((high - low) / (2 * stats.norm.ppf(0.945) * se)) ** 2
        assert 0.025 < stats.chi2.cdf(df * variance_ratio, df) < 0.975


def test_adjusting_for_age_alone_reverses_education_effect(page):
    totals = page("ratings").groupby("age")[["total", "n"]].sum()
    mean_by_age = totals["total"] / totals["n"]
    assert set(mean_by_age.nlargest(2).index) == {"10-17", "18-24"}
    fit = page("fit_model('weighted(response, n) ~ mo(edu) + age', ratings, family)")
    assert effects(*fit, "edu")["difference"].iloc[-1] > 0


def test_adjusted_education_effect_is_positive_only_if_monotonic(page):
    unadjusted, adjusted, categorical, by_stratum = page("education").itertuples()
    assert unadjusted.estimate < 0 < adjusted.low
    assert categorical.low < 0 < categorical.estimate < adjusted.low
    width_ratio = (by_stratum.high - by_stratum.low) / (
        categorical.high - categorical.low
    )
    assert width_ratio == pytest.approx(3, abs=0.4)
    assert by_stratum.low < -0.3
    assert by_stratum.high > 0.5
    assert page("gender_effect")["difference_low"] > 0.2


def test_fits_with_light_tails_do_not_use_nuts(page):
    """The adjusted monotonic model has a heavy tail, so the page fits it by `quap`."""
    fits = page("[*ucb_fits.values(), stratum_fit, trend_fit]")
    fits += [page("fits")[name] for name in ["Unadjusted", "Adjusted, categories"]]
    for _, idata in fits:
        assert idata.posterior.attrs["route"] == "importance sampling"


def get_coefficient(posterior, term, level):
    return posterior[term].sel({f"{term}_dim": level}).to_numpy().ravel()


def test_poststratification_matches_manual_calculation(page):
    posterior = page("stratum_fit")[1].posterior
    census = page("census")
    assert census.sum().sum() == 10_000
    expected = np.ravel(posterior["Intercept"] + posterior["male"] / 2)
    for term, counts in {"edu": census.sum(axis=1)[1:], "age": census.sum()}.items():
        for level, count in counts.items():
            expected += count / 10_000 * get_coefficient(posterior, term, level)

    means = page("means")
    assert means["Town"].to_numpy() == pytest.approx(expected)
    observed = np.average(page("ratings")["response"], weights=page("ratings")["n"])
    assert means["Volunteers"].mean() == pytest.approx(observed, abs=0.03)
    assert (means["Difference"] < 0).mean() > 0.85
    assert means["Town"].std() > means["Volunteers"].std()


def test_degree_effect_equals_difference_of_coefficients(page):
    posterior = page("stratum_fit")[1].posterior
    expected = get_coefficient(posterior, "edu", "Bachelor")
    expected = expected - get_coefficient(posterior, "edu", "Diploma")
    contrasts = page("contrasts")
    assert contrasts["Categories"].to_numpy() == pytest.approx(expected)
    assert (contrasts.mean().abs() < contrasts.std()).all()
    assert contrasts["Trend"].std() < contrasts["Categories"].std()


def test_volunteer_means_match_simulation(page):
    rng = np.random.default_rng(1)
    degree, interest = rng.integers(2, size=(2, 2_000_000))
    responded = rng.random(degree.size) < 0.01 + 0.04 * (degree + interest)
    expected = [4 + interest[responded & (degree == d)].mean() for d in (0, 1)]
    assert page("volunteer_means").tolist() == pytest.approx(expected, abs=0.01)


def test_permutation_test_matches_scipy(page):
    storms = load("hurricanes").query("Year >= 1979")
    groups = [deaths.to_numpy() for _, deaths in storms.groupby("mf")["deaths"]]
    result = stats.permutation_test(
        groups,
        lambda f, m, axis: f.mean(axis) / m.mean(axis),
        alternative="greater",
        rng=1,
    )
    assert page("is_as_large").mean() == pytest.approx(result.pvalue, abs=0.02)


def test_diagram_directs_edges_and_escapes_labels():
    positions = {"<b>x": (0, 0), "y": (2, 0), "z": (1, 1)}
    figure = figures.diagram(positions, [("z", "y")], highlight=[("<b>x", "y")])
    edges = [(a.ax, a.ay, a.x, a.y, a.arrowcolor) for a in figure.layout.annotations]
    assert edges == [(1, 1, 2, 0, figures.OBSERVED), (0, 0, 2, 0, figures.MODEL)]
    assert figure.data[0].text[0] == "&lt;b&gt;x"
    with pytest.raises(ValueError, match="'w' a position"):
        figures.diagram(positions, [("z", "w")])
    with pytest.raises(ValueError, match="same position"):
        figures.diagram(positions, [("z", "z")])
