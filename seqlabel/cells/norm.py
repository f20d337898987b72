"""Layer normalization (Ba et al., 2016), as the cells that need it use it."""

import jax
from jaxtyping import Array, Float


def normalize(x: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
    """Give each row zero mean and unit variance. A cell brings its own gain and bias."""
    centered = x - x.mean(axis=-1, keepdims=True)
    return centered * jax.lax.rsqrt((centered**2).mean(axis=-1, keepdims=True) + 1e-5)
