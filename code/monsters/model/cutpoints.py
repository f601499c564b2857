"""Two kinds of prior for cutpoints, both of which keep them in increasing order."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import bambi as bmb
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor
from scipy import special

from monsters.arrays import FloatArray
from monsters.families.ordered import OrderedFamily
from monsters.numpy_backend import evaluate_function

type Sampler = Callable[[np.random.Generator], FloatArray]

#: Other Bambi code passes these to keep its cutpoints in order, which is done here.
IGNORED_PRIOR_ARGUMENTS = ("transform", "initval", "shape")
#: The number of prior draws that form each cutpoint's grid, for prior sampling.
GRID_SIZE = 50_000


class LogRatioTransform(Transform):
    """The additive log-ratio transform of proportions, relative to level `reference`.

    PyMC's own transform uses their geometric mean, through which the uncertainty about
    an unobserved level would spread to all the others.
    """

    name = "ratios"

    def __init__(self, level_count: int, reference: int) -> None:
        self.reference = reference
        self.selector = np.delete(np.eye(level_count), reference, axis=0)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        ratios = pt.exp(value @ self.selector)
        return ratios / ratios.sum()

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.selector @ pt.log(value / value[self.reference])

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        level_count = self.selector.shape[1]
        return value.sum() - level_count * pt.log1p(pt.exp(value).sum())


class LogGapTransform(Transform):
    """Cutpoints as the position of cutpoint `reference` and the logs of their gaps.

    PyMC's own `ordered` transform starts from the lowest cutpoint. If the lowest level
    is unobserved, that one's uncertainty would spread to all the others. The position
    is relative to the distribution's last parameter.
    """

    name = "gaps"

    def __init__(self, count: int, reference: int) -> None:
        k, j = np.ogrid[:count, :count]
        self.is_gap = np.arange(count) != reference
        # Cutpoint k is the reference, plus the gaps up to k or minus those down to k.
        is_added = (reference < j) & (j <= k)
        is_subtracted = (k <= j) & (j < reference)
        self.matrix = 1.0 * (j == reference) + is_added - is_subtracted

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        steps = pt.where(self.is_gap, pt.exp(value), value)
        return self.matrix @ steps + inputs[-1]

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        gaps = np.linalg.inv(self.matrix) @ (value - inputs[-1])
        return pt.where(self.is_gap, pt.log(gaps), gaps)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value * self.is_gap).sum()


def add_dirichlet_cutpoints(
    name: str, prior: bmb.Prior, counts: FloatArray, family: OrderedFamily
) -> Tensor:
    """Add cutpoints that give the levels Dirichlet proportions.

    `counts` holds the number of observations at each level.
    """
    concentration = _get_concentration(prior, len(counts))
    transform = LogRatioTransform(len(counts), int(counts.argmax()))
    proportions = pm.Dirichlet(name, concentration, default_transform=transform)
    return _compute_cutpoints(proportions, family)


def add_multilevel_cutpoints(
    name: str,
    prior: bmb.Prior,
    counts: FloatArray,
    family: OrderedFamily,
    shift: Tensor,
    scale: Tensor,
) -> Tensor:
    """Add cutpoints c for which (c + shift) / scale gives Dirichlet proportions.

    `shift` and `scale` depend on the population of groups. The data determine c more
    precisely than those proportions, so c is the sampled variable.
    """
    count = len(counts) - 1
    concentration = _get_concentration(prior, len(counts))
    log_beta = special.gammaln(concentration).sum()
    log_beta -= special.gammaln(concentration.sum())
    compute_cutpoints = partial(_compute_cutpoints, family=family)

    def compute_logp(shifted: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """The Dirichlet's density at the proportions, times the Jacobian."""
        standardized = shifted / scale
        levels = pt.as_tensor(np.arange(count + 1))
        log_proportions = family.logp(levels, pt.zeros(()), standardized)
        log_jacobian = family.latent.logpdf(standardized) - pt.log(scale)
        return log_proportions @ (concentration - 1) - log_beta + log_jacobian.sum()

    def draw_cutpoints(
        scale: FloatArray, shift: FloatArray, rng: np.random.Generator, size: object
    ) -> FloatArray:
        proportions = rng.dirichlet(concentration)
        return scale * evaluate_function(compute_cutpoints, proportions=proportions)

    initial_values = _get_initial_cutpoints(counts)
    shifted = pm.CustomDist(
        name,
        scale + np.zeros(count),  # PyMC infers the variable's length from these
        shift + np.zeros(count),
        logp=compute_logp,
        random=draw_cutpoints,
        support_point=lambda rv, size, scale, shift: initial_values + shift,
        signature="(k),(k)->(k)",
        default_transform=LogGapTransform(count, _get_median_index(counts)),
    )
    return shifted - shift


