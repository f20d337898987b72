"""Keras' layers on TensorFlow, in a `tf.function` of their own, which spares the Python time of `fit`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from benchmarks.shapes import Shape
from benchmarks.systems.keras_network import Network, optimizer, save
from benchmarks.systems.peer import Batch, Peer


def require(device: str) -> None:
    if not tf.config.list_physical_devices(device.upper()):
        raise RuntimeError(f"TensorFlow sees no {device}.")


def device_memory() -> int:
    return tf.config.experimental.get_memory_info("GPU:0")["peak"]


def drop(x: Tensor, rate: float, shared: tuple[int, ...] = ()) -> Tensor:
    size = [1 if axis in shared else n for axis, n in enumerate(tf.unstack(tf.shape(x)))]
    return tf.nn.dropout(x, rate, size) if rate else x


class System(Peer):
    device_memory = staticmethod(device_memory)

    def __init__(self, shape: Shape, device: str, words: Sequence[str] = (), xla: bool = False) -> None:
        super().__init__(shape, words)
        require(device)
        self.compiles_each_shape = xla
        self.network = Network(shape)
        averaging = {"use_ema": True, "ema_momentum": shape.averaging} if shape.averaging else {}
        self.optimizer = optimizer(shape, global_clipnorm=shape.clip or None, **averaging)
        self.optimizer.build(self.network.variables)
        self.compiled_step = tf.function(self.step, jit_compile=xla, reduce_retracing=not xla)
        self.compiled_forward = tf.function(self.forward, jit_compile=xla, reduce_retracing=not xla)

    def forward(self, ids: Tensor, lengths: Tensor | None) -> Tensor:
        return tf.sigmoid(self.network.head(self.network.pool(self.network.embed(ids), lengths)))

    def gradients(self, x: Tensor, lengths: Tensor | None, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The loss, and its gradient for the embedded text and then for each weight after the table."""
        with tf.GradientTape() as tape:
            tape.watch(x)
            logits = self.network.head(drop(self.network.pool(x, lengths), self.shape.dropout))
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, "float32"), logits))
        return loss, tape.gradient(loss, [x, *self.network.variables[1:]])

    def step(self, ids: Tensor, lengths: Tensor | None, labels: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            x = self.network.embed(ids)
            if self.shape.vector_dropout:  # a word's positions share the mask of one of them
                size = tf.size(ids)
                chosen = tf.math.unsorted_segment_max(
                    tf.range(size), tf.reshape(ids, [-1]), self.shape.vocabulary
                )
                masks = drop(tf.ones((size, self.shape.embedding)), self.shape.vector_dropout)
                x *= tf.gather(masks, tf.gather(chosen, ids))
            for rate, shared in self.shape.input_dropouts:
                x = drop(x, rate, shared)
        loss, gradients = self.gradients(x, lengths, labels)
        if self.shape.adversarial:
            shift = self.shape.adversarial * tf.math.l2_normalize(gradients[0], (1, 2), epsilon=1e-24)
            _, more = self.gradients(x + shift, lengths, labels)
            gradients = [first + second for first, second in zip(gradients, more, strict=True)]
        # Summing repeated ids first leaves the optimizer fewer rows than one per position.
        table = tf.convert_to_tensor(tape.gradient(x, self.network.variables[0], gradients[0]))
        self.optimizer.apply([table, *gradients[1:]])
        return loss

    def train(self, batches: list[Batch]) -> float:
        for ids, lengths, labels in batches:
            loss = self.compiled_step(ids, self.ragged(ids, lengths), labels)
        tf.test.experimental.sync_devices()
        return float(loss)

    def predict(self, batches: list[Batch]) -> np.ndarray:
        return np.concatenate([self.compiled_forward(ids, self.ragged(ids, n)) for ids, n, _ in batches])

    def save(self, folder: Path) -> list[str]:
        return save(self.network.model(), list(self.index), self.shape.length, folder)
