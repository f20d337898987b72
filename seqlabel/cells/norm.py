"""Normalizations along the last axis. A cell brings its own gain and bias."""

import jax
from jaxtyping import Array, Float

Rows = Float[Array, "*rows width"]


def normalize(x: Rows, epsilon: float = 1e-5) -> Rows:
    """Layer norm (Ba et al., 2016): zero mean and unit variance."""
    return rms_normalize(x - x.mean(axis=-1, keepdims=True), epsilon)


def rms_normalize(x: Rows, epsilon: float = 1e-5) -> Rows:
    return x * jax.lax.rsqrt((x**2).mean(axis=-1, keepdims=True) + epsilon)


def l2_normalize(x: Rows) -> Rows:
    return x * jax.lax.rsqrt((x**2).sum(axis=-1, keepdims=True) + 1e-6)
