"""`sample` gives the exact posterior when it takes the NUTS route."""

import signal
import threading

import bambi as bmb
import numpy as np
import nutpie
import pandas as pd
import pytensor.tensor as pt
import pytest
from cases import (
    REFERENCE,
    TROLLEY,
    assert_same_fit,
    build_simulated_model,
    simulate_data,
    tabulate_draws,
)
from pytest import approx

from monsters import (
    SamplingWarning,
    beta_binomial,
    diagnostics,
    gamma_poisson,
    hurdle,
    load,
    negative_binomial,
    ordered_logit,
    ordered_probit,
    sample,
    zero_inflated,
)
from monsters.bambi_compat import read_model
from monsters.inference import nutpie_model, nuts, sampling
from monsters.inference.bytecode import UnsupportedOperationError
from monsters.inference.bytecode.interpreter import run_instructions
from monsters.inference.log_density import LogDensity
from monsters.inference.nuts import NutsSampler


@pytest.fixture(autouse=True)
def disable_other_samplers(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLERS", [NutsSampler()])


def assert_nuts_converged(idata):
    summary = diagnostics(idata).loc["NUTS"]
    assert idata.posterior.attrs["route"] == "NUTS"
    assert summary["largest R-hat"] < 1.01
    assert summary.filter(like="ESS").min() > 400
    assert summary["divergences"] == 0


MULTILEVEL = {
    "wine_by_judge": ("wine", 5, "rating ~ temp + contact + (1|judge)"),
    "trolley_by_story": ("trolley_stories", 7, "(1|story)"),
    "trolley_by_story_and_case": ("trolley_stories", 7, "(1|story) + (1|case)"),
}


@pytest.mark.compiles
@pytest.mark.parametrize("case", MULTILEVEL)
def test_multilevel_models_agree_with_r(case):
    source, count, formula = MULTILEVEL[case]
    if "~" not in formula:
        formula = f"weighted(response, n) ~ {TROLLEY['m11_3']} + {formula}"
    model = bmb.Model(formula, load(source), ordered_logit(range(1, count + 1)))
    idata = sample(model, random_seed=1)
    reference = REFERENCE["maximum_likelihood"][case]
    assert_nuts_converged(idata)
    draws = tabulate_draws(idata)
    slopes = [name for name in draws if "|" not in name and "threshold" not in name]
    names = [*draws.filter(like="threshold"), *slopes]
    # R fixes each sd at its estimate, so its errors are if anything too small.
    for name, value, se in zip(
        names, reference["estimate"].values(), reference["se"].values(), strict=True
    ):
        assert draws[name].median() == approx(value, abs=se / 2), name
        assert 0.95 * se < draws[name].std() < 1.4 * se, name
    for group, sd in reference.get("sd", {"judge": reference.get("judge_sd")}).items():
        low, high = draws[f"1|{group}_sigma"].quantile([0.1, 0.9])
        assert low < sd < high


def test_seed_determines_draws_of_bambi_family():
    model = bmb.Model(
        "y ~ x + (1|trials)", simulate_data("gamma_poisson", 150), "poisson"
    )
    first, repeated = (sample(model, random_seed=1) for _ in range(2))
    assert_nuts_converged(first)
    assert tabulate_draws(first).equals(tabulate_draws(repeated))
    assert set(first.posterior) == {"Intercept", "x", "1|trials", "1|trials_sigma"}


def test_warning_after_max_runs_has_advice(monkeypatch):
    """One observation per group, and centred effects whose sd may be near zero."""
    monkeypatch.setattr(nuts, "MAX_RUNS", 1)
    tiny = bmb.Prior("LogNormal", mu=-5, sigma=5)
    priors = {"1|trials": bmb.Prior("Normal", mu=0, sigma=tiny), "sigma": 5.0}
    model = bmb.Model(
        "y ~ (1|trials)", simulate_data("zip", 8), priors=priors, noncentered=False
    )
    with pytest.warns(SamplingWarning, match="narrower prior"):
        sample(model, random_seed=1)


def test_a_run_that_is_only_too_short_is_extended(monkeypatch):
    run_lengths = []
    run_nutpie = nuts._run_nutpie

    def record_run(model, draw_count, *arguments):
        run_lengths.append(draw_count)
        return run_nutpie(model, draw_count, *arguments)

    monkeypatch.setattr(nuts, "_run_nutpie", record_run)
    monkeypatch.setattr(nuts, "TARGET_ESS", 10**6)
    monkeypatch.setattr(nuts, "MAX_THINNING", 4)
    model = bmb.Model("y ~ x", simulate_data("gamma_poisson", 20), "poisson")
    idata = sample(model, random_seed=1)
    assert run_lengths == [1000, 3000]
    assert idata.posterior["x"].shape == (4, 1000)
    assert_nuts_converged(idata)


def test_an_interrupt_is_raised_and_returns_no_partial_fit(monkeypatch):
    start_sampler = nutpie.sample

    def start_and_interrupt(*arguments, **options):
        threading.Timer(0.5, signal.raise_signal, [signal.SIGUSR1]).start()
        return start_sampler(*arguments, **options)

    monkeypatch.setattr(nutpie, "sample", start_and_interrupt)
    model = bmb.Model("y ~ x", simulate_data("gamma_poisson", 20), "poisson")
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sample(model, draws=4_000_000, random_seed=1)
    finally:
        signal.signal(signal.SIGUSR1, handler)


def test_new_formula_or_family_compiles_nothing(monkeypatch):
    monkeypatch.delattr(nutpie, "compile_pymc_model")
    data = simulate_data("zip", 100)
    for family_name, terms in [("zip", "x"), ("gamma_poisson", "x + (1|trials)")]:
        assert_nuts_converged(
            sample(build_simulated_model(family_name, data, terms), random_seed=1)
        )
    assert len(run_instructions.signatures) == 1


@pytest.mark.compiles
def test_unsupported_operation_falls_back_to_numba():
    """The potential is zero, so both models have the same posterior."""
    data = simulate_data("gamma_poisson", 60)
    potentials = [("x", lambda x: pt.sin(x) ** 2 + pt.cos(x) ** 2 - 1)]
    model = bmb.Model("y ~ x + poly(trials, 2)", data, "poisson", potentials=potentials)
    with pytest.raises(UnsupportedOperationError):
        nutpie_model.translate_density(LogDensity(read_model(model)))
    compiled = sample(model, random_seed=1)
    interpreted = sample(bmb.Model(model.formula, data, "poisson"), random_seed=1)
    assert_nuts_converged(compiled)
    assert_same_fit(compiled, interpreted, tolerance=0.1)


def assert_program_matches_numpy(model):
    density = LogDensity(read_model(model))
    run_program = nutpie_model.translate_density(density).build_function()
    for jitter in np.random.default_rng(1).uniform(-1, 1, (3, density.size)):
        point = density.initial_point + jitter
        expected = np.hstack(density.logp_and_grad(point))
        assert np.isfinite(expected).all()
        assert run_program(point) == approx(expected, rel=1e-8, abs=1e-8)


def simulate_outcomes():
    data = simulate_data("beta_binomial", 40)
    return data.assign(
        rating=pd.Categorical(data["y"] % 4, ordered=True),
        proportion=(data["y"] + 1) / (data["trials"] + 2),
        success=data["y"] % 2,
        count=data["y"] % 5,
        item=np.arange(40) % 5,
    )


@pytest.mark.parametrize(
    ("family", "outcome", "second_formula"),
    [
        (ordered_logit(range(4)), "rating", "threshold ~ success"),
        (ordered_probit(range(4)), "rating", "scale ~ x"),
        (zero_inflated(negative_binomial()), "count", "p ~ x"),
        (hurdle(gamma_poisson()), "count", "theta ~ x"),
        (hurdle(beta_binomial()), "p(count, trials)", "p ~ (1|item)"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_program_matches_numpy_for_book_families(family, outcome, second_formula):
    formula = bmb.Formula(f"{outcome} ~ x + (x|group) + (1|item)", second_formula)
    data = simulate_outcomes().astype({"success": "category"})
    assert_program_matches_numpy(bmb.Model(formula, data, family))


@pytest.mark.parametrize(
    ("family", "outcome"),
    [
        ("t", "proportion"),
        ("beta", "proportion"),
        ("zero_inflated_poisson", "count"),
        ("categorical", "rating"),
    ],
)
def test_program_matches_numpy_for_bambi_families(family, outcome):
    formula = f"{outcome} ~ x + (x|group) + (1|item)"
    assert_program_matches_numpy(bmb.Model(formula, simulate_outcomes(), family))


def test_program_matches_numpy_for_stated_priors():
    sigma = bmb.Prior("Gamma", alpha=2, beta=1)
    priors = {
        "x": bmb.Prior("TruncatedNormal", mu=0, sigma=1, lower=-1, upper=2),
        "success": bmb.Prior("Laplace", mu=0, b=1),
        "threshold": bmb.Prior("Logistic", mu=0, s=2),
        "1|item": bmb.Prior("StudentT", nu=4, mu=0, sigma=sigma),
    }
    formula = "rating ~ x + success + (1|item) + (1|group)"
    model = bmb.Model(formula, simulate_outcomes(), ordered_logit(range(4)), priors)
    assert_program_matches_numpy(model)


def test_bambi_family_has_finite_gradient_where_probability_rounds_to_one():
    density = LogDensity(
        read_model(bmb.Model("success ~ x", simulate_outcomes(), "bernoulli"))
    )
    run_program = nutpie_model.translate_density(density).build_function()
    assert np.isfinite(run_program(np.full(density.size, 100.0))).all()
