"""`expected`, `effects` and `predictive_check` agree with direct calculations."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from cases import (
    FAMILIES,
    assert_skew_is_limited_to,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx
from scipy import special, stats

from monsters import (
    beta_binomial,
    effects,
    expected,
    figures,
    load,
    negative_binomial,
    ordered_logit,
    ordered_probit,
    poisson,
    predictive_check,
    quap,
)
from monsters.bambi_compat import finalize_fit
from monsters.inference.log_density import build_datatree

COLUMNS = ["estimate", "low", "high", "difference", "difference_low", "difference_high"]


def summarize_draws(draws):
    """The rows of `effects` for draws by value."""
    rows = [
        [x.mean(), *np.quantile(x, [0.055, 0.945])]
        for x in [*draws, *(draws - draws[0])]
    ]
    return np.hstack(np.split(np.array(rows), 2))


def test_effects_count_a_tables_observations_and_keep_offsets():
    data = simulate_data("zip", 60).assign(n=np.arange(60) % 4)
    right_side = "x + group + offset(log(trials))"
    model = build_simulated_model("zip", data, right_side, "weighted(y, n)", ["p ~ x"])
    idata = quap(model, 500, random_seed=1)
    draws_by_name = {
        name: column.to_numpy()[:, None]
        for name, column in tabulate_draws(idata).items()
    }
    group_effects = (
        draws_by_name["group[b]"] * (data.group == "b").values
        + draws_by_name["group[c]"] * (data.group == "c").values
    )
    means = []
    zeros = []
    for x in (-1, 0.5):
        lam = (
            np.exp(draws_by_name["Intercept"] + draws_by_name["x"] * x + group_effects)
            * data["trials"].values
        )
        p = special.expit(draws_by_name["p_Intercept"] + draws_by_name["p_x"] * x)
        means.append(np.average((1 - p) * lam, axis=1, weights=data["n"]))
        zeros.append(np.average(p + (1 - p) * np.exp(-lam), axis=1, weights=data["n"]))
    for of, draws in {"mean": means, "probability": zeros, "zero": zeros}.items():
        actual = effects(model, idata, "x", [-1, 0.5], of)
        assert (list(actual), list(actual.index)) == (COLUMNS, [-1, 0.5])
        assert actual.values == approx(summarize_draws(np.array(draws)))
    figure = figures.intervals(actual.index, {"ZIP": actual}, "x", "Zeros")
    assert figure.data[0].y[0] == approx(actual["estimate"].iloc[0], rel=1e-3)


def test_effects_on_each_ratings_probability():
    housing = load("housing")
    levels = ["Low", "Medium", "High"]
    model = bmb.Model("weighted(Sat, Freq) ~ Cont", housing, ordered_logit(levels))
    idata = quap(model, 500, random_seed=1)
    draws_by_name = tabulate_draws(idata)
    cutpoints = draws_by_name.filter(like="threshold").values
    slope = draws_by_name[["Cont[Low]"]].values
    p = np.diff(special.expit([cutpoints, cutpoints - slope]), prepend=0, append=1)
    actual = effects(model, idata, "Cont", of="probability")
    assert list(actual.index) == [
        (value, y) for value in ("High", "Low") for y in levels
    ]
    for k, level in enumerate(levels):
        assert actual.xs(level, level="rating").values == approx(
            summarize_draws(p[..., k])
        )
    assert effects(model, idata, "Cont").values == approx(
        summarize_draws(p @ [1, 2, 3])
    )


@pytest.mark.parametrize("family", [ordered_logit, ordered_probit])
@pytest.mark.parametrize("outlier", [0, 1e9])
def test_effects_on_thousands_of_distinct_ratings(family, outlier):
    data = simulate_data("ordered", 3000, slope=1.5).assign(n=np.arange(3000) % 3)
    data["shift"] = outlier * (data.index == data.query("y == 5 and n > 0").index[0])
    formula = "weighted(y, n) ~ x * group + offset(shift)"
    model = bmb.Model(formula, data.assign(shift=0.0), family(range(1, 6)))
    idata = quap(model, 100, random_seed=1)
    idata.posterior.attrs.clear()  # so that it serves for the rows with the outlier
    model = bmb.Model(formula, data, model.family)
    probabilities = []
    for value in "abc":
        prediction = model.predict(idata, data=data.assign(group=value), inplace=False)
        probabilities.append(
            np.average(prediction.posterior["p"][0], axis=1, weights=data["n"])
        )
    p = np.array(probabilities)
    assert effects(model, idata, "group").values == approx(
        summarize_draws(p @ np.arange(1, 6)), abs=1e-7
    )
    actual = effects(model, idata, "group", of="probability").xs(2, level="rating")
    assert actual.values == approx(summarize_draws(p[..., 1]), abs=1e-7)


def test_a_continuous_predictor_gets_round_values_inside_its_range():
    hurricanes = load("hurricanes")
    model = bmb.Model(
        "deaths ~ log(BaseDam2014) + C(Year > 1979)", hurricanes, negative_binomial()
    )
    idata = quap(model, 100, random_seed=1)
    values = effects(model, idata, "BaseDam2014").index
    proportions = [(hurricanes["BaseDam2014"] <= value).mean() for value in values]
    assert proportions == approx([0.055, 0.25, 0.5, 0.75, 0.945], abs=0.03)
    assert all(value == round(value) for value in values)
    for call, message in [
        (lambda: effects(model, idata, "mf"), r"'mf' is not among.*BaseDam2014"),
        (lambda: effects(model, idata, "deaths"), "not among"),
        (lambda: effects(model, idata, "Year", of="median"), "'median'"),
        (lambda: expected(model, idata, group="all"), "'all'"),
        (lambda: predictive_check(model, idata, by="sex"), "no column 'sex'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def compute_hurdle_mean(mean, zero, psi):
    return psi * mean / (1 - zero)


# For each of Bambi's families: the family that simulates its data, and its mean.
STOCK_FAMILIES = {
    "gaussian": ("zip", lambda posterior, n: posterior.mu),
    "bernoulli": ("zip", lambda posterior, n: posterior.p),
    "poisson": ("gamma_poisson", lambda posterior, n: posterior.mu),
    "negativebinomial": ("gamma_poisson", lambda posterior, n: posterior.mu),
    "zero_inflated_poisson": ("zip", lambda posterior, n: posterior.psi * posterior.mu),
    "zero_inflated_negativebinomial": (
        "zip",
        lambda posterior, n: posterior.psi * posterior.mu,
    ),
    "hurdle_poisson": (
        "zip",
        lambda posterior, n: compute_hurdle_mean(
            posterior.mu, np.exp(-posterior.mu), posterior.psi
        ),
    ),
    "hurdle_negativebinomial": (
        "zip",
        lambda posterior, n: compute_hurdle_mean(
            posterior.mu,
            (1 + posterior.mu / posterior.alpha) ** -posterior.alpha,
            posterior.psi,
        ),
    ),
    "binomial": ("beta_binomial", lambda posterior, n: posterior.p * n),
    "beta_binomial": ("beta_binomial", lambda posterior, n: posterior.mu * n),
    "zero_inflated_binomial": (
        "beta_binomial",
        lambda posterior, n: posterior.p * posterior.psi * n,
    ),
    "cumulative": (
        "ordered",
        lambda posterior, n: posterior.p.values @ (10 * np.arange(1, 6)),
    ),
    "sratio": (
        "ordered",
        lambda posterior, n: posterior.p.values @ (10 * np.arange(1, 6)),
    ),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[pytest.mark.compiles] * (name == "hurdle_negativebinomial")
        )
        for name in STOCK_FAMILIES
    ],
)
def test_bambis_common_families(name):
    family_name, mean = STOCK_FAMILIES[name]
    data = simulate_data(family_name, 150)
    formula = "y ~ x"
    if family_name == "ordered":
        data["y"] = pd.Categorical(10 * data["y"], ordered=True)
        formula = "y ~ 0 + x"
    elif name == "bernoulli":
        data["y"] = np.where(data["y"] > 1, "yes", "no")
    elif family_name == "beta_binomial":
        formula = "p(y, trials) ~ x"
    model = bmb.Model(formula, data, name, link={"bernoulli": "probit"}.get(name))
    # The counts are not over-dispersed, so log(alpha) has a long upper tail.
    with assert_skew_is_limited_to("alpha"):
        idata = quap(model, 100, random_seed=1)

    def compute_reference_mean(rows):
        posterior = model.predict(idata, data=rows, inplace=False).posterior.dataset
        values = mean(posterior, rows["trials"].values)
        return (
            values.transpose("chain", "draw", ...).values
            if hasattr(values, "dims")
            else values
        )

    assert expected(model, idata).values == approx(compute_reference_mean(data))
    averages = np.array(
        [compute_reference_mean(data.assign(x=x))[0].mean(axis=1) for x in (0.0, 1.0)]
    )
    assert effects(model, idata, "x", [0.0, 1.0]).values == approx(
        summarize_draws(averages)
    )
    fig = predictive_check(model, idata)
    assert read_frequencies(fig, "Observed").sum() == approx(150, rel=1e-3)
    assert read_frequencies(fig, "Model").sum() == approx(150, rel=1e-3)


def test_other_families_raise_an_error_that_names_them():
    model = bmb.Model("trials ~ x", simulate_data("zip"), "gamma", link="log")
    with pytest.raises(ValueError, match="not 'gamma'"):
        expected(model, quap(model))


@pytest.mark.parametrize("family", [poisson(), "poisson"], ids=["book", "bambi"])
def test_a_known_group_a_typical_one_and_a_new_one(family):
    model = bmb.Model(
        "y ~ x + (1|group)", simulate_data("zip"), family, center_predictors=False
    )
    ones = np.ones((1, 4000))
    draws = {"Intercept": ones, "x": 0.5 * ones, "1|group_sigma": 0.3 * ones}
    draws["1|group"] = ones[..., None] * [-1, 0, 2]
    model.build()
    idata = finalize_fit(model, build_datatree(model.backend.model, draws))
    new_rows = pd.DataFrame({"x": 2, "group": ["c", "a", "z", "z"]})

    def predict_log_mean(rows, group):
        return np.log(expected(model, idata, rows, group).values[0])

    assert predict_log_mean(new_rows.head(2), "known")[0] == approx([4, 1])
    assert predict_log_mean(new_rows[["x"]], "typical") == approx(2)
    new_group_draws = predict_log_mean(new_rows, "new")
    assert stats.kstest(new_group_draws[:, 0], stats.norm(2, 0.3).cdf).pvalue > 1e-3
    assert np.corrcoef(new_group_draws.T)[2, [0, 3]] == approx([0, 1], abs=0.05)
    with pytest.raises(
        ValueError, match=r"""no group \{'group': 'z'\}.*group=\{"group": "new"\}"""
    ):
        expected(model, idata, new_rows)

    proportions = model.data["group"].value_counts(normalize=True).sort_index()
    actual = {
        g: effects(model, idata, "x", [2], group=g).iloc[0]
        for g in ("known", "typical", "new")
    }
    assert actual["known"]["estimate"] == approx(proportions @ np.exp([1, 2, 4]))
    assert actual["typical"]["estimate"] == approx(np.exp(2))
    assert actual["new"]["high"] == approx(
        np.exp(2 + 0.3 * stats.norm.ppf(0.945)), rel=0.03
    )


def read_frequencies(fig, name):
    """What a check shows for the data or the model, undoing a rootogram's roots."""
    values = np.hstack([trace.y for trace in fig.data if trace.name == name]).astype(
        float
    )
    return values**2 if fig.data[0].type == "bar" else values


