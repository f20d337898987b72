"""Adversarial training on the embedded text (Miyato et al., 2017)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree, Scalar

from seqlabel.model_spec import Weights
from seqlabel.nn.arrays import Mask

Embedded = Float[Array, "time batch inputs"]


def with_adversary(
    loss_of: Callable[[Weights, Embedded], tuple[Scalar, Array]],
    weights: Weights,
    clean: Embedded,
    mask: Mask,
    size: float,
) -> tuple[tuple[Scalar, Array], Weights]:
    """The clean loss and logits, and the mean of the gradients on clean and on nudged texts.

    Each text moves up the loss's slope by `size` times its own norm.
    """
    distance = size * _norm(clean * mask[..., None])

    def one_pass(carry: PyTree, _: None) -> PyTree:
        nudge, total = carry
        result, (gradient, slope) = jax.value_and_grad(loss_of, (0, 1), has_aux=True)(weights, nudge)
        nudge = slope * (distance / (_norm(slope) + 1e-15))
        return (nudge, jax.tree.map(lambda a, b: a + b / 2, total, gradient)), result

    # A loop of two turns compiles the network once.
    start = jax.tree.map(jnp.zeros_like, (clean, weights))
    (_, gradient), (losses, logits) = jax.lax.scan(one_pass, start, length=2)
    return (losses[0], logits[0]), gradient


def _norm(texts: Embedded) -> Float[Array, "batch 1"]:
    return jnp.sqrt(jnp.square(texts).sum(axis=2).sum(axis=0))[:, None]
