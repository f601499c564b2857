"""Map each node of a PyTensor graph to the NumPy call that computes it."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from threading import Lock
from typing import cast

import numpy as np
import pytensor.scalar as ps
from numpy.typing import NDArray
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.utils import import_func_from_string

from monsters.numpy_backend import special

type Kernel = Callable[..., NDArray]

SCALAR_KERNELS: dict[type, Kernel] = {
    ps.Softplus: special.compute_softplus,
    ps.Sigmoid: special.compute_sigmoid,
    ps.Log1mexp: special.log1mexp,
    ps.Second: lambda template, x: np.broadcast_arrays(template, x)[1],
    ps.Clip: np.clip,
    ps.Erfcx: special.erfcx,
}


def get_constant_value(variable: Variable) -> NDArray:
    """The value of a constant, or the current value of a shared variable."""
    if isinstance(variable, Constant):
        return variable.data
    return variable.get_value()  # type: ignore[attr-defined]


def get_kernel(node: Apply, output_index: int) -> tuple[Kernel, Sequence[int]]:
    """The function for one output of `node`, and the indices of the inputs it takes."""
    op = node.op
    core_op = op.core_op if isinstance(op, Blockwise) else op
    output_type = node.outputs[output_index].type
    all_inputs = range(len(node.inputs))

    if isinstance(op, DimShuffle):
        return _build_dimshuffle_kernel(op), all_inputs
    if isinstance(op, Sum):
        return partial(np.add.reduce, axis=op.axis, dtype=output_type.dtype), all_inputs
    if isinstance(op, AdvancedSubtensor) and op.idx_list == (slice(None), 0):
        return _take_columns, all_inputs
    if isinstance(core_op, Dot):
        return _multiply_matrices, all_inputs
    if isinstance(core_op, ViewOp):
        return np.asarray, all_inputs
    if isinstance(core_op, Join) and core_op is not op and output_type.ndim == 2:
        return _join_batched_vectors, all_inputs
    if isinstance(op, Elemwise):
        if isinstance(op.scalar_op, ps.Second) and None not in output_type.shape:
            return partial(np.broadcast_to, shape=output_type.shape), [1]
        if kernel := _get_elemwise_kernel(node, op.scalar_op, output_type.dtype):
            return kernel, all_inputs
    return _build_perform_kernel(node, output_index), all_inputs


def synchronize_function[T](function: Callable[..., T]) -> Callable[..., T]:
    """Let one thread call at a time. PyTensor reuses storage and sets global flags."""
    lock = Lock()

    def call_with_lock(*arguments: object) -> T:
        with lock:
            return function(*arguments)

    return call_with_lock


def _build_dimshuffle_kernel(op: DimShuffle) -> Kernel:
    axis_order = [*op.drop, *(axis for axis in op.new_order if axis != "x")]
    output_axes = [None if axis == "x" else slice(None) for axis in op.new_order]
    index = (*[0] * len(op.drop), *output_axes, ...)
    return lambda x: np.asarray(x).transpose(axis_order)[index]


def _get_elemwise_kernel(
    node: Apply, scalar_op: ps.ScalarOp, dtype: str
) -> Kernel | None:
    if isinstance(scalar_op, ps.Cast | ps.Identity):
        return partial(np.asarray, dtype=dtype)
    if type(scalar_op) in SCALAR_KERNELS:
        return SCALAR_KERNELS[type(scalar_op)]
    numpy_spec = getattr(scalar_op, "nfunc_spec", None)
    if not numpy_spec:
        return None
    function = import_func_from_string(numpy_spec[0])
    if isinstance(scalar_op, ps.Add | ps.Mul) and len(node.inputs) != 2:
        return lambda *values: reduce(partial(function, dtype=dtype), values)
    # Without `dtype`, NumPy takes the log of a small integer in half precision.
    upcasts = dtype.startswith("float") and all(
        x.type.dtype != dtype for x in node.inputs
    )
    if upcasts and type(function) is np.ufunc:
        return partial(function, dtype=dtype)
    return function


def _build_perform_kernel(node: Apply, output_index: int) -> Kernel:
    """Wrap the operation's own Python implementation."""
    node.op.prepare_node(node, None, None, "py")

    def call_perform(*values: NDArray) -> NDArray:
        output_storage: list[list[NDArray | None]] = [[None] for _ in node.outputs]
        node.op.perform(node, values, output_storage)
        return cast(NDArray, output_storage[output_index][0])

    return synchronize_function(call_perform)


def _multiply_matrices(a: NDArray, b: NDArray) -> NDArray:
    """a @ b. A batch times one matrix is computed as a single product."""
    if a.ndim == b.ndim == 3 and len(b) == 1:
        product = a.reshape(-1, a.shape[-1]) @ b[0]
        return product.reshape(*a.shape[:2], -1)
    return a @ b


def _take_columns(x: NDArray, index: NDArray) -> NDArray:
    """x[:, index], contiguous along its longer axis, as the other arrays are."""
    if index.dtype != bool and index.size > len(x):
        return x.take(index, axis=1)
    return x[:, index]


def _join_batched_vectors(*batches: NDArray) -> NDArray:
    batch_size = max(map(len, batches))
    return np.hstack([np.broadcast_to(x, (batch_size, x.shape[1])) for x in batches])
