"""The instruction set, and the one function that Numba compiles."""

import math
from collections.abc import Callable
from enum import IntEnum, auto
from typing import cast

import llvmlite.binding
import numba
import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

from monsters.arrays import FloatArray, IntArray
from monsters.numpy_backend.special import MIN_EXPONENT

#: To 12 digits, exp(x) is its Taylor series at x / 2**10, squared ten times.
SQUARING_COUNT = 10
EXP_COEFFICIENTS = np.array([1 / math.factorial(k) for k in range(16)])
#: log(1 + x) is 2 atanh(s) for s = x / (2 + x). This series in s**2 is atanh(s) / s.
ATANH_COEFFICIENTS = 1 / np.arange(1, 26, 2)


class Opcode(IntEnum):
    """An operation on float64 vectors x, y and z. A boolean is 0 or 1."""

    GATHER = auto()
    SCATTER_ADD = auto()
    MATRIX_VECTOR = auto()
    VECTOR_MATRIX = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    SQRT = auto()
    LESS = auto()
    EQUAL = auto()
    WHERE = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    #: exp(-abs(x)). The next two take it as y, so a value and its gradient share it.
    EXP_NEGATIVE_ABS = auto()
    SOFTPLUS = auto()
    SIGMOID = auto()
    GAMMALN = auto()
    DIGAMMA = auto()
    ERFC = auto()
    ERFCX = auto()
    ERFCINV = auto()


def _link_special_function(cython_name: str) -> Callable[[float, int], float]:
    """Link one of SciPy's functions by name, since Numba cannot cache an address.

    Its second argument is Cython's flag for method dispatch, which it ignores.
    """
    address = get_cython_function_address("scipy.special.cython_special", cython_name)
    symbol = f"scipy_{cython_name}"
    llvmlite.binding.add_symbol(symbol, address)
    signature = numba.float64(numba.float64, numba.intc)
    return cast(Callable, numba.types.ExternalFunction(symbol, signature))


# The prefix selects the real version of a function that also has a complex one.
_digamma = _link_special_function("__pyx_fuse_1psi")
_erfcx = _link_special_function("__pyx_fuse_1erfcx")
_gammaln = _link_special_function("gammaln")
_erfcinv = _link_special_function("erfcinv")


@numba.njit(inline="always")
def _sum_series(x: float, coefficients: FloatArray) -> float:
    """Horner's rule. Unlike a call to the C library's exp or log, it can use SIMD."""
    total = 0.0
    for power in range(len(coefficients) - 1, -1, -1):
        total = total * x + coefficients[power]
    return total


# "reassoc" lets a sum use SIMD. This function calls no other that Numba caches, so its
# machine code, and the order of each sum, is the same with a cold or a warm cache.
# It allocates nothing, and reference counts (`_nrt`) would slow short vectors by half.
@numba.njit(  # type: ignore[call-overload]
    cache=True,
    _nrt=False,
    nogil=True,
    error_model="numpy",
    fastmath={"reassoc", "contract"},
)
def run_instructions(
    instructions: IntArray, indices: NDArray[np.uint32], memory: FloatArray
) -> None:
    """Execute each row of `instructions`, which has the fields of an `Instruction`."""
    for row in range(len(instructions)):
        opcode = instructions[row, 0]
        size = instructions[row, 1]
        term_count = instructions[row, 2]
        out = memory[instructions[row, 3] :]
        index = indices[instructions[row, 4] :]
        x = memory[instructions[row, 5] :]
        y = memory[instructions[row, 6] :]
        z = memory[instructions[row, 7] :]

        if opcode == Opcode.GATHER:
            for i in range(size):
                out[i] = memory[index[i]]
        elif opcode == Opcode.SCATTER_ADD:
            for i in range(size):
                out[i] = 0.0
            for k in range(term_count):
                out[index[k]] += x[k]
        elif opcode == Opcode.MATRIX_VECTOR:
            for i in range(size):
                matrix_row = x[i * term_count :]
                total = 0.0
                for k in range(term_count):
                    total += matrix_row[k] * y[k]
                out[i] = total
        elif opcode == Opcode.VECTOR_MATRIX:
            for i in range(size):
                out[i] = 0.0
            for k in range(term_count):
                matrix_row = y[k * size :]
                coefficient = x[k]
                for i in range(size):
                    out[i] += coefficient * matrix_row[i]
        elif opcode == Opcode.ADD:
            for i in range(size):
                out[i] = x[i] + y[i]
        elif opcode == Opcode.SUBTRACT:
            for i in range(size):
                out[i] = x[i] - y[i]
        elif opcode == Opcode.MULTIPLY:
            for i in range(size):
                out[i] = x[i] * y[i]
        elif opcode == Opcode.DIVIDE:
            for i in range(size):
                out[i] = x[i] / y[i]
        elif opcode == Opcode.POWER:
            for i in range(size):
                out[i] = x[i] ** y[i]
        elif opcode == Opcode.SQRT:
            for i in range(size):
                out[i] = math.sqrt(x[i])
        elif opcode == Opcode.LESS:
            for i in range(size):
                out[i] = x[i] < y[i]
        elif opcode == Opcode.EQUAL:
            for i in range(size):
                out[i] = x[i] == y[i]
        elif opcode == Opcode.WHERE:
            for i in range(size):
                out[i] = y[i] if x[i] else z[i]
        elif opcode == Opcode.EXP:
            for i in range(size):
                out[i] = math.exp(x[i])
        elif opcode == Opcode.EXPM1:
            for i in range(size):
                out[i] = math.expm1(x[i])
        elif opcode == Opcode.LOG:
            for i in range(size):
                out[i] = math.log(x[i])
        elif opcode == Opcode.LOG1P:
            for i in range(size):
                out[i] = math.log1p(x[i])
        elif opcode == Opcode.EXP_NEGATIVE_ABS:
            for i in range(size):
                underflows = -abs(x[i]) < MIN_EXPONENT
                exponent = 0.0 if underflows else -abs(x[i]) / 2**SQUARING_COUNT
                value = _sum_series(exponent, EXP_COEFFICIENTS)
                for _ in range(SQUARING_COUNT):
                    value *= value
                out[i] = 0.0 if underflows else value
        elif opcode == Opcode.SOFTPLUS:
            for i in range(size):
                s = y[i] / (2.0 + y[i])
                log1p_y = 2.0 * s * _sum_series(s * s, ATANH_COEFFICIENTS)
                out[i] = log1p_y + (x[i] if x[i] > 0.0 else 0.0)
        elif opcode == Opcode.SIGMOID:
            for i in range(size):
                out[i] = (1.0 if x[i] > 0.0 else y[i]) / (1.0 + y[i])
        elif opcode == Opcode.GAMMALN:
            for i in range(size):
                out[i] = _gammaln(x[i], 0)
        elif opcode == Opcode.DIGAMMA:
            for i in range(size):
                out[i] = _digamma(x[i], 0)
        elif opcode == Opcode.ERFC:
            for i in range(size):
                out[i] = math.erfc(x[i])
        elif opcode == Opcode.ERFCX:
            for i in range(size):
                out[i] = _erfcx(x[i], 0)
        elif opcode == Opcode.ERFCINV:
            for i in range(size):
                out[i] = _erfcinv(x[i], 0)
