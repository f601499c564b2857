"""A PyMC model's log posterior, as a function of one unconstrained vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import cast

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_observations
from pymc.initial_point import make_initial_point_expression
from pytensor.graph import vectorize_graph
from pytensor.tensor import TensorVariable as Tensor

from monsters.arrays import FloatArray, IntArray, map_blocks
from monsters.model.graph import count_scored_rows, get_pymc_model
from monsters.model.spec import ModelSpec
from monsters.numpy_backend import ArrayFunction, build_numpy_function, inline_graph
from monsters.settings import limit_blas_threads

#: By variable name.
type Arrays = dict[str, NDArray]

#: `quap` measures its error for a parameter with such a transform on the log scale.
SCALAR_TRANSFORMS = ("log", "logodds", "interval")

#: The number of posterior draws at which a density's accuracy is checked.
CHECK_POINT_COUNT = 200


@contextmanager
def configure_numpy_backend() -> Iterator[None]:
    """The settings under which a `LogDensity` is built and evaluated.

    An optimizer may step where the density is zero. Recording each node's traceback
    takes a fifth of the time.
    """
    with (
        np.errstate(all="ignore"),
        limit_blas_threads(),
        pytensor.config.change_flags(traceback__limit=0),
    ):
        yield


class LogDensity:
    """The log posterior of a model, with the Jacobian, evaluated with NumPy.

    A *point* concatenates the unconstrained values of the free variables.
    """

    def __init__(self, spec: ModelSpec, pymc_model: pm.Model | None = None) -> None:
        self.spec = spec
        self.pymc_model = pymc_model or get_pymc_model(spec)
        free_variables = self.pymc_model.free_RVs
        initial_values = _compute_initial_values(self.pymc_model)
        sizes = [value.size for value in initial_values]
        self.shapes = [value.shape for value in initial_values]
        self.split_indices = np.cumsum(sizes)[:-1]
        self.initial_point = np.concatenate([value.ravel() for value in initial_values])
        #: The name of the free variable that each coordinate belongs to.
        self.names = np.repeat([variable.name for variable in free_variables], sizes)
        # Bambi's graph also names each formula's parameter, with a value for each row.
        excluded = {predictor.name for predictor in spec.design.predictors.values()}
        variables = self.pymc_model.unobserved_RVs
        self.output_vars = [rv for rv in variables if rv.name not in excluded]
        self._cache: dict[bytes, tuple[float, FloatArray]] = {}

    @property
    def size(self) -> int:
        return len(self.names)

    def logp_and_grad(self, point: FloatArray) -> tuple[float, FloatArray]:
        key = point.tobytes()  # the optimizer returns to points that it has seen
        if key not in self._cache:
            self._cache[key] = self.compute_logp_and_grad(point)
        return self._cache[key]

    def compute_logp_and_grad(self, point: FloatArray) -> tuple[float, FloatArray]:
        logp, *gradients = self._logp_and_grad_function(*self.split_points(point))
        return float(logp), np.concatenate([each.ravel() for each in gradients])

    def refine_nodes(self, points: FloatArray) -> bool:
        """Make `logp_batch` accurate at `points`, and return whether that succeeded."""
        return True

    def is_accurate(self, points: FloatArray) -> bool:
        """Whether `logp_batch` is accurate at `points`. Only quadrature may not be."""
        return True

    def logp_batch(self, points: FloatArray) -> FloatArray:
        """The log posterior at each point, or -inf where it is not finite."""

        def compute_logp(rows: IntArray) -> FloatArray:
            return self._logp_function(points[rows])[0]

        indices = np.arange(len(points))
        value_count = 2 * count_scored_rows(self.spec)
        blocks = map_blocks(compute_logp, indices, value_count, "Weighting draws")
        logp = np.concatenate(blocks)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def constrain(self, points: FloatArray) -> dict[str, FloatArray]:
        """The model's named variables. `points` may have any leading axes."""
        arrays = self._constrain_function(points.reshape(-1, self.size))
        return {
            variable.name: array.reshape(points.shape[:-1] + array.shape[1:])
            for variable, array in zip(self.output_vars, arrays, strict=True)
        }

    def tabulate_parameters(self, points: FloatArray) -> tuple[NDArray, FloatArray]:
        """The names of the scalars that a fit reports, and a column for each.

        A bounded parameter is on its unconstrained scale.
        """
        values = self.constrain(points)
        unconstrained = self.split_points(points)
        for variable, value in zip(
            self.pymc_model.free_RVs, unconstrained, strict=True
        ):
            transform = self.pymc_model.rvs_to_transforms[variable]
            if getattr(transform, "name", "") in SCALAR_TRANSFORMS:
                values[variable.name] = value
        columns = {
            name: value.reshape(len(points), -1)
            for name, value in values.items()
            if not name.endswith("_offset")
        }
        names = np.repeat(list(columns), [x.shape[1] for x in columns.values()])
        return names, np.hstack(list(columns.values()))

    def build_fit(
        self,
        points: FloatArray,
        rng: np.random.Generator | None = None,
        **groups: Arrays,
    ) -> xr.DataTree:
        """A fit from `points`, by chain and draw. A subclass may need `rng`."""
        return build_datatree(self.pymc_model, self.constrain(points), None, **groups)

    def split_points(self, points: FloatArray) -> list[FloatArray]:
        """Split the last axis of `points` into the values of the free variables."""
        pieces = np.split(points, self.split_indices, axis=-1)
        return [
            piece.reshape(points.shape[:-1] + shape)
            for piece, shape in zip(pieces, self.shapes, strict=True)
        ]

    def build_batch_function(self, outputs: Sequence[Tensor]) -> ArrayFunction:
        """A function from a matrix of points to `outputs`, with a batch axis."""
        batched = {
            variable: pt.tensor(shape=(None, *variable.type.shape))
            for variable in self.pymc_model.value_vars
        }
        outputs = vectorize_graph(outputs, batched)  # type: ignore[arg-type, assignment]
        function = build_numpy_function(list(batched.values()), outputs)
        return lambda points: function(*self.split_points(points))

    @cached_property
    def logp_graph(self) -> Tensor:
        return inline_graph([self.pymc_model.logp()])[0]

    @cached_property
    def _logp_and_grad_function(self) -> ArrayFunction:
        inputs = self.pymc_model.value_vars
        gradients = pt.grad(self.logp_graph, inputs, disconnected_inputs="ignore")
        return build_numpy_function(
            inputs, [self.logp_graph, *cast(list[Tensor], gradients)]
        )

    @cached_property
    def _logp_function(self) -> ArrayFunction:
        return self.build_batch_function([self.logp_graph])

    @cached_property
    def _constrain_function(self) -> ArrayFunction:
        outputs = self.pymc_model.replace_rvs_by_values(self.output_vars)
        return self.build_batch_function(inline_graph(outputs))


def build_datatree(
    pymc_model: pm.Model,
    posterior: Arrays,
    extra_dims: dict[str, list[str]] | None = None,
    **groups: Arrays,
) -> xr.DataTree:
    """What `pm.sample` would return, given arrays by chain and draw."""
    coords, dims = coords_and_dims_for_inferencedata(pymc_model)
    groups = {"posterior": posterior, **groups}
    if observations := find_observations(pymc_model):
        groups["observed_data"] = observations
    return az.from_dict(groups, coords=coords, dims=dims | (extra_dims or {}))


def _compute_initial_values(pymc_model: pm.Model) -> list[FloatArray]:
    """As `pymc_model.initial_point()`, which would compile."""
    expressions = make_initial_point_expression(
        free_rvs=pymc_model.free_RVs,
        rvs_to_transforms=pymc_model.rvs_to_transforms,
        initval_strategies=pymc_model.rvs_to_initial_values,
        return_transformed=True,
    )
    return build_numpy_function([], inline_graph(expressions))()
