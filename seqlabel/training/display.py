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
        self.task = self.bar.add_task("Compiling", total=tokens_in_epoch, speed="")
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
        monitor = self.settings.monitor
        training, validation = [f"loss {figures['loss']:.4f}"], [f"{figures['validation_loss']:.4f}"]
        if "accuracy" in figures:
            training.append(f"accuracy {figures['accuracy']:.1%}")
            validation.append(f"{figures['validation_accuracy']:.1%}")
        if monitor not in ("loss", "accuracy"):
            validation.append(f"{monitor} {figures[f'validation_{monitor}']:.4f}")
        log.info(
            f"Epoch {figures['epoch']:>2}: {', '.join(training)}; validation {', '.join(validation)}; "
            f"{figures['seconds']:.1f} s, {figures['tokens_per_second']:,.0f} tokens/s"
            + (" *" if is_best else "")
        )
        if self.writer:
            for name in figures.keys() - {"epoch"}:
                self.writer.add_scalar(name, figures[name], figures["epoch"])
            self.writer.flush()
