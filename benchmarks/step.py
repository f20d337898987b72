"""Times one training step (forward, backward, optimizer) on full-length rows of Zipf-distributed ids."""

import os
from itertools import pairwise

import numpy as np

from benchmarks import harness
from benchmarks.results import Results, markdown
from benchmarks.shapes import CELLS, DEFAULT_MODEL, EXTREMES, STEPS, USERS_CELL, Shape, by_name
from benchmarks.systems.peer import Batch

SHAPES = STEPS | by_name(DEFAULT_MODEL, USERS_CELL) | EXTREMES | CELLS
MEANS = {
    "geometric mean, one layer": ["lstm", "gru", "elman"],
    "geometric mean, five shapes": list(STEPS),
    "geometric mean, extremes": list(EXTREMES),
    "geometric mean, cells": list(CELLS),
}
BLOCKS = {"elman": 1, "indrnn": 1, "mgu": 2, "ligru": 2, "gru": 3, "lstm": 4, "peephole-lstm": 4}
BLOCKS[USERS_CELL.cell] = 2


def zipf_batches(shape: Shape, count: int) -> list[Batch]:
    random = np.random.default_rng(0)
    ranks = np.arange(1, shape.vocabulary, dtype=np.int32)
    return [
        (
            random.choice(ranks, (shape.batch, shape.length), p=1 / ranks / (1 / ranks).sum()),
            np.full(shape.batch, shape.length, np.int32),
            random.integers(2, size=shape.batch, dtype=np.int32),
        )
        for _ in range(count)
    ]


def operations(shape: Shape, ids: np.ndarray) -> int:
    """Floating-point operations in a step's matrix products, with each distinct id projected only once."""
    gates = BLOCKS[shape.cell] * shape.width
    recurrent = 0 if shape.cell == "indrnn" else shape.layers * shape.hidden
    first, *later = shape.layer_inputs
    forward = gates * (len(np.unique(ids)) * first + ids.size * (sum(later) + recurrent))
    forward += shape.batch * sum(inputs * outputs for inputs, outputs in pairwise(shape.head_sizes))
    # A multiply-add is two operations, and each product has two more in the backward pass.
    return 2 * 3 * forward * (2 if shape.adversarial else 1)


def main() -> None:
    parser = harness.parser(__doc__, rounds=5)
    parser.add_argument("--steps", type=int, default=8, help="different batches in a round")
    parser.add_argument("--keep-memory", action="store_true", help="have every system's allocator keep it")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(STEPS))
    which.add_argument("--extremes", action="store_const", const=list(EXTREMES), dest="shapes")
    which.add_argument("--cells", nargs="*", choices=CELLS, help="the cells that torchrecurrent also has")
    flags = parser.parse_args()
    if flags.keep_memory:
        os.environ |= harness.KEPT_MEMORY

    results, rates = Results(flags), {}
    for name in flags.shapes if flags.cells is None else flags.cells or CELLS:
        shape = SHAPES[name]
        others = harness.CELL_PEERS if name in CELLS else harness.PEERS
        systems = flags.systems or ["ours", *(["ours-plain"] if shape is USERS_CELL else others)]
        batches = zipf_batches(shape, flags.steps)
        with harness.started([*systems, "matrix"] if "ours" in systems else systems, shape, flags) as workers:
            records = harness.measure(workers, "train", [(batches,)], flags.rounds, flags.steps)
            if "ours" in systems:
                possible = workers[-1].call("operations", [()])["result"] / records.pop("matrix")["seconds"]
                reached = (
                    np.mean([operations(shape, ids) for ids, _, _ in batches]) / records["ours"]["seconds"]
                )
                rates[name] = records["ours"]["matrix_rate"] = {
                    "our step, GFLOP/s": reached / 1e9,
                    "large products, GFLOP/s": possible / 1e9,
                    "share, %": 100 * reached / possible,
                }
        results.add(name, records)
    print(markdown("Matrix rate in float32", rates))
    results.show(MEANS)


if __name__ == "__main__":
    main()
