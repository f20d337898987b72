"""The training loop."""

import time
from collections.abc import Callable

from seqlabel.config.training import TrainingSettings
from seqlabel.model_spec import Weights
from seqlabel.training.checkpointer import Checkpointer
from seqlabel.training.display import Display
from seqlabel.training.loader import BatchLoader
from seqlabel.training.stopping import EpochMetrics, Progress, best_epoch, should_stop
from seqlabel.training.trainer import Trainer


def train_epochs(
    trainer: Trainer,
    feed: BatchLoader,
    validate: Callable[[Weights], EpochMetrics],
    settings: TrainingSettings,
    checkpointer: Checkpointer,
    display: Display,
) -> list[EpochMetrics]:
    """Train until the validation score stops rising. Returns the history; `trainer` keeps the best."""
    progress = checkpointer.restore(trainer)
    while not should_stop(progress.history, settings):
        started = time.perf_counter() - progress.seconds
        for stack, tokens in feed.epoch(progress.epoch, skip=progress.batches):
            if progress.batches:  # the device was busy with the stack before while this one was made
                trainer.check_finite()
                progress.seconds = time.perf_counter() - started
                display.advance(progress)
                checkpointer.save_if_due(trainer, progress)
            trainer.learn(stack)
            progress.batches += int(stack.size)
            progress.tokens += tokens
        trainer.check_finite()
        speed = progress.tokens / (time.perf_counter() - started)

        record = {"epoch": progress.epoch, **trainer.take_totals(), **validate(trainer.model)}
        record |= {"seconds": time.perf_counter() - started, "tokens_per_second": speed}
        progress = Progress([*progress.history, record])
        is_best = best_epoch(progress.history, settings) == record["epoch"]
        if is_best:
            trainer.keep_as_best()
        display.finish_epoch(record, is_best)
        checkpointer.save(trainer, progress, is_best)
    return progress.history
