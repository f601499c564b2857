"""A column's dtype, labels and counts do not change the model that is fitted."""

import re
import unicodedata

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import INPUTS, simulate_data, tabulate_draws
from pytest import approx

from monsters import expected, ordered_logit, poisson, quap
from monsters.bambi_compat.reader import get_spec
from monsters.model.design import stack_terms

DATA = simulate_data("zip", 120).astype({"group": "category"})
BOTH_FAMILIES = pytest.mark.parametrize(
    "family", [poisson(), "poisson"], ids=["book", "Bambi"]
)
RNG = np.random.default_rng(1)
TABLE = DATA.assign(n=RNG.integers(1, 4, 120) * (1 + 5 * (DATA["x"] > 0)))


def build_matrix(formula, data, family=None, **options):
    model = bmb.Model(formula, data, family or poisson(), **options)
    predictor = get_spec(model).main_predictor
    return stack_terms(predictor.slope_terms, predictor.row_count)


def apply_advice(error, data, index=0):
    """Run one of the statements that an error message puts between backticks."""
    scope = {"data": data.copy()}
    exec(re.findall(r"`(data.*?)`", str(error.value))[index], scope)
    return scope["data"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "int64", "float16"])
@pytest.mark.parametrize(
    "term",
    [
        "I(age**2)",
        "I(age**12)",
        "I(age**-1)",
        "I(-age)",
        "I(trials - age)",
        "age:trials",
        "log(age)",
        "np.power(age, 12)",
        "poly(age, 12, raw=True)",
    ],
)
def test_arithmetic_does_not_overflow(term, dtype):
    data = DATA.assign(age=DATA["trials"] * 4)
    narrow = data.astype({"age": dtype, "trials": dtype})
    reference = data.astype({"age": float, "trials": float})
    formula = f"y ~ {term}"
    assert build_matrix(formula, narrow) == approx(build_matrix(formula, reference))


def test_sum_of_booleans_counts_them():
    actual = build_matrix("y ~ I((x > 0) + (trials > 15))", DATA)
    assert actual.ravel() == approx(1 * (DATA["x"] > 0) + 1 * (DATA["trials"] > 15))


def test_outcome_arithmetic_does_not_overflow():
    data = pd.DataFrame({"a": [100, 120], "b": [100, 1]}, dtype="int8")
    model = bmb.Model("I(a + b) ~ 1", data, poisson())
    assert get_spec(model).response.values.tolist() == [200, 121]


def test_stata_ages_give_the_slopes_that_r_gives():
    data = pd.read_stata(INPUTS / "survey.dta")
    formula = "visits ~ age + I(age**2)"
    with pytest.raises(ValueError, match="in int8, where it overflows") as error:
        quap(bmb.Model(formula, data[["visits", "age"]], "poisson"))
    widened = apply_advice(error, data[["visits", "age"]])
    actual = build_matrix(formula, widened, "poisson")
    assert actual == approx(build_matrix(formula, data))
    means = tabulate_draws(
        quap(bmb.Model(formula, data, poisson()), random_seed=1)
    ).mean()
    assert round(means["age"], 3) == 0.164
    assert round(means["I(age ** 2)"], 4) == -0.0017


@pytest.mark.parametrize("term", ["group", "C(group)"])
def test_first_observed_level_of_an_unordered_categorical_is_the_baseline(term):
    levels = ["unused", "c", "also unused", "a", "b"]
    data = DATA.assign(group=DATA["group"].cat.set_categories(levels))
    idata = quap(bmb.Model(f"y ~ {term}", data, poisson()), 10)
    assert idata.posterior[f"{term}_dim"].values.tolist() == ["a", "b"]
    stock_idata = quap(bmb.Model(f"y ~ {term}", data, "poisson"), 10)
    assert list(tabulate_draws(stock_idata))[1:] == [f"{term}[b]", f"{term}[c]"]


def test_stock_baseline_with_no_rows_raises_with_working_advice():
    group = DATA["group"].cat.set_categories(["first", "a", "b", "c"], ordered=True)
    data = DATA.assign(group=group)
    with pytest.raises(ValueError, match="baseline of 'group' has no rows") as error:
        build_matrix("y ~ group", data, "poisson")
    actual = build_matrix("y ~ group", apply_advice(error, data), "poisson")
    assert actual == approx(build_matrix("y ~ group", DATA))


def test_unicode_forms_are_one_level():
    data = pd.read_csv(INPUTS / "unicode_forms.csv").astype({"site": "category"})
    forms = [unicodedata.normalize(form, "Café") for form in ("NFC", "NFD")]
    is_cafe = data["site"].isin(forms)
    model = bmb.Model("y ~ site", data, poisson())
    means = expected(model, quap(model, random_seed=1), pd.DataFrame({"site": forms}))
    assert means.median(["chain", "draw"]).values == approx(
        data["y"][is_cafe].mean(), 0.02
    )
    for form in forms:
        assert build_matrix(f"y ~ I(site == '{form}')", data).ravel() == approx(
            1 * is_cafe
        )
    (term,) = get_spec(bmb.Model("y ~ (1|site)", data, poisson())).design.group_terms
    assert len(term.factor.levels) == 2
    family = ordered_logit(["Bar", forms[0]])
    assert family.encode(pd.Series(forms)).tolist() == [1, 1]

    with pytest.raises(ValueError, match="two Unicode forms") as error:
        build_matrix("y ~ site", data, "poisson")
    normalized = apply_advice(error, data).astype("category").assign(y=data["y"])
    assert build_matrix("y ~ site", normalized, "poisson").shape[1] == 1


def subtract_median(x):
    return x - x.median()


