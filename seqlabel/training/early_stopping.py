"""Which epoch was best, and when to stop."""

import math

from seqlabel.config.training import ERRORS, TrainingSettings
from seqlabel.training.progress import EpochMetrics


def best_epoch(history: list[EpochMetrics], settings: TrainingSettings) -> int:
    return int(max(history, key=lambda figures: _merit(figures, settings))["epoch"])


def should_stop(history: list[EpochMetrics], settings: TrainingSettings) -> bool:
    """Whether the epochs have run out, or `patience` epochs in a row brought no gain of `min_delta`."""
    to_beat, stale = (-math.inf, -math.inf), 0
    for figures in history:
        score, tie_break = _merit(figures, settings)
        if (score, tie_break) > to_beat:
            to_beat, stale = (score + settings.min_delta, tie_break), 0
        else:
            stale += 1
    return len(history) >= settings.epochs or 0 < settings.patience <= stale


def _merit(figures: EpochMetrics, settings: TrainingSettings) -> tuple[float, float]:
    """Higher is better. A small validation set often ties, and then the loss decides."""
    if settings.monitor == "last":
        return figures["epoch"], 0.0
    score = figures[f"validation_{settings.monitor}"]
    return -score if settings.monitor in ERRORS else score, -figures["validation_loss"]
