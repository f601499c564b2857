"""Data as people really have it gives the right fit, or an error that says why not."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import (
    FAMILIES,
    assert_same_fit,
    build_normal_prior,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx

from monsters import expected, loo, ordered_logit, poisson, quap, waic

TEXT_LEVELS = ["very low", "low", "medium", "high", "very high"]
RATINGS = simulate_data("ordered")
TEXT_RATINGS = RATINGS["y"].map(dict(enumerate(TEXT_LEVELS, 1)))


def fit_model(model):
    return quap(model, random_seed=1)


@pytest.fixture(scope="module")
def reference_fit():
    return fit_model(build_simulated_model("ordered", RATINGS))


CODINGS = {
    "str": (TEXT_RATINGS, TEXT_LEVELS),
    "object": (TEXT_RATINGS.astype(object), TEXT_LEVELS),
    "string": (TEXT_RATINGS.astype("string"), TEXT_LEVELS),
    "category": (TEXT_RATINGS.astype("category"), TEXT_LEVELS),
    "ordered": (pd.Categorical(TEXT_RATINGS, TEXT_LEVELS, ordered=True), TEXT_LEVELS),
    "untidy": (
        TEXT_RATINGS.where(RATINGS["x"] > 0, " " + TEXT_RATINGS.str.upper()),
        TEXT_LEVELS,
    ),
    "floats": (RATINGS["y"] * 1.0, range(1, 6)),
    "numerals": (RATINGS["y"].astype(str), range(1, 6)),
    "nullable": (RATINGS["y"].astype("Int64"), np.arange(1, 6)),
    "from zero": (RATINGS["y"] - 1, range(5)),
    "centred": (RATINGS["y"] - 3, range(-2, 3)),
    "tens": (RATINGS["y"] * 10, [10, 20, 30, 40, 50]),
    "halves": (RATINGS["y"] / 2, [0.5, 1, 1.5, 2, 2.5]),
    "1 is best": (6 - RATINGS["y"], [5, 4, 3, 2, 1]),
}


@pytest.mark.parametrize("left_side", ["y", "weighted(y, n)"])
@pytest.mark.parametrize("coding", CODINGS)
def test_fit_is_invariant_to_rating_encoding(reference_fit, coding, left_side):
    y, levels = CODINGS[coding]
    data = RATINGS.assign(y=y, n=1)
    before = data.copy(deep=True)
    model = bmb.Model(f"{left_side} ~ x", data, ordered_logit(levels))
    idata = fit_model(model)
    np.testing.assert_allclose(
        tabulate_draws(idata), tabulate_draws(reference_fit), rtol=1e-6, atol=1e-12
    )
    predictions = model.predict(
        idata.sel(draw=slice(9)), kind="response", inplace=False
    )
    assert set(predictions.posterior_predictive[left_side].values.flat) == set(levels)
    scores = range(1, 6) if levels is TEXT_LEVELS else levels
    mean = np.array(scores)[RATINGS["y"] - 1].mean()
    assert float(expected(model, predictions).mean()) == approx(
        mean, abs=np.ptp(scores) / 40
    )
    pd.testing.assert_frame_equal(data, before)
    assert model.data["y"].tolist() == data["y"].tolist()


@pytest.mark.parametrize(
    ("levels", "kept_indices"),
    [
        ([0, 1, 2, 3, 4, 5], [1, 2, 3, 4]),
        ([1, 2, 3, 4, 5, 6], [0, 1, 2, 3]),
        ([1, 2, 2.5, 3, 4, 5], [0, 1, 3, 4]),
        ([-1, 0, 1, 2, 3, 4, 5, 6], [2, 3, 4, 5]),
    ],
)
@pytest.mark.parametrize(
    ("priors", "tolerance"),
    # By default each unobserved level adds half an observation. There are up to three.
    [({"threshold": build_normal_prior(10)}, 0.05), (None, 0.1)],
    ids=["normal", "default"],
)
def test_unobserved_level_does_not_change_other_cutpoints(
    levels, kept_indices, priors, tolerance, recwarn
):
    reference_fit = fit_model(build_simulated_model("ordered", RATINGS, priors=priors))
    idata = fit_model(bmb.Model("y ~ x", RATINGS, ordered_logit(levels), priors))
    # An unobserved end level gives its cutpoint a long tail, so quap warns.
    assert len(recwarn) == (2.5 not in levels)
    cutpoints = idata.posterior["threshold"].values[0]
    assert cutpoints.shape[1] == len(levels) - 1
    assert (np.diff(cutpoints) > 0).all()
    reference_cutpoints = reference_fit.posterior["threshold"].values[0]
    assert cutpoints[:, kept_indices].mean(0) == approx(
        reference_cutpoints.mean(0), abs=0.6 * tolerance
    )
    assert cutpoints[:, kept_indices].std(0) == approx(
        reference_cutpoints.std(0), rel=tolerance
    )
    assert_same_fit(reference_fit, idata, tolerance, names=["x"])


@pytest.mark.parametrize(
    "levels", [[1], [1, 1.0], ["a", "A "], [1, None], "abc", {1, 2}, 5]
)
def test_invalid_levels_raise(levels):
    with pytest.raises((TypeError, ValueError), match="`levels`"):
        ordered_logit(levels)


@pytest.mark.parametrize(
    ("family_name", "left_side", "column", "value", "message"),
    [
        ("ordered", "y", "y", 99, r"'y'.*\[1, 2, 3, 4, 5\].*\[99\].*index 7"),
        ("ordered", "y", "y", 2.5, r"'y'.*\[2.5\]"),
        ("ordered", "weighted(y, trials)", "trials", -1, r"'trials'.*\[-1\]"),
        ("ordered", "weighted(weights=trials, x=y)", "trials", 0.5, r"'trials'.*0.5"),
        ("zip", "y", "y", -1, r"'y'.*\[-1\]"),
        ("zip", "y", "y", "lots", r"'y'.*lots"),
        ("gamma_poisson", "y", "y", 1.5, r"'y'.*\[1.5\]"),
        ("gamma_poisson", "weighted(y, trials)", "y", np.inf, r"'y'.*inf"),
        ("beta_binomial", None, "y", 500, "'y' cannot exceed 'trials'"),
        ("beta_binomial", None, "y", -2, r"'y'.*\[-2\]"),
        ("beta_binomial", None, "trials", 40.5, r"'trials'.*40.5"),
        ("beta_binomial", "y", "y", 1, r"p\(successes, trials\)"),
        ("zip", "p(y, trials)", "y", 1, r"y or weighted\(y, n\)"),
        ("zip", "why", "y", 1, "needs a column 'why'"),
        ("zip", "truncated(y, 0)", "y", 1, "plain outcome"),
        *[
            (family_name, None, "y", np.nan, "missing: 1 in 'y'")
            for family_name in FAMILIES
        ],
        *[
            (family_name, None, "x", np.nan, "missing: 1 in 'x'")
            for family_name in FAMILIES
        ],
        *[
            (family_name, None, "x", np.inf, "'x' is not finite")
            for family_name in FAMILIES
        ],
    ],
)
def test_invalid_value_raises_at_construction(
    family_name, left_side, column, value, message
):
    data = simulate_data(family_name, row_count=20)
    data[column] = [value if i == 7 else old for i, old in enumerate(data[column])]
    with pytest.raises(ValueError, match=message):
        build_simulated_model(family_name, data, left_side=left_side)


@pytest.mark.parametrize("family_name", FAMILIES)
def test_dropna_drops_the_same_rows_from_every_formula(family_name):
    data = simulate_data(family_name).assign(
        z=lambda d: d["trials"] / 10, unused=np.nan
    )
    further_formulas = {"ordered": [], "zip": ["p ~ z"]}.get(family_name, ["theta ~ z"])
    incomplete = data.astype({"y": float})
    incomplete.loc[3, "y"] = np.nan
    incomplete.loc[5, "x"] = np.nan
    incomplete.loc[[200, 300], "z"] = np.nan
    complete = data.drop([3, 5, 200, 300] if further_formulas else [3, 5])
    model = build_simulated_model(
        family_name, incomplete, further_formulas=further_formulas, dropna=True
    )
    reference = build_simulated_model(
        family_name, complete, further_formulas=further_formulas
    )
    assert tabulate_draws(fit_model(model)).values == approx(
        tabulate_draws(fit_model(reference)).values
    )
    assert waic(model, fit_model(model)).values == approx(
        waic(reference, fit_model(reference)).values
    )


@pytest.mark.parametrize("family_name", FAMILIES)
def test_nullable_and_boolean_columns_give_the_same_fit(family_name):
    data = simulate_data(family_name).assign(flag=lambda d: d["trials"] > 15)
    reference = fit_model(
        build_simulated_model(
            family_name, data.astype({"flag": int}), "x + flag + group"
        )
    )
    for converted in (data, data.convert_dtypes()):
        idata = fit_model(
            build_simulated_model(family_name, converted, "x + flag + group")
        )
        np.testing.assert_allclose(
            tabulate_draws(idata), tabulate_draws(reference), rtol=1e-6, atol=1e-12
        )


@pytest.mark.parametrize("family_name", FAMILIES)
def test_fit_is_invariant_to_predictor_scale(family_name):
    def fit_in_unit(unit):
        data = simulate_data(family_name).assign(x=lambda d: (d["x"] + 3) * unit)
        draws = tabulate_draws(
            fit_model(
                build_simulated_model(
                    family_name, data, priors={"x": build_normal_prior(1 / unit)}
                )
            )
        )
        return draws.assign(x=draws["x"] * unit)

    reference = fit_in_unit(1)
    for draws in map(fit_in_unit, [1e-6, 5e4, 1e9]):
        assert draws.mean().values == approx(reference.mean().values, abs=1e-3)
        assert draws.std().values == approx(reference.std().values, rel=1e-2)


def test_uncentred_year_has_the_slope_of_centred_year():
    data = RATINGS.assign(year=(2000 + 10 * RATINGS["x"]).round())
    raw, centred = (
        build_simulated_model("ordered", data, x) for x in ("year", "center(year)")
    )
    first = fit_model(raw)
    second = fit_model(centred)
    slope = tabulate_draws(first)["year"]
    reference = tabulate_draws(second)["center(year)"]
    assert [slope.mean(), slope.std()] == approx(
        [reference.mean(), reference.std()], 1e-3
    )
    assert float(expected(raw, first).mean()) == approx(data["y"].mean(), abs=0.02)


YEAR_FORMULAS = ["year * group", "year + I(year**2)", "year + x + I(year * x)"]


def simulate_with_years(family_name):
    return simulate_data(family_name).assign(year=lambda d: 1980 + d["trials"])


@pytest.mark.parametrize("right_side", YEAR_FORMULAS)
@pytest.mark.parametrize("family_name", FAMILIES)
def test_uncentred_interaction_raises_under_narrow_priors(family_name, right_side):
    with pytest.raises(ValueError, match=r"center\(year\)"):
        build_simulated_model(
            family_name,
            simulate_with_years(family_name),
            right_side,
            priors={"common": build_normal_prior(10)},
        )


@pytest.mark.parametrize("priors", [None, {"common": build_normal_prior(1e5)}], ids=str)
@pytest.mark.parametrize("right_side", YEAR_FORMULAS)
@pytest.mark.parametrize("family_name", ["ordered", "gamma_poisson"])
def test_uncentred_interaction_is_fitted_under_wide_priors(
    family_name, right_side, priors
):
    data = simulate_with_years(family_name)
    centred = right_side.replace("year", "center(year)")
    reference = tabulate_draws(
        fit_model(build_simulated_model(family_name, data, centred, priors=priors))
    )
    draws = tabulate_draws(
        fit_model(build_simulated_model(family_name, data, right_side, priors=priors))
    )
    term = next(name for name in reversed(list(draws)) if "year" in name)
    reference_value = reference[term.replace("year", "center(year)")]
    assert draws[term].std() == approx(reference_value.std(), rel=0.05)
    assert draws[term].mean() == approx(
        reference_value.mean(), abs=reference_value.std() / 20
    )


@pytest.mark.parametrize("family_name", FAMILIES)
def test_uncentred_year_raises_without_center_predictors(family_name):
    intercept_prior = {
        "threshold" if family_name == "ordered" else "Intercept": build_normal_prior(10)
    }
    options = {
        "priors": {"common": build_normal_prior(10)} | intercept_prior,
        "center_predictors": False,
    }
    with pytest.raises(ValueError, match=r"center\(year\)"):
        build_simulated_model(
            family_name, simulate_with_years(family_name), "year", **options
        )
    shifted_model = build_simulated_model(
        family_name, simulate_with_years(family_name), "I(year - 2000)", **options
    )
    assert np.isfinite(tabulate_draws(fit_model(shifted_model)).values).all()


@pytest.mark.parametrize("sigma", [1e-5, 10])
def test_half_normal_prior_recovers_a_small_slope(sigma):
    data = simulate_data("gamma_poisson").assign(x=lambda d: 5e4 * d["x"])
    prior = bmb.Prior("HalfNormal", sigma=sigma)
    slope = tabulate_draws(
        fit_model(build_simulated_model("gamma_poisson", data, priors={"x": prior}))
    )["x"]
    assert slope.mean() == approx(1e-5, abs=3 * slope.std())
    assert slope.std() < 1e-6


@pytest.mark.parametrize("family_name", ["ordered", "zip", "gamma_poisson"])
def test_outlier_with_zero_weight_does_not_change_the_fit(family_name):
    data = simulate_data(family_name).assign(n=1)
    extended = pd.concat([data, data.head(1).assign(n=0, x=9999.0)])
    first, second = (
        build_simulated_model(family_name, d, left_side="weighted(y, n)")
        for d in (data, extended)
    )
    assert_same_fit(fit_model(first), fit_model(second))
    assert loo(second, fit_model(second)).values == approx(
        loo(first, fit_model(first)).values, abs=0.3
    )


def test_dropna_that_misaligns_stock_formulas_raises():
    data = simulate_data("zip")
    formula = bmb.Formula("y ~ x", "psi ~ trials")
    incomplete = data.astype({"trials": float})
    incomplete.loc[0, "x"] = np.nan
    incomplete.loc[399, "trials"] = np.nan
    family = "zero_inflated_poisson"
    model = bmb.Model(formula, incomplete, family, dropna=True)
    with pytest.raises(ValueError, match="different rows from each formula"):
        fit_model(model)
    model = bmb.Model(formula, incomplete.dropna(subset=["x", "trials"]), family)
    assert_same_fit(
        fit_model(model), fit_model(bmb.Model(formula, data.iloc[1:-1], family))
    )


def test_malformed_priors_raise():
    with pytest.raises(ValueError, match=r"\{'p': \{'Intercept'"):
        build_simulated_model(
            "zip", further_formulas=["p ~ x"], priors={"p": build_normal_prior(1)}
        )
    with pytest.raises(ValueError, match="5 levels have 4 cutpoints"):
        fit_model(
            build_simulated_model(
                "ordered", priors={"threshold": build_normal_prior(1, np.arange(5))}
            )
        )
    with pytest.raises(RuntimeError, match="negative theta"):
        fit_model(
            build_simulated_model(
                "gamma_poisson", priors={"theta": build_normal_prior(10, mu=-1)}
            )
        )


@pytest.mark.parametrize("family_name", ["ordered", "zip", "gamma_poisson"])
def test_total_weight_of_a_billion_is_fitted(family_name):
    rows = simulate_data(family_name, row_count=5000).assign(
        x=lambda d: d["x"].round().clip(-1, 1)
    )
    counts = rows.value_counts(["y", "x"]).reset_index(name="n")
    reference_slope = tabulate_draws(
        fit_model(
            build_simulated_model(family_name, counts, left_side="weighted(y, n)")
        )
    )["x"]
    model = build_simulated_model(
        family_name, counts.assign(n=counts["n"] * 200_000), left_side="weighted(y, n)"
    )
    idata = fit_model(model)
    assert tabulate_draws(idata)["x"].mean() == approx(
        reference_slope.mean(), abs=reference_slope.std() / 10
    )
    assert tabulate_draws(idata)["x"].std() == approx(
        reference_slope.std() / 200_000**0.5, rel=0.01
    )
    assert waic(model, idata)["pWAIC"] == approx(
        tabulate_draws(idata).shape[1], rel=0.3
    )
    assert loo(model, idata)["pLOO"] == approx(waic(model, idata)["pWAIC"], abs=0.05)


@pytest.mark.parametrize("family_name", ["zip", "gamma_poisson", "beta_binomial"])
def test_counts_in_the_millions_are_fitted(family_name):
    rng = np.random.default_rng(1)
    data = simulate_data(family_name).assign(trials=10**7)
    mean = np.exp(15 + data["x"] / 2)
    if family_name == "zip":
        data["y"] = rng.poisson(mean) * (data["y"] > 0)
    elif family_name == "gamma_poisson":
        data["y"] = rng.negative_binomial(mean / 1e4, 1 / (1 + 1e4))
    else:
        pbar = 1 / (1 + np.exp(-data["x"] / 2))
        data["y"] = rng.binomial(10**7, rng.beta(500 * pbar, 500 * (1 - pbar)))
    slope = tabulate_draws(fit_model(build_simulated_model(family_name, data)))["x"]
    assert slope.mean() == approx(0.5, abs=4 * slope.std())
    assert slope.std() < 0.01


@pytest.mark.parametrize("family_name", ["zip", "gamma_poisson", "beta_binomial"])
def test_mixture_matches_base_family_without_overdispersion(family_name, recwarn):
    rng = np.random.default_rng(1)
    data = simulate_data(family_name, row_count=2000)
    is_binomial = family_name == "beta_binomial"
    data["y"] = (
        rng.binomial(data["trials"], 1 / (1 + np.exp(-data["x"] / 2)))
        if is_binomial
        else rng.poisson(np.exp(1 + data["x"] / 2))
    )
    model = build_simulated_model(family_name, data)
    idata = fit_model(model)
    data = data.drop(columns="group")
    base_fit = fit_model(
        bmb.Model(model.formula, data, "binomial" if is_binomial else "poisson")
    )
    assert_same_fit(base_fit, idata, tolerance=0.5, names=["x"])
    mixture_parameter = tabulate_draws(idata)[
        "p" if family_name == "zip" else "theta"
    ].median()
    assert mixture_parameter > 200 if is_binomial else mixture_parameter < 0.05
    # The redundant parameter's own posterior is skewed, and quap may say so.
    assert all(
        " for p." in str(w.message) or " for theta." in str(w.message) for w in recwarn
    )


def test_unknown_prior_name_raises():
    for family_name, priors in [
        ("ordered", {"treshold": build_normal_prior(1)}),
        ("ordered", {"Intercept": build_normal_prior(1)}),
        ("zip", {"p": {"intercept": build_normal_prior(1)}}),
    ]:
        with pytest.raises(ValueError, match="Unused name"):
            build_simulated_model(
                family_name,
                further_formulas=["p ~ 1"] if family_name == "zip" else [],
                priors=priors,
            )


def test_unsupported_options_raise():
    with pytest.raises(ValueError, match="links are fixed"):
        build_simulated_model("ordered", link="probit")
    with pytest.raises(ValueError, match="one categorical column"):
        build_simulated_model("ordered", further_formulas=["threshold ~ x"])


@pytest.mark.parametrize("family_name", FAMILIES)
def test_missing_predictor_in_new_data_raises(family_name):
    model = build_simulated_model(family_name)
    new_rows = pd.DataFrame({"x": [0, np.nan], "trials": 5})
    with pytest.raises(ValueError, match="'x' is missing"):
        model.predict(fit_model(model), kind="response", data=new_rows)


@pytest.mark.parametrize(
    ("levels", "column", "message"),
    [
        (RATINGS["y"].unique(), RATINGS["y"], "out of order"),
        (["1", "10", "2"], RATINGS["y"], "out of order"),
        (TEXT_RATINGS.unique(), TEXT_RATINGS, "as a list, lowest first"),
        (
            TEXT_LEVELS,
            pd.Categorical(TEXT_RATINGS, TEXT_LEVELS[::-1], ordered=True),
            "'y' is ordered",
        ),
    ],
)
def test_unsorted_levels_raise(levels, column, message):
    with pytest.raises(ValueError, match=message):
        bmb.Model("y ~ x", RATINGS.assign(y=column), ordered_logit(levels))


@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_stock_ordinal_family_with_unordered_outcome_raises(family):
    with pytest.raises(ValueError, match="'y' in alphabetical order"):
        fit_model(bmb.Model("y ~ 0 + x", RATINGS.assign(y=TEXT_RATINGS), family))


INVALID_INPUTS = [
    ("y ~ xx", {}, "uses 'xx'.*Did you mean 'x'"),
    ("y ~ lg(trials)", {}, "uses 'lg'"),
    ("y ~ my x", {"my x": RATINGS["x"]}, "backticks"),
    ("my y ~ x", {"my y": RATINGS["y"]}, "backticks"),
    ("y ~ x trials", {}, "no operator in 'x trials'"),
    ("y ~ age-band", {"age-band": RATINGS["x"]}, "backticks"),
    ("y ~ day", {"day": pd.date_range("2020", periods=400)}, "'day' holds dates"),
    ("y ~ draw", {"draw": RATINGS["x"]}, "'draw'. Rename"),
    ("y ~ chain", {"chain": RATINGS["group"]}, "'chain'. Rename"),
    ("y ~ utc_offset", {"utc_offset": RATINGS["x"]}, "'utc_offset'. Rename"),
    (
        "y ~ sex",
        {"sex": ["Male", "male", "female", "female"] * 100},
        "'Male' and 'male'",
    ),
    ("y ~ (1|site)", {"site": ["a", "a ", "b", "c"] * 100}, "'a' and 'a '"),
]


@pytest.mark.parametrize(("formula", "columns", "message"), INVALID_INPUTS)
def test_invalid_formula_or_column_raises_at_construction(formula, columns, message):
    with pytest.raises(ValueError, match=message):
        bmb.Model(formula, RATINGS.assign(**columns), poisson())


@pytest.mark.parametrize(("formula", "columns", "message"), INVALID_INPUTS)
def test_invalid_stock_formula_or_column_raises_on_use(formula, columns, message):
    try:
        model = bmb.Model(formula, RATINGS.assign(**columns), "poisson")
    except KeyError, ValueError:
        assert formula.endswith(("xx", "lg(trials)", "my x", "~ x", "band", "day"))
    else:
        with pytest.raises(ValueError, match=message):
            fit_model(model)


def test_ordered_categorical_labels_are_case_sensitive():
    genotypes = RATINGS["group"].map({"a": "AA", "b": "Aa", "c": "aa"})
    data = RATINGS.assign(
        group=pd.Categorical(genotypes, ["AA", "Aa", "aa"], ordered=True)
    )
    assert list(tabulate_draws(fit_model(bmb.Model("y ~ group", data, poisson())))) == [
        "Intercept",
        "group[Aa]",
        "group[aa]",
    ]


@pytest.mark.parametrize("family_name", FAMILIES)
def test_unobserved_categories_do_not_change_other_coefficients(family_name):
    data = simulate_data(family_name)
    extended = pd.Categorical(
        data["group"], ["first", "a", "b", "gap", "c"], ordered=True
    )
    idata = fit_model(
        build_simulated_model(family_name, data.assign(group=extended), "group")
    )
    assert_same_fit(fit_model(build_simulated_model(family_name, data, "group")), idata)


def test_baseline_with_zero_weight_raises():
    data = RATINGS.assign(n=(RATINGS["group"] != "a") * 1)
    with pytest.raises(ValueError, match="baseline of 'group'"):
        build_simulated_model("ordered", data, "group", left_side="weighted(y, n)")


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_and_arrow_columns_in_offsets_and_as_flags(backend):
    family = poisson()
    data = RATINGS.assign(flag=RATINGS["trials"] > 15, days=RATINGS["trials"] / 7)
    formula = "y ~ flag + group + offset(x) + offset(log(days))"
    converted = data.convert_dtypes(dtype_backend=backend)
    reference_model, model = (bmb.Model(formula, d, family) for d in (data, converted))
    idata = fit_model(model)
    assert tabulate_draws(idata).values == approx(
        tabulate_draws(fit_model(reference_model)).values
    )
    mean = expected(model, idata, converted.head(3))
    assert mean.values == approx(expected(model, idata, data.head(3)).values)


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "Bambi's"])
def test_row_dependent_term_raises_on_new_data(family):
    new_rows = pd.DataFrame({"x": [2.0]})
    model = bmb.Model("y ~ I(x - np.mean(x))", RATINGS, family)
    with pytest.raises(ValueError, match=r"depends on other rows.*center\(x\)"):
        expected(model, fit_model(model), new_rows)
    model = bmb.Model("y ~ I(x * np.max(x))", RATINGS, family)  # the same in new rows
    reference_model = bmb.Model("y ~ x", RATINGS, family)
    means = [
        expected(m, fit_model(m), new_rows).mean() for m in (model, reference_model)
    ]
    assert float(means[0]) == approx(float(means[1]))
