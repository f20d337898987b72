"""How a block's registers and shared memory are divided among a kernel's matrices."""

import math
from typing import NamedTuple

from seqlabel.engines.kernel.program import UnsupportedError

THREADS = 256  # in a block, so that each may have the most registers there are, 255
WEIGHT_REGISTERS = 176  # of those; the rest hold a step's values
SHARED_BYTES = 99 * 1024  # what a block can have on every GPU from compute capability 8.0
BLOCKS = 128  # about one for each multiprocessor of a large GPU
QUAD = 16  # bytes of a float4, the unit of shared memory


class MatrixLayout(NamedTuple):
    """The arguments of the template `Matrix` in device.cuh."""

    k: int
    n: int
    slices: int
    depth: int
    kept: int
    start: int


def most_rows(hidden: int) -> int:
    """The rows that a block has threads for, in whole warps."""
    if not 1 < hidden <= THREADS:
        raise UnsupportedError(f"is {hidden} wide, and a block of threads takes 2 to {THREADS} units")
    return THREADS // (32 * math.ceil(hidden / 32))


def rows_in_block(hidden: int, sequences: int) -> int:
    """The fewest that let all blocks run at once: a step takes longer with each row."""
    return min(most_rows(hidden), 2 ** math.ceil(math.log2(max(sequences / BLOCKS, 1))))


def place(shapes: list[tuple[int, int]], rows: int) -> tuple[list[MatrixLayout], int]:
    """A layout for each [k, n] matrix, and the bytes of shared memory that they need together."""
    layouts, registers, start = [], WEIGHT_REGISTERS, THREADS // 32 // 4  # reductions come first
    for k, n in shapes:
        groups = math.ceil(n / 4)
        depth = 4 * math.ceil(k / max(THREADS // groups, 1) / 4)
        slices, kept = math.ceil(k / depth), min(depth, registers // 4)
        layouts.append(MatrixLayout(k, n, slices, depth, kept, start))
        registers -= 4 * kept
        start += (depth - kept) * THREADS + rows * slices * (depth // 4 + groups)
        if groups > THREADS or start * QUAD > SHARED_BYTES:
            raise UnsupportedError("has more recurrent weights than a multiprocessor holds")
    return layouts, start * QUAD
