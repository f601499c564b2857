"""Time one job: `python jobs.py NAME ARGUMENTS...` prints a Measurement as JSON.

A job does its imports and makes its data before it starts the timer. It imports
`monsters` itself, so that a peer's process never does.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from simulated import (
    PREDICTORS,
    build_family,
    build_formula,
    simulate_data,
    simulate_grouped_counts,
)

SEED = 104
DRAW_COUNT = 4000
PREDICT_DRAW_COUNT = 100  # `predict` stores every draw for every row
MIN_TROLLEY_ESS = 1000
PSIS_ROW_COUNT = 5000
PSIS_BLOCK_COUNT = 200
WIDE_PRIOR = bmb.Prior("Normal", mu=0, sigma=10)

TROLLEY_PATH = Path(__file__).parents[1] / "data" / "trolley.csv"
M11_3_TERMS = [
    "action",
    "intention",
    "contact",
    "action:intention",
    "contact:intention",
]
M11_3 = " + ".join(M11_3_TERMS)
TROLLEY_GROUP_TERMS = "(1|id) + (1|story)"
# The common terms of successive formulas, as a student would edit them.
TWO_FACTOR_TERMS = [["x0"], ["x0", "x1"], ["x0", "x1", "x0:x1"]]
TWO_FACTOR_GROUP_COUNTS = {"subject": 30, "item": 12}
BIOCHEMIST_TERMS = ["fem", "mar", "kid5", "phd", "ment"]


class Answer(NamedTuple):
    """The numbers that run.py compares with a peer's."""

    values: Sequence[float] = ()
    standard_errors: Sequence[float] = ()  # or posterior standard deviations


class Measurement(NamedTuple):
    duration: float  # seconds
    answer: Answer


def time_call(function: Callable[[], Answer]) -> Measurement:
    start = time.perf_counter()
    answer = function()
    return Measurement(time.perf_counter() - start, answer)


def fit_nutpie(model: bmb.Model) -> xr.DataTree:
    return model.fit(
        DRAW_COUNT // 4, inference_method="nutpie", chains=4, random_seed=1, quiet=True
    )


def sample_with_checks(model: bmb.Model) -> xr.DataTree:
    """Run `sample`, and raise its warning if the draws fail their diagnostics."""
    from monsters import SamplingWarning, sample

    with warnings.catch_warnings(action="error", category=SamplingWarning):
        return sample(model, DRAW_COUNT, random_seed=1)


def summarise_slopes(idata: xr.DataTree, terms: Sequence[str]) -> Answer:
    slopes = [idata["posterior"][term] for term in terms]
    means = [float(slope.mean()) for slope in slopes]
    sds = [float(slope.std()) for slope in slopes]
    return Answer(means, sds)


def compute_arviz_deviance(model: bmb.Model, idata: xr.DataTree) -> Answer:
    model.compute_log_likelihood(idata)
    return Answer([-2 * az.loo(idata).elpd])


def time_r_call(package: str, call: str, data: pd.DataFrame) -> Measurement:
    """Time `call` inside R, which excludes starting R and reading `data`."""
    coefficients = {
        "ordinal": "coef(summary(fit))[names(fit$beta), , drop = FALSE]",
        "glmmTMB": "coef(summary(fit))$cond[-1, , drop = FALSE]",
    }[package]
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name)
        script = f"""library({package}); data <- read.csv("{file.name}")
            timing <- system.time(fit <- {call})
            cat(timing[["elapsed"]], t({coefficients}[, 1:2]))"""
        output = subprocess.check_output(["Rscript", "-e", script], text=True)
    duration, *numbers = map(float, output.split())
    return Measurement(duration, Answer(numbers[0::2], numbers[1::2]))


def read_trolley_rows() -> pd.DataFrame:
    counts = pd.read_csv(TROLLEY_PATH)
    return counts.loc[counts.index.repeat(counts["n"])].reset_index(drop=True)


def time_stock_trolley() -> Measurement:
    """Time `m11_3` and its LOO with Bambi's own family."""
    data = read_trolley_rows()
    data["response"] = pd.Categorical(data["response"], ordered=True)

    def fit_and_score() -> Answer:
        priors = {"common": WIDE_PRIOR}
        model = bmb.Model(f"response ~ 0 + {M11_3}", data, "cumulative", priors)
        return compute_arviz_deviance(model, fit_nutpie(model))

    return time_call(fit_and_score)


