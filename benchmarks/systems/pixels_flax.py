"""Flax's own RNN in `benchmarks.pixels`."""

import time
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx


class Network(nnx.Module):
    def __init__(self, shape: Any, rngs: nnx.Rngs) -> None:
        cell = {"gru": nnx.GRUCell, "lstm": nnx.OptimizedLSTMCell}[shape.cell](1, shape.hidden, rngs=rngs)
        self.encoder = nnx.RNN(cell, time_major=True, return_carry=True)
        self.head = nnx.Linear(shape.hidden, 10, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        state, _ = self.encoder(x.swapaxes(0, 1))
        return self.head(state[1] if isinstance(state, tuple) else state)


@nnx.jit
def step(network: Network, optimizer: nnx.Optimizer, x: jax.Array, labels: jax.Array) -> jax.Array:
    def mean_loss(network: Network) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(network(x), labels).mean()

    loss, gradient = nnx.value_and_grad(mean_loss)(network)
    optimizer.update(network, gradient)
    return loss


class System:
    def __init__(self, shape: Any, device: str) -> None:
        self.batch, self.network = shape.batch, Network(shape, nnx.Rngs(0))
        rule = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(shape.learning_rate, eps=1e-7))
        self.optimizer, self.random = (
            nnx.Optimizer(self.network, rule, wrt=nnx.Param),
            np.random.default_rng(0),
        )

    def epoch(self, x: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        started = time.perf_counter()
        for rows in np.split(self.random.permutation(len(x)), range(self.batch, len(x), self.batch)):
            loss = step(self.network, self.optimizer, x[rows], labels[rows])
        return {"loss": float(loss), "seconds": time.perf_counter() - started}
