"""The training step that Flax and Keras on JAX share: one compiled call that updates its state in place."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.systems.peer import Batch, Peer


class JaxPeer(Peer):
    compiles_each_shape = True

    @abstractmethod
    def embed(self, weights: Any, ids: Array) -> Array: ...

    @abstractmethod
    def pool(self, weights: Any, x: Array, lengths: Array | None) -> Array:
        """The embedded text as one vector."""

    @abstractmethod
    def head(self, weights: Any, pooled: Array) -> Array: ...

    def start(self, weights: Any, device: str) -> None:
        self.device = jax.devices(device)[0]  # fails if there is none
        if self.shape.optimizer == "adam":
            self.optimizer = optax.adam(1e-3, eps=1e-7)
        else:
            self.optimizer = optax.rmsprop(1e-3, decay=0.9, eps=1e-7, eps_in_sqrt=False)
        if self.shape.clip:
            self.optimizer = optax.chain(optax.clip_by_global_norm(self.shape.clip), self.optimizer)
        averages = jax.tree.map(jnp.copy, weights) if self.shape.averaging else None
        self.state = weights, self.optimizer.init(weights), averages, jax.random.key(0)
        self.compiled_step = jax.jit(self.step, donate_argnums=0)
        self.probabilities = jax.jit(
            lambda w, ids, lengths: jax.nn.sigmoid(self.head(w, self.pool(w, self.embed(w, ids), lengths)))
        )

    def step(self, state: tuple, ids: Array, lengths: Array | None, labels: Array) -> tuple[tuple, Array]:
        weights, moments, averages, key = state
        key, head_key, vector_key, *input_keys = jax.random.split(key, 6)

        def embedded(weights: Any) -> Array:
            x = self.embed(weights, ids)
            if self.shape.vector_dropout:  # a word's positions share the mask of one of them
                chosen = jnp.zeros(self.shape.vocabulary, int).at[ids.ravel()].set(jnp.arange(ids.size))
                x *= drop(jnp.ones((ids.size, x.shape[2])), self.shape.vector_dropout, vector_key)[
                    chosen[ids]
                ]
            for (rate, shared), input_key in zip(self.shape.input_dropouts, input_keys, strict=False):
                x = drop(x, rate, input_key, shared)
            return x

        def loss_of(weights: Any, x: Array) -> Array:
            logits = self.head(weights, drop(self.pool(weights, x, lengths), self.shape.dropout, head_key))
            return optax.sigmoid_binary_cross_entropy(logits, labels).mean()

        x, to_table = jax.vjp(embedded, weights)
        loss, (gradients, of_inputs) = jax.value_and_grad(loss_of, (0, 1))(weights, x)
        if self.shape.adversarial:
            shift = (
                self.shape.adversarial
                * of_inputs
                * jax.lax.rsqrt((of_inputs**2).sum((1, 2), keepdims=True) + 1e-24)
            )
            gradients, of_inputs = optax.tree.add(
                (gradients, of_inputs), jax.grad(loss_of, (0, 1))(weights, x + shift)
            )
        updates, moments = self.optimizer.update(optax.tree.add(gradients, *to_table(of_inputs)), moments)
        weights = optax.apply_updates(weights, updates)
        if self.shape.averaging:
            averages = optax.incremental_update(weights, averages, 1 - self.shape.averaging)
        return (weights, moments, averages, key), loss

    def train(self, batches: list[Batch]) -> float:
        for ids, lengths, labels in batches:
            self.state, loss = self.compiled_step(self.state, ids, self.ragged(ids, lengths), labels)
        jax.block_until_ready(self.state)
        return float(loss)

    def predict(self, batches: list[Batch]) -> np.ndarray:
        weights = self.state[0]
        return np.concatenate(
            [self.probabilities(weights, ids, self.ragged(ids, n)) for ids, n, _ in batches]
        )

    def device_memory(self) -> int:
        return self.device.memory_stats()["peak_bytes_in_use"]


def drop(x: Array, rate: float, key: Array, shared: tuple[int, ...] = ()) -> Array:
    size = [1 if axis in shared else n for axis, n in enumerate(x.shape)]
    return x * jax.random.bernoulli(key, 1 - rate, size) / (1 - rate) if rate else x
