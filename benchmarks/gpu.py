"""Measures everything on a GPU, and writes one JSON file.

First each engine against the plain scan, for a cell of each kind. Then a training step beside cuDNN and Flax.
It needs JAX, Flax, Optax, jaxtyping, NumPy, SciPy and PyTorch; the kernels need llvmlite and cuda-bindings.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks import harness
from benchmarks.results import Results, markdown
from benchmarks.shapes import DEFAULT_MODEL, EXTREMES, STEPS, Shape, by_name
from benchmarks.step import zipf_batches

# cuDNN and Flax have no such cell, so there the peers run an LSTM of the same width.
MATRIX = Shape(
    "matrix", vocabulary=20_000, embedding=256, cell="gated-deltanet", hidden=256, batch=16, length=1024
)
CELLS = ["elman", "lstm", "gru", "layer-norm-lstm", "indrnn", "mingru", "lru", "gated-deltanet"]
SHAPES = STEPS | by_name(DEFAULT_MODEL, MATRIX) | EXTREMES


def start(shape: Shape, flags: argparse.Namespace, stack: ExitStack) -> list[harness.Worker]:
    """seqlabel as it comes and on its XLA engine, and the peers."""
    of_peers = replace(shape, cell="lstm") if shape.name == MATRIX.name else shape
    workers = stack.enter_context(harness.started(["ours"], shape, flags))
    workers += stack.enter_context(harness.started(["ours"], shape, flags, scan="tuned"))
    workers[-1].name = "ours-tuned"
    return workers + stack.enter_context(harness.started(["pytorch", "flax"], of_peers, flags))


def time_steps(shapes: list[Shape], flags: argparse.Namespace, results: Results) -> None:
    """All of them build and compile at once, and are then timed one after another."""
    calls = {shape: [(zipf_batches(shape, flags.steps),)] for shape in shapes}
    with ExitStack() as stack, ThreadPoolExecutor(4 * len(shapes)) as pool:
        workers = dict(zip(shapes, pool.map(lambda shape: start(shape, flags, stack), shapes), strict=True))
        first = {
            (shape, worker.name): pool.submit(worker.call, "train", calls[shape])
            for shape in shapes
            for worker in workers[shape]
        }
        seconds = {key: call.result()["seconds"] for key, call in first.items()}
        for shape in shapes:
            records = harness.measure(workers[shape], "train", calls[shape], flags.rounds, flags.steps)
            for name, record in records.items():
                record["first_call_seconds"] = record["compile_seconds"] = seconds[shape, name]
            results.add(shape.name, records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", type=Path, default=Path("gpu.json"), metavar="FILE")
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON", help="interpreter with PyTorch")
    parser.add_argument(
        "--device", choices=("gpu", "cpu"), default="gpu", help="a CPU stands in, at toy sizes"
    )
    parser.add_argument("--cells", nargs="*", default=CELLS, help="to compare the engines on")
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=[*STEPS, "default", "matrix"])
    parser.add_argument(
        "--together", type=int, default=3, help="shapes on the GPU at once, at about 5 GB each"
    )
    parser.add_argument("--steps", type=int, default=64, help="different batches in a round")
    parser.add_argument("--rounds", type=int, default=5, help="timed turns of each system")
    flags, began = parser.parse_args(), time.perf_counter()
    os.environ.update(harness.environment("ours", flags.device))

    import jax

    from benchmarks import engines

    if jax.default_backend() != flags.device:
        raise SystemExit(
            "JAX sees no GPU. Install seqlabel's extra cuda, or try the command with --device cpu."
        )
    shapes, layer = [SHAPES[name] for name in flags.shapes], {"width": 128, "batch": 64, "length": 256}
    if flags.device == "cpu":
        shapes = [
            replace(shape, vocabulary=100, embedding=16, hidden=16, batch=4, length=8) for shape in shapes
        ]
        layer = {"width": 16, "batch": 4, "length": 8}
    results = Results(flags)
    found = engines.compare(flags.cells, **layer, rounds=flags.rounds)
    results.note(layer=layer, engines=found)
    for title, field, factor in ("A layer and its gradient, ms", "seconds", 1e3), ("Error", "error", 1):
        rows = {
            f"{cell}: {one['auto']}": {
                name: factor * record[field] for name, record in one["engines"].items()
            }
            for cell, one in found.items()
        }
        print(markdown(title, rows), flush=True)
    for first in range(0, len(shapes), flags.together):
        time_steps(shapes[first : first + flags.together], flags, results)
    results.show({"geometric mean, five shapes": list(STEPS)})

    results.note(seconds=time.perf_counter() - began)
    if wrong := engines.disagreements(found):
        raise SystemExit(f"These engines differ from the plain scan: {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
