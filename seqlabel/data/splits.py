"""Seeded, stratified splits of row numbers. Each returned part is in ascending order."""

import numpy as np
from jaxtyping import Int, Shaped

Rows = Int[np.ndarray, " _"]
Targets = Shaped[np.ndarray, "rows *classes"]  # a class for each row, or a mask of its labels


def hold_out(targets: Targets, fraction: float, seed: int) -> tuple[Rows, Rows]:
    """The rows that stay, and about `fraction` of each class. A class of two or more is on both sides."""
    order, sizes = _shuffled_by_class(targets, seed)
    quotas = np.diff(np.round(sizes.cumsum() * fraction), prepend=0).clip(1, sizes - 1)
    place_in_class = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    held = place_in_class < np.repeat(quotas, sizes)
    return np.sort(order[~held]), np.sort(order[held])


def folds(targets: Targets, count: int, seed: int) -> list[tuple[Rows, Rows]]:
    """For each fold, the rows outside it and the rows in it."""
    order, _ = _shuffled_by_class(targets, seed)
    fold_of_row = np.argsort(order) % count
    return [(np.flatnonzero(fold_of_row != k), np.flatnonzero(fold_of_row == k)) for k in range(count)]


def _shuffled_by_class(targets: Targets, seed: int) -> tuple[Rows, Int[np.ndarray, " classes"]]:
    if targets.ndim == 2:  # a row counts for its rarest label, which is the one that a split could lose
        marks = targets[:, np.argsort(targets.sum(axis=0), kind="stable")]
        targets = np.where(marks.any(axis=1), marks.argmax(axis=1), -1)
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    return shuffled[np.argsort(targets[shuffled], kind="stable")], np.unique(targets, return_counts=True)[1]
