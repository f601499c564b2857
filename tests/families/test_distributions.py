"""Each log-probability is right, in the middle of its range and at its limits."""

from decimal import Decimal, getcontext
from functools import cache, reduce
from itertools import accumulate, product

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from cases import CUTPOINTS, FAMILIES
from pytest import approx
from scipy import stats
from simulated import ALL_FAMILIES, COUNT_FAMILIES, build_family

from monsters import count_family, hurdle, ordered_logit, poisson, zero_inflated
from monsters.numpy_backend import build_numpy_function


def draw_random_case(name, rng):
    """Parameters, every likely outcome, and their probabilities from SciPy."""
    if name.startswith("ordered"):
        parameters = {
            "phi": rng.normal(0, 2),
            "threshold": np.sort(rng.normal(0, 2, 4)),
        }
        parameters |= {"scale": rng.lognormal()} if rng.random() < 0.5 else {}
        latent = stats.logistic if "logit" in name else stats.norm
        edges = np.r_[-np.inf, parameters["threshold"], np.inf] - parameters["phi"]
        edges /= parameters.get("scale", 1)
        lower = np.diff(latent.cdf(edges))
        upper = -np.diff(latent.sf(edges))
        return parameters, np.arange(1, 6), np.where(edges[:-1] > 0, upper, lower)
    rate, theta = np.exp(rng.uniform(-2, 3, 2))
    pbar, p = rng.uniform(0.02, 0.98, 2)
    n = rng.integers(1, 60)
    y = np.arange(5000)
    parameters, distribution = {
        "poisson": ({"lam": rate}, stats.poisson(rate)),
        "binomial": ({"pbar": pbar, "trials": n}, stats.binom(n, pbar)),
        "beta_binomial": (
            {"pbar": pbar, "theta": theta, "trials": n},
            stats.betabinom(n, pbar * theta, (1 - pbar) * theta),
        ),
        "gamma_poisson": (
            {"mu": rate, "theta": theta},
            stats.nbinom(rate / theta, 1 / (1 + theta)),
        ),
        "negative_binomial": (
            {"mu": rate, "alpha": theta},
            stats.nbinom(theta, theta / (theta + rate)),
        ),
    }[name.removeprefix("zero_inflated_").removeprefix("hurdle_")]
    if name in COUNT_FAMILIES:
        return parameters, y, distribution.pmf(y)
    count_pmf = (
        distribution.pmf(y) * (y > 0) / distribution.sf(0)
        if "hurdle" in name
        else distribution.pmf(y)
    )
    return parameters | {"p": p}, y, p * (y == 0) + (1 - p) * count_pmf


@pytest.mark.parametrize("name", ALL_FAMILIES)
def test_probabilities_means_and_draws_agree_with_scipy(name):
    family = build_family(name)
    size = 20_000
    assert family.name == name
    for seed in range(20):
        rng = np.random.default_rng(seed)
        parameters, y, expected = draw_random_case(name, rng)
        p = family.pmf(y, **parameters)
        np.testing.assert_allclose(p, expected, rtol=1e-9, atol=1e-280)
        assert p.sum() == approx(1, abs=1e-10)
        assert family.mean(**parameters) == approx(y @ expected)
        assert family.pmf(y[0], **parameters) == approx(expected[0], rel=1e-9)
        if name.startswith("ordered"):
            np.testing.assert_allclose(
                family.probabilities(**parameters), expected, 1e-9
            )

        first = next(iter(parameters))
        repeated_parameters = parameters | {first: np.full(size, parameters[first])}
        draws = np.sort(family.draw(rng, **repeated_parameters))
        cdf_error = np.searchsorted(draws, y, side="right") / size - expected.cumsum()
        assert np.abs(cdf_error).max() < 2.5 / np.sqrt(
            size
        )  # Kolmogorov: under 1 in 100,000


