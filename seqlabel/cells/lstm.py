"""Long short-term memory."""

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State


class LSTM(Cell):
    """Hochreiter and Schmidhuber, 1997, with the forget gate of Gers et al., 2000.

    i, f, g, o = X_i W + O_{i-1} W′ + b
    C_i = σ(f) C_{i-1} + σ(i) tanh(g)
    O_i = σ(o) tanh(C_i)
    """

    blocks = 4
    states = ("h", "c")

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        i, f, g, o = jnp.split(xw + hw, 4, axis=-1)
        c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
        return sigmoid(o) * jnp.tanh(c), c

    def initial_bias(self) -> Float[Array, " blocks"]:
        # The forget gate starts open, so that early gradients reach far back.
        return jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), self.hidden)