@pytest.mark.parametrize("by", [None, "group", "x"])
@pytest.mark.parametrize("family_name", FAMILIES)
def test_a_true_model_passes_its_check(family_name, by):
    model = build_simulated_model(family_name)
    fig = predictive_check(model, quap(model, 400, random_seed=1), by)
    observed = read_frequencies(fig, "Observed")
    replicated = read_frequencies(fig, "Model")
    assert [observed.sum(), replicated.sum()] == approx([400, 400], rel=1e-3)
    assert np.abs(np.sqrt(observed) - np.sqrt(replicated)).max() < 2


def test_a_poisson_fails_on_extra_zeros():
    data = simulate_data("zip")
    model = bmb.Model("y ~ x", data, poisson())
    idata = quap(model, random_seed=1)
    fig = predictive_check(model, idata)
    assert read_frequencies(fig, "Observed")[0] == approx(
        (data["y"] == 0).sum(), rel=1e-3
    )
    zeros = np.exp(-expected(model, idata)).sum("__obs__").mean()
    assert read_frequencies(fig, "Model")[0] == approx(float(zeros), rel=0.03)
    assert fig.data[0].base[0] < -2


@pytest.mark.parametrize("multiplier", [1, 10**6])
@pytest.mark.parametrize("family_name", ["ordered", "zip"])
def test_a_table_is_checked_as_its_observations(family_name, multiplier):
    rows = simulate_data(family_name, 3000)
    counts = (multiplier * rows.value_counts(["y", "group"])).reset_index(name="n")
    models = (
        build_simulated_model(family_name, rows, "1"),
        build_simulated_model(family_name, counts, "1", "weighted(y, n)"),
    )
    row_figure, table_figure = (
        predictive_check(m, quap(m, 400, 1), "group") for m in models
    )
    assert read_frequencies(table_figure, "Observed") / multiplier == approx(
        read_frequencies(row_figure, "Observed"), 2e-3
    )
    roots = np.sqrt(
        [
            read_frequencies(table_figure, "Model") / multiplier,
            read_frequencies(row_figure, "Model"),
        ]
    )
    assert roots[0] == approx(roots[1], abs=0.15)


def test_a_few_rows_of_trials_and_many_groups_show_means():
    data = load("ucb_admissions")
    model = bmb.Model("p(admit, applications) ~ gender", data, beta_binomial())
    idata = quap(model, random_seed=1)
    proportions = read_frequencies(predictive_check(model, idata), "Observed")
    assert proportions == approx(data["admit"] / data["applications"], rel=1e-3)
    wine = load("wine")
    model = bmb.Model("rating ~ temp", wine, ordered_logit(range(1, 6)))
    means = read_frequencies(predictive_check(model, quap(model), "judge"), "Observed")
    assert means == approx(wine.groupby("judge")["rating"].mean(), rel=1e-3)


def test_a_rootogram_has_few_bars_however_large_the_counts():
    y = np.array([0, 0, 1, 3, 20, 5720, 10**9])
    fig = figures.rootogram(y, {"Same": [y, y]}, "Count")
    assert len(fig.data[0].x) < 25
    assert fig.data[0].x[0] == "0"
    assert np.square(fig.data[0].y).sum() == approx(7, rel=1e-3)
    assert set(fig.data[0].base) == {0}
