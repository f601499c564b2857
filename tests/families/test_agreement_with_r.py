"""With wide priors or the defaults, the families reproduce R's fits."""

import bambi as bmb
import numpy as np
import pytest
import xarray as xr
from cases import (
    REFERENCE,
    TROLLEY,
    build_normal_prior,
    read_external_data,
    tabulate_draws,
)
from pytest import approx

from monsters import (
    ApproximationWarning,
    beta_binomial,
    gamma_poisson,
    hurdle,
    load,
    negative_binomial,
    ordered_logit,
    ordered_probit,
    poisson,
    quap,
    sample,
    zero_inflated,
    zero_inflated_poisson,
)

RATING = "weighted(response, n) ~ "
GENDER = f"{TROLLEY['m11_3']} + male + contact:male"
ARTICLES = "art ~ fem + mar + kid5 + phd + ment"
DEATHS = "deaths ~ mf + log(BaseDam2014)"
CASES = {
    **{
        f"trolley_{name}": ("trolley", ordered_logit(range(1, 8)), RATING + right_side)
        for name, right_side in (TROLLEY | {"gender": GENDER}).items()
    },
    "housing": (
        "housing",
        ordered_logit(["Low", "Medium", "High"]),
        "weighted(Sat, Freq) ~ Infl + Type + Cont",
    ),
    "wine": ("wine", ordered_logit(range(1, 6)), "rating ~ temp + contact"),
    "biochemists_zip": ("biochemists", zero_inflated_poisson(), ARTICLES, "p ~ ment"),
    "fish_zip": (
        "Fish.csv",
        zero_inflated_poisson(),
        "fish_caught ~ persons + child + offset(log(hours))",
        "p ~ persons + child",
    ),
    "hurricanes_gamma_poisson": ("hurricanes", gamma_poisson(), DEATHS, "theta ~ 1"),
    "hurricanes_negative_binomial": (
        "hurricanes",
        negative_binomial(),
        DEATHS,
        "alpha ~ 1",
    ),
    "trolley_probit": (
        "trolley",
        ordered_probit(range(1, 8)),
        RATING + TROLLEY["m11_3"],
    ),
    "trolley_probit_scale": (
        "trolley",
        ordered_probit(range(1, 8)),
        RATING + TROLLEY["m11_3"],
        "scale ~ intention + contact",
    ),
    "biochemists_zinb": (
        "biochemists",
        zero_inflated(negative_binomial()),
        ARTICLES,
        "alpha ~ 1",
        "p ~ ment",
    ),
    "biochemists_hurdle_nb": (
        "biochemists",
        hurdle(negative_binomial()),
        ARTICLES,
        "alpha ~ 1",
        "p ~ fem + kid5 + ment",
    ),
    "biochemists_hurdle": ("biochemists", hurdle(poisson()), ARTICLES, "p ~ ment"),
    "hurricanes_with_era": (
        "hurricanes",
        negative_binomial(),
        DEATHS + " + mixed",
        "alpha ~ 1",
    ),
    "ucb_beta_binomial": (
        "ucb_admissions",
        beta_binomial(),
        "p(admit, applications) ~ gender",
        "theta ~ 1",
    ),
}


def translate_r_names(values, names):
    """R's "zero_ment", "tempwarm" and "1|2" are p_ment, temp[warm] and threshold[0]."""
    translated_names = {name.replace("[", "").replace("]", ""): name for name in names}
    result = {}
    for k, (name, value) in enumerate(values.items()):
        for r_name, book_name in {
            "count_": "",
            "zero_": "p_",
            "(Intercept)": "Intercept",
            "applicant.": "",
            "intention:contact": "contact:intention",
        }.items():
            name = name.replace(r_name, book_name)
        result[translated_names[f"threshold{k}" if "|" in name else name]] = value
    return result


def build_case(case, has_wide_priors):
    """The model, and R's fit of it."""
    source, family, *formulas = CASES[case]
    formula = bmb.Formula(*formulas)
    priors = {}
    if has_wide_priors:
        priors = {"common": build_normal_prior(100)}
        priors |= dict.fromkeys(formula.additionals_lhs, priors.copy())
        if family.name.startswith("ordered"):
            priors["threshold"] = build_normal_prior(100)
    data = read_external_data(source) if source.endswith(".csv") else load(source)
    if source == "hurricanes":
        data["mixed"] = 1 * (data["Year"] >= 1979)
    reference = REFERENCE["maximum_likelihood"][case]
    if case == "biochemists_hurdle":  # pscl models the probability of a positive count
        negated = {
            k: -v for k, v in reference["estimate"].items() if k.startswith("zero_")
        }
        reference = reference | {"estimate": reference["estimate"] | negated}
    return bmb.Model(formula, data, family, priors), reference


