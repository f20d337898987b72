"""Keras, on TensorFlow or JAX, in `benchmarks.pixels`."""

import time
from typing import Any

import keras
import numpy as np


class System:
    def __init__(self, shape: Any, device: str, xla: bool = False) -> None:
        layer = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM}[shape.cell]
        self.batch = shape.batch
        self.model = keras.Sequential([layer(shape.hidden), keras.layers.Dense(10)])
        self.model.compile(
            keras.optimizers.Adam(shape.learning_rate, global_clipnorm=1.0),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            jit_compile=xla,
        )

    def epoch(self, x: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        started = time.perf_counter()
        (loss,) = self.model.fit(x, labels, batch_size=self.batch, verbose=0).history["loss"]
        return {"loss": loss, "seconds": time.perf_counter() - started}
