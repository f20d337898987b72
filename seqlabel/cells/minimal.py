"""The GRU and the LSTM with gates that see the token alone, which makes them linear recurrences."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import log_sigmoid, sigmoid
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, LinearCell, fan_in_uniform


class MinGRU(LinearCell):
    """Feng et al., 2024, with the positive candidate of their log-space version.

    z, n = X_i W + b
    g(n) = n + 1/2 if n ≥ 0, else σ(n)
    O_i = (1 - σ(z)) O_{i-1} + σ(z) g(n)
    """

    blocks = 2

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.W = nnx.Param(fan_in_uniform(rngs.params(), self.W.shape))

    def coefficients(self, xw: Blocks) -> tuple[Array, Array]:
        z, n = jnp.split(xw, 2, axis=-1)
        return 1 - sigmoid(z), sigmoid(z) * jnp.where(n >= 0, n + 0.5, sigmoid(n))


class MinLSTM(MinGRU):
    """Feng et al., 2024, with g as in `MinGRU`.

    i, f, n = X_i W + b
    O_i = (σ(f) O_{i-1} + σ(i) g(n)) / (σ(f) + σ(i))

    This is the minGRU with z = log σ(i) - log σ(f), a form that can't divide by zero.
    """

    blocks = 3

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        i, f, n = jnp.split(super().project(x), 3, axis=-1)
        return jnp.concatenate([log_sigmoid(i) - log_sigmoid(f), n], axis=-1)
