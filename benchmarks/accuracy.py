"""Test accuracy of the default model beside fastText and a linear SVM, as a Markdown table.

    python -m benchmarks.accuracy DATA --out FOLDER --peers PYTHON

DATA holds suite/NAME/{train,test}.jsonl and goemotions/{train,dev,test}.tsv. Every result is kept in FOLDER
and not made again, so the table can be filled set by set. Use a new FOLDER after changing seqlabel.
The seconds are those of each set's first seed, which runs alone and compiles everything anew.
"""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.stats import ttest_1samp

from benchmarks import baselines

Record = dict[str, Any]

ROOT = Path(__file__).parent.parent
SUITE = ("imdb", "polarity", "sentences", "amazon", "banking77", "trec", "sms", "waimai")
EMOTIONS = "goemotions"
EMOTION_FLAGS = ("--no-header", "--text-column", "1", "--label-column", "2", "--label-separator", ",")
MEMBERS = ("network", "linear", "blend")
HEADINGS = ("Majority", "fastText", "SVM", "Network", "Linear", "Blend", "Seconds")
LEVEL = 0.05


def kept(path: Path, make: Callable[[], Any]) -> Any:
    """The result stored at `path`, which is made first if need be."""
    if not path.exists():
        print(f"Making {path.name}", file=sys.stderr, flush=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps(make()))
        unfinished.replace(path)
    return json.loads(path.read_text())


