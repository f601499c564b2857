"""Integrate a quantity over the population of groups.

In one row and draw, the varying effects add a normal variable to each linear predictor.
The trapezoidal rule integrates over it. For a smooth function times a normal density,
that rule converges exponentially, as Gauss-Hermite quadrature does, and with a large sd
it needs a number of nodes in proportion to the sd, not to its square.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from monsters.arrays import FloatArray, Indexer, IntArray
from monsters.families.family import MAX_LINK_VALUE, BaseFamily, Parameters, Support
from monsters.model.design import deduplicate_rows
from monsters.posterior.draws import ParameterDraws
from monsters.posterior.quantities import Quantity

#: The largest distance between nodes, on the link scale and in sds.
MAX_LINK_STEP = 0.6
MAX_NORMAL_STEP = 0.9
#: The nodes cover at least this many sds on each side.
MIN_NORMAL_SCORE = 5.5
#: Beyond this many sds, a normal density underflows.
MAX_NORMAL_SCORE = 37
#: A larger sd gets the same nodes as this one.
MAX_RESOLVED_SD = 100
#: The same for a continuous outcome, whose link is the identity or a log.
MAX_CONTINUOUS_SD = 3
#: Draws whose sds are within this factor share their nodes.
SD_RATIO = 1.5
#: The values of a linear predictor at which `_is_exponential` tests a quantity.
PROBE_VALUES = np.array([-10.0, 0.0, 10.0])
PROBE_TOLERANCE = 1e-9


class Rule(NamedTuple):
    """A quadrature rule for one linear predictor."""

    #: By draw and row.
    sd: FloatArray
    #: Each node's normal score and weight.
    nodes: list[tuple[float, float]]


def evaluate_quantity(
    draws: ParameterDraws,
    quantity: Quantity,
    rows: IntArray,
    draw_indices: Indexer = slice(None),
) -> FloatArray:
    """By any level, draw and row, with any `PopulationTerm` integrated out."""
    sds = {
        key: predictor.compute_population_sd(rows, draw_indices)
        for key, predictor in draws.predictors.items()
        if predictor.populations
    }
    if not sds:
        return quantity.compute(**draws.compute_arguments(rows, draw_indices))
    family = draws.family
    linked = draws.compute_linked(rows, draw_indices)
    covariates = draws.design.take_covariates(rows)
    if family.parent in sds and _is_exponential(family, quantity, linked, covariates):
        # The mean of exp(x + sd * z) is exp(x + sd**2 / 2), which needs no nodes.
        shifted = linked[family.parent] + sds.pop(family.parent) ** 2 / 2
        linked[family.parent] = np.minimum(shifted, MAX_LINK_VALUE)
        if not sds:
            return quantity.compute(**family.apply_inverse_links(linked), **covariates)
    bounds = np.transpose([_bound_sd(family, key, sds[key], linked) for key in sds])
    level_shape = [len(quantity.levels)] if quantity.levels else []
    result = np.empty((*level_shape, len(bounds), len(rows)))
    unique = deduplicate_rows(list(bounds.T), np.ones(len(bounds)))
    for code in range(len(unique.first_index)):
        subset = np.flatnonzero(unique.inverse_index == code)
        rules = {
            key: Rule(sds[key][subset], _list_nodes(family, key, bound))
            for key, bound in zip(sds, bounds[subset[0]], strict=True)
        }
        centers = draws.take_draws(linked, subset)
        with np.errstate(over="ignore"):
            integral = _apply_rules(family, quantity, centers, covariates, rules)
        # A mean of exp(sd**2 / 2) can overflow in the tail of the sd's posterior.
        result[..., subset, :] = np.minimum(integral, math.exp(MAX_LINK_VALUE))
    return result


def _is_exponential(
    family: BaseFamily, quantity: Quantity, linked: Parameters, covariates: Parameters
) -> bool:
    """Whether the quantity is proportional to exp(the main linear predictor)."""
    if family.support is Support.LEVELS:
        return False
    probe = {key: np.ravel(values)[:1] for key, values in linked.items()}
    probe[family.parent] = PROBE_VALUES
    first_row = {name: values[:1] for name, values in covariates.items()}
    values = quantity.compute(**family.apply_inverse_links(probe), **first_row)
    ratios = values / np.exp(PROBE_VALUES)
    return bool(
        ratios[0] > 0 and np.allclose(ratios, ratios[0], rtol=PROBE_TOLERANCE, atol=0)
    )


def _bound_sd(
    family: BaseFamily, key: str, sd: FloatArray, linked: Parameters
) -> FloatArray:
    """By draw, a power of `SD_RATIO` that is at least the sd in every row."""
    if key == family.parent and "threshold" in linked and "scale" in linked:
        sd = sd / np.exp(linked["scale"])
    is_continuous = family.support is Support.CONTINUOUS
    limit = MAX_CONTINUOUS_SD if is_continuous else MAX_RESOLVED_SD
    largest = sd.max(axis=1).clip(MAX_LINK_STEP / MAX_NORMAL_STEP, limit)
    return SD_RATIO ** np.ceil(np.log(largest) / np.log(SD_RATIO))


def _list_nodes(family: BaseFamily, key: str, sd: float) -> list[tuple[float, float]]:
    step = min(MAX_NORMAL_STEP, MAX_LINK_STEP / sd)
    upper = MIN_NORMAL_SCORE
    if not (family.support is Support.LEVELS or key == family.zero_key):
        # exp(sd * z) moves the integrand's peak from z = 0 to z = sd.
        upper = min(upper + sd, MAX_NORMAL_SCORE)
    # A hurdle's mean can also grow as a dispersion parameter falls.
    lower = MIN_NORMAL_SCORE if key == family.parent else upper
    scores = step * np.arange(-round(lower / step), round(upper / step) + 1)
    densities = np.exp(-(scores**2) / 2)
    return list(zip(scores, densities / densities.sum(), strict=True))


def _apply_rules(
    family: BaseFamily,
    quantity: Quantity,
    centers: Parameters,
    covariates: Parameters,
    rules: dict[str, Rule],
) -> FloatArray:
    """Apply the product of `rules`. Different formulas' effects are independent."""

    def shift_parameters(scores: dict[str, float]) -> Parameters:
        shifted = {key: centers[key] + scores[key] * rules[key].sd for key in scores}
        return family.apply_inverse_links(centers | shifted)

    constants = dict(covariates)
    keys = list(rules)
    if (zero_key := family.zero_key) in rules:
        # Every quantity is linear in p, so p's own mean replaces one dimension.
        keys.remove(zero_key)
        nodes = rules[zero_key].nodes
        terms = (w * shift_parameters({zero_key: z})["p"] for z, w in nodes)
        constants["p"] = np.minimum(sum(terms), 1)
    total = np.zeros(())
    for combination in itertools.product(*(rules[key].nodes for key in keys)):
        scores = {key: z for key, (z, _) in zip(keys, combination, strict=True)}
        weight = math.prod(w for _, w in combination)
        if weight > 0:
            arguments = shift_parameters(scores) | constants
            total = total + weight * quantity.compute(**arguments)
    return total
