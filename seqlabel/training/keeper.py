"""When a training is saved: after each epoch, every few minutes, and when it is asked to stop."""

import contextlib
import dataclasses
import shlex
import signal
import threading
import time
from pathlib import Path
from typing import Any

from seqlabel.errors import StoppedError
from seqlabel.runs.files import write_weights
from seqlabel.runs.folder import WEIGHTS
from seqlabel.training.learner import Learner
from seqlabel.training.stopping import Progress


class Keeper(contextlib.ExitStack):
    """Keeps the checkpoints in one model's folder. Without a folder, it keeps nothing."""

    def __init__(self, folder: Path | None, interval: float) -> None:
        super().__init__()
        self.folder, self.interval = folder, interval
        self.saved_at, self.signal = time.monotonic(), 0
        if folder and threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self.callback(signal.signal, number, signal.signal(number, self._on_signal) or signal.SIG_DFL)

    def restore(self, learner: Learner) -> Progress:
        if self.folder is None:
            return Progress()
        from seqlabel.runs import checkpoints  # Orbax is slow to import

        saved = checkpoints.load_newest(self.folder, learner.arrays())
        if saved is None:
            return Progress()
        learner.restore(saved[0])
        return Progress(**saved[1])

    def save_if_due(self, learner: Learner, progress: Progress) -> None:
        is_late = time.monotonic() - self.saved_at >= self.interval
        if self.folder and any(learner.devices.agree([self.signal, is_late])):
            self.save(learner, progress, is_best=False)

    def save(self, learner: Learner, progress: Progress, is_best: bool) -> None:
        if self.folder is None:
            return
        from seqlabel.runs import checkpoints

        if is_best and learner.devices.is_writer:  # an unfinished run predicts with its best epoch so far
            write_weights(self.folder / WEIGHTS, learner.best_model, trained=True)
        checkpoints.save(
            self.folder, (progress.epoch, progress.batches), learner.arrays(), dataclasses.asdict(progress)
        )
        self.saved_at = time.monotonic()
        if number := int(learner.devices.agree([self.signal])[0]):
            run = shlex.quote(str(self.folder.parent.parent))
            raise StoppedError(f"Stopped and saved. To go on: seqlabel resume {run}", number)

    def _on_signal(self, number: int, frame: Any) -> None:
        if self.signal == number == signal.SIGINT:  # a second Ctrl-C does not wait for the save
            raise KeyboardInterrupt
        self.signal = number