def time_trolley(method: str) -> Measurement:
    """Time `m11_3` and its LOO: by `sample` on the "table" or "rows", or by "nuts"."""
    from monsters import diagnostics, loo, ordered_logit

    if method == "rows":
        formula = f"response ~ {M11_3}"
        data = read_trolley_rows()
    else:
        formula = f"weighted(response, n) ~ {M11_3}"
        data = pd.read_csv(TROLLEY_PATH)
    priors = {"common": WIDE_PRIOR, "threshold": WIDE_PRIOR}
    fit = fit_nutpie if method == "nuts" else sample_with_checks

    def fit_and_score() -> Answer:
        model = bmb.Model(formula, data, ordered_logit(range(1, 8)), priors)
        idata = fit(model)
        assert diagnostics(idata)["smallest bulk ESS"].item() > MIN_TROLLEY_ESS
        return Answer([loo(model, idata)["LOO"]])

    return time_call(fit_and_score)


def time_compiled_trolley() -> Measurement:
    """As `time_trolley("table")`, with Numba in place of the NumPy evaluator."""
    import pytensor

    from monsters.inference import log_density

    compile_function = partial(
        pytensor.function, mode="NUMBA", on_unused_input="ignore"
    )
    with mock.patch.object(log_density, "build_numpy_function", compile_function):
        return time_trolley("table")


def time_psis(library: str) -> Measurement:
    """Time Pareto smoothing alone, by "monsters" or "arviz", on simulated values."""
    from monsters.posterior.psis import compute_psis_loo

    rng = np.random.default_rng(SEED)
    logp = -np.square(rng.normal(1, 0.2, (PSIS_ROW_COUNT, DRAW_COUNT))) / 2

    def estimate_pareto_k() -> Answer:
        if library == "arviz":
            return Answer(array_stats.psislw(logp, r_eff=1)[1].tolist())
        blocks = np.array_split(logp, PSIS_BLOCK_COUNT)
        results = [compute_psis_loo(block, r_eff=1) for block in blocks]
        return Answer(np.hstack([result.pareto_k for result in results]).tolist())

    return time_call(estimate_pareto_k)


def time_multilevel_trolley(library: str) -> Measurement:
    """Time Trolley with intercepts by person and story, in "monsters" or "r"."""
    directory = Path(os.environ["MONSTERS_OUTSIDE_DATA"])
    data = pd.read_csv(directory / "Trolley.csv", sep=";")
    terms = f"{M11_3} + {TROLLEY_GROUP_TERMS}"
    if library == "r":
        return time_r_call(
            "ordinal", f"clmm(factor(response) ~ {terms}, data = data)", data
        )
    from monsters import ordered_logit

    def fit() -> Answer:
        model = bmb.Model(f"response ~ {terms}", data, ordered_logit(range(1, 8)))
        return summarise_slopes(sample_with_checks(model), M11_3_TERMS)

    return time_call(fit)


def time_step(family: str, row_count: str, step: str) -> Measurement:
    """Time one function on simulated data. Those that need a fit get one by quap."""
    import monsters

    data = simulate_data(family, int(row_count), SEED)

    def build_model() -> bmb.Model:
        return bmb.Model(build_formula(family), data, build_family(family, range(1, 8)))

    fit_functions: dict[str, Callable[[bmb.Model], xr.DataTree]] = {
        "quap": lambda model: monsters.quap(model, random_seed=1),
        "sample": lambda model: monsters.sample(model, random_seed=1),
        "fit": fit_nutpie,
    }
    if step in fit_functions:
        fit = fit_functions[step]
        return time_call(lambda: summarise_slopes(fit(build_model()), PREDICTORS))

    model = build_model()
    draw_count = PREDICT_DRAW_COUNT if step == "predict" else DRAW_COUNT
    idata = monsters.quap(model, draw_count, random_seed=1)

    def run_step() -> Answer:
        match step:
            case "loo":
                return Answer([monsters.loo(model, idata)["LOO"]])
            case "az.loo":
                return compute_arviz_deviance(model, idata)
            case "effects":
                monsters.effects(model, idata, "x0")
            case "predictive_check":
                monsters.predictive_check(model, idata)
            case "predict":
                model.predict(idata, "response", random_seed=1)
            case _:
                raise ValueError(f"Unknown step {step!r}.")
        return Answer()

    return time_call(run_step)


