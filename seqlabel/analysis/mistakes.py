"""The rows whose label a model contradicts: ranked for the report, and with their texts for `mistakes`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from seqlabel.analysis import formatting, metrics
from seqlabel.analysis.formatting import Explanation
from seqlabel.analysis.metrics import Probabilities, Targets, Thresholds

SHOWN_CHARACTERS = 500
SHOWN_TOKENS = 90


def ranked(
    targets: Targets,
    probabilities: Probabilities,
    classes: Sequence[str],
    thresholds: Thresholds = None,
    limit: int | None = None,
) -> list[dict[str, Any]]:
    """The wrong rows, surest first. A label that training never saw can't be judged, and is left out.

    "index" counts these rows from 0. "confidence" is the probability that the label is wrong: with several
    labels, that of the worst one.
    """
    decisions = metrics.decisions_for(targets, probabilities, thresholds)
    wrong = ~metrics.is_right(targets, decisions)
    rows = np.flatnonzero(wrong & (targets >= 0) if targets.ndim == 1 else wrong)
    if targets.ndim == 1:
        confidence = 1 - probabilities[rows, targets[rows]].astype(np.float64)
    else:
        errors = abs(probabilities[rows] - targets[rows])
        confidence = errors.max(axis=1, where=decisions[rows] != targets[rows], initial=0)

    def names(labels: Int[np.ndarray, "..."]) -> list[str]:
        numbers = np.flatnonzero(labels) if labels.ndim else labels.ravel()
        return [classes[number] for number in numbers.tolist()]

    order = np.argsort(-confidence, kind="stable")[:limit]
    return [
        {"index": row, "true": names(targets[row]), "predicted": names(decisions[row]), "confidence": sure}
        for row, sure in zip(rows[order].tolist(), confidence[order].tolist(), strict=True)
    ]


def largest_errors(
    targets: np.ndarray, predictions: np.ndarray, deviations: Sequence[float]
) -> list[dict[str, Any]]:
    """Every row of a regression, by its largest error in standard units. "target" is that error's column."""
    errors = abs(predictions - targets) / deviations
    return [
        {
            "index": row,
            "true": list(map(formatting.figure, targets[row])),
            "predicted": list(map(formatting.figure, predictions[row])),
            "target": int(errors[row].argmax()),
            "error": float(errors[row].max()),
        }
        for row in np.argsort(-errors.max(axis=1), kind="stable").tolist()
    ]


def excerpt(text: str, tokens: Explanation) -> dict[str, Any]:
    """What a page shows of a text: its start, and the passage whose tokens weigh most."""
    tokens = [(formatting.shorten(token, 60), weight) for token, weight in tokens]
    if len(tokens) > SHOWN_TOKENS:
        squares = [weight**2 for _, weight in tokens]
        start = int(np.convolve(squares, np.ones(SHOWN_TOKENS), "valid").argmax())
        end, gap = start + SHOWN_TOKENS, [("…", 0.0)]
        tokens = (gap if start else []) + tokens[start:end] + (gap if end < len(tokens) else [])
    return {"text": formatting.shorten(" ".join(text.split()), SHOWN_CHARACTERS), "tokens": tokens}
