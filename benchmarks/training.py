"""Times the whole default `seqlabel train` beside that of another checkout, with nothing compiled before.

    python -m benchmarks.training DATA --against FOLDER

DATA holds suite/NAME/{train,test}.jsonl. The two take turns at going first.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import fmean, geometric_mean
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.accuracy import SUITE
from benchmarks.results import markdown


def train(checkout: Path, folder: Path, seed: int) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        variables = {"PYTHONPATH": str(checkout), "JAX_COMPILATION_CACHE_DIR": str(Path(scratch) / "cache")}
        flags = (
            folder / "train.jsonl",
            "--test",
            folder / "test.jsonl",
            "--seed",
            seed,
            "--out",
            run,
            "--quiet",
        )
        # -P keeps the current folder's seqlabel from hiding the checkout's.
        command = [sys.executable, "-P", "-m", "seqlabel", "train", *flags]
        used = harness.timed(command, harness.environment("ours", "cpu") | variables)
        results = json.loads((run / "results.json").read_text())
    accuracy = 100 * results["parts"]["test"]["scores"]["accuracy"]
    return used | {"epochs": len(results["histories"][0]), "accuracy": accuracy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--against", type=Path, required=True, metavar="FOLDER", help="the other checkout")
    parser.add_argument("--sets", nargs="+", choices=SUITE, default=SUITE)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the table here, after each set")
    flags = parser.parse_args()

    sides, rows = [("this", harness.ROOT), ("other", flags.against.absolute())], {}
    for turn, name in enumerate(flags.sets):
        order = reversed(sides) if turn % 2 else sides
        found = {side: train(checkout, flags.data / "suite" / name, flags.seed) for side, checkout in order}
        rows[name] = {"× the other": found["other"]["seconds"] / found["this"]["seconds"]}
        rows[name] |= {f"{key}, {side}": found[side][key] for key in found["this"] for side, _ in sides}
        print(name, rows[name], file=sys.stderr)
        if flags.json:
            flags.json.write_text(json.dumps(rows, indent=1))
    means = {"× the other": geometric_mean, "accuracy, this": fmean, "accuracy, other": fmean}
    rows["Mean"] = {key: mean(row[key] for row in rows.values()) for key, mean in means.items()}
    print(markdown("Set", rows))


if __name__ == "__main__":
    main()
