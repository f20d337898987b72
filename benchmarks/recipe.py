"""Times the whole imdb_lstm recipe beside the Keras tutorial, from a new process to the test score."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.results import markdown
from benchmarks.shapes import RECIPES


def ours(imdb: Path, epochs: int, scratch: Path, device: str) -> dict[str, float]:
    recipe, run = harness.ROOT / "experiments/imdb_lstm.toml", scratch / "ours"
    flags = "--data", imdb, "--epochs", epochs, "--patience", 0, "--out", run, "--quiet"
    uncompiled = harness.environment("ours", device) | {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")}
    used = harness.timed([sys.executable, "-m", "seqlabel", "train", recipe, *flags], uncompiled)
    results = json.loads((run / "results.json").read_text())
    return {
        "seconds": used["seconds"],
        "seconds per epoch": sum(epoch["seconds"] for epoch in results["histories"][0]) / epochs,
        "peak MB": used["peak MB"],
        "test accuracy, %": 100 * results["parts"]["test"]["scores"]["accuracy"],
    }


def main() -> None:
    parser = harness.parser(__doc__, rounds=None)
    parser.add_argument("data", type=Path, help="folder with aclImdb")
    parser.add_argument("--epochs", type=int, default=7)
    flags = parser.parse_args()

    imdb = flags.data.absolute() / "aclImdb"
    with TemporaryDirectory() as scratch:
        rows = {"seqlabel": ours(imdb, flags.epochs, Path(scratch), flags.device)}
        started = time.perf_counter()
        with harness.started(["tutorial"], RECIPES["imdb_lstm"], flags) as (worker,):
            reply = worker.call("from_files", [(imdb, flags.epochs, Path(scratch) / "keras")])
            rows["Keras"] = {
                "seconds": time.perf_counter() - started,
                "seconds per epoch": reply["result"]["epoch_seconds"],
                "peak MB": reply["peak_memory"] / 1e6,
                "test accuracy, %": 100 * reply["result"]["accuracy"],
            }
    print(markdown(f"{flags.epochs} epochs", rows))
    if flags.json:
        flags.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
