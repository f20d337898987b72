"""What training minimizes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, Scalar, Shaped

from seqlabel.nn.arrays import Tokens
from seqlabel.nn.model import Logits


class Batch(NamedTuple):
    tokens: Tokens
    targets: Shaped[Array | np.ndarray, "batch *labels"]  # a class for each text, or a mask of its labels
    weights: Float[Array | np.ndarray, "batch *labels"]  # of each target; 0 for the rows that fill up
    table_rows: Int[Array | np.ndarray, " _"] | None = None  # for sparse updates

    @property
    def real(self) -> Bool[Array, " batch"]:
        return jnp.reshape(self.weights, (len(self.weights), -1))[:, 0] > 0


def cross_entropy(logits: Logits, batch: Batch, smoothing: float) -> Scalar:
    """The mean over real rows: a softmax over classes, or a sigmoid for two classes or several labels."""
    targets = jnp.asarray(batch.targets)
    if targets.ndim == 1 and logits.shape[1] > 1:
        shares = optax.smooth_labels(jax.nn.one_hot(targets, logits.shape[1]), smoothing)
        losses = optax.softmax_cross_entropy(logits, shares)
    else:
        shares = targets * (1 - smoothing) + smoothing / 2
        losses = optax.sigmoid_binary_cross_entropy(logits.reshape(targets.shape), shares)
    return (losses * batch.weights).reshape(len(losses), -1).mean(axis=1).sum() / batch.real.sum()


def count_correct(logits: Logits, batch: Batch) -> Scalar:
    if batch.targets.ndim == 1 and logits.shape[1] > 1:
        correct = logits.argmax(axis=1) == batch.targets
    else:
        correct = ((logits > 0) == batch.targets.reshape(logits.shape)).all(axis=1)
    return (correct & batch.real).sum()