def run_module(python: str, *arguments: object, **environment: str) -> Any:
    """The JSON that `python -m` prints."""
    command = [python, "-m", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def baseline(model: str, python: str | None, folder: Path, out: Path) -> list[str] | None:
    """A baseline's label for each test row, if it is stored or there is an interpreter to run it."""
    path = out / f"{folder.name}-{model}.json"
    if not python and not path.exists():
        return None
    parts = folder / "train.jsonl", folder / "test.jsonl"
    return kept(path, lambda: run_module(str(python), "benchmarks.baselines", model, *parts))


def train(run: Path, seed: int, *arguments: object) -> Record:
    def make() -> Record:
        shutil.rmtree(run, ignore_errors=True)  # a resumed run's time would be too short
        flags = "--blend", "--seed", seed, "--out", run, "--json"
        with TemporaryDirectory() as cache:
            started = time.perf_counter()
            summary = run_module(
                sys.executable, "seqlabel", "train", *arguments, *flags, JAX_COMPILATION_CACHE_DIR=cache
            )
            return summary | {"process_seconds": time.perf_counter() - started}

    return kept(run.with_name(f"{run.name}.json"), make)


def train_on_suite(run: Path, seed: int, folder: Path, *flags: str) -> Record:
    """A run's scores, with the network's own label for each test row under "predicted"."""

    def predict() -> list[str]:
        import seqlabel

        model = seqlabel.load(run)
        probabilities = model.predict_proba(baselines.read(folder / "test.jsonl")[0], member="network")
        return [str(model.classes[best]) for best in probabilities.argmax(axis=1)]

    result = train(run, seed, folder / "train.jsonl", "--test", folder / "test.jsonl", *flags)
    return result | {"predicted": kept(run.with_name(f"{run.name}-network.json"), predict)}


def p_below(truth: Sequence[str], networks: Sequence[Sequence[str]], svm: Sequence[str]) -> float:
    """The p-value of a one-sided paired t test over rows. A row scores the share of seeds that got it."""
    labels = np.array(truth)
    lead = (np.array(networks) == labels).mean(axis=0) - (np.array(svm) == labels)
    return float(ttest_1samp(lead, 0, alternative="less").pvalue) if lead.any() else 1.0


def figures(truth: list[str], fasttext: list[str] | None, svm: list[str], runs: list[Record]) -> list[float]:
    """One for each of HEADINGS."""
    majority = [Counter(truth).most_common(1)[0][0]] * len(truth)
    simple = [np.mean(np.array(found) == truth) if found else np.nan for found in (majority, fasttext, svm)]
    ours = [member_mean(runs, member, "accuracy") for member in MEMBERS]
    return [*(100 * float(share) for share in simple + ours), runs[0]["process_seconds"]]


def member_mean(runs: list[Record], member: str, score: str) -> float:
    return fmean(run["members"][member]["test"][score] for run in runs)


def line(name: str, seeds: object, numbers: Sequence[float], verdict: str = "") -> str:
    cells = [
        "–" if np.isnan(n) else f"{n:.{2 if i < len(HEADINGS) - 1 else 0}f}" for i, n in enumerate(numbers)
    ]
    return "| " + " | ".join([name, str(seeds), *cells, verdict]) + " |"


def print_suite(data: Path, results: dict[tuple[str, str], list[Any]]) -> None:
    print("| " + " | ".join(["Set", "Seeds", *HEADINGS, "Network below the SVM?"]) + " |")
    print("|---|" + "---:|" * (1 + len(HEADINGS)) + "---|")
    plain, with_vectors = [], []
    for (name, kind), runs in results.items():
        if name == EMOTIONS or kind not in ("runs", "vectors"):
            continue
        truth = baselines.read(data / "suite" / name / "test.jsonl")[1]
        [fasttext], [svm] = results[name, "fasttext"], results[name, "svm"]
        numbers = figures(truth, fasttext, svm, runs)
        p = p_below(truth, [run["predicted"] for run in runs], svm)
        verdict = f"{'yes' if p < LEVEL else 'no'} (p = {p:.3f})"
        if kind == "runs":
            plain.append(numbers)
            print(line(name, len(runs), numbers, verdict))
        else:
            untimed = [*numbers[:-1], np.nan]  # it shares the machine with other jobs
            with_vectors.append(line(f"{name}, pretrained vectors", len(runs), untimed, verdict))
    print(line(f"mean of {len(plain)}", "", np.mean(plain, axis=0)), *with_vectors, sep="\n")
    print("\nTest accuracy in percent. p is from a one-sided paired t test over the test rows.\n")


def plan(given: argparse.Namespace) -> dict[tuple[str, str], list[Callable[[], Any]]]:
    """The jobs for each set and kind of result."""
    data, out = given.data.resolve(), given.out.resolve()
    jobs: dict[tuple[str, str], list[Callable[[], Any]]] = {}
    for name in given.sets:
        runs = {seed: out / f"{name}-{seed}" for seed in range(1 if name == "imdb" else given.seeds)}
        if name == EMOTIONS:
            folder = data / name
            parts = folder / "train.tsv", "--validation", folder / "dev.tsv", "--test", folder / "test.tsv"
            jobs[name, "runs"] = [partial(train, run, s, *parts, *EMOTION_FLAGS) for s, run in runs.items()]
            logistic = partial(baselines.one_against_rest, folder)
            jobs[name, "logistic"] = [partial(kept, out / f"{name}-logistic.json", logistic)]
            continue
        folder = data / "suite" / name
        jobs[name, "runs"] = [partial(train_on_suite, run, seed, folder) for seed, run in runs.items()]
        if name == "imdb" and given.vectors:
            source = Path(given.vectors)
            vectors = str(source.resolve()) if source.exists() else given.vectors
            run = out / ("imdb-" + re.sub(r"\W+", "-", source.name) + "-0")
            jobs[name, "vectors"] = [partial(train_on_suite, run, 0, folder, "--vectors", vectors)]
        for model, python in (("svm", sys.executable), ("fasttext", given.peers)):
            jobs[name, model] = [partial(baseline, model, python, folder, out)]
    return jobs


def claim(shares: Any) -> None:
    """Hold this worker, and what it starts, to one share of the cores."""
    if cores := shares.get():
        os.sched_setaffinity(0, cores)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("data", type=Path, metavar="DATA")
    flags.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where results are kept")
    flags.add_argument(
        "--peers", type=os.path.abspath, metavar="PYTHON", help="interpreter that has fastText"
    )
    names = [*SUITE, EMOTIONS]
    flags.add_argument(
        "--sets", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names)
    )
    flags.add_argument("--seeds", type=int, default=3, help="runs on each set but imdb, which gets one")
    flags.add_argument("--jobs", type=int, default=1, help="runs at once, each on its share of the cores")
    flags.add_argument("--vectors", help="pretrained vectors, for one more run on imdb")
    given = flags.parse_args()
    cores = sorted(os.sched_getaffinity(0)) if given.jobs > 1 else []
    if given.seeds < 1 or not 1 <= given.jobs <= max(len(cores), 1):
        flags.error("--seeds and --jobs must be at least 1, and --jobs at most the number of cores")
    if given.vectors and "imdb" not in given.sets:
        flags.error("--vectors needs imdb among --sets")
    given.out.mkdir(parents=True, exist_ok=True)

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # workers and trainings may share one GPU
    planned = plan(given)
    for name in set(given.sets) - {EMOTIONS}:
        planned[name, "runs"][0]()  # on all the cores; the pool then finds its result
    context = multiprocessing.get_context("spawn")
    shares = context.Queue()
    for share in np.array_split(cores, given.jobs):
        shares.put(share.tolist())
    with ProcessPoolExecutor(given.jobs, context, claim, (shares,)) as pool:
        started = {key: [pool.submit(job) for job in jobs] for key, jobs in planned.items()}
        try:
            results = {key: [future.result() for future in futures] for key, futures in started.items()}
        finally:
            pool.shutdown(cancel_futures=True)  # after a failure, don't sit through the rest

    if set(given.sets) & set(SUITE):
        print_suite(given.data, results)
    if runs := results.get((EMOTIONS, "runs")):
        ours = ", ".join(f"{member} {100 * member_mean(runs, member, 'macro_f1'):.2f}" for member in MEMBERS)
        logistic = 100 * results[EMOTIONS, "logistic"][0]
        print(f"GoEmotions, macro F1 (seeds: {len(runs)}): logistic regression {logistic:.2f}, {ours}.")


if __name__ == "__main__":
    main()
