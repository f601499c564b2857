"""Check `sample` and `quap` against exact results, and print docs/accuracy.md's tables.

`python benchmarks/calibrate.py [awkward] [ranks] [multilevel]` runs the parts named, or
all. It fails if `sample` is wrong. quap is approximate, so it is only reported.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr
from reference_posteriors import (
    ReferencePosterior,
    build_normal_prior,
    build_nuts_cases,
    build_quadrature_cases,
    compute_max_errors,
    compute_moments,
    integrate_bimodal_zip,
)
from scipy import stats
from simulated import (
    ALL_FAMILIES,
    build_family,
    get_dispersion_name,
    has_zero_component,
    needs_trials,
)
from tables import print_header, print_row
from tqdm import trange

from monsters import ApproximationWarning, diagnostics, figures, quap, sample

MAX_MOMENT_ERROR = 0.1  # in posterior standard deviations
REFERENCE_DRAW_COUNT = 20_000  # in each chain
MAX_REFERENCE_R_HAT = 1.005
MIN_REFERENCE_ESS = 4000

SIMULATION_COUNT = 100
ROW_COUNT = 200
RANK_COUNT = 100  # a rank among 99 draws takes 100 values
RANK_BIN_COUNT = 10
TAIL_RANK_COUNT = 5  # on each side of the 90% interval
SIGNIFICANCE_LEVEL = 0.01  # over all families


class MultilevelCase(NamedTuple):
    family: str
    group_count: int
    group_size: int
    #: The scale of the half-normal prior for the groups' standard deviation.
    sd_scale: float = 1
    intercept_mean: float = 1
    term: str = "(1|g)"


CROSSED_TERMS = "(1|g) + (1|h)"
MULTILEVEL_CASES = {
    "three groups, ordered logit": MultilevelCase("ordered_logit", 3, 12),
    "groups of two, negative binomial": MultilevelCase("negative_binomial", 15, 2),
    "all-zero groups, Poisson": MultilevelCase("poisson", 10, 4, intercept_mean=-1.5),
    "a variance near zero, ZIP": MultilevelCase("zero_inflated_poisson", 6, 8, 0.05),
    "correlated slopes, Poisson": MultilevelCase("poisson", 5, 6, 0.5, term="(x|g)"),
    "two factors, all-zero groups of three, Poisson": MultilevelCase(
        "poisson", 6, 3, intercept_mean=-1.5, term=CROSSED_TERMS
    ),
    "two factors, variances near zero, Poisson": MultilevelCase(
        "poisson", 3, 6, 0.05, term=CROSSED_TERMS
    ),
}


def run_quap(model: bmb.Model) -> tuple[xr.DataTree, bool]:
    """Return quap's fit, and whether it issued an ApproximationWarning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ApproximationWarning)
        idata = quap(model, random_seed=1)
    return idata, any(warning.category is ApproximationWarning for warning in caught)


def run_reference_nuts(model: bmb.Model) -> ReferencePosterior:
    """Estimate the moments by a long run of NUTS."""
    idata = model.fit(
        REFERENCE_DRAW_COUNT,
        inference_method="nutpie",
        chains=4,
        target_accept=0.97,
        random_seed=2,
        quiet=True,
    )
    statistics = diagnostics(idata).iloc[0]
    assert statistics["largest R-hat"] < MAX_REFERENCE_R_HAT
    assert statistics.filter(like="ESS").min() > MIN_REFERENCE_ESS
    return ReferencePosterior(model, compute_moments(idata))


def check_posterior(name: str, method: str, reference: ReferencePosterior) -> bool:
    """Print the errors against `reference`, and return whether `sample` passes."""
    model, expected = reference
    idata = sample(model, random_seed=1)
    mean_error, sd_error = compute_max_errors(idata, expected)
    quap_cells = ["", ""]
    if "|" not in model.formula.main:
        approximation, has_warned = run_quap(model)
        quap_error = max(compute_max_errors(approximation, expected))
        quap_cells = [f"{quap_error:.2f}", "yes" if has_warned else "no"]
    route = idata["posterior"].attrs["route"]
    print_row(name, method, route, f"{mean_error:.2f}", f"{sd_error:.0%}", *quap_cells)
    return max(mean_error, sd_error) < MAX_MOMENT_ERROR


def check_reference_posteriors() -> bool:
    print_header(
        "posterior",
        "against",
        "route",
        "worst mean",
        "worst sd",
        "`quap`'s worst",
        "it warns",
    )
    quadrature_cases = build_quadrature_cases()
    quadrature_cases["a ZIP with two modes"] = integrate_bimodal_zip
    results = []
    for name, integrate in quadrature_cases.items():
        results.append(check_posterior(name, "quadrature", integrate()))
    for name, model in build_nuts_cases().items():
        results.append(check_posterior(name, "NUTS", run_reference_nuts(model)))
    return all(results)


