"""Translate each node of a PyTensor graph to the interpreter's instructions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import cast

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor import basic, math, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from monsters.inference.bytecode.assembler import (
    Assembler,
    Operand,
    Program,
    View,
    get_shape,
    rearrange_operand,
)
from monsters.inference.bytecode.interpreter import Opcode
from monsters.numpy_backend.dispatch import get_constant_value, get_kernel

OPCODES: dict[type, Opcode] = {
    ps.Add: Opcode.ADD,
    ps.Sub: Opcode.SUBTRACT,
    ps.Mul: Opcode.MULTIPLY,
    ps.TrueDiv: Opcode.DIVIDE,
    ps.Pow: Opcode.POWER,
    ps.Sqrt: Opcode.SQRT,
    ps.LT: Opcode.LESS,
    ps.EQ: Opcode.EQUAL,
    ps.Switch: Opcode.WHERE,
    ps.Exp: Opcode.EXP,
    ps.Expm1: Opcode.EXPM1,
    ps.Log: Opcode.LOG,
    ps.Log1p: Opcode.LOG1P,
    ps.Softplus: Opcode.SOFTPLUS,
    ps.Sigmoid: Opcode.SIGMOID,
    ps.GammaLn: Opcode.GAMMALN,
    ps.Psi: Opcode.DIGAMMA,
    ps.Erfc: Opcode.ERFC,
    ps.Erfcx: Opcode.ERFCX,
    ps.Erfcinv: Opcode.ERFCINV,
}

#: Other elementwise operations, in terms of those above.
DECOMPOSITIONS: dict[type, Callable[..., Tensor]] = {
    ps.Identity: lambda x: x,
    ps.Neg: lambda x: -1.0 * x,
    ps.Sqr: lambda x: x * x,
    ps.Reciprocal: lambda x: 1.0 / x,
    ps.Abs: lambda x: pt.where(x < 0, -x, x),
    ps.Sign: lambda x: pt.where(x > 0, 1, pt.where(x < 0, -1, x)),
    ps.Maximum: lambda x, y: pt.where((x < y) | pt.isnan(y), y, x),
    ps.Minimum: lambda x, y: pt.where((y < x) | pt.isnan(y), y, x),
    ps.Clip: lambda x, low, high: pt.minimum(pt.maximum(x, low), high),
    ps.Tanh: lambda x: -pt.sign(x) * pt.expm1(-2 * abs(x)) * pt.sigmoid(2 * abs(x)),
    ps.Erf: lambda x: 1 - pt.erfc(x),
    ps.Log1mexp: lambda x: pt.where(
        x < -np.log(2), pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x))
    ),
    ps.GT: lambda x, y: pt.lt(y, x),
    ps.LE: lambda x, y: pt.lt(x, y) | pt.eq(x, y),
    ps.GE: lambda x, y: pt.le(y, x),
    ps.NEQ: lambda x, y: ~pt.eq(x, y),
    ps.IsNan: lambda x: pt.neq(x, x),
    ps.IsInf: lambda x: pt.eq(abs(x), np.inf),
}


def _add_booleans(*values: Tensor) -> Tensor:
    return reduce(pt.or_, values)


#: As `DECOMPOSITIONS`, for operations that differ between booleans and integers.
LOGICAL_DECOMPOSITIONS: dict[type, Callable[..., Tensor]] = {
    ps.AND: lambda x, y: pt.where(x, y, x),
    ps.OR: lambda x, y: pt.where(x, x, y),
    ps.Add: _add_booleans,
    ps.Invert: lambda x: pt.eq(x, 0),
}

IDENTITY_OPS = (ViewOp, SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar)
#: These move the elements of their first input, as their other inputs direct.
REARRANGING_OPS = (
    DimShuffle,
    Reshape,
    basic.Split,
    basic.ExtractDiag,
    subtensor.Subtensor,
    subtensor.AdvancedSubtensor,
)


class UnsupportedOperationError(Exception):
    """A graph has a node for which the interpreter has no instructions."""


def translate_graph(
    inputs: Sequence[Variable],
    shapes: Sequence[tuple[int, ...]],
    outputs: Sequence[Tensor],
) -> Program:
    """A program from `inputs` to `outputs`, each raveled and concatenated in order."""
    sizes = [prod(input_shape) for input_shape in shapes]
    assembler = Assembler(sum(sizes))
    translator = Translator(assembler)
    pieces = np.split(assembler.input.addresses, np.cumsum(sizes)[:-1])
    for variable, piece, input_shape in zip(inputs, pieces, shapes, strict=True):
        translator.operands[variable] = View(piece.reshape(input_shape))
    with np.errstate(all="ignore"):  # a constant that `where` drops may overflow
        results = [translator.translate_variable(output) for output in outputs]
    addresses = [assembler.get_addresses(result) for result in results]
    return assembler.build_program(View(np.concatenate(addresses, axis=None)))


class Translator:
    """Finds each variable's operand. NumPy folds constants, including all shapes."""

    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.operands: dict[Variable, Operand] = {}

    def translate_variable(self, variable: Variable) -> Operand:
        for node in list(toposort([variable], blockers=self.operands)):
            inputs = [self._get_operand(x) for x in node.inputs]
            for output in node.outputs:
                self.operands[output] = self._translate_output(output, inputs)
        return self._get_operand(variable)

    def _get_operand(self, variable: Variable) -> Operand:
        if variable in self.operands:
            return self.operands[variable]
        return get_constant_value(variable)

    def _translate_output(self, output: Variable, inputs: list[Operand]) -> Operand:
        node = output.owner
        op = node.op
        is_view = [isinstance(x, View) for x in inputs]
        if not any(is_view):
            return _evaluate_output(output, inputs)
        first, *others = inputs
        match op:
            case Elemwise():
                return self._translate_elementwise(node, op.scalar_op, inputs)
            case CAReduce():
                return self._translate_reduction(node.inputs[0], op)
            case math.Dot() | Blockwise(core_op=math.Dot()):
                return self._translate_matrix_product(*inputs)
            case CumOp(mode="add"):
                length = get_shape(first)[op.axis]
                sums = pt.moveaxis(node.inputs[0], op.axis, -1) @ np.tri(length).T
                return self.translate_variable(pt.moveaxis(sums, -1, op.axis))
            case Shape():
                return np.array(get_shape(first), dtype=np.int64)
            case Shape_i():
                return np.array(get_shape(first)[op.i])
            case basic.MakeVector():
                return View(np.array([self.assembler.get_addresses(x) for x in inputs]))
            case basic.Join():
                addresses = [self.assembler.get_addresses(x) for x in inputs]
                return View(np.concatenate(addresses, op.axis))
            case subtensor.IncSubtensor() | subtensor.AdvancedIncSubtensor() if not any(
                is_view[2:]
            ):
                return self._translate_update(op, *inputs)
            case _ if any(is_view[1:]):
                pass
            case basic.Alloc():
                return rearrange_operand(
                    first, lambda x: np.broadcast_to(x, cast(list[int], others))
                )
            case _ if isinstance(op, IDENTITY_OPS):
                return first
            case _ if isinstance(op, REARRANGING_OPS):
                return rearrange_operand(
                    first, lambda x: _evaluate_output(output, [x, *others])
                )
        raise UnsupportedOperationError(f"No instructions for {op}.")

    def _translate_elementwise(
        self, node: Apply, scalar_op: ps.ScalarOp, inputs: list[Operand]
    ) -> Operand:
        emit_instruction = self.assembler.emit_elementwise
        kind = type(scalar_op)
        opcode = OPCODES.get(kind)
        dtype = node.outputs[0].type.dtype
        if dtype == "bool" and kind in LOGICAL_DECOMPOSITIONS:
            return self.translate_variable(LOGICAL_DECOMPOSITIONS[kind](*node.inputs))
        if opcode in (Opcode.ADD, Opcode.MULTIPLY):
            return reduce(partial(emit_instruction, opcode), inputs)
        if opcode in (Opcode.SOFTPLUS, Opcode.SIGMOID):
            return emit_instruction(
                opcode, *inputs, emit_instruction(Opcode.EXP_NEGATIVE_ABS, *inputs)
            )
        if opcode:
            return emit_instruction(opcode, *inputs)
        if kind in DECOMPOSITIONS:
            return self.translate_variable(DECOMPOSITIONS[kind](*node.inputs))
        if kind is ps.Second:
            output_shape = np.broadcast_shapes(*map(get_shape, inputs))
            return rearrange_operand(
                inputs[1], lambda x: np.broadcast_to(x, output_shape)
            )
        if kind is ps.Cast and np.can_cast(node.inputs[0].type.dtype, dtype):
            return inputs[0]
        raise UnsupportedOperationError(f"No instructions for {node.op}.")

    def _translate_reduction(self, x: Tensor, op: CAReduce) -> Operand:
        if isinstance(op, math.All):
            return self.translate_variable(pt.eq(pt.eq(x, 0).sum(op.axis), 0))
        if isinstance(op, math.Any):
            return self.translate_variable(pt.neq(x, 0).sum(op.axis) > 0)
        addresses = self.assembler.get_addresses(self.operands[x])
        axes = range(x.ndim) if op.axis is None else op.axis
        addresses = np.moveaxis(addresses, axes, range(len(axes)))
        term_count = prod(addresses.shape[: len(axes)])
        output_shape = addresses.shape[len(axes) :]
        terms = addresses.reshape(term_count, prod(output_shape))
        if isinstance(op, math.Sum):
            ones = np.ones((1, term_count))
            result: Operand = self.assembler.emit_matrix_product(ones, View(terms))
        else:
            rows = [pt.vector(dtype=x.dtype) for _ in terms]
            self.operands.update(zip(rows, map(View, terms), strict=True))
            combine_rows = cast(Callable, Elemwise(op.scalar_op))
            result = self.translate_variable(reduce(combine_rows, rows))
        return rearrange_operand(result, lambda x: x.reshape(output_shape))

    def _translate_matrix_product(self, a: Operand, b: Operand) -> View:
        """a @ b, with any batch axes."""
        batch_shape = np.broadcast_shapes(get_shape(a)[:-2], get_shape(b)[:-2])
        product = np.empty(
            (*batch_shape, get_shape(a)[-2], get_shape(b)[-1]), dtype=int
        )
        for index in np.ndindex(batch_shape):

            def select_matrix(x: NDArray, index: tuple[int, ...] = index) -> NDArray:
                return np.broadcast_to(x, batch_shape + x.shape[-2:])[index]

            matrices = [rearrange_operand(x, select_matrix) for x in (a, b)]
            product[index] = self.assembler.emit_matrix_product(*matrices).addresses
        return View(product)

    def _translate_update(
        self,
        op: subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor,
        x: Operand,
        y: Operand,
        *index_inputs: Operand,
    ) -> View:
        """A copy of x after x[index] = y, or after np.add.at(x, index, y)."""
        index: tuple = subtensor.unflatten_index_variables(index_inputs, op.idx_list)
        if op.set_instead_of_inc:
            addresses = self.assembler.get_addresses(x).copy()
            addresses[index] = self.assembler.get_addresses(y)
            return View(addresses)
        if getattr(op, "ignore_duplicates", False):
            raise UnsupportedOperationError(f"No instructions for {op}.")
        x_shape = get_shape(x)
        targets = np.arange(prod(x_shape)).reshape(x_shape)[index]
        values = rearrange_operand(y, lambda y: np.broadcast_to(y, targets.shape))
        sums = self.assembler.emit_scatter(values, targets, prod(x_shape))
        increments = View(sums.addresses.reshape(x_shape))
        return self.assembler.emit_elementwise(Opcode.ADD, x, increments)


def _evaluate_output(output: Variable, inputs: Sequence[Operand]) -> NDArray:
    kernel, input_indices = get_kernel(output.owner, output.owner.outputs.index(output))
    return kernel(*[inputs[index] for index in input_indices])