def add_ordered_cutpoints(
    name: str,
    prior: bmb.Prior,
    counts: FloatArray,
    prior_origin: Tensor,
    mean_phi: Tensor,
    dims: Sequence[str] | None,
) -> Tensor:
    """Add increasing cutpoints, with `prior` on each one minus `prior_origin`.

    They are sampled relative to `mean_phi`, with which they are correlated.
    """
    count = len(counts) - 1
    distribution = getattr(pm, prior.name)
    arguments = {
        key: value
        for key, value in prior.args.items()
        if key not in IGNORED_PRIOR_ARGUMENTS
    }
    if any(np.size(value) not in (1, count) for value in arguments.values()):
        raise ValueError(f"{count + 1} levels have {count} cutpoints, unlike {prior}.")
    unordered = distribution.dist(**arguments, shape=count)
    initial_values = _get_initial_cutpoints(counts)

    @cache
    def get_sampler() -> Sampler:
        # A fixed, fine grid over each cutpoint's prior suits any distribution.
        grid_variable = distribution.dist(**arguments, shape=(GRID_SIZE, count))
        grid = pm.draw(grid_variable, random_seed=0, mode="FAST_COMPILE")
        return _build_ordered_sampler(np.ascontiguousarray(np.sort(grid.T)))

    return pm.CustomDist(
        name,
        pt.as_tensor(prior_origin + np.zeros(count)),
        pt.as_tensor(mean_phi + np.zeros(count)),
        logp=lambda value, origin, center: pm.logp(unordered, value - origin).sum(),
        random=lambda origin, center, rng, size: get_sampler()(rng) + origin,
        support_point=lambda rv, size, origin, center: initial_values + center,
        signature="(k),(k)->(k)",
        default_transform=LogGapTransform(count, _get_median_index(counts)),
        dims=dims,
    )


def _get_concentration(prior: bmb.Prior, level_count: int) -> FloatArray:
    concentration = np.asarray(prior.args["a"], dtype=float)
    if concentration.size not in (1, level_count):
        raise ValueError(
            f"{level_count} levels have {level_count} proportions, unlike {prior}."
        )
    return concentration + np.zeros(level_count)


def _compute_cutpoints(proportions: Tensor, family: OrderedFamily) -> Tensor:
    level_count = len(family.levels)
    is_below = np.tri(level_count - 1, level_count).T
    logits = pt.log(proportions @ is_below) - pt.log(proportions @ (1 - is_below))
    return family.latent.quantile_from_logit(logits)


def _get_median_index(counts: FloatArray) -> int:
    """The index of the cutpoint that comes nearest to halving the observations."""
    cumulative_proportions = counts.cumsum()[:-1] / counts.sum()
    return int(np.abs(cumulative_proportions - 0.5).argmin())


def _get_initial_cutpoints(counts: FloatArray) -> FloatArray:
    count = len(counts) - 1
    return 2 * (np.arange(count) - _get_median_index(counts)) / count


def _build_ordered_sampler(grid: FloatArray) -> Sampler:
    """Pick a value from each sorted row, uniformly among all the increasing choices.

    Sorting independent draws does the same only if all cutpoints share one prior.
    """
    # cdfs[k][i]: of the increasing choices from row k on, the proportion below i in k.
    cdfs = [np.linspace(0, 1, grid.shape[1] + 1)]
    for row, next_row in zip(grid[-2::-1], grid[:0:-1], strict=True):
        continuations = 1 - cdfs[0][np.searchsorted(next_row, row, side="right")]
        cumulative = np.append(0, continuations.cumsum())
        cdfs.insert(0, cumulative / cumulative[-1])

    def draw_cutpoints(rng: np.random.Generator) -> FloatArray:
        values = [-np.inf]
        for row, cdf in zip(grid, cdfs, strict=True):
            lower_bound = cdf[np.searchsorted(row, values[-1], side="right")]
            values.append(row[np.searchsorted(cdf, rng.uniform(lower_bound, 1)) - 1])
        return np.array(values[1:])

    return draw_cutpoints