def build_model(name: str, data: pd.DataFrame) -> bmb.Model:
    """Build a model with a slope for each parameter except a dispersion.

    The priors are narrow enough that data simulated from them are informative.
    """
    formulas = ["p(y, 20) ~ x" if needs_trials(name) else "y ~ x"]
    priors: dict[str, bmb.Prior | dict[str, bmb.Prior]] = {"x": build_normal_prior(0.5)}
    if name.startswith("ordered"):
        formulas.append("scale ~ x")
        priors["threshold"] = build_normal_prior(1.5)
        priors["scale"] = {"x": build_normal_prior(0.2)}
    else:
        priors["Intercept"] = build_normal_prior(0.5, mu=0 if needs_trials(name) else 1)
    if dispersion := get_dispersion_name(name):
        priors[dispersion] = bmb.Prior("LogNormal", mu=1, sigma=0.7)
    if has_zero_component(name):
        formulas.append("p ~ x")
        priors["p"] = {"common": build_normal_prior(0.7)}
    return bmb.Model(bmb.Formula(*formulas), data, build_family(name, range(5)), priors)


def check_model_ranks(
    name: str, build: Callable[[pd.DataFrame], bmb.Model], data: pd.DataFrame
) -> bool:
    """Print one model's calibration, and return whether its ranks are uniform."""
    prior = build(data).prior_predictive(SIMULATION_COUNT, random_seed=1)
    (outcomes,) = prior["prior_predictive"].values()

    rank_rows = []
    nuts_count = 0
    for index in trange(SIMULATION_COUNT, desc=name, leave=False, disable=None):
        model = build(data.assign(y=outcomes[0, index]))
        idata = sample(model, draws=RANK_COUNT, random_seed=index)
        parameters = list(map(str, idata["posterior"].data_vars))
        true_values = figures.draws({"posterior": prior["prior"]}, parameters).iloc[
            index
        ]
        draws = figures.draws(idata, parameters).iloc[: RANK_COUNT - 1]
        rank_rows.append((draws < true_values).sum())
        nuts_count += idata["posterior"].attrs["route"] == "NUTS"
    ranks = np.array(rank_rows)

    bin_indices = ranks * RANK_BIN_COUNT // RANK_COUNT
    histograms = [
        np.bincount(column, minlength=RANK_BIN_COUNT) for column in bin_indices.T
    ]
    # The least uniform parameter's chi-squared test, with Bonferroni's correction.
    p_values = stats.chisquare(histograms, axis=1).pvalue
    p_value = min(1, len(p_values) * p_values.min())
    is_covered = (ranks >= TAIL_RANK_COUNT) & (ranks < RANK_COUNT - TAIL_RANK_COUNT)
    coverage = is_covered.mean(axis=0)
    coverage_range = f"{coverage.min():.0%} to {coverage.max():.0%}"
    print_row(name, f"{p_value:.2g}", coverage_range, str(nuts_count))
    return p_value > SIGNIFICANCE_LEVEL / len(ALL_FAMILIES)


def check_ranks() -> bool:
    """Run simulation-based calibration (Talts et al. 2018).

    Draw parameters from the prior and data from the model, then fit. If the simulator,
    the likelihood and the fit agree, the true value's rank among the draws is uniform.
    """
    print_header("family", "uniformity, p", "90% coverage", "by NUTS")
    data = build_design_table(ROW_COUNT)
    results = [
        check_model_ranks(f"`{name}`", partial(build_model, name), data)
        for name in ALL_FAMILIES
    ]
    return all(results)


def build_design_table(row_count: int) -> pd.DataFrame:
    """A predictor, and outcomes that only serve to construct the first model."""
    x = np.random.default_rng(1).normal(size=row_count)
    return pd.DataFrame({"x": x, "y": np.arange(row_count) % 5})


def build_multilevel_model(case: MultilevelCase, data: pd.DataFrame) -> bmb.Model:
    sd_prior = bmb.Prior("HalfNormal", sigma=case.sd_scale)
    priors = {
        "x": build_normal_prior(0.5),
        "group_specific": bmb.Prior("Normal", mu=0, sigma=sd_prior),
    }
    if case.family.startswith("ordered"):
        priors["threshold"] = bmb.Prior("Dirichlet", a=2)
    else:
        priors["Intercept"] = build_normal_prior(0.5, mu=case.intercept_mean)
    if dispersion := get_dispersion_name(case.family):
        priors[dispersion] = bmb.Prior("LogNormal", mu=1, sigma=0.7)
    family = build_family(case.family, range(5))
    return bmb.Model(f"y ~ x + {case.term}", data, family, priors)


def check_multilevel_ranks() -> bool:
    """The same for quadrature and for NUTS. Each group's effects are ranked too."""
    print_header("case", "uniformity, p", "90% coverage", "by NUTS")
    results = []
    for name, case in MULTILEVEL_CASES.items():
        data = build_design_table(case.group_count * case.group_size)
        data["g"] = np.arange(len(data)) // case.group_size
        data["h"] = np.arange(len(data)) % case.group_size
        build = partial(build_multilevel_model, case)
        results.append(check_model_ranks(name, build, data))
    return all(results)


if __name__ == "__main__":
    parts = {
        "awkward": check_reference_posteriors,
        "ranks": check_ranks,
        "multilevel": check_multilevel_ranks,
    }
    if unknown := set(sys.argv[1:]) - set(parts):
        raise SystemExit(f"The parts are {list(parts)}, not {sorted(unknown)}.")
    passed = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(passed))
