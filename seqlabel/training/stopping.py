"""How far training has come, which epoch was best, and when to stop."""

import dataclasses
import math

from seqlabel.config.training import TrainingSettings

EpochMetrics = dict[str, float]  # one epoch's figures


@dataclasses.dataclass
class Progress:
    history: list[EpochMetrics] = dataclasses.field(default_factory=list)
    batches: int = 0  # these three count the unfinished epoch
    tokens: int = 0
    seconds: float = 0.0

    @property
    def epoch(self) -> int:
        """The one under way, from 1."""
        return len(self.history) + 1


def best_epoch(history: list[EpochMetrics], settings: TrainingSettings) -> int:
    return int(max(history, key=lambda record: _merit(record, settings))["epoch"])


def should_stop(history: list[EpochMetrics], settings: TrainingSettings) -> bool:
    """Whether the epochs have run out, or `patience` epochs in a row brought no gain of `min_delta`."""
    to_beat, stale = (-math.inf, -math.inf), 0
    for record in history:
        score, tie_break = _merit(record, settings)
        if (score, tie_break) > to_beat:
            to_beat, stale = (score + settings.min_delta, tie_break), 0
        else:
            stale += 1
    return len(history) >= settings.epochs or 0 < settings.patience <= stale


def _merit(record: EpochMetrics, settings: TrainingSettings) -> tuple[float, float]:
    """Higher is better. A small validation set often ties, and then the loss decides."""
    score = record[f"validation_{settings.monitor}"]
    return -score if settings.monitor == "loss" else score, -record["validation_loss"]
