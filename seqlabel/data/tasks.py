"""task:NAME, generated sequences that show what a cell can compute and how long it remembers."""

import functools
import hashlib
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from seqlabel.config.reading import ReadingSettings
from seqlabel.config.tasks import PREFIX, Task
from seqlabel.data.table import Parts, Table, frame_of

SCORED_ROWS = 2_000  # in the test part, and at most in the validation part
ONE_IN = 8  # of all possible texts of the trained lengths, one in this many belongs to validation
FILLER = np.array(list("abcd"))

Example = tuple[list[str], str]  # tokens, and their label


def counting(random: np.random.Generator, length: int, classes: int) -> Example:
    """The number of ones, modulo `classes`."""
    bits = random.integers(2, size=length).tolist()
    return ["01"[bit] for bit in bits], str(sum(bits) % classes)


def parity(random: np.random.Generator, length: int, classes: int) -> Example:
    tokens, remainder = counting(random, length, 2)
    return tokens, "even" if remainder == "0" else "odd"


def recall(random: np.random.Generator, length: int, classes: int) -> Example:
    """The first token. Filler follows it."""
    first = str(random.integers(classes))
    return [first, *FILLER[random.integers(len(FILLER), size=length - 1)].tolist()], first


def order(random: np.random.Generator, length: int, classes: int) -> Example:
    """Two marks, each x or y, in their order among filler. After Hochreiter and Schmidhuber, 1997."""
    tokens = FILLER[random.integers(len(FILLER), size=length)]
    marks = ["xy"[bit] for bit in random.integers(2, size=2)]
    tokens[np.sort(random.choice(length, 2, replace=False))] = marks
    return tokens.tolist(), "".join(marks)


MAKERS: dict[str, Callable[[np.random.Generator, int, int], Example]] = {
    maker.__name__: maker for maker in (parity, counting, recall, order)
}


def task_parts(name: str, settings: ReadingSettings) -> Parts:
    task = Task.of(name)

    def table(part: str) -> Table:
        texts, labels = zip(*_rows(task, part), strict=True)
        frame = frame_of([pl.Series(texts), pl.Series(labels)], range(1, len(texts) + 1))
        return Table(PREFIX + name, ["text", "label"], iter([frame]), unit="row", fixed=True)

    return {part: functools.partial(table, part) for part in ("train", "validation", "test")}


def _rows(task: Task, part: str) -> list[tuple[str, str]]:
    if part == "test":
        longer = _examples(task, 2, task.length + 1, task.test_length)
        return [next(longer) for _ in range(SCORED_ROWS)]
    if part == "validation":  # without repeats, or the few short texts would outweigh the rest
        drawn = _examples(task, 1, 2, task.length)
        candidates = (next(drawn) for _ in range(SCORED_ROWS * ONE_IN))
        return list(dict.fromkeys(filter(_validates, candidates)))[:SCORED_ROWS]
    kept = (row for row in _examples(task, 0, 2, task.length) if not _validates(row))
    return [next(kept) for _ in range(task.rows)]


def _examples(task: Task, stream: int, shortest: int, longest: int) -> Iterator[tuple[str, str]]:
    random = np.random.default_rng([task.seed, stream])
    while True:
        length = int(random.integers(shortest, longest + 1))
        tokens, label = MAKERS[task.name](random, length, task.classes)
        yield " ".join(tokens), label


def _validates(row: tuple[str, str]) -> bool:
    """Short texts are drawn many times over, so the text itself decides its part."""
    return hashlib.sha256(row[0].encode()).digest()[0] % ONE_IN == 0
