"""Array types, and iteration over blocks of rows."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
from numpy.typing import NDArray

from monsters.settings import THREAD_COUNT, limit_blas_threads, track_progress

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool]
#: An index array or a slice.
type Indexer = IntArray | slice
type Seed = int | np.random.Generator | None

#: The number of values (rows times draws) in one block. It bounds the memory in use.
BLOCK_SIZE = 100_000

# glibc returns free memory to the kernel beyond twice the largest allocation freed so
# far. Without this one, every block's temporary arrays would cause new page faults.
np.empty(20 * BLOCK_SIZE)


def iterate_blocks(
    indices: IntArray, values_per_index: int, description: str
) -> Iterator[IntArray]:
    """Split `indices` into blocks of about `BLOCK_SIZE` values, and show progress."""
    yield from track_progress(_split_indices(indices, values_per_index), description)


def map_blocks[T](
    function: Callable[[IntArray], T],
    indices: IntArray,
    values_per_index: int,
    description: str,
) -> list[T]:
    """Apply `function` to each block of `iterate_blocks`, in `THREAD_COUNT` threads."""
    first, *others = _split_indices(indices, values_per_index)
    with limit_blas_threads():
        results = [function(first)]  # It builds any graphs that the others then share.
        executor = ThreadPoolExecutor(THREAD_COUNT)
        try:
            # NumPy's `errstate` is a context variable, which threads do not inherit.
            futures = [
                executor.submit(copy_context().run, function, block) for block in others
            ]
            results += [each.result() for each in track_progress(futures, description)]
        finally:
            executor.shutdown(cancel_futures=True)
    return results


def _split_indices(indices: IntArray, values_per_index: int) -> list[IntArray]:
    length = max(BLOCK_SIZE // values_per_index, 1)
    return [indices[start : start + length] for start in range(0, len(indices), length)]


def compute_weighted_moments(
    values: NDArray, weights: NDArray
) -> tuple[FloatArray, FloatArray]:
    """The mean and standard deviation of each column, under frequency weights."""
    values = np.asarray(values, dtype=float)
    mean = weights @ values / weights.sum()
    variance = weights @ (values - mean) ** 2 / weights.sum()
    return mean, np.sqrt(variance)
