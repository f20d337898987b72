"""How time and memory grow with the job: python -m benchmarks.scale FOLDER

start: from a generated fastText file of 80 words a line to the end of the first training steps, by default.
predict: a small model on that file. growth: an epoch of ten times the rows, and of ten times the length.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import timed

WORDS, LINES_AT_A_TIME = 1_000_000, 20_000
UNTIL_THE_FIRST_STEPS = """
import os
from seqlabel.cli.main import main
from seqlabel.training.progress import Progress

Progress.add = lambda _, metrics: os._exit(int(metrics["rows"].sum()) == 0)
main()
"""


def generate(path: Path, lines: int, length: int = 80) -> Path:
    """Words of 2 to 7 letters, drawn by Zipf's law. Lines have half to one and a half times `length`."""
    if path.exists():
        return path
    random = np.random.default_rng(0)
    letters = random.integers(97, 123, (WORDS, 7), dtype=np.uint8).view("S7").ravel().astype(str)
    words = pl.Series(letters).str.head(pl.Series(2 + np.log10(np.arange(1, WORDS + 1)).astype(int)))
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        for start in range(0, lines, LINES_AT_A_TIME):
            lengths = random.integers(length // 2, 3 * length // 2 + 1, min(LINES_AT_A_TIME, lines - start))
            drawn = words.gather((WORDS ** random.random(lengths.sum())).astype(int) - 1)
            line = pl.Series(np.repeat(np.arange(len(lengths)), lengths)).set_sorted()
            rows = (
                pl.DataFrame({"line": line, "word": drawn}).group_by("line", maintain_order=True).agg("word")
            )
            text = pl.format("__label__{} {}", pl.col("line") % 2, pl.col("word").list.join(" "))
            rows.select(text).write_csv(file, include_header=False, quote_style="never")
    return draft.rename(path)


def measure(name: str, *arguments: object) -> None:
    used = timed([sys.executable, *arguments, "--quiet"])
    print(
        f"| {name} | {used['seconds']:.1f} | {used['CPU seconds']:.1f} | {used['peak MB']:,.0f} |", flush=True
    )


def growth(folder: Path) -> None:
    import seqlabel

    print("\n| Preset | Rows | Words in a row | Seconds for an epoch |\n|---|---:|---:|---:|")
    # Every size fills this vocabulary, so the plain preset's model is the same for all.
    settings = {"vocab_size": 10_000, "max_length": 600, "epochs": 4, "patience": 0, "report": False}
    for preset in "plain", "auto":
        for rows, length in (1_000, 40), (10_000, 40), (1_000, 400):
            source = generate(folder / f"{rows}x{length}.txt", rows, length)
            model = seqlabel.train(source, preset=preset, verbose=False, **settings)  # type: ignore[arg-type]
            assert model.results
            seconds = np.median([epoch["seconds"] for epoch in model.results["histories"][0][1:]])
            print(f"| {preset} | {rows:,} | {length} | {seconds:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the generated files, which take 1.7 GB")
    parser.add_argument("--lines", type=int, default=3_600_000)
    parser.add_argument(
        "--cases", nargs="*", choices=("start", "predict", "growth"), default=("start", "predict", "growth")
    )
    flags = parser.parse_args()

    flags.folder.mkdir(parents=True, exist_ok=True)
    files = {
        lines: flags.folder / f"{lines}.txt" for lines in (flags.lines // 100, flags.lines // 10, flags.lines)
    }
    if not all(path.exists() for path in files.values()):
        # In a process of its own, because a child's peak memory starts from its parent's.
        if os.fork() == 0:
            for lines, path in files.items():
                generate(path, lines)
            os._exit(0)
        os.wait()
    (_, smallest), *large = files.items()
    run = flags.folder / "run"
    print("| Job | Seconds | CPU seconds | Peak MB |\n|---|---:|---:|---:|")
    for lines, path in large if "start" in flags.cases else ():
        measure(
            f"start, {lines:,} lines", "-c", UNTIL_THE_FIRST_STEPS, "train", path, "--out", run, "--overwrite"
        )
    if "predict" in flags.cases:
        small = "--preset plain --cell elman --embedding 8 --hidden 8 --epochs 1 --batch-size 512 --no-report"
        measure(
            "train a small model",
            "-m",
            "seqlabel",
            "train",
            smallest,
            "--out",
            run,
            "--overwrite",
            *small.split(),
        )
        for lines, path in large:
            measure(f"predict, {lines:,} lines", "-m", "seqlabel", "predict", run, path)
    if "growth" in flags.cases:
        growth(flags.folder)


if __name__ == "__main__":
    main()
