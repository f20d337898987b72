"""Times a training epoch of the recurrent recipes on real text, without validation.

All systems get the same ids, from `export(recipe, data_folder, path, rows)` in splits.py. It writes an
.npz of the recipe's training texts, or of a seeded sample of `rows` of them, cut to the recipe's length:
text i is ids[offsets[i]:offsets[i + 1]], and has labels[i].
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import harness
from benchmarks.results import Results
from benchmarks.shapes import RECIPES


def encoded(recipe: str, data: Path, folder: Path, rows: int | None) -> tuple[np.ndarray, ...]:
    path = folder / f"{recipe}-{rows or 'all'}.npz"
    if not path.exists():
        from benchmarks.splits import export

        folder.mkdir(parents=True, exist_ok=True)
        export(recipe, data, path, rows)
    with np.load(path) as arrays:
        return arrays["ids"].astype(np.int32), arrays["offsets"], arrays["labels"].astype(np.int32)


def main() -> None:
    parser = harness.parser(__doc__, rounds=3)
    parser.add_argument("data", type=Path, help="folder with aclImdb, fine_food and amazon_polarity")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--rows", type=int, help="time an epoch of a seeded sample of this many texts")
    parser.add_argument("--cache", type=Path, help="folder that keeps the encoded texts for the next run")
    flags = parser.parse_args()

    results = Results(flags)
    for recipe in flags.recipes:
        with TemporaryDirectory() as scratch:
            ids, offsets, labels = encoded(recipe, flags.data, flags.cache or Path(scratch), flags.rows)
        systems = flags.systems or ["ours", "tutorial", *harness.PEERS]
        with harness.started(systems, RECIPES[recipe], flags) as workers:
            records = harness.measure(workers, "epoch", [(ids, offsets, labels)], flags.rounds)
        for record in records.values():
            record.update(rows=len(labels), tokens_per_second=len(ids) / record["seconds"])
        results.add(recipe, records)
    results.show({"geometric mean": list(RECIPES)})


if __name__ == "__main__":
    main()
