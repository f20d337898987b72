"""The default recipe's accuracy on sets of series, beside nearest neighbour and aeon's MiniRocket.

Each folder holds NAME_TRAIN.ts and NAME_TEST.ts. With --folds the test files are not read, and the
score is by cross-validation: choose by that one. MiniRocket needs `pip install aeon`.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np

import seqlabel
from seqlabel.analysis.profiles import stretched

SYSTEMS = ("seqlabel", "nearest", "minirocket")


def equal_lengths(train: seqlabel.Corpus, test: seqlabel.Corpus) -> list[np.ndarray]:
    """[rows, channels, time], with every series stretched to the length of the longest training one."""
    longest = max(map(len, train.series))
    return [np.array([stretched(series, longest) for series in part.series]) for part in (train, test)]


def accuracy(system: str, train: seqlabel.Corpus, test: seqlabel.Corpus, seed: int, settings: dict) -> float:
    if system == "seqlabel":
        predicted = seqlabel.fit(train, seed=seed, verbose=False, report=False, **settings).predict(test)
    elif system == "nearest":
        from sklearn.neighbors import KNeighborsClassifier

        known, unseen = (rows.reshape(len(rows), -1) for rows in equal_lengths(train, test))
        predicted = KNeighborsClassifier(1).fit(known, train.labels).predict(unseen)
    else:
        from aeon.classification.convolution_based import MiniRocketClassifier

        known, unseen = equal_lengths(train, test)
        predicted = MiniRocketClassifier(random_state=seed).fit(known, np.array(train.labels)).predict(unseen)
    return 100 * float(np.mean(np.array(predicted) == np.array(test.labels)))


def splits(folder: Path, folds: int | None) -> list[tuple[seqlabel.Corpus, seqlabel.Corpus]]:
    train = seqlabel.read(folder, part="train", verbose=False)
    if not folds:
        return [(train, seqlabel.read(folder, part="test", verbose=False))]
    from sklearn.model_selection import StratifiedKFold

    pairs = StratifiedKFold(folds, shuffle=True, random_state=0).split(train.source_rows, train.labels)
    return [(train.take(outside), train.take(inside)) for outside, inside in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=int)
    parser.add_argument("--settings", type=json.loads, default={}, help='for seqlabel, as in {"stride": 1}')
    flags = parser.parse_args()

    print("| Set |", " | ".join(flags.systems), "|\n|" + "---|" * (1 + len(flags.systems)))
    for folder in flags.folders:
        parts, cells = splits(folder, flags.folds), []
        for system in flags.systems:
            seeds = range(1 if system == "nearest" else flags.seeds)
            scores = [
                statistics.fmean(accuracy(system, *pair, seed, flags.settings) for pair in parts)
                for seed in seeds
            ]
            spread = f" ({min(scores):.1f}–{max(scores):.1f})" if len(set(scores)) > 1 else ""
            cells.append(f"{statistics.fmean(scores):.1f}{spread}")
        print(f"| {folder.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
