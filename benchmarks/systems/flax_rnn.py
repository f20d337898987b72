"""Flax's `nnx.RNN` under plain `jax.jit`, which spares the Python time of NNX's own transforms."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from benchmarks.shapes import Shape
from benchmarks.systems.jax_peer import JaxPeer

CELLS = {"elman": nnx.SimpleCell, "lstm": nnx.OptimizedLSTMCell, "gru": nnx.GRUCell}


class Network(nnx.Module):
    def __init__(self, shape: Shape, rngs: nnx.Rngs) -> None:
        self.embedding = nnx.Embed(shape.vocabulary, shape.embedding, rngs=rngs)
        self.cells = nnx.List(
            nnx.List(CELLS[shape.cell](size, shape.hidden, rngs=rngs) for _ in range(1 + shape.bidirectional))
            for size in shape.layer_inputs
        )
        self.dense = nnx.List(nnx.Linear(*sizes, rngs=rngs) for sizes in pairwise(shape.head_sizes))


class System(JaxPeer):
    def __init__(self, shape: Shape, device: str, words: Sequence[str] = ()) -> None:
        super().__init__(shape, words)
        self.graph, state = nnx.split(Network(shape, nnx.Rngs(0)))
        weights, self.tree = jax.tree.flatten(state)
        self.start(weights, device)

    def network(self, weights: Any) -> Network:
        return nnx.merge(self.graph, jax.tree.unflatten(self.tree, weights))

    def embed(self, weights: Any, ids: Array) -> Array:
        return self.network(weights).embedding(ids)

    def pool(self, weights: Any, x: Array, lengths: Array | None) -> Array:
        x = x.swapaxes(0, 1)  # time first, as the scan wants it
        for cells in self.network(weights).cells:
            runs = [
                nnx.RNN(cell, time_major=True, return_carry=True, reverse=bool(i), keep_order=True)(x)
                for i, cell in enumerate(cells)
            ]
            x = jnp.concatenate([outputs for _, outputs in runs], -1)
        if self.shape.pooling == "last" and lengths is None:
            return jnp.concatenate([jax.tree.leaves(carry)[-1] for carry, _ in runs], -1)
        if self.shape.pooling == "last" and lengths is not None:
            return x[lengths - 1, jnp.arange(len(lengths))]
        real = None if lengths is None else (jnp.arange(len(x))[:, None] < lengths)[..., None]
        highest = x.max(0, where=real, initial=-jnp.inf)
        return (
            highest if self.shape.pooling == "max" else jnp.concatenate([x.mean(0, where=real), highest], -1)
        )

    def head(self, weights: Any, pooled: Array) -> Array:
        *hidden, last = self.network(weights).dense
        for layer in hidden:
            pooled = nnx.relu(layer(pooled))
        return last(pooled)[:, 0]
