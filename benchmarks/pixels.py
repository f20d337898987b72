"""MNIST as sequences, with one model in every system: a cell, its last state, Adam and a clip of 1.

speed     the seconds of an epoch, pixel by pixel
accuracy  on a fifth of the rows after training row by row, beside PyTorch

The file has a row for each image: 784 pixels, and then the label. A system's `epoch` returns its own seconds,
batching included, because seqlabel's is a whole `fit` that also reads and scores.
"""

import argparse
import json
import statistics
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import harness

PEERS = ["pytorch", "keras-tf", "keras-tf-xla", "keras-jax", "flax"]
SIDE = 28


def digits(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled pixels from 0 to 1, and their labels."""
    table = np.random.default_rng(0).permutation(np.loadtxt(path, np.float32, delimiter=","))
    return table[:, :-1] / 255, table[:, -1].astype(np.int32)


def speed(flags: argparse.Namespace, shape: Any, pixels: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    call = [(pixels[: flags.rows, :, None], labels[: flags.rows])]

    def task(worker: harness.Worker) -> Any:
        return lambda: worker.call("epoch", call)["result"]

    with harness.started(["pixels", *(f"pixels-{name}" for name in flags.systems)], shape, flags) as workers:
        records = harness.interleave({worker.name: task(worker) for worker in workers}, flags.rounds)
    for name in (name for name, record in records.items() if not np.isfinite(record["loss"])):
        raise SystemExit(f"{name} gave a loss that isn't finite, so its time means nothing.")
    return {name: record["seconds"] for name, record in records.items()}


def accuracy(
    flags: argparse.Namespace, shape: Any, pixels: np.ndarray, labels: np.ndarray
) -> dict[str, float]:
    images, cut = pixels.reshape(-1, SIDE, SIDE), len(labels) * 4 // 5

    def score(worker: harness.Worker, seed: int) -> float:
        call = [(images[:cut], labels[:cut], images[cut:], flags.epochs, seed)]
        return 100 * float(np.mean(worker.call("fit_predict", call)["result"] == labels[cut:]))

    with harness.started(["pixels", "pixels-pytorch"], shape, flags) as workers:
        return {w.name: statistics.fmean(score(w, seed) for seed in range(flags.seeds)) for w in workers}


def main() -> None:
    parser = harness.parser(__doc__, rounds=None)
    parser.add_argument("what", choices=("speed", "accuracy"))
    parser.add_argument("data", type=Path, help="a CSV file of images")
    parser.add_argument("--cells", nargs="+", choices=("gru", "lstm"), default=["gru", "lstm"])
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rows", type=int, default=256, help="in a timed epoch")
    parser.add_argument("--rounds", type=int, default=2, help="timed turns of each system")
    parser.add_argument("--systems", nargs="+", choices=PEERS, default=PEERS, help="the peers to time")
    parser.add_argument("--epochs", type=int, default=10, help="for the accuracy")
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()

    measure, data, found = {"speed": speed, "accuracy": accuracy}[flags.what], digits(flags.data), {}
    for cell in flags.cells:
        shape = SimpleNamespace(cell=cell, hidden=flags.hidden, batch=flags.batch, learning_rate=3e-3)
        figures = {
            name.removeprefix("pixels-"): value for name, value in measure(flags, shape, *data).items()
        }
        ours = figures.pop("pixels")
        found[cell] = {"ours": ours, **figures}
        lead = f"; {min(figures.values()) / ours:.1f}x the fastest peer" if flags.what == "speed" else ""
        print(f"{cell}: {', '.join(f'{name} {value:.2f}' for name, value in found[cell].items())}{lead}")
    if flags.json:
        flags.json.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