@pytest.mark.parametrize(
    "term",
    [
        "center(x)",
        "scale(log(trials))",
        "standardize(x=x)",
        "poly(x, 3)",
        "bs(x, df=6)",
        "bs(trials, 5, degree=2, intercept=True)",
        "bs(x, knots=[0, 1])",
        "I(x / np.std(x))",
        "subtract_median(x)",
    ],
)
def test_transform_of_a_table_goes_by_observations(term):
    index = TABLE.index.repeat(TABLE["n"])
    actual = build_matrix(f"weighted(y, n) ~ {term}", TABLE)
    reference = build_matrix(f"y ~ {term}", TABLE.loc[index])
    assert actual[index] == approx(reference, abs=1e-10)


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "bs(x, df=5)"])
def test_transform_ignores_a_row_with_a_count_of_zero(term):
    longer = pd.concat([TABLE, TABLE.head(1).assign(x=50.0, n=0)])
    formula = f"weighted(y, n) ~ {term}"
    assert build_matrix(formula, longer)[:-1] == approx(build_matrix(formula, TABLE))


def test_table_too_large_to_expand_is_weighted_or_raises():
    large = TABLE.assign(n=TABLE["n"] * 10**7)
    formula = "weighted(y, n) ~ scale(x) + np.round(x) + mo(trials)"
    assert build_matrix(formula, large) == approx(build_matrix(formula, TABLE))
    with pytest.raises(ValueError, match=r"mean\(\) depends on other rows"):
        build_matrix("weighted(y, n) ~ I(x - np.mean(x))", large)


def test_stock_transform_of_a_table_raises():
    with pytest.raises(ValueError, match="from the table's rows"):
        build_matrix("weighted(y, n) ~ bs(x, df=5)", TABLE, "poisson")
    assert build_matrix("weighted(y, n) ~ log(trials)", TABLE, "poisson").shape[1] == 1


def test_outlying_code_raises_with_working_advice():
    data = pd.read_csv(INPUTS / "missing_codes.csv")
    family = ordered_logit(range(1, 6))
    with pytest.raises(ValueError, match="'age' is 999 in 4 rows") as error:
        bmb.Model("r ~ group + age", data, family)
    model = bmb.Model("r ~ group + age", apply_advice(error, data), family, dropna=True)
    assert tabulate_draws(quap(model, random_seed=1))["age"].mean() == approx(
        0.029, abs=0.001
    )
    assert build_matrix("r ~ age", apply_advice(error, data, 1), family).max() == 999


@BOTH_FAMILIES
@pytest.mark.parametrize(
    ("low", "high", "codes", "is_outlier"),
    [
        (18, 90, [-99], True),
        (1, 7, [98, 99], True),
        (0, 100_000, [-99], True),
        (100, 3000, [-9999, 9999], True),
        (30, 40, [999.9], True),
        (18, 90, [99], False),
        (-80, 80, [-99], False),
        (1, 7, [1000], False),
    ],
)
def test_only_a_distant_code_is_outlier(low, high, codes, is_outlier, family):
    data = DATA.assign(x=np.append(codes, np.linspace(low, high, 120 - len(codes))))
    if is_outlier:
        with pytest.raises(ValueError, match=f"'x' is {codes[0]}"):
            build_matrix("y ~ scale(x)", data, family)
    else:
        assert build_matrix("y ~ x", data, family)[0] == codes[0]


def test_code_is_not_an_outlier_as_a_category_or_a_group():
    data = DATA.assign(code=[1, 2, 999] * 40)
    assert build_matrix("y ~ C(code) + (1|code)", data).shape[1] == 2


@BOTH_FAMILIES
@pytest.mark.filterwarnings("ignore:For backward compatibility, 'str' dtypes")
def test_numbers_read_as_text_raise_unless_declared_categorical(family):
    data = DATA.assign(dose=["1.5", "2.5", "4.5", "n/a"] * 30)
    with pytest.raises(ValueError, match="'dose' looks numeric"):
        build_matrix("y ~ dose", data, family)
    assert build_matrix("y ~ C(dose)", data, family).shape[1] == 3
    assert build_matrix("y ~ x", data, family).shape[1] == 1


WORDS = pd.Series(["wenig", "mittel", "viel"])


@pytest.mark.parametrize(
    "levels",
    [
        np.unique(WORDS),
        np.unique(["no", "yes"]),
        list(np.unique(WORDS.to_numpy(str))),
        WORDS.astype("category").cat.categories,
        WORDS.astype(object).unique(),
        sorted(["1 - bad", "2 - fair", "10 - good"]),
        sorted(["0", "1-2", "3-9", "10+"]),
    ],
    ids=str,
)
def test_levels_in_an_accidental_order_raise(levels):
    with pytest.raises(ValueError, match="as a list, lowest first"):
        ordered_logit(levels)


@pytest.mark.parametrize(
    ("levels", "scores"),
    [
        ([0, 1, 2, 3, "4+"], [0, 1, 2, 3, 4]),
        (np.unique(["0", "1", "2 or more"]), [0, 1, 2]),
        (["none", 1, 2, "more"], [0, 1, 2, 3]),
        ([0, 1, ">1"], [0, 1, 2]),
        (["0 - never", "5 - weekly", "10 - daily"], [0, 5, 10]),
        (["18-24", "25-34", "35+"], [1, 2, 3]),
        (["1 day", "6 months", "9 years"], [1, 2, 3]),
        (["A", "B", "C"], [1, 2, 3]),
        (["mild", "moderate", "severe"], [1, 2, 3]),
        (pd.Index(["wenig", "mittel", "viel"]), [1, 2, 3]),
    ],
    ids=str,
)
def test_level_counts_as_its_number_in_a_mean(levels, scores):
    assert ordered_logit(levels).scores.tolist() == scores
