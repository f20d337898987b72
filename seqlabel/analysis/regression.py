"""Scores of predicted numbers against true ones. With several targets, each score is their plain mean."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from seqlabel.analysis.metrics import json_safe
from seqlabel.errors import InputError

Values = Float[np.ndarray, "rows targets"]
Column = Float[np.ndarray, " rows"]

BINS = 25  # along each side of the plot of predicted against true
PLOTTED_TARGETS = 6


def mean_squared_error(true: Column, predicted: Column) -> float:
    return float(np.mean((predicted - true) ** 2))


def r2(true: Column, predicted: Column) -> float:
    """The share of the variance that is explained."""
    return 1 - mean_squared_error(true, predicted) / float(true.var()) if np.ptp(true) else np.nan


def spearman(true: Column, predicted: Column) -> float:
    from scipy.stats import spearmanr

    return float(spearmanr(true, predicted).statistic) if np.ptp(true) and np.ptp(predicted) else np.nan


METRICS: dict[str, Callable[[Column, Column], float]] = {
    "rmse": lambda true, predicted: mean_squared_error(true, predicted) ** 0.5,
    "mse": mean_squared_error,
    "mae": lambda true, predicted: float(np.mean(abs(predicted - true))),
    "r2": r2,
    "spearman": spearman,
}


def monitor(name: str, targets: Values, predictions: Values, deviations: Sequence[float]) -> float:
    """One score, or NaN where it is undefined. The loss is the squared error in standard units."""
    if name == "loss":
        return float(np.mean(((predictions - targets) / deviations) ** 2))
    if name not in METRICS:
        raise InputError(f"{name} is a score of classes. For regression, choose rmse, mse, mae, r2 or loss.")
    return float(np.mean(list(map(METRICS[name], targets.T, predictions.T))))


def score(
    targets: Values,
    predictions: Values,
    names: Sequence[str],
    constants: Sequence[float],
    deviations: Sequence[float],
) -> dict[str, Any]:
    """Every metric, as data for JSON. The baseline answers `constants` for every row."""
    if not len(targets):
        raise InputError("There are no labelled rows to score.")
    per_target = {
        name: {metric: function(true, predicted) for metric, function in METRICS.items()}
        | {f"baseline_{one}": METRICS[one](true, np.full_like(true, constant)) for one in ("rmse", "mae")}
        for name, true, predicted, constant in zip(names, targets.T, predictions.T, constants, strict=True)
    }
    means = {key: np.mean([own[key] for own in per_target.values()]) for key in per_target[names[0]]}
    loss = monitor("loss", targets, predictions, deviations)
    return json_safe({"rows": len(targets), **means, "loss": loss, "per_target": per_target})


def against_true(targets: Values, predictions: Values, names: Sequence[str]) -> dict[str, Any]:
    """For each target, the count of rows in each square of a grid. Points would give away rows' values."""
    grids = {}
    for name, true, predicted in zip(names[:PLOTTED_TARGETS], targets.T, predictions.T, strict=False):
        both = np.concatenate([true, predicted])
        width = float(f"{max(np.ptp(both), 1e-9 * abs(both).max()) / BINS or 1:.1g}")
        squares, counts = np.unique(np.round([true / width, predicted / width]), axis=1, return_counts=True)
        grids[name] = {"width": width, "true": squares[0], "predicted": squares[1], "rows": counts}
    return json_safe(grids)
