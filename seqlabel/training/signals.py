"""How a training stops when it is asked to."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from seqlabel.errors import StoppedError


class Signals(contextlib.ExitStack):
    """Turns Ctrl-C and SIGTERM into a `StoppedError` that says how to go on."""

    def __init__(self, how_to_resume: str | None, is_deferred: bool) -> None:
        """While `is_deferred`, a signal is only noted, for the checkpointer to act on."""
        super().__init__()
        self.how_to_resume, self.is_deferred, self.number = how_to_resume, is_deferred, 0
        if how_to_resume and threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self.callback(signal.signal, number, signal.signal(number, self._receive) or signal.SIG_DFL)

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """For work that would be lost if it were not saved first."""
        before, self.is_deferred = self.is_deferred, True
        yield
        self.is_deferred = before
        if not self.is_deferred:
            self.stop_for(self.number)

    def stop_for(self, number: int) -> None:
        if number:
            raise StoppedError(f"Stopped and saved. To go on: {self.how_to_resume}", number)

    def _receive(self, number: int, frame: Any) -> None:
        if self.number == number == signal.SIGINT:  # a second Ctrl-C does not wait for the save
            raise KeyboardInterrupt
        self.number = number
        if not self.is_deferred:
            self.stop_for(number)
