"""Keys made from solutions, and their verdicts on answers."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from booksite.answers import KEY_MIME_TYPE, strip_values
from classroom import keys
from classroom.checks import check_answer
from monsters import load, quap


@pytest.fixture
def create_key(monkeypatch):
    def call_accept(*value, **options):
        displayed = []
        monkeypatch.setattr(keys, "display", lambda data, raw: displayed.append(data))
        keys.accept("x", *value, **options)
        return displayed[0][KEY_MIME_TYPE]

    return call_accept


def is_accepted(key, value):
    return check_answer(key, {"x": value}).is_correct


def get_message(key, value):
    return check_answer(key, {"x": value}).message


def test_an_exact_answer_may_be_rounded_to_three_figures_and_no_further(create_key):
    assert is_accepted(create_key(1 / 7), 0.143) and not is_accepted(
        create_key(1 / 7), 0.14
    )
    assert is_accepted(create_key(36929.2), 36929) and not is_accepted(
        create_key(36929.2), 36930
    )
    assert is_accepted(create_key(0), 1e-12) and not is_accepted(create_key(0), 0.01)


def test_any_container_is_accepted_and_labels_may_come_in_any_order(create_key):
    key = create_key(pd.Series({"a": 1.0, "b": 2.0}))
    for value in [(1, 2), np.array([[1], [2]]), xr.DataArray([1, 2]), {"b": 2, "a": 1}]:
        assert is_accepted(key, value)
    assert is_accepted(key, pd.Series([1, 2])) and not is_accepted(key, [2, 1])
    assert get_message(key, [1, 3]) == "x is not right in 1 of its entries."


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (..., "not set yet"),
        (np.ones(4000), "it is a list of 4000 values"),
        (np.nan, "missing or infinite"),
        (None, "missing or infinite"),
        ("many", "not this str"),
        (len, "not this builtin"),
        ([1, [2, 3]], "not this list"),
    ],
)
def test_the_wrong_form_is_named_in_both_editions(create_key, value, message):
    for edition in (create_key(2.5), strip_values(create_key(2.5))):
        assert not is_accepted(edition, value) and message in get_message(
            edition, value
        )


def test_a_key_without_values_cannot_tell_right_from_wrong(create_key):
    assert strip_values(create_key(2.5)) == strip_values(
        create_key(7, mistakes={"Halved.": 3.5})
    )
    assert get_message(strip_values(create_key(2.5)), 2.5) == get_message(
        strip_values(create_key(2.5)), 99
    )


def test_words_are_chosen_from_a_list(create_key):
    key = create_key(["more", "less"], among=["less", "same", "more"])
    assert is_accepted(key, [" More", "less"]) and not is_accepted(
        key, ["less", "more"]
    )
    assert "another word" in get_message(strip_values(key), ["over", "less"])


@pytest.mark.parametrize("of", [np.mean, np.median, np.var])
def test_other_seeds_pass_and_a_shifted_distribution_fails(create_key, of):
    rng = np.random.default_rng(1)
    key = create_key(draws=rng.gamma(5, size=4000), of=of)
    estimates = of(rng.gamma(5, size=(400, 1000)), axis=0)
    assert np.mean([is_accepted(key, value) for value in estimates]) > 0.995
    assert not is_accepted(key, of(rng.gamma(8, size=4000)))


def test_runs_set_a_tolerance_that_other_runs_meet(create_key):
    rng = np.random.default_rng(1)
    trials = rng.normal(1000, 3, size=(1000, 9))
    assert np.mean([is_accepted(create_key(runs=t[:8]), t[8]) for t in trials]) > 0.995
    assert not is_accepted(create_key(runs=trials[0]), 1040)


def test_nuts_passes_a_key_made_by_quap_and_mistakes_are_named(create_key):
    model = bmb.Model("p(y, n) ~ 1", load("rats"), family="binomial")
    a = quap(model, random_seed=1).posterior["Intercept"]
    p = 1 / (1 + np.exp(-a))
    key = create_key(
        draws=p, mistakes={"That is 1 - p.": 1 - p, "That is a log-odds.": a}
    )
    nuts = model.fit(inference_method="nutpie", chains=2, random_seed=2, quiet=True)
    b = nuts.posterior["Intercept"]
    assert is_accepted(key, (1 / (1 + np.exp(-b))).mean())
    assert (
        get_message(key, (1 / (1 + np.exp(b))).mean())
        == "x is not right. That is 1 - p."
    )
    assert get_message(key, b.mean()) == "x is not right. That is a log-odds."
    rats = load("rats")
    assert not is_accepted(key, (rats["y"] / rats["n"]).median())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "a value, draws or runs"),
        ({"value": 0.5, "mistakes": {"1 - p": 0.5}}, "cannot distinguish"),
        ({"value": 1, "mistakes": {"a": 2, "b": 2}}, "cannot distinguish"),
        ({"value": [1, 2], "mistakes": {"a": 2}}, "must have its shape"),
        ({"value": np.inf}, "not finite"),
        ({"value": "yes"}, "list the choices"),
        ({"value": "yes", "among": ["a", "b"]}, "not in `among`"),
        ({"draws": np.ones((4, 1000))}, "only 4 draws"),
        ({"runs": [1, 2]}, "needs 5 values"),
    ],
)
def test_a_key_that_could_not_work_is_rejected(create_key, options, message):
    with pytest.raises(ValueError, match=message):
        create_key(**options)
