"""Give nutpie a model's log posterior and its gradient."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import nutpie
import pandas as pd
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc
from nutpie.sample import CompiledModel
from pymc.pytensorf import rewrite_pregrad
from pytensor.tensor import TensorVariable as Tensor

from monsters.arrays import FloatArray
from monsters.inference.bytecode import (
    Program,
    UnsupportedOperationError,
    translate_graph,
)
from monsters.inference.log_density import LogDensity
from monsters.numpy_backend import inline_graph
from monsters.settings import disable_fastmath

#: As in PyMC, a chain starts within this distance of each initial coordinate.
MAX_JITTER = 1.0
#: Each gradient acquires the GIL. A program with fewer values than this runs for less
#: time than threads would wait for it, so its chains run one after another.
MIN_PARALLEL_MEMORY_SIZE = 50_000


class NutpieModel(NamedTuple):
    compiled: CompiledModel
    #: The number of chains to run at once, or None for one on each core.
    thread_count: int | None


def build_nutpie_model(density: LogDensity) -> NutpieModel:
    """A model whose unconstrained draws are points of `density`.

    Numba compiles the graph itself only if the interpreter lacks one of its operations.
    """
    try:
        program = translate_density(density)
    except UnsupportedOperationError:
        return _compile_nutpie_model(density)

    def build_logp_function() -> Callable[[FloatArray], tuple[float, FloatArray]]:
        run_program = program.build_function()

        def compute_logp_and_grad(point: FloatArray) -> tuple[float, FloatArray]:
            output = run_program(point)
            return output[0], output[1:]

        return compute_logp_and_grad

    def draw_initial_point(seed: int) -> FloatArray:
        rng = np.random.default_rng(seed)
        return density.initial_point + rng.uniform(
            -MAX_JITTER, MAX_JITTER, density.size
        )

    compiled = from_pyfunc(
        density.size,
        build_logp_function,
        # `LogDensity.constrain` expands the draws afterwards.
        make_expand_fn=lambda *seeds_and_chain: lambda point: {},
        expanded_dtypes=[],
        expanded_shapes=[],
        expanded_names=[],
        make_initial_point_fn=draw_initial_point,
    )
    is_small = program.initial_memory.size < MIN_PARALLEL_MEMORY_SIZE
    return NutpieModel(compiled, thread_count=1 if is_small else None)


def translate_density(density: LogDensity) -> Program:
    """A program from a point to the log posterior, followed by its gradient."""
    inputs = density.pymc_model.value_vars
    (logp,) = _stabilize_graph(density, [density.logp_graph])
    gradients = pt.grad(logp, inputs, disconnected_inputs="ignore")
    outputs = _stabilize_graph(density, [logp, *cast(list[Tensor], gradients)])
    return translate_graph(inputs, density.shapes, outputs)


def _stabilize_graph(density: LogDensity, outputs: list[Tensor]) -> list[Tensor]:
    """Apply PyTensor's rewrites, such as log(sigmoid(x)) to -softplus(-x).

    Bambi's graphs need them to stay finite in the tails. The book's families are
    written in those forms already, and their larger graphs take seconds to rewrite.
    """
    if not density.spec.has_book_family:
        outputs = rewrite_pregrad(outputs)
    return inline_graph(outputs)


def _compile_nutpie_model(density: LogDensity) -> NutpieModel:
    """As `build_nutpie_model`, with the whole graph compiled by Numba."""
    with disable_fastmath():
        compiled = nutpie.compile_pymc_model(density.pymc_model, var_names=[])
    # nutpie splits a dimension's name at commas, as in `poly(x, 2)_dim`.
    dims = {}
    coords: dict[str, pd.Index] = {}
    for index, (name, shape) in enumerate(compiled.shapes.items()):
        dims[name] = tuple(f"dim_{index}_{axis}" for axis in range(len(shape)))
        coords.update(zip(dims[name], map(pd.RangeIndex, shape), strict=True))
    compiled = replace(compiled, dims=dims, _coords=coords)
    return NutpieModel(compiled, thread_count=None)
