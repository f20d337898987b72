"""A score against the length of the sequence."""

import numpy as np
from jaxtyping import Int

from seqlabel.analysis.metrics import Probabilities, Targets, Thresholds, decisions_for, is_right

BINS = 8


def accuracy_by_length(
    targets: Targets,
    probabilities: Probabilities,
    lengths: Int[np.ndarray, " rows"],
    thresholds: Thresholds = None,
) -> dict[str, list[float]]:
    right = is_right(targets, decisions_for(targets, probabilities, thresholds))
    return mean_by_length("accuracy", right, lengths)


def mean_by_length(
    name: str, scores: np.ndarray, lengths: Int[np.ndarray, " rows"]
) -> dict[str, list[float]]:
    """For bins of lengths with about equally many rows: the mean length, the mean score and the rows."""
    edges = np.quantile(lengths, np.arange(1, BINS) / BINS)
    bins = np.unique(np.searchsorted(edges, lengths), return_inverse=True)[1]
    rows = np.bincount(bins)
    return {
        "lengths": (np.bincount(bins, lengths) / rows).tolist(),
        name: (np.bincount(bins, scores) / rows).tolist(),
        "rows": rows.tolist(),
    }
