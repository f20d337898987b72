"""How far a training has come, and the figures of its epochs."""

import time
from collections.abc import Iterable

import jax
import numpy as np

from seqlabel.errors import DivergedError
from seqlabel.training.step import Metrics

EpochMetrics = dict[str, float]


class Progress:
    """Reads each call's metrics only once the next call is under way, so that the device is never idle."""

    def __init__(self, metric_names: Iterable[str]) -> None:
        self.history: list[EpochMetrics] = []
        self.steps = 0
        self.totals = dict.fromkeys(["loss", "rows", *metric_names], np.float32(0))
        self.batches = self.tokens = 0  # like the totals, these count the unfinished epoch
        self.started = time.perf_counter()
        self.unread: Metrics | None = None

    @property
    def epoch(self) -> int:
        """The one under way, from 1."""
        return len(self.history) + 1

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self.started = time.perf_counter() - seconds

    def add(self, metrics: Metrics) -> None:
        """Count one step or, if the metrics are vectors, several."""
        self.catch_up()
        self.unread = metrics

    def catch_up(self) -> None:
        """Wait for the last call, and stop if one of its losses was not finite."""
        if self.unread is None:
            return
        sums, self.unread = jax.tree.map(np.atleast_1d, jax.device_get(self.unread)), None
        if not (is_finite := np.isfinite(sums["loss"])).all():
            raise DivergedError(
                f"The loss stopped being finite at step {self.steps + is_finite.argmin() + 1:,}. "
                "Try a lower --learning-rate or --clip 1."
            )
        taken = int(np.count_nonzero(sums["rows"]))
        self.steps, self.batches = self.steps + taken, self.batches + taken
        self.tokens += int(sums["tokens"].sum(dtype=np.int64))
        self.totals = {name: total + sums[name].sum(dtype=np.float32) for name, total in self.totals.items()}

    def means(self) -> EpochMetrics:
        """The epoch's training figures so far."""
        self.catch_up()
        rows = float(self.totals["rows"])
        means = {name: float(total) / rows for name, total in self.totals.items() if name != "rows"}
        return means | {"tokens_per_second": self.tokens / self.seconds}

    def finish_epoch(self, figures: EpochMetrics) -> None:
        self.history.append({"epoch": self.epoch, **figures, "seconds": self.seconds})
        self.totals = dict.fromkeys(self.totals, np.float32(0))
        self.batches, self.tokens, self.seconds = 0, 0, 0.0
