"""Gated recurrent units."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import sigmoid

from seqlabel.cells.base import Blocks, Cell, State, orthogonal


class GRU(Cell):
    """Cho et al., 2014, with the reset after the product, as in cuDNN, Keras and PyTorch.

    z, r = σ(X_i W + b + O_{i-1} W′ + b′)
    N = tanh(X_i W_n + b_n + r (O_{i-1} W′_n + b′_n))
    O_i = z O_{i-1} + (1 - z) N
    """

    blocks = 3

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.recurrent_bias = nnx.Param(jnp.zeros(3 * hidden))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        xz, xr, xn = jnp.split(xw, 3, axis=-1)
        hz, hr, hn = jnp.split(hw + self.recurrent_bias[...], 3, axis=-1)
        z, r = sigmoid(xz + hz), sigmoid(xr + hr)
        return (z * state[0] + (1 - z) * jnp.tanh(xn + r * hn),)


class GRUResetBefore(Cell):
    """Cho et al., 2014, with the reset before the product.

    z, r = σ(X_i W + O_{i-1} W′ + b)
    N = tanh(X_i W_n + (r O_{i-1}) W′_n + b_n)
    O_i = z O_{i-1} + (1 - z) N
    """

    blocks = 3
    recurrent_blocks = 2  # the third product has to wait for r

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.U_n = nnx.Param(orthogonal(rngs.params(), (hidden, hidden)))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        xz, xr, xn = jnp.split(xw, 3, axis=-1)
        hz, hr = jnp.split(hw, 2, axis=-1)
        z, r = sigmoid(xz + hz), sigmoid(xr + hr)
        return (z * state[0] + (1 - z) * jnp.tanh(xn + self.dot(r * state[0], self.U_n)),)
