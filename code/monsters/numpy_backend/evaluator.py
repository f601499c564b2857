"""Turn a PyTensor graph into a list of NumPy calls."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import toposort
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor import TensorVariable as Tensor

from monsters.numpy_backend import special
from monsters.numpy_backend.dispatch import (
    Kernel,
    get_constant_value,
    get_kernel,
    synchronize_function,
)

type ArrayFunction = Callable[..., list[NDArray]]
#: The name, dtype and static shape of each argument of a function.
type Signature = tuple[tuple[str, str, tuple[int | None, ...]], ...]


@node_rewriter([OpFromGraph])
def _inline_inner_graph(graph: FunctionGraph, node: Apply) -> list[Variable]:
    return inline_ofg_node(node)


_REWRITER = dfs_rewriter(_inline_inner_graph, local_check_parameter_to_ninf_switch)


def inline_graph(outputs: Sequence[Variable]) -> list[Tensor]:
    """Inline inner graphs, which would compile, and turn PyMC's checks into -inf."""
    graph = FunctionGraph(outputs=outputs, copy_inputs=False)
    _REWRITER.rewrite(graph)
    return graph.outputs  # type: ignore[return-value]


class Instruction(NamedTuple):
    kernel: Kernel
    input_slots: list[int]
    output_slot: int


class ProgramBuilder:
    """Assigns a storage slot to each variable, and records the calls that fill them.

    It folds constants and merges common subexpressions.
    """

    def __init__(self, inputs: Sequence[Variable]) -> None:
        self.slots: dict[Hashable, int] = {x: slot for slot, x in enumerate(inputs)}
        #: The value in each slot, or None if it depends on an input.
        self.constants: list[NDArray | None] = [None] * len(inputs)
        self.instructions: list[Instruction] = []

    def get_slot(self, variable: Variable) -> int:
        if variable in self.slots:
            return self.slots[variable]
        value = get_constant_value(variable)
        key: Hashable = variable
        if isinstance(value, np.ndarray) and value.size == 1:
            key = (variable.type, value.item())
        if key not in self.slots:
            self.slots[key] = self._allocate_slot(value)
        return self.slots[key]

    def add_node(self, node: Apply) -> None:
        input_slots = [self.get_slot(variable) for variable in node.inputs]
        for output_index, output in enumerate(node.outputs):
            key = (node.op, output_index, *input_slots)
            if key not in self.slots:
                kernel, input_indices = get_kernel(node, output_index)
                used_slots = [input_slots[index] for index in input_indices]
                if kernel in (special.compute_softplus, special.compute_sigmoid):
                    used_slots.append(self._get_exp_slot(used_slots[0]))
                self.slots[key] = self._add_call(kernel, used_slots)
            self.slots[output] = self.slots[key]

    def build_function(self, outputs: Sequence[Variable]) -> ArrayFunction:
        """Drop the calls that `outputs` do not need, and free arrays after last use."""
        output_slots = [self.get_slot(output) for output in outputs]
        live_slots = set(output_slots)
        program = []
        for kernel, input_slots, output_slot in reversed(self.instructions):
            if output_slot in live_slots:
                freed_slots = set(input_slots) - live_slots
                program.append((kernel, input_slots, output_slot, freed_slots))
                live_slots.update(input_slots)
        program.reverse()
        constants = [
            value if slot in live_slots else None
            for slot, value in enumerate(self.constants)
        ]

        def run_program(*arrays: NDArray) -> list[NDArray]:
            storage = [*arrays, *constants[len(arrays) :]]
            with np.errstate(all="ignore"):  # a branch that `where` drops may overflow
                for kernel, input_slots, output_slot, freed_slots in program:
                    storage[output_slot] = kernel(*[storage[i] for i in input_slots])
                    for slot in freed_slots:
                        storage[slot] = None
            return [np.asarray(storage[slot]) for slot in output_slots]

        return run_program

    def _get_exp_slot(self, input_slot: int) -> int:
        key = (special.compute_clipped_exp, input_slot)
        if key not in self.slots:
            self.slots[key] = self._add_call(special.compute_clipped_exp, [input_slot])
        return self.slots[key]

    def _add_call(self, kernel: Kernel, input_slots: list[int]) -> int:
        arguments = [self.constants[slot] for slot in input_slots]
        if all(value is not None for value in arguments):
            with np.errstate(all="ignore"):
                return self._allocate_slot(kernel(*arguments))
        output_slot = self._allocate_slot(None)
        self.instructions.append(Instruction(kernel, input_slots, output_slot))
        return output_slot

    def _allocate_slot(self, value: NDArray | None) -> int:
        self.constants.append(value)
        return len(self.constants) - 1


def build_numpy_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> ArrayFunction:
    """Return a function from arrays for `inputs` to a list of arrays for `outputs`."""
    nodes = list(toposort(outputs, blockers=inputs))
    if any(isinstance(node.op, OpFromGraph) for node in nodes):
        outputs = inline_graph(outputs)
        nodes = list(toposort(outputs, blockers=inputs))
    # An elementwise loop, as in the gradient of Bambi's hurdle negative binomial, has
    # no NumPy kernel. Only then is compiling faster.
    scalar_ops = [getattr(node.op, "scalar_op", None) for node in nodes]
    if any(isinstance(op, ScalarLoop) for op in scalar_ops):
        compiled = pytensor.function(inputs, outputs, "NUMBA", on_unused_input="ignore")
        return synchronize_function(compiled)

    builder = ProgramBuilder(inputs)
    for node in nodes:
        builder.add_node(node)
    return builder.build_function(outputs)


def evaluate_function(
    function: Callable[..., Tensor], /, **arguments: ArrayLike
) -> NDArray:
    """Apply a function that is written with PyTensor to NumPy arrays.

    >>> evaluate_function(lambda x: pt.sigmoid(x), x=[0.0, np.inf])
    array([0.5, 1. ])
    """
    arrays = {name: np.asarray(value) for name, value in arguments.items()}
    signature = tuple(
        (name, array.dtype.name, tuple(1 if n == 1 else None for n in array.shape))
        for name, array in arrays.items()
    )
    return _trace_function(function, signature)(*arrays.values())[0]


@synchronize_function
@lru_cache(256)
def _trace_function(
    function: Callable[..., Tensor], signature: Signature
) -> ArrayFunction:
    inputs = {
        name: pt.tensor(dtype=dtype, shape=shape) for name, dtype, shape in signature
    }
    outputs = inline_graph([function(**inputs)])
    return build_numpy_function(list(inputs.values()), outputs)
