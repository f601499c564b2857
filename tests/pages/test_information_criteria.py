"""The information criteria page, against exact values."""

from functools import reduce

import numpy as np
import pytest
from cases import REFERENCE
from scipy import special, stats

from monsters import diagnostics, gamma_poisson, load, negative_binomial, pointwise

EXACT = REFERENCE["exact"]["m11_5"]
Y, N = load("ucb_admissions")[["admit", "applications"]].to_numpy().T
LOG_BINOMIAL_COEFFICIENTS = np.log(special.comb(N, Y)).sum()


def test_m11_5_converges(page):
    summary = diagnostics(page("idata")).iloc[0]
    assert summary["largest R-hat"] < 1.01
    assert summary["divergences"] == 0


def test_criteria_match_exact_values(page):
    scores = page("scores")
    expected = [EXACT["DIC"], EXACT["WAIC"], -2 * EXACT["elpd_leaving_out_one_row"]]
    assert scores["score"].tolist() == pytest.approx(expected, abs=0.3)
    penalties = scores["penalty"][["DIC", "WAIC"]].tolist()
    assert penalties == pytest.approx([EXACT["pDIC"], EXACT["pWAIC"]], abs=0.15)


@pytest.mark.parametrize(
    ("variable", "unit"), [("exact_by_row", "row"), ("exact_by_dept", "department")]
)
def test_grid_cross_validation_matches_reference(page, variable, unit):
    expected = -2 * EXACT[f"elpd_leaving_out_one_{unit}"]
    assert page(variable) == pytest.approx(expected, abs=0.01)


def test_gender_improves_waic_clearly_only_by_applicant(page):
    null_model = page("waics").xs("intercept", level=1)
    z_scores = null_model["dWAIC"] / null_model["dSE"]
    assert z_scores["rows"] < 1
    assert z_scores["applicants"] > 4


def test_disaggregation_shifts_dic_by_binomial_coefficients(page):
    dics = page("dics")["DIC"]
    shifts = (dics["applicants"] - dics["rows"]).tolist()
    assert shifts == pytest.approx([2 * LOG_BINOMIAL_COEFFICIENTS] * 2, abs=0.05)


def test_conditional_dic_matches_closed_form(page):
    a = page("pbar * theta") + Y
    b = page("(1 - pbar) * theta") + N - Y
    mean_logp = Y * special.psi(a) + (N - Y) * special.psi(b) - N * special.psi(a + b)
    p = (a / (a + b)).mean(axis=0)
    plugin_logp = Y * np.log(p) + (N - Y) * np.log1p(-p)
    penalty = 2 * (plugin_logp - mean_logp.mean(axis=0)).sum()
    expected = [-2 * stats.binom.logpmf(Y, N, p).sum() + 2 * penalty, penalty]
    actual = page("mixture_dics").loc["conditional"].tolist()
    assert actual == pytest.approx(expected, abs=0.6)


def test_joint_entropy_matches_chain_rule(page):
    joint = page("joint")
    entropy = stats.bernoulli.entropy
    theta = np.array([0.1, 1, 10, 1e12])
    p_given_admitted = (0.4 * theta + 1) / (theta + 1)
    p_given_rejected = 0.4 * theta / (theta + 1)
    conditional = 0.4 * entropy(p_given_admitted) + 0.6 * entropy(p_given_rejected)
    expected = entropy(0.4) + conditional
    assert stats.entropy(joint, axis=1) == pytest.approx(expected)
    assert (joint["both"] + joint["first"]).tolist() == pytest.approx([0.4] * 4)
    assert (np.diff(expected) > 0).all()


def test_only_nb1_is_invariant_to_splitting_by_exposure(page):
    nb1, nb2 = page("variances").values()
    assert nb1 == pytest.approx({"one row": 24, "sum of two rows": 24})
    assert nb2 == pytest.approx({"one row": 24, "sum of two rows": 15})
    counts = np.arange(60)
    for family, daily, weekly in [
        (gamma_poisson(), {"theta": 3}, {"theta": 3}),
        (negative_binomial(), {"alpha": 2}, {"alpha": 14}),
    ]:
        sum_pmf = reduce(np.convolve, [family.pmf(counts, mu=1, **daily)] * 7)
        assert sum_pmf[:60] == pytest.approx(family.pmf(counts, mu=7, **weekly))


@pytest.mark.parametrize(("terms", "fit_name"), [("1", "null"), ("group", "diet")])
def test_manual_waic_matches_pointwise_in_both_layouts(page, terms, fit_name):
    rats = load("rats")
    pups = rats.loc[rats.index.repeat(rats["n"])]
    survived = pups.groupby(level=0).cumcount() < pups["y"]
    pups = pups.assign(survived=survived.astype(int)).reset_index()
    fits = {
        "litter": page(f"{fit_name}_fit"),
        "pup": page("fit_by_quap")(f"survived ~ {terms}", pups, "bernoulli"),
    }
    for unit, fit in fits.items():
        actual = page("rat_waics")[terms].loc[unit, "WAIC"]
        assert actual == pytest.approx(pointwise(*fit)["WAIC"].sum(), abs=0.05)


def test_exact_binomial_score_matches_conjugate_solution(page):
    # With 4,526 trials, Normal(0, 2) on the log-odds is equivalent to Beta(1/2, 1/2).
    a = Y.sum() - Y + 0.5
    b = (N - Y).sum() - (N - Y) + 0.5
    row_scores = page("row_scores")
    expected = -2 * stats.betabinom.logpmf(Y, N, a, b)
    assert row_scores["exact"].tolist() == pytest.approx(expected, abs=0.05)
    assert row_scores.query("pareto_k < 0.7")["error"].abs().max() < 0.5
    assert row_scores["error"].sum() < -5


def test_deviance_by_applicant_matches_exact_cross_validation(page):
    pbar = special.expit(page("a_grid"))
    a = pbar * page("theta_grid") + Y
    b = (1 - pbar) * page("theta_grid") + N - Y
    log_joint = page("log_prior") + page("log_likelihood").sum(axis=1, keepdims=True)
    elpd = 0
    for count, a_training, b_training in [(Y, a - 1, b), (N - Y, a, b - 1)]:
        log_ratio = special.betaln(a_training, b_training) - special.betaln(a, b)
        training_evidence = special.logsumexp(log_joint + log_ratio, axis=0)
        elpd += count @ (special.logsumexp(log_joint) - training_evidence)
    assert page("mixture_deviance") == pytest.approx(-2 * elpd, abs=0.2)


def test_conditional_dic_matches_deviance_by_applicant(page):
    conditional_dic = page("mixture_dics").loc["conditional", "DIC"]
    actual = conditional_dic + 2 * LOG_BINOMIAL_COEFFICIENTS
    assert actual == pytest.approx(page("mixture_deviance"), abs=1)
