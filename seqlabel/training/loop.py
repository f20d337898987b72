"""The training loop."""

import time
from collections.abc import Callable

from seqlabel.config.training import TrainingSettings
from seqlabel.nn.blueprint import Weights
from seqlabel.training.display import Display
from seqlabel.training.feed import Feed
from seqlabel.training.keeper import Keeper
from seqlabel.training.learner import Learner
from seqlabel.training.stopping import Progress, Record, best_epoch, should_stop


def train_epochs(
    learner: Learner,
    feed: Feed,
    validate: Callable[[Weights], Record],
    settings: TrainingSettings,
    keeper: Keeper,
    display: Display,
) -> list[Record]:
    """Train until the validation score stops rising. Returns the history; `learner` keeps the best."""
    progress = keeper.restore(learner)
    while not should_stop(progress.history, settings):
        started = time.perf_counter() - progress.seconds
        for stack, tokens in feed.epoch(progress.epoch, skip=progress.batches):
            if progress.batches:  # the device was busy with the stack before while this one was made
                learner.check_finite()
                progress.seconds = time.perf_counter() - started
                display.advance(progress)
                keeper.save_if_due(learner, progress)
            learner.learn(stack)
            progress.batches += int(stack.size)
            progress.tokens += tokens
        learner.check_finite()
        speed = progress.tokens / (time.perf_counter() - started)

        record = {"epoch": progress.epoch, **learner.take_totals(), **validate(learner.model)}
        record |= {"seconds": time.perf_counter() - started, "tokens_per_second": speed}
        progress = Progress([*progress.history, record])
        is_best = best_epoch(progress.history, settings) == record["epoch"]
        if is_best:
            learner.keep_as_best()
        display.finish_epoch(record, is_best)
        keeper.save(learner, progress, is_best)
    return progress.history
