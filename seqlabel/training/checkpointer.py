"""When a training is saved: after each epoch, every few minutes, and when it is asked to stop."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from seqlabel.config.training import TrainingSettings
from seqlabel.errors import StoppedError
from seqlabel.runs.files import write_weights
from seqlabel.runs.folder import WEIGHTS
from seqlabel.training.stopping import EpochMetrics, Progress, should_stop
from seqlabel.training.trainer import Trainer

log = logging.getLogger(__name__)


class Signals(contextlib.ExitStack):
    """Turns Ctrl-C and SIGTERM into a `StoppedError` that says how to go on."""

    def __init__(self, how_to_resume: str | None, patient: bool) -> None:
        """While `patient`, a signal is only noted, for the checkpointer to act on."""
        super().__init__()
        self.how_to_resume, self.patient, self.number = how_to_resume, patient, 0
        if how_to_resume and threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self.callback(signal.signal, number, signal.signal(number, self._receive) or signal.SIG_DFL)

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """For work that would be lost if it were not saved first."""
        before, self.patient = self.patient, True
        yield
        self.patient = before
        if not self.patient:
            self.stop_for(self.number)

    def stop_for(self, number: int) -> None:
        if number:
            raise StoppedError(f"Stopped and saved. To go on: {self.how_to_resume}", number)

    def _receive(self, number: int, frame: Any) -> None:
        if self.number == number == signal.SIGINT:  # a second Ctrl-C does not wait for the save
            raise KeyboardInterrupt
        self.number = number
        if not self.patient:
            self.stop_for(number)


class Checkpointer:
    """Keeps the checkpoints in one model's folder. Without a folder, it keeps nothing."""

    def __init__(self, folder: Path | None, settings: TrainingSettings, signals: Signals) -> None:
        self.folder, self.settings, self.signals = folder, settings, signals
        self.saved_at = time.monotonic()
        self.restored_seconds = 0.0  # that the training had taken before it was resumed

    def restore(self, trainer: Trainer) -> Progress:
        if self.folder is None:
            return Progress()
        from seqlabel.runs import checkpoints  # Orbax is slow to import

        saved = checkpoints.load_newest(self.folder, trainer.arrays(), self._checked)
        if saved is None:
            if (self.folder / WEIGHTS).exists():
                log.warning(f"{self.folder} has no checkpoint, so its training starts from the first epoch.")
            return Progress()
        arrays, progress = saved
        trainer.restore(arrays)
        self.restored_seconds = progress.seconds + seconds_of(progress.history)
        log.info(f"Resuming after {progress.epoch - 1:,} epochs and {progress.batches:,} batches.")
        return progress

    def save_if_due(self, trainer: Trainer, progress: Progress) -> None:
        is_late = time.monotonic() - self.saved_at >= self.settings.checkpoint_seconds
        if self.folder and any(trainer.devices.agree([self.signals.number, is_late])):
            self.save(trainer, progress, is_best=False)

    def save(self, trainer: Trainer, progress: Progress, is_best: bool) -> None:
        if self.folder is None:
            return
        from seqlabel.runs import checkpoints

        if is_best and trainer.devices.is_writer:  # an unfinished run predicts with its best epoch so far
            write_weights(self.folder / WEIGHTS, trainer.best_model)
        checkpoints.save(self.folder, (progress.epoch, progress.batches), trainer.arrays(), progress)
        self.saved_at = time.monotonic()
        self.signals.stop_for(int(trainer.devices.agree([self.signals.number])[0]))

    def _checked(self, stored: Any) -> Progress:
        progress = msgspec.convert(stored, Progress)
        progress.history = [record | {"epoch": epoch} for epoch, record in enumerate(progress.history, 1)]
        should_stop(progress.history, self.settings)  # fails if a score is missing
        if not (0 <= progress.batches < 2**31 and progress.seconds >= 0):
            raise ValueError("its place in the epoch is impossible")
        return progress


def seconds_of(history: list[EpochMetrics]) -> float:
    return sum(record.get("seconds", 0.0) for record in history)
