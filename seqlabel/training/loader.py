"""The training batches of each epoch, in a seeded order and already on their devices."""

import collections
import math
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Float

from seqlabel.analysis.metrics import Targets
from seqlabel.batching.packing import Packed, Shape, pack, pad, shape_of
from seqlabel.batching.plans import shuffled_batches, training_shapes
from seqlabel.config.training import TrainingSettings
from seqlabel.data.corpus import class_name
from seqlabel.errors import InputError, did_you_mean
from seqlabel.text.encoded import Encoded
from seqlabel.training.devices import Devices
from seqlabel.training.loss import Batch
from seqlabel.training.trainer import STACK, Stack


class BatchLoader:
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

    def epoch(self, number: int, skip: int = 0) -> Iterator[tuple[Stack, int]]:
        """Each stack after the first `skip` batches, with its number of real tokens."""
        for stack in self._stacks(number):
            if (skip := skip - len(stack)) < 0:
                batches = jax.tree.map(_stacked, *map(self._batch, stack))
                tokens = int(batches.tokens.lengths.sum())
                yield Stack(self.devices.split(batches), np.int32(len(stack))), tokens

    def _stacks(self, epoch: int) -> Iterator[list[Packed]]:
        waiting = collections.defaultdict[Shape, list[Packed]](list)
        for rows in shuffled_batches(self.texts.lengths, self.settings.batch_size, self.settings.seed, epoch):
            for packed in pack(self.texts, rows, self.shapes):
                waiting[shape := shape_of(packed)].append(packed)
                if len(waiting[shape]) == STACK:
                    yield waiting.pop(shape)
        yield from waiting.values()

    def _batch(self, packed: Packed) -> Batch:
        size, targets = len(packed.tokens.lengths), self.targets[packed.rows]
        by_class = self.class_weights
        weights = by_class[targets] if targets.ndim == 1 else np.where(targets, by_class, 1)
        padded = pad(targets, size), pad(weights, size, dtype=np.float32)
        return Batch(packed.tokens, *padded, packed.table_rows)


def _stacked(*arrays: np.ndarray) -> np.ndarray:
    return pad(np.stack(arrays), STACK, dtype=arrays[0].dtype.type)


def total_steps(rows: int, settings: TrainingSettings) -> int:
    return settings.epochs * math.ceil(rows / settings.batch_size)


def class_weights(targets: Targets, classes: tuple[str, ...], settings: TrainingSettings) -> np.ndarray:
    """What a row of each class weighs in the loss or, with several labels, a row that has the label."""
    if settings.class_weights == ("balanced",):
        if targets.ndim == 2:
            return np.maximum((~targets).sum(axis=0), 1) / np.maximum(targets.sum(axis=0), 1)
        return len(targets) / len(classes) / np.maximum(np.bincount(targets, minlength=len(classes)), 1)
    weights = {class_name(label): weight for label, weight in settings.weight_by_label.items()}
    for label in weights.keys() - set(classes):
        raise InputError(f"--class-weights names {label!r}, which is no class.{did_you_mean(label, classes)}")
    return np.array([weights.get(name, 1.0) for name in classes])