def time_statsmodels_zip(row_count: str) -> Measurement:
    """Time maximum likelihood, with standard errors."""
    from statsmodels.discrete.count_model import ZeroInflatedPoisson

    data = simulate_data("zero_inflated_poisson", int(row_count), SEED)

    def fit() -> Answer:
        design = data[PREDICTORS].assign(intercept=1)
        model = ZeroInflatedPoisson(data["y"], design, design)
        result = model.fit(method="bfgs", maxiter=500, disp=False)
        assert result.bse.notna().all()
        return Answer(result.params[PREDICTORS].tolist())

    return time_call(fit)


def time_r_family(family: str, row_count: str) -> Measurement:
    """Time maximum likelihood in R, on the data of `time_step`."""
    terms = " + ".join(PREDICTORS)
    package, call = {
        "ordered_logit": ("ordinal", f"clm(factor(y) ~ {terms}, data = data)"),
        "beta_binomial": (
            "glmmTMB",
            f"glmmTMB(cbind(y, trials - y) ~ {terms}, data, betabinomial)",
        ),
        "zero_inflated_negative_binomial": (
            "glmmTMB",
            f"glmmTMB(y ~ {terms}, data, nbinom2, ziformula = ~ {terms})",
        ),
    }[family]
    return time_r_call(package, call, simulate_data(family, int(row_count), SEED))


def time_grouped_counts(
    library: str, data: pd.DataFrame, term_lists: list[list[str]], group_terms: str
) -> Measurement:
    """Time a negative binomial model for each of `term_lists`, in one process."""
    family: bmb.Family | str = "negativebinomial"
    fit = fit_nutpie
    if library == "monsters":
        family = build_family("negative_binomial")
        fit = sample_with_checks

    def fit_models() -> Answer:
        values: list[float] = []
        standard_errors: list[float] = []
        for terms in term_lists:
            model = bmb.Model(f"y ~ {' + '.join(terms)} + {group_terms}", data, family)
            slopes = summarise_slopes(fit(model), terms)
            values += slopes.values
            standard_errors += slopes.standard_errors
        return Answer(values, standard_errors)

    return time_call(fit_models)


def time_one_factor(library: str, row_count: str, group_count: str) -> Measurement:
    """Time one model with a varying intercept, by "monsters", "bambi" or "r"."""
    data = simulate_grouped_counts(int(row_count), {"subject": int(group_count)}, SEED)
    if library == "r":
        call = "glmmTMB(y ~ x0 + x1 + (1|subject), data, nbinom2)"
        return time_r_call("glmmTMB", call, data)
    return time_grouped_counts(library, data, [["x0", "x1"]], "(1|subject)")


def time_two_factors(library: str, row_count: str) -> Measurement:
    """Time three formulas with crossed factors, by "monsters" or "bambi"."""
    data = simulate_grouped_counts(int(row_count), TWO_FACTOR_GROUP_COUNTS, SEED)
    return time_grouped_counts(
        library, data, TWO_FACTOR_TERMS, "(1|subject) + (1|item)"
    )


def time_biochemists(family: str) -> Measurement:
    """Time `sample` with five predictors, in any formula for zeros too."""
    from monsters import load

    data = load("biochemists")
    terms = " + ".join(BIOCHEMIST_TERMS)
    formulas = [f"art ~ {terms}"]
    if family.startswith("zero_inflated"):
        formulas.append(f"p ~ {terms}")

    def fit() -> Answer:
        model = bmb.Model(bmb.Formula(*formulas), data, build_family(family))
        return summarise_slopes(sample_with_checks(model), BIOCHEMIST_TERMS)

    return time_call(fit)


JOBS: dict[str, Callable[..., Measurement]] = {
    "stock_trolley": time_stock_trolley,
    "trolley": time_trolley,
    "compiled_trolley": time_compiled_trolley,
    "psis": time_psis,
    "multilevel_trolley": time_multilevel_trolley,
    "step": time_step,
    "statsmodels_zip": time_statsmodels_zip,
    "r_family": time_r_family,
    "one_factor": time_one_factor,
    "two_factors": time_two_factors,
    "biochemists": time_biochemists,
}

if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    measurement = JOBS[name](*arguments)
    print(
        json.dumps({"duration": measurement.duration, **measurement.answer._asdict()})
    )
