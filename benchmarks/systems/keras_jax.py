"""Keras' layers on JAX, in a compiled step of their own, which spares the Python time of `fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from jax import Array

from benchmarks.shapes import Shape
from benchmarks.systems.jax_peer import JaxPeer
from benchmarks.systems.keras_network import Network, save


class System(JaxPeer):
    def __init__(self, shape: Shape, device: str, words: Sequence[str] = ()) -> None:
        super().__init__(shape, words)
        self.network = Network(shape)
        self.variables = self.network.variables
        self.start([variable.value for variable in self.variables], device)

    def using(self, weights: Any) -> keras.StatelessScope:
        return keras.StatelessScope(list(zip(self.variables, weights, strict=True)))

    def embed(self, weights: Any, ids: Array) -> Array:
        with self.using(weights):
            return self.network.embed(ids)

    def pool(self, weights: Any, x: Array, lengths: Array | None) -> Array:
        with self.using(weights):
            return self.network.pool(x, lengths)

    def head(self, weights: Any, pooled: Array) -> Array:
        with self.using(weights):
            return self.network.head(pooled)

    def save(self, folder: Path) -> list[str]:
        for variable, weight in zip(self.variables, self.state[0], strict=True):
            variable.assign(weight)
        return save(self.network.model(), list(self.index), self.shape.length, folder)
