"""Compare cells at matched parameters on five tasks, and make the table and picture of docs/comparing.md.

Each column is one `seqlabel compare` in a folder of its own. Repeating the command resumes it.
"""

import argparse
import json
import time
import timeit
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from matplotlib.figure import Figure

import seqlabel

Cells = dict[str, dict[str, Any]]  # "cells" in a comparison's results.json


class Column(NamedTuple):
    title: str
    source: str  # {series} stands for the folder that --series names
    settings: dict[str, Any]
    chance: float = 0.0  # the score of a model that has learned nothing


CELLS = [
    *("lstm", "elman", "gru", "slstm", "cornn", "lem", "mingru", "mamba", "mlstm,heads=4"),
    *("deltanet,heads=4", "deltanet,heads=4,negative_eigenvalues=true"),
]
SHARED: dict[str, Any] = {"preset": "plain", "hidden": 16, "batch_size": 64, "clip": 1.0, "monitor": "loss"}
SHARED |= {"match_parameters": True, "devices": 1, "seeds": 3, "grid": {"learning_rate": [0.005, 0.02]}}
TOKENS = {"embedding": 16}
REVIEWS = {"min_count": 2, "sparse_updates": True, "test_fraction": 0.2, "validation_fraction": 0.1}
VOWELS = "{series}/JapaneseVowels_%s.ts"
# What two cores have time for. --cells runs the same cells in every column.
FEW = ["lstm", "elman", "mingru", "deltanet,heads=4"]
SUBSETS = {"adding": CELLS[:8], "reviews": FEW}
COLUMNS = {
    "parity": Column("Parity", "task:parity", TOKENS | {"epochs": 8}, 1 / 2),
    "pairs": Column("Pairs", "task:pairs,length=16,test_length=32,keys=16", TOKENS | {"epochs": 5}, 1 / 8),
    "adding": Column(
        "Adding, MSE", "task:adding,length=48", {"epochs": 6, "seeds": 2, "metric": "mse"}, 1 / 6
    ),
    "vowels": Column(
        "Vowels", VOWELS % "TRAIN", {"epochs": 30, "seeds": 2, "test": VOWELS % "TEST"}, 88 / 370
    ),
    "reviews": Column(
        "Reviews", "example:rotten-tomatoes", TOKENS | REVIEWS | {"epochs": 2, "seeds": 2}, 1 / 2
    ),
}


def compare(name: str, flags: argparse.Namespace) -> None:
    settings = {"source": COLUMNS[name].source} | SHARED | COLUMNS[name].settings
    for part in settings.keys() & {"source", "test"}:
        settings[part] = settings[part].format(series=flags.series)
    seqlabel.compare(out=flags.out / name, cells=flags.cells or SUBSETS.get(name, CELLS), **settings)


def costs(cell: str, hidden: int) -> list[float]:
    """The width, the numbers in a sequence's state, and tokens per CPU millisecond, forward and backward."""
    rnn = jax.eval_shape(lambda: seqlabel.RNN(cell, 16, hidden, rngs=nnx.Rngs(0)))
    state = sum(
        entry.size for entry in jax.tree.leaves(jax.eval_shape(lambda rnn: rnn.initial_state(1), rnn))
    )
    random = np.random.default_rng(0)
    given = jax.tree.map(
        lambda one: jax.device_put(random.uniform(-0.1, 0.1, one.shape).astype(np.float32)),
        (rnn, np.empty((64, 64, 16))),
    )
    gradient = jax.jit(jax.grad(lambda rnn, x: (rnn(x)[0] ** 2).sum(), argnums=(0, 1)))
    seconds = timeit.repeat(
        lambda: jax.block_until_ready(gradient(*given)), timer=time.process_time, repeat=11, number=1
    )
    return [hidden, state, 64 * 64 / (1e3 * np.median(seconds))]


def scores_of(found: dict[str, Any], column: Column) -> tuple[str, str]:
    """The mean over the seeds, and their range."""
    scores = [score for score in found["scores"] if score is not None]
    if not scores:
        return "diverged", ""
    is_error = column.settings.get("metric") == "mse"
    mean, low, high = (
        f"{f(scores):.3f}" if is_error else f"{100 * f(scores):.0f}" for f in (np.mean, min, max)
    )
    diverged = ", some diverged" if len(scores) < len(found["scores"]) else ""
    return mean, f"({low}–{high}{diverged})" if low != high or diverged else ""


def table(results: dict[str, Cells]) -> str:
    rows = [["Cell", *(COLUMNS[name].title for name in results), "Width", "State", "Tokens/ms"]]
    rows.append(["---"] + ["---:"] * (len(rows[0]) - 1))
    for cell, first in next(iter(results.values())).items():
        scores = [
            " ".join(scores_of(cells[cell], COLUMNS[name])).strip() if cell in cells else ""
            for name, cells in results.items()
        ]
        rows.append([f"`{cell}`", *scores, *(f"{cost:,.0f}" for cost in costs(cell, first["hidden"]))])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def picture(results: dict[str, Cells]) -> Figure:
    """A panel for each task: a bar from chance to the mean, and a dot for each seed."""
    names = list(next(iter(results.values())))
    figure = Figure(figsize=(3 + 1.7 * len(results), 1 + 0.28 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, (name, cells) in zip(panels, results.items(), strict=True):
        column = COLUMNS[name]
        for row, cell in enumerate(names):
            if cell not in cells:
                panel.annotate(
                    "not run",
                    (0.5, row),
                    xycoords=("axes fraction", "data"),
                    color="grey",
                    ha="center",
                    va="center",
                    fontsize="x-small",
                )
            elif scores := [score for score in cells[cell]["scores"] if score is not None]:
                panel.barh(row, np.mean(scores) - column.chance, left=column.chance, color="#9ecae1")
                panel.plot(scores, [row] * len(scores), ".", color="#08306b", clip_on=False)
        panel.axvline(column.chance, color="grey", linewidth=0.8)
        panel.set_title(column.title, fontsize="medium")
        panel.spines[["top", "right"]].set_visible(False)
        if column.settings.get("metric") == "mse":
            panel.invert_xaxis()
        else:
            panel.xaxis.set_major_formatter("{x:.0%}")
    panels[0].set_yticks(range(len(names)), names, fontsize="small")
    panels[0].invert_yaxis()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--series", help="the folder with JapaneseVowels_TRAIN.ts and JapaneseVowels_TEST.ts")
    parser.add_argument("--cells", nargs="+", help="the first sets the number of parameters")
    parser.add_argument("--columns", nargs="*", choices=COLUMNS, default=list(COLUMNS), help="to run now")
    flags = parser.parse_args()
    if "vowels" in flags.columns and not flags.series:
        parser.error("The column 'vowels' needs --series. Give it, or name the other --columns.")
    for name in flags.columns:
        compare(name, flags)

    files = {name: flags.out / name / "results.json" for name in COLUMNS}
    results = {name: json.loads(file.read_text())["cells"] for name, file in files.items() if file.exists()}
    if results:
        picture(results).savefig(flags.out / "cells.png", dpi=110)
        print(table(results))


if __name__ == "__main__":
    main()