def test_a_hurdle_draws_where_zeros_are_nearly_certain_and_the_tail_is_long():
    family = build_family("hurdle_negative_binomial")
    rng = np.random.default_rng(1)
    draws = family.draw(rng, mu=np.full(5000, 1e-5), alpha=1e-7, p=0)
    y = np.arange(1, 3000)  # in the limit, the logarithmic distribution
    cdf_error = np.searchsorted(np.sort(draws), y, "right") / 5000 - stats.logser.cdf(
        y, 100 / 101
    )
    assert np.abs(cdf_error).max() < 2.5 / np.sqrt(5000)


def test_no_trials_means_a_zero_whatever_the_hurdle():
    family = build_family("hurdle_binomial")
    parameters = {"pbar": 0.3, "p": 0.1, "trials": 0}
    assert family.pmf([0, 1], **parameters).tolist() == [1, 0]
    assert (
        family.draw(np.random.default_rng(1), **parameters)
        == family.mean(**parameters)
        == 0
    )


def test_ratings_are_drawn_as_ratings_from_the_parameters_of_pmf():
    family = ordered_logit(["low", "middle", "high"])
    threshold = np.array([[-20.0, 20], [40, 60]])  # a set for each of two draws
    ratings = family.draw(
        np.random.default_rng(1), phi=[-50, 0, 90], threshold=threshold
    )
    assert ratings.tolist() == [["low", "middle", "high"], ["low", "low", "high"]]


