"""What is shown while a network trains: a progress bar, a line for each epoch, and TensorBoard's scalars."""

import contextlib
import importlib.util
import logging
from pathlib import Path
from typing import Any

from rich import progress as bars

from seqlabel.config.training import TrainingSettings
from seqlabel.notices import console
from seqlabel.training.progress import EpochMetrics, Progress

log = logging.getLogger(__name__)


class Display(contextlib.ExitStack):
    def __init__(self, settings: TrainingSettings, tokens_in_epoch: int, tensorboard: Path | None) -> None:
        super().__init__()
        self.settings = settings
        screen = console()
        can_redraw = importlib.util.find_spec("ipywidgets") if screen.is_jupyter else screen.is_terminal
        bar = bars.Progress(
            "{task.description}",
            bars.BarColumn(),
            "{task.fields[speed]}",
            bars.TimeRemainingColumn(),
            console=screen,
            transient=True,
            redirect_stdout=False,
            disable=not (log.isEnabledFor(logging.INFO) and can_redraw),
        )
        self.bar = bar if bar.disable else self.enter_context(bar)
        self.task = self.bar.add_task("Compiling", total=tokens_in_epoch * settings.repeats, speed="")
        self.writer: Any = None
        if tensorboard:
            from tensorboardX import SummaryWriter

            self.writer = self.enter_context(SummaryWriter(str(tensorboard)))

    def advance(self, progress: Progress) -> None:
        speed = f"{progress.tokens / progress.seconds:,.0f} tokens/s" if progress.tokens else ""
        self.bar.update(
            self.task, description=f"Epoch {progress.epoch}", completed=progress.tokens, speed=speed
        )

    def finish_epoch(self, figures: EpochMetrics, is_best: bool) -> None:
        self.bar.reset(self.task, description="", speed="")
        scores = f"loss {figures['loss']:.4f}"
        if "accuracy" in figures:
            scores += f", accuracy {figures['accuracy']:.1%}"
        if validated := [key for key in figures if key.startswith("validation_")]:
            scores += "; validation " + ", ".join(_validation_score(key, figures[key]) for key in validated)
        log.info(
            f"Epoch {figures['epoch']:>2}: {scores}; "
            f"{figures['seconds']:.1f} s, {figures['tokens_per_second']:,.0f} tokens/s"
            + (" *" if is_best and self.settings.monitor != "last" else "")
        )
        if self.writer:
            for name in figures.keys() - {"epoch"}:
                self.writer.add_scalar(name, figures[name], figures["epoch"])
            self.writer.flush()


def _validation_score(key: str, value: float) -> str:
    """The loss and the accuracy follow their training figures, and so need no name."""
    name = key.removeprefix("validation_")
    return {"loss": f"{value:.4f}", "accuracy": f"{value:.1%}"}.get(name, f"{name} {value:.4f}")
