"""Trains and scores the tutorials' models in Keras, built as the tutorials built them. Prints JSON.

--splits takes an .npz for each fold with {train,validation,test}_{ids,offsets,labels}, where text i is
ids[offsets[i]:offsets[i + 1]]; `vocabulary`, the number of ids with the padding id 0; and for toxicity_bilstm
`vectors`, a row per id. For polarity_ngram_mlp a text's ids are its features. splits.py writes them.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import harness
from benchmarks.results import machine
from benchmarks.shapes import RECIPES, by_name

IMDB = RECIPES["imdb_lstm"]
# These two have layers that a Shape can't describe: only the name, batch and length are read.
TUTORIALS = RECIPES | by_name(
    replace(IMDB, name="polarity_ngram_mlp", batch=32),
    replace(IMDB, name="toxicity_bilstm", batch=2048, length=256),
)


def main() -> None:
    parser = harness.parser(__doc__, rounds=None)
    parser.add_argument("--splits", nargs="+", type=Path, metavar="NPZ", required=True)
    parser.add_argument("--recipe", choices=TUTORIALS, default=IMDB.name)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--epochs", type=int, help="in place of the tutorial's limit")
    parser.add_argument("--patience", type=int, help="stop after this many epochs without a gain")
    parser.add_argument("--batch-size", type=int, help="in place of the tutorial's")
    flags = parser.parse_args()
    shape = TUTORIALS[flags.recipe]
    shape = replace(shape, batch=flags.batch_size or shape.batch)

    runs = []
    for seed in flags.seeds:
        start = time.perf_counter()
        with harness.started(["tutorial"], shape, flags, seed=seed) as (worker,):
            paths = [path.absolute() for path in flags.splits]
            reply = worker.call("from_splits", [(paths, flags.epochs, flags.patience)])
            runs.append({"seed": seed, **reply.pop("result"), **reply})
            runs[-1]["process_seconds"] = time.perf_counter() - start
        print(runs[-1], file=sys.stderr)
        means = {key: sum(run[key] for run in runs) / len(runs) for key in ("accuracy", "auc", "seconds")}
        about = {"flags": vars(flags), "machine": machine(flags.device), "versions": worker.versions}
        summary = json.dumps({"recipe": flags.recipe, **means, "runs": runs, **about}, indent=1, default=str)
        if flags.json:
            flags.json.write_text(summary)
    print(summary)


if __name__ == "__main__":
    main()
