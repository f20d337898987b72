"""The matrix product, in float32 or with its operands rounded to bfloat16."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def product(
    x: Float[Array, "*rows inputs"], weights: Float[Array, "inputs outputs"], precision: str
) -> Float[Array, "*rows outputs"]:
    multiply = _rounded if precision == "bfloat16" else jnp.dot
    # As one matrix: with more axes, XLA transposes a copy of the gradient on the way back.
    return multiply(x.reshape(-1, x.shape[-1]), weights).reshape(*x.shape[:-1], weights.shape[1])


def _multiply(a: Array, b: Array) -> Array:
    return jnp.dot(a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


# Left to itself, JAX would run the two backward products in float32 and round their results.
_rounded = jax.custom_vjp(_multiply)
_rounded.defvjp(
    lambda a, b: (_multiply(a, b), (a, b)),
    lambda saved, grad: (_multiply(grad, saved[1].T), _multiply(saved[0].T, grad)),
)
