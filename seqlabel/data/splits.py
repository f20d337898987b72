"""Seeded, stratified splits of row numbers. Each returned part is in ascending order.

Rows with equal texts stay together, or a model would be scored on texts that it was trained on.
"""

import numpy as np
from jaxtyping import Int, Shaped, UInt

Rows = Int[np.ndarray, " _"]
Targets = Shaped[np.ndarray, "rows *classes"]  # a class for each row, or a mask of its labels
Texts = UInt[np.ndarray, " rows"]  # a number for each row that is equal where the texts are


def hold_out(targets: Targets, texts: Texts, fraction: float, seed: int) -> tuple[Rows, Rows]:
    """The rows that stay, and about `fraction` of each class. A class of several texts is on both sides."""
    firsts, text_of_row = _distinct(texts)
    order, sizes = _shuffled_by_class(targets[firsts], seed)
    quotas = np.diff(np.round(sizes.cumsum() * fraction), prepend=0).clip(1, sizes - 1)
    place_in_class = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    held = (place_in_class < np.repeat(quotas, sizes))[np.argsort(order)][text_of_row]
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(targets: Targets, texts: Texts, count: int, seed: int) -> list[tuple[Rows, Rows]]:
    """For each fold, the rows outside it and the rows in it."""
    firsts, text_of_row = _distinct(texts)
    order, _ = _shuffled_by_class(targets[firsts], seed)
    fold_of_row = np.argsort(order)[text_of_row] % count
    return [(np.flatnonzero(fold_of_row != k), np.flatnonzero(fold_of_row == k)) for k in range(count)]


def _distinct(texts: Texts) -> tuple[Rows, Rows]:
    """The first row of each text, in the rows' order, and each row's place among those."""
    _, firsts, inverse = np.unique(texts, return_index=True, return_inverse=True)
    return np.unique(firsts[inverse], return_inverse=True)


def _shuffled_by_class(targets: Targets, seed: int) -> tuple[Rows, Int[np.ndarray, " classes"]]:
    if targets.ndim == 2:  # a row counts for its rarest label, which is the one that a split could lose
        marks = targets[:, np.argsort(targets.sum(axis=0), kind="stable")]
        targets = np.where(marks.any(axis=1), marks.argmax(axis=1), -1)
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    return shuffled[np.argsort(targets[shuffled], kind="stable")], np.unique(targets, return_counts=True)[1]
