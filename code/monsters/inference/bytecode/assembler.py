"""Lay out arrays in one flat memory, and record the instructions that fill it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monsters.arrays import FloatArray, IntArray
from monsters.inference.bytecode.interpreter import Opcode, run_instructions


@dataclass(frozen=True)
class View:
    """An array that depends on the input, as the address of each of its elements.

    Indexing, reshaping or joining views only rearranges addresses, at no run-time cost.
    """

    addresses: IntArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape


#: A view, or a constant.
type Operand = View | ArrayLike


class Instruction(NamedTuple):
    opcode: Opcode
    #: The length of the output.
    size: int
    #: The number of terms in a scatter, or in each sum of a matrix product.
    term_count: int
    output_address: int
    index_offset: int
    x_address: int = 0
    y_address: int = 0
    z_address: int = 0


@dataclass(frozen=True)
class Program:
    """A function from one vector to another."""

    instructions: IntArray
    indices: NDArray[np.uint32]
    #: Space for the input, and then the constants and space for each result.
    initial_memory: FloatArray
    output_slice: slice

    def build_function(self) -> Callable[[FloatArray], FloatArray]:
        """The function has its own memory, so each thread must build one."""
        memory = self.initial_memory.copy()

        def run_program(vector: FloatArray) -> FloatArray:
            memory[: len(vector)] = vector
            run_instructions(self.instructions, self.indices, memory)
            return memory[self.output_slice].copy()

        return run_program


class Assembler:
    """Emits instructions. It stores each distinct constant and result once."""

    def __init__(self, input_size: int) -> None:
        self.instructions: list[Instruction] = []
        self.indices: list[int] = []
        self.memory_blocks: list[FloatArray] = []
        self.memory_size = 0
        self.addresses_by_key: dict[Hashable, IntArray] = {}
        self.input = View(self._allocate_block(np.zeros(input_size)))

    def build_program(self, output: Operand) -> Program:
        start = self._make_contiguous(output)
        return Program(
            np.array(self.instructions, dtype=np.int64).reshape(
                -1, len(Instruction._fields)
            ),
            np.array(self.indices, dtype=np.uint32),
            np.concatenate(self.memory_blocks),
            slice(start, start + self.get_addresses(output).size),
        )

    def get_addresses(self, operand: Operand) -> IntArray:
        """The address of each element. A constant is stored on its first use."""
        if isinstance(operand, View):
            return operand.addresses
        values = np.asarray(operand, dtype=float)
        key = values.tobytes()
        if key not in self.addresses_by_key:
            self.addresses_by_key[key] = self._allocate_block(values.ravel())
        return self.addresses_by_key[key].reshape(values.shape)

    def emit_elementwise(self, opcode: Opcode, *operands: Operand) -> View:
        shape = np.broadcast_shapes(*map(get_shape, operands))
        operands = tuple(
            rearrange_operand(x, lambda x: np.broadcast_to(x, shape)) for x in operands
        )
        match opcode, *operands:
            case (Opcode.ADD, View() as x, y) | (Opcode.ADD, y, View() as x) if (
                _is_filled_with(y, 0)
            ):
                return x
            case (Opcode.MULTIPLY | Opcode.POWER, View() as x, y) | (
                Opcode.MULTIPLY,
                y,
                View() as x,
            ) if _is_filled_with(y, 1):
                return x
            case (Opcode.POWER, x, y) if _is_filled_with(y, 2):
                return self.emit_elementwise(Opcode.MULTIPLY, x, x)
        size = int(np.prod(shape))
        return View(self._emit_instruction(opcode, size, operands).reshape(shape))

    def emit_scatter(self, values: Operand, index: IntArray, size: int) -> View:
        """np.bincount(index, values, size), for `index` and `values` of one shape."""
        return View(
            self._emit_instruction(
                Opcode.SCATTER_ADD, size, (values,), index.size, index
            )
        )

    def emit_matrix_product(self, a: Operand, b: Operand) -> View:
        """a @ b for two matrices. The innermost loop runs over the longest axis."""
        row_count, term_count = get_shape(a)
        column_count = get_shape(b)[1]
        a_transposed = rearrange_operand(a, np.transpose)
        b_transposed = rearrange_operand(b, np.transpose)
        if row_count > column_count:
            transposed = self.emit_matrix_product(b_transposed, a_transposed)
            return View(transposed.addresses.T)
        product = np.empty((row_count, column_count), dtype=int)
        for row in range(row_count):
            vector = rearrange_operand(a, itemgetter(row))
            if term_count > column_count:
                opcode, operands = Opcode.MATRIX_VECTOR, (b_transposed, vector)
            else:
                opcode, operands = Opcode.VECTOR_MATRIX, (vector, b)
            product[row] = self._emit_instruction(
                opcode, column_count, operands, term_count
            )
        return View(product)

    def _emit_instruction(
        self,
        opcode: Opcode,
        size: int,
        operands: tuple[Operand, ...],
        term_count: int = 0,
        index: ArrayLike = (),
    ) -> IntArray:
        """Append an instruction unless it is a repeat. Return its output addresses."""
        starts = [self._make_contiguous(operand) for operand in operands]
        index = np.ravel(index)
        key = (opcode, size, term_count, index.tobytes(), *starts)
        if key not in self.addresses_by_key:
            self.instructions.append(
                Instruction(
                    opcode,
                    size,
                    term_count,
                    self.memory_size,
                    len(self.indices),
                    *starts,
                )
            )
            self.indices += index.tolist()
            self.addresses_by_key[key] = self._allocate_block(np.zeros(size))
        return self.addresses_by_key[key]

    def _make_contiguous(self, operand: Operand) -> int:
        """The address of the elements in row-major order, gathered if necessary."""
        addresses = self.get_addresses(operand).ravel()
        if (np.diff(addresses) != 1).any():
            addresses = self._emit_instruction(
                Opcode.GATHER, addresses.size, (), index=addresses
            )
        return int(addresses[0]) if addresses.size else 0

    def _allocate_block(self, values: FloatArray) -> IntArray:
        addresses = self.memory_size + np.arange(values.size)
        self.memory_blocks.append(values)
        self.memory_size += values.size
        return addresses


def get_shape(operand: Operand) -> tuple[int, ...]:
    return operand.shape if isinstance(operand, View) else np.shape(operand)


def rearrange_operand(
    operand: Operand, function: Callable[[NDArray], NDArray]
) -> Operand:
    """Apply a `function` that moves an array's elements without changing them."""
    if isinstance(operand, View):
        return View(np.asarray(function(operand.addresses)))
    return function(np.asarray(operand))


def _is_filled_with(operand: Operand, value: float) -> bool:
    return not isinstance(operand, View) and bool(np.all(np.equal(operand, value)))
