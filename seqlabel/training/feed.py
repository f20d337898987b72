"""The training batches of each epoch, in a seeded order and already on their devices."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from seqlabel.analysis.metrics import Targets
from seqlabel.batching.packing import Packed, pack, pad
from seqlabel.batching.plans import shuffled_batches, training_shapes
from seqlabel.config.training import TrainingSettings
from seqlabel.errors import InputError, did_you_mean
from seqlabel.text.encoded import Encoded
from seqlabel.training.devices import Devices
from seqlabel.training.loss import Batch


class Feed:
    def __init__(
        self,
        texts: Encoded,
        targets: Targets,
        class_weights: Float[np.ndarray, " classes"],
        settings: TrainingSettings,
        devices: Devices,
        sparse: bool,
    ) -> None:
        self.texts, self.targets, self.class_weights = texts, targets, class_weights
        self.settings, self.devices = settings, devices
        self.shapes = training_shapes(texts, settings.batch_size, len(devices.all), sparse)

    def epoch(self, number: int, skip: int = 0) -> Iterator[tuple[Batch, int]]:
        """Each batch with its number of real tokens. The next is on its way while one is used."""
        plan = shuffled_batches(self.texts.lengths, self.settings.batch_size, self.settings.seed, number)
        packed = itertools.chain.from_iterable(pack(self.texts, rows, self.shapes) for rows in plan)
        placed = map(self._place, itertools.islice(packed, skip, None))
        for current, _next in itertools.pairwise(itertools.chain(placed, [None])):
            assert current is not None
            yield current

    def _place(self, packed: Packed) -> tuple[Batch, int]:
        size, targets = len(packed.tokens.lengths), self.targets[packed.rows]
        weights = (
            self.class_weights[targets] if targets.ndim == 1 else np.where(targets, self.class_weights, 1)
        )
        batch = Batch(
            packed.tokens, pad(targets, size), pad(weights, size, dtype=np.float32), packed.table_rows
        )
        return self.devices.split(batch), int(packed.tokens.lengths.sum())


def total_steps(rows: int, settings: TrainingSettings) -> int:
    return settings.epochs * math.ceil(rows / settings.batch_size)


def class_weights(targets: Targets, classes: tuple[str, ...], settings: TrainingSettings) -> np.ndarray:
    """What a row of each class weighs in the loss or, with several labels, a row that has the label."""
    if settings.class_weights == ("balanced",):
        if targets.ndim == 2:
            return np.maximum((~targets).sum(axis=0), 1) / np.maximum(targets.sum(axis=0), 1)
        return len(targets) / len(classes) / np.maximum(np.bincount(targets, minlength=len(classes)), 1)
    for label in settings.weight_by_label.keys() - set(classes):
        raise InputError(f"--class-weights names {label!r}, which is no class.{did_you_mean(label, classes)}")
    return np.array([settings.weight_by_label.get(name, 1.0) for name in classes])