def test_rs_estimates_of_a_weakly_identified_p_are_in_the_95_percent_intervals():
    """R's slope for p is only 2.5 standard errors from zero."""
    model, reference = build_case("biochemists_zinb", has_wide_priors=False)
    draws = tabulate_draws(sample(model, random_seed=1))
    estimate, se = (
        translate_r_names(reference[key], draws) for key in ("estimate", "se")
    )
    for name, value in estimate.items():
        if name.startswith("p_"):
            assert draws[name].quantile(0.025) < value < draws[name].quantile(0.975)
        else:
            assert draws[name].median() == approx(value, abs=se[name] / 3), name
            assert draws[name].std() == approx(se[name], rel=0.2), name


def test_rs_estimates_are_in_the_intervals_with_five_predictors_in_both_parts():
    """Of R's five slopes for p, only one is two standard errors from zero."""
    formula = bmb.Formula(ARTICLES, ARTICLES.replace("art", "p"))
    model = bmb.Model(formula, load("biochemists"), zero_inflated(negative_binomial()))
    draws = tabulate_draws(sample(model, random_seed=1))
    reference = REFERENCE["maximum_likelihood"]["biochemists_zinb_five"]
    for name, value in translate_r_names(reference["estimate"], draws).items():
        assert draws[name].quantile(0.025) < value < draws[name].quantile(0.975), name


@pytest.mark.parametrize("case", [case for case in CASES if case != "biochemists_zinb"])
def test_estimates_and_errors_under_the_default_priors(case, recwarn):
    model, reference = build_case(case, has_wide_priors=False)
    draws = tabulate_draws(quap(model, random_seed=1))
    assert {warning.category for warning in recwarn} <= {ApproximationWarning}
    estimate, se = (
        translate_r_names(reference[key], draws) for key in ("estimate", "se")
    )
    for name, value in estimate.items():
        assert draws[name].median() == approx(value, abs=se[name] / 3), name
        assert draws[name].std() == approx(se[name], rel=0.2), name


@pytest.mark.parametrize("case", CASES)
def test_estimates_errors_and_log_likelihood(case, recwarn):
    model, reference = build_case(case, has_wide_priors=True)
    formula = model.formula
    idata = quap(model, random_seed=1)
    # R reports a Gaussian too, however skewed the likelihood; only quap says so.
    assert {warning.category for warning in recwarn} <= {ApproximationWarning}

    draws = tabulate_draws(idata)
    estimate, se = (
        translate_r_names(reference[key], draws) for key in ("estimate", "se")
    )
    for name, value in estimate.items():
        if case == "wine" and name.startswith("threshold"):
            continue  # 72 ratings leave these skewed, so the next test has more of them
        assert draws[name].median() == approx(value, abs=se[name] / 4)
        assert draws[name].std() == approx(se[name], rel=0.03)
    if "dispersion" in reference:
        name = f"{formula.additionals_lhs[0]}_Intercept"
        estimate[name] = np.log(reference["dispersion"])
        assert draws[name].mean() == approx(estimate[name], abs=0.005)

    point = idata.posterior.to_dataset().isel(draw=[0]).copy(deep=True)
    values = iter(estimate[name] for name in draws)
    for variable in point.values():
        variable.values.flat = [next(values) for _ in range(variable.size)]
    r_estimate_fit = xr.DataTree.from_dict({"posterior": point})
    model.compute_log_likelihood(r_estimate_fit)
    (log_likelihood,) = r_estimate_fit.log_likelihood.data_vars.values()
    assert float(log_likelihood.sum()) == approx(reference["loglik"], abs=1e-3)


def test_wine_has_the_mode_and_curvature_that_r_finds():
    """Counting each rating 100 times divides every standard error by 10."""
    data = load("wine").assign(n=100)
    family = ordered_logit(range(1, 6))
    model = bmb.Model("weighted(rating, n) ~ temp + contact", data, family)
    draws = tabulate_draws(quap(model, random_seed=1))
    reference = REFERENCE["maximum_likelihood"]["wine"]
    estimate, se = (
        translate_r_names(reference[key], draws) for key in ("estimate", "se")
    )
    assert draws.mean().to_dict() == approx(estimate, abs=0.005)
    assert (10 * draws.std()).to_dict() == approx(se, rel=0.005)