def test_incompatible_components_are_named():
    def compute_mean(mu):
        return mu

    for call, message in [
        (lambda: zero_inflated(hurdle(poisson())), "has one"),
        (lambda: hurdle(poisson), r"hurdle\(poisson\(\)\)"),
        (lambda: hurdle(ordered_logit([1, 2])), "for counts"),
        (
            lambda: count_family("x", lambda y, mu: mu, compute_mean, compute_mean),
            "log_mu",
        ),
        (
            lambda: count_family("x", lambda y, log_mu: y, compute_mean, compute_mean),
            "'rng', 'mu'",
        ),
        (lambda: poisson().pmf(1, mu=2), r"takes \['lam'\]"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_parameters_at_their_limits_and_impossible_outcomes():
    family = FAMILIES["zip"]()
    y = np.arange(4)
    assert family.pmf(y, lam=2, p=0) == approx(stats.poisson.pmf(y, 2))
    assert family.pmf(y, lam=2, p=1) == approx([1, 0, 0, 0])
    assert family.pmf([-1, 0.5], lam=2, p=0.5).tolist() == [0, 0]
    with pytest.raises(ValueError, match="4 increasing cutpoints"):
        FAMILIES["ordered"]().pmf(1, phi=0, threshold=CUTPOINTS[::-1])
    with pytest.raises(ValueError, match="'p'"):
        family.pmf(1, lam=2, p=1.5)


@pytest.mark.parametrize("zero_process", [None, hurdle])
@pytest.mark.parametrize(
    ("name", "limit", "distribution"),
    [
        ("negative_binomial", {"mu": 0.1, "alpha": np.inf}, stats.poisson(0.1)),
        ("negative_binomial", {"mu": 1e-6, "alpha": 1e305}, stats.poisson(1e-6)),
        ("gamma_poisson", {"mu": 0.1, "theta": 0}, stats.poisson(0.1)),
        ("gamma_poisson", {"mu": 2e4, "theta": 0}, stats.poisson(2e4)),
        ("beta_binomial", {"pbar": 0.3, "theta": np.inf}, stats.binom(3, 0.3)),
        ("beta_binomial", {"pbar": 1, "theta": 2}, stats.binom(3, 1)),
        (
            "beta_binomial",
            {"pbar": 0.3, "theta": 0},
            stats.rv_discrete(values=([0, 3], [0.7, 0.3])),
        ),
        ("binomial", {"pbar": 1}, stats.binom(3, 1)),
    ],
)
def test_a_mixture_at_its_limit_is_the_base_distribution(
    name, limit, distribution, zero_process
):
    family = build_family(name)
    y = np.array([0, 1, 2, 3, 20_000])
    limit = limit | {"trials": 3} if family.needs_trials else limit
    expected = distribution.pmf(y)
    if zero_process:
        family = zero_process(family)
        limit = limit | {"p": 0.5}
        expected = np.where(y, expected / distribution.sf(0), 1) / 2
    assert family.pmf(y, **limit) == approx(expected)
    assert family.pmf(0, **limit) == approx(expected[0])


def test_a_mean_of_zero_gives_only_zeros():
    limits = {"pbar": 0, "trials": 3, "mu": 0, "lam": 0, "theta": 2, "alpha": 2}
    for family in map(build_family, COUNT_FAMILIES):
        names = [*family.parameters, *["trials"] * family.needs_trials]
        assert family.pmf([0, 1], **{k: limits[k] for k in names}) == approx([1, 0])


# The textbook formulas in 120-digit arithmetic, where nothing cancels or overflows.
getcontext().prec = 120
ROOT_TWO_PI = Decimal(
    "2.50662827463100050241576528481104525300698674060993831662992357634"
)


def compute_logistic(x):
    return 1 / (1 + (-x).exp())


@cache
def compute_log_gamma(x):
    """Stirling's series, less its constant, after stepping up to where it is exact."""
    x = Decimal(x)
    rising_factorial = Decimal(1)
    for _ in range(300):
        rising_factorial *= x
        x += 1
    series = 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5) - 1 / (1680 * x**7)
    return (x - Decimal("0.5")) * x.ln() - x + series - rising_factorial.ln()


def compute_log_rising_factorial(a, n):
    return compute_log_gamma(a + n) - compute_log_gamma(a)


def compute_normal_tail(x):
    """Pr(Z > x) for x > 0: Taylor's series near zero, then a continued fraction."""
    density = (-x * x / 2).exp() / ROOT_TWO_PI
    if x > 8:
        return density / reduce(lambda rest, k: x + k / rest, range(400, 0, -1), x)
    terms = accumulate(range(3, 600, 2), lambda term, k: term * x * x / k, initial=x)
    return Decimal("0.5") - density * sum(terms)


def compute_exact_ordinal_logp(name, y, phi, log_scale):
    tail = compute_normal_tail if "probit" in name else lambda x: compute_logistic(-x)
    edges = [(Decimal(c) - phi) / log_scale.exp() for c in CUTPOINTS]
    # F as a whole number and a remainder, so that 1 - 1e-900 keeps its digits.
    f = [(0, 0), *((1, -tail(x)) if x > 0 else (0, tail(-x)) for x in edges), (1, 0)]
    return (f[y + 1][0] - f[y][0] + (f[y + 1][1] - f[y][1])).ln()


TRIALS = 3_000_000


def compute_exact_count_logp(name, y, eta, *other_parameters):
    if name.startswith(("zero_inflated", "hurdle")):
        base_name = name.removeprefix("zero_inflated_").removeprefix("hurdle_")
        p = compute_logistic(other_parameters[-1])
        count_logp = compute_exact_count_logp(base_name, y, eta, *other_parameters[:-1])
        if "hurdle" not in name:
            return (
                (p + (1 - p) * count_logp.exp()).ln()
                if y == 0
                else (1 - p).ln() + count_logp
            )
        zero = compute_exact_count_logp(base_name, 0, eta, *other_parameters[:-1]).exp()
        return p.ln() if y == 0 else (1 - p).ln() + count_logp - (1 - zero).ln()
    if name == "poisson":
        return y * eta - eta.exp() - compute_log_rising_factorial(1, y)
    if name in ("gamma_poisson", "negative_binomial"):
        log_theta = (
            other_parameters[0]
            if name == "gamma_poisson"
            else eta - other_parameters[0]
        )
        shape = (eta - log_theta).exp()
        log_scale = (1 + log_theta.exp()).ln()
        log_kernel = y * (log_theta - log_scale) - shape * log_scale
        return (
            compute_log_rising_factorial(shape, y)
            - compute_log_rising_factorial(1, y)
            + log_kernel
        )
    pbar = compute_logistic(eta)
    n = TRIALS
    log_binomial_coefficient = (
        compute_log_rising_factorial(1, n)
        - compute_log_rising_factorial(1, y)
        - compute_log_rising_factorial(1, n - y)
    )
    if name == "binomial":
        return log_binomial_coefficient + y * pbar.ln() + (n - y) * (1 - pbar).ln()
    theta = other_parameters[0].exp()
    beta = compute_log_rising_factorial(pbar * theta, y) + compute_log_rising_factorial(
        (1 - pbar) * theta, n - y
    )
    return log_binomial_coefficient + beta - compute_log_rising_factorial(theta, n)


@cache
def list_extreme_cases(name):
    """Outcomes and linear predictors, with the exact value and gradient at each."""
    family = build_family(name)
    grid = [-40, -7, 0, 6.9, 13.8, 40]
    if name.startswith("ordered"):
        compute_exact_logp = compute_exact_ordinal_logp
        axes = [range(5), grid, [-1, 0, 7]]
    else:
        compute_exact_logp = compute_exact_count_logp
        axes = [[0, 1, 7, 1_000_000, TRIALS]]
        axes += [[-40, 40] if key == "p" else grid for key in family.parameters]
        if name.removeprefix("zero_inflated_").removeprefix("hurdle_") != name:
            axes[0] = [0, 7]  # the base family's cases cover the other counts
    step = Decimal("1e-15")
    cases = []
    for count, *point in product(*axes):
        decimal_point = [Decimal(x) for x in point]
        expected = compute_exact_logp(name, count, *decimal_point)
        shifted_points = decimal_point + step * np.eye(len(decimal_point), dtype=int)
        expected_gradient = [
            (compute_exact_logp(name, count, *shifted_point) - expected) / step
            for shifted_point in shifted_points
        ]
        cases.append(
            ([count, *point], float(expected), np.array(expected_gradient, dtype=float))
        )
    return cases


def compile_with_numba(inputs, outputs):
    return pytensor.function(inputs, outputs, mode="NUMBA")


@pytest.mark.parametrize(
    "build_function",
    [
        build_numpy_function,
        pytest.param(compile_with_numba, marks=pytest.mark.compiles),
    ],
    ids=["as quap", "as NUTS"],
)
@pytest.mark.parametrize("name", ALL_FAMILIES)
def test_values_and_gradients_at_the_extremes(name, build_function):
    family = build_family(name)
    cases = list_extreme_cases(name)
    keys = [key for key in family.parameters if key != "threshold"]
    y = pt.lvector("y")
    inputs = [pt.dvector() for _ in keys]
    parameters = family.rename_for_logp(dict(zip(keys, inputs, strict=True)))
    if name.startswith("ordered"):
        parameters["threshold"] = pt.as_tensor(CUTPOINTS)
    elif family.needs_trials:
        parameters["trials"] = pt.as_tensor(np.float64(TRIALS))
    logp = family.logp(y, **parameters)
    counts, *points = np.transpose([case[0] for case in cases])
    outputs = [logp, *pt.grad(logp.sum(), inputs)]
    actual = build_function([y, *inputs], outputs)(counts.astype(int), *points)
    for (point, expected, expected_gradient), (value, *gradient) in zip(
        cases, zip(*actual, strict=True), strict=True
    ):
        assert value == approx(expected, rel=1e-9, abs=1e-6), point
        # The rounding error of each element is relative to the largest element.
        rounding = 1e-15 * np.abs(expected_gradient).max()
        assert gradient == approx(expected_gradient, rel=1e-8, abs=1e-5 + rounding), (
            point
        )
