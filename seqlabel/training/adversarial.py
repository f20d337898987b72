"""Adversarial training on the word vectors (Miyato et al., 2017)."""

import os
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree, Scalar

from seqlabel.nn.arrays import Lookup
from seqlabel.nn.blueprint import Weights


def with_adversary(
    loss_of: Callable[[Weights, Array], tuple[Scalar, Array]], weights: Weights, clean: Lookup, size: float
) -> tuple[tuple[Scalar, Array], Weights]:
    """The clean loss and logits, and the mean of the gradients on clean and on nudged vectors.

    Each distinct word of the batch moves up the loss's slope by `size` times its own length.
    """
    length = jnp.linalg.norm(clean.table, axis=1, keepdims=True)

    def one_pass(carry: PyTree, _: None) -> PyTree:
        nudge, total = carry
        result, (gradient, slope) = jax.value_and_grad(loss_of, (0, 1), has_aux=True)(weights, nudge)
        norm = jnp.linalg.norm(slope, axis=1, keepdims=True)
        if os.environ.get("ADV") == "global":
            nudge = size * jnp.linalg.norm(length) * slope / (jnp.linalg.norm(norm) + 1e-30) * (length > 0)
        elif os.environ.get("ADV") == "half":
            slope = slope / (jnp.sqrt(norm) + 1e-15) * (length > 0)
            nudge = size * jnp.linalg.norm(length) * slope / (jnp.linalg.norm(slope) + 1e-30)
        else:
            nudge = size * length * slope / (norm + 1e-20)
        return (nudge, jax.tree.map(lambda a, b: a + b / 2, total, gradient)), result

    # A loop of two turns compiles the network once.
    start = jax.tree.map(jnp.zeros_like, (clean.table, weights))
    (_, gradient), (losses, logits) = jax.lax.scan(one_pass, start, length=2)
    return (losses[0], logits[0]), gradient
