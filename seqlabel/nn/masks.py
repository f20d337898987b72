"""Random masks for dropout."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray


def bernoulli(key: PRNGKeyArray, chance: float, shape: tuple[int, ...]) -> Bool[Array, "..."]:
    """Like `jax.random.bernoulli`, by hashing each element's position with two rounds of multiply and shift.

    On a CPU, JAX's generators can take as long over the masks as a small cell takes over the texts.
    """
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) * jnp.uint32(0x9E3779B9)
    for seed, multiplier in zip(jax.random.bits(key, (2,)), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits += seed
        bits = (bits ^ bits >> 16) * jnp.uint32(multiplier)
    return (bits ^ bits >> 16) >> 8 < round(chance * 2**24)
