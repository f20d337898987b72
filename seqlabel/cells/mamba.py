"""The selective state-space model."""

import math

import jax.numpy as jnp
from flax import nnx
from jax.nn import silu, softplus
from jax.random import uniform
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, fan_in_uniform
from seqlabel.cells.matrix import MatrixCell, Read, Terms


def step_size_bias(key: Array, size: int) -> Float[Array, " size"]:
    """A bias whose softplus, the step size Δ, is log-uniform from 0.001 to 0.1."""
    return jnp.log(jnp.expm1(jnp.exp(uniform(key, (size,), minval=math.log(1e-3), maxval=math.log(0.1)))))


class Mamba(MatrixCell):
    """Gu and Dao, 2023. Each unit has `state_size` numbers of memory, each with its own rate of decay A.

    x, z = X_i W + b, and then x = SiLU(conv(x))
    r, B, C = x W_select
    Δ = softplus(r W_Δ + b_Δ)
    S_i = exp(-Δ A) S_{i-1} + B (Δ x)ᵀ
    O_i = (S_iᵀ C + D x) SiLU(z)
    """

    blocks = 2
    convolved_blocks = 1

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, state_size: int = 16, conv: int = 4) -> None:
        if state_size < 1 or conv < 1:
            raise ValueError(f"state_size and conv must be 1 or more, not {state_size} and {conv}")
        super().__init__(inputs, hidden, rngs, conv=conv)
        rank = math.ceil(hidden / 32)  # the authors' is a 16th of their model, which is half as wide as S
        self.conv_bias = nnx.Param(uniform(rngs.params(), (hidden,), minval=-1) / conv**0.5)
        self.W_select = nnx.Param(fan_in_uniform(rngs.params(), (hidden, rank + 2 * state_size)))
        self.W_delta = nnx.Param(fan_in_uniform(rngs.params(), (rank, hidden)))
        self.delta_bias = nnx.Param(step_size_bias(rngs.params(), hidden))
        self.log_A = nnx.Param(jnp.log(jnp.arange(1.0, state_size + 1))[:, None] * jnp.ones(hidden))
        self.D = nnx.Param(jnp.ones(hidden))

    def terms(self, xw: Blocks) -> Terms:
        x, _ = self.split(xw)
        rank, state_size = self.W_delta.shape[0], self.log_A.shape[0]
        r, B, C = jnp.split(self.dot(x, self.W_select), [rank, rank + state_size], axis=-1)
        delta = softplus(self.dot(r, self.W_delta) + self.delta_bias[...])
        return Terms(C, B, delta * x, log_decay=-delta[..., None, :] * jnp.exp(self.log_A[...]))

    def emit(self, read: Read, xw: Blocks) -> Float[Array, "*rows hidden"]:
        x, z = self.split(xw)
        return self.join_heads((read + self.D[...] * x) * silu(z))
