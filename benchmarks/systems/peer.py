"""What the peers share: words to ids, and length-sorted batches."""

import string
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain

import numpy as np

from benchmarks.shapes import Shape

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # ids, lengths, labels

MARKS = string.punctuation.replace("'", "")
TO_SPACES = bytes.maketrans(MARKS.encode(), b" " * len(MARKS))
WIDTHS = 4  # batch widths for a system that compiles each one


def split(text: str) -> list[str]:
    """The IMDb tutorial's words. Plain string methods are much faster than Keras' tokenizers or a regex."""
    return text.lower().encode().translate(TO_SPACES).decode().split()


def encode(text: str, index: dict[str, int], length: int) -> list[int]:
    """Ids of the last `length` known words."""
    return list(filter(None, map(index.get, split(text))))[-length:]


def few_widths(longest: np.ndarray) -> np.ndarray:
    """Rounds the batches' widths up to a few values, by merging those that add the least padding."""
    widths, counts = np.unique(longest, return_counts=True)
    while len(widths) > WIDTHS:
        cheapest = np.argmin(np.diff(widths) * counts[:-1])
        counts[cheapest + 1] += counts[cheapest]
        widths, counts = np.delete(widths, cheapest), np.delete(counts, cheapest)
    return widths[np.searchsorted(widths, longest)]


class Peer(ABC):
    """A peer supplies `train` and `predict` on padded batches.

    Padding follows the text, so a forward layer needs no mask: pooling just leaves those positions out.
    """

    compiles_each_shape = False

    def __init__(self, shape: Shape, words: Sequence[str]) -> None:
        self.shape = shape
        self.index = {word: i for i, word in enumerate(words, 1)}

    @abstractmethod
    def train(self, batches: list[Batch]) -> float: ...

    @abstractmethod
    def predict(self, batches: list[Batch]) -> np.ndarray:
        """The probability of class 1 for each row."""

    def ragged(self, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
        """The lengths, or None where all rows are full and the model can ignore them."""
        if lengths.min() == ids.shape[1]:
            return None
        if self.shape.bidirectional:
            raise ValueError("The peers' bidirectional models take full-length rows only.")
        return lengths

    def batches(
        self, ids: np.ndarray, offsets: np.ndarray, labels: np.ndarray
    ) -> tuple[list[Batch], np.ndarray]:
        """Batches from the longest texts to the shortest, and the order of the texts in them."""
        lengths = np.diff(offsets).astype(np.int32)
        order = np.argsort(-lengths, kind="stable")
        starts = np.arange(0, len(order), self.shape.batch)
        widths = np.maximum(lengths[order[starts]], 1)
        if self.compiles_each_shape:
            widths = few_widths(widths)
        batches = []
        for rows, width in zip(np.split(order, starts[1:]), widths, strict=True):
            real = np.arange(width) < lengths[rows, None]
            padded = np.zeros(real.shape, np.int32)
            padded[real] = ids[(offsets[rows, None] + np.arange(width))[real]]
            batches.append((padded, np.maximum(lengths[rows], 1), labels[rows]))
        return batches, order

    def epoch(self, ids: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> float:
        batches, _ = self.batches(ids, offsets, labels)
        return self.train([batches[i] for i in np.random.default_rng(0).permutation(len(batches))])

    def classify(self, texts: list[str]) -> np.ndarray:
        rows = [encode(text, self.index, self.shape.length) for text in texts]
        if len(rows) == 1:  # nothing to sort or pad
            ids = np.array([rows[0] or [0]], np.int32)
            return self.predict([(ids, np.array([ids.size], np.int32), np.zeros(1, np.int32))])
        offsets = np.cumsum([0, *map(len, rows)])
        ids = np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1])
        batches, order = self.batches(ids, offsets, np.zeros(len(rows), np.int32))
        return self.predict(batches)[np.argsort(order)]
