"""The marginal posterior of a model with one grouping factor."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from monsters.arrays import FloatArray, IntArray, map_blocks
from monsters.inference.log_density import Arrays, LogDensity, build_datatree
from monsters.inference.quadrature import (
    BATCH_TOLERANCE,
    NODE_COUNTS,
    Expansion,
    GroupIntegrator,
    Integral,
    LevelIndicator,
)
from monsters.model.design import stack_terms
from monsters.model.graph import GraphBuilder
from monsters.model.group_effects import GroupBlock, has_normal_population
from monsters.model.spec import ModelSpec
from monsters.numpy_backend import ArrayFunction, build_numpy_function, inline_graph

#: By the number of effects for each level, the fewest nodes that the optimizer uses.
#: With more effects than these, NUTS is faster than a product rule.
OPTIMIZER_NODE_COUNTS = {1: 11, 2: 7}
#: The largest standard deviation of the quadrature's error in logp. It bounds the error
#: in any posterior mean, in posterior standard deviations.
MAX_LOGP_ERROR = 0.02
#: The gradient must be smooth, so its nodes are centred to this many conditional sds.
OPTIMIZER_TOLERANCE = 1e-3


def supports_marginalization(spec: ModelSpec) -> bool:
    """Whether one factor has one or two normal effects, all in the same formula."""
    terms = spec.design.group_terms
    predictors = spec.design.predictors.values()
    return (
        spec.has_book_family
        and not spec.potentials
        and sum(bool(predictor.group_terms) for predictor in predictors) == 1
        and len({term.factor.name for term in terms}) == 1
        and sum(term.matrix.shape[1] for term in terms) in OPTIMIZER_NODE_COUNTS
        and all(map(has_normal_population, terms))
    )


class BlockIntegral(NamedTuple):
    """The quadrature for a block of points."""

    logp: FloatArray
    integral: Integral
    integrator: GroupIntegrator
    #: By point, a square root of the covariance of a level's effects.
    population_scale: FloatArray
    #: In terms of the whole linear predictor, so that it serves for other points.
    expansion: Expansion


class MarginalDensity(LogDensity):
    """A `LogDensity` whose points hold everything but the group-specific effects."""

    def __init__(self, spec: ModelSpec) -> None:
        self.builder = GraphBuilder(spec, is_marginal=True)
        super().__init__(spec, self.builder.model)
        design = self.builder.design
        self.key = next(k for k, p in design.predictors.items() if p.group_terms)
        terms = design.group_terms
        self.block = GroupBlock(terms, stack_terms(terms, design.row_count))
        factor = terms[0].factor
        self.indicator = LevelIndicator(factor.index, len(factor.levels))
        self.effect_count = self.block.matrix.shape[1]
        self.node_counts = list(NODE_COUNTS[self.effect_count])
        #: Newton's method starts from the expansion at the best point so far.
        self.reference: Expansion | None = None
        self.best_logp = -np.inf

    def compute_logp_and_grad(self, point: FloatArray) -> tuple[float, FloatArray]:
        """The gradient is the conditional mean of the joint one (Fisher's identity)."""
        node_count = max(OPTIMIZER_NODE_COUNTS[self.effect_count], self.node_counts[0])
        block = self._integrate_points(point[None], node_count, OPTIMIZER_TOLERANCE)
        logp = float(block.logp[0])
        if logp > self.best_logp:
            self.best_logp = logp
            self.reference = block.expansion
        _, nodes, probabilities = block.integral
        # A node with no probability may have an infinite gradient, so replace it.
        mean = (probabilities[..., None] * nodes).sum(axis=0)
        nodes = np.where(probabilities[..., None] > np.finfo(float).eps, nodes, mean)
        index = self.indicator.index
        gradients = self._gradient_function(
            *self.split_points(point), nodes[:, 0, index], probabilities[:, 0, index]
        )
        return logp, np.concatenate([gradient.ravel() for gradient in gradients])

    def logp_batch(self, points: FloatArray) -> FloatArray:
        return self._compute_logp(points, self.node_counts[0])

    def is_accurate(self, points: FloatArray) -> bool:
        """Whether more nodes would change logp at `points` only by a constant."""
        coarse, fine = (self._compute_logp(points, n) for n in self.node_counts[:2])
        return bool(np.std(coarse - fine) < MAX_LOGP_ERROR)

    def refine_nodes(self, points: FloatArray) -> bool:
        """Add nodes until `is_accurate`. Returns False if that never happens."""
        while len(self.node_counts) > 1:
            if self.is_accurate(points):
                return True
            del self.node_counts[0]
            if self.node_counts[0] > OPTIMIZER_NODE_COUNTS[self.effect_count]:
                self._cache.clear()
        return False

    def build_fit(
        self,
        points: FloatArray,
        rng: np.random.Generator | None = None,
        **groups: Arrays,
    ) -> xr.DataTree:
        """As `LogDensity`'s, with each point's effects drawn from their conditional."""
        seed = np.random.default_rng(rng).integers(2**63)

        def draw_effects(rows: IntArray, block: BlockIntegral) -> FloatArray:
            block_rng = np.random.default_rng([seed, rows[0]])
            z = block.integrator.draw_effects(block.integral, block_rng)
            return z @ block.population_scale.swapaxes(-1, -2)

        flat_points = points.reshape(-1, self.size)
        effects = self._map_integrals(draw_effects, flat_points, self.node_counts[0])
        effects = effects.reshape(*points.shape[:2], *effects.shape[1:])
        posterior = self.constrain(points)
        dims = {}
        for term, values in zip(
            self.block.terms, self.block.split_columns(effects), strict=True
        ):
            posterior[term.name] = values
            dims[term.name] = list(term.coords)
        return build_datatree(self.pymc_model, posterior, dims, **groups)

    def _compute_logp(self, points: FloatArray, node_count: int) -> FloatArray:
        logp = self._map_integrals(lambda _, block: block.logp, points, node_count)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def _map_integrals(
        self,
        function: Callable[[IntArray, BlockIntegral], FloatArray],
        points: FloatArray,
        node_count: int,
    ) -> FloatArray:
        """Apply `function` to each block's indices and integral, and concatenate."""

        def integrate_block(rows: IntArray) -> FloatArray:
            block = self._integrate_points(points[rows], node_count, BATCH_TOLERANCE)
            return function(rows, block)

        indices = np.arange(len(points))
        value_count = len(self.block.matrix) * node_count**self.effect_count
        blocks = map_blocks(integrate_block, indices, value_count, "Integrating")
        return np.concatenate(blocks)

    def _integrate_points(
        self, points: FloatArray, node_count: int, tolerance: float
    ) -> BlockIntegral:
        log_prior, population_scale, loadings, *values = self._parameter_function(
            points
        )
        linked = {
            key: value.reshape(len(points), *value.shape[1:] or [1])
            for key, value in zip(self.builder.linked, values, strict=True)
        }
        response = self.builder.response
        is_weighted = (response.weights != 1).any()

        def compute_likelihood(draws: IntArray, additions: FloatArray) -> FloatArray:
            parameters = {key: value[draws] for key, value in linked.items()}
            parameters[self.key] = parameters[self.key] + additions
            logp = self.spec.family.compute_log_likelihood(
                response.values, parameters, **self.builder.design.covariates
            )
            return logp * response.weights if is_weighted else logp

        integrator = GroupIntegrator(compute_likelihood, loadings, self.indicator)
        start = None
        if self.reference:
            linear, curvature = self.reference
            start = Expansion(linear - curvature * linked[self.key], curvature)
        normal, (linear, curvature) = integrator.find_modes(start, tolerance)
        integral = integrator.integrate_effects(normal, node_count)
        logp = log_prior + integral.log_likelihood.sum(axis=-1)
        expansion = Expansion(linear + curvature * linked[self.key], curvature)
        return BlockIntegral(logp, integral, integrator, population_scale, expansion)

    @cached_property
    def _parameter_graphs(self) -> list[pt.TensorVariable]:
        """The log prior, the population's scale, the loadings, and then `linked`."""
        scales = self.builder.builders[self.key].population_scales
        scale = scales[0]
        if len(scales) > 1:  # two uncorrelated effects
            scale = pt.concatenate(scales) * np.eye(len(scales))
        loadings = self.block.matrix @ (scale / self.builder.units.get(self.key, 1.0))
        outputs = [scale, loadings, *self.builder.linked.values()]
        outputs = self.pymc_model.replace_rvs_by_values(outputs)
        return [self.logp_graph, *inline_graph(outputs)]

    @cached_property
    def _parameter_function(self) -> ArrayFunction:
        function = self.build_batch_function(self._parameter_graphs)
        ranks = [graph.ndim for graph in self._parameter_graphs]

        def evaluate_batch(points: FloatArray) -> list[FloatArray]:
            """A constant has no batch axis until it is broadcast."""
            return [
                np.broadcast_to(x, (len(points), *x.shape[x.ndim - rank :]))
                for x, rank in zip(function(points), ranks, strict=True)
            ]

        return evaluate_batch

    @cached_property
    def _gradient_function(self) -> ArrayFunction:
        log_prior, _, loadings, *values = self._parameter_graphs
        row_count = len(self.block.matrix)
        nodes = pt.tensor(shape=(None, row_count, self.effect_count))
        probabilities = pt.tensor(shape=(None, row_count))
        linked = dict(zip(self.builder.linked, values, strict=True))
        linked[self.key] = linked[self.key] + (nodes * loadings).sum(axis=-1)
        logp = self.builder.compute_pointwise_logp(linked)
        objective = log_prior + (probabilities * logp).sum()
        inputs = self.pymc_model.value_vars
        gradients = pt.grad(objective, inputs, disconnected_inputs="ignore")
        return build_numpy_function(
            [*inputs, nodes, probabilities], cast(list[pt.TensorVariable], gradients)
        )
