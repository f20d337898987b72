"""The independently recurrent network."""

import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jax.nn import relu
from jax.random import uniform

from seqlabel.cells.base import Blocks, Cell, State


class IndRNN(Cell):
    """O_i = max(0, X_i W + u O_{i-1} + b). Li et al., 2018. Each unit sees only its own past.

    The paper bounds u by the length of the sequence. Here |u| ≤ 1, which is safe at any length.
    The gradient passes straight through the clip, so a unit that an update took past 1 can come back.
    """

    recurrent_blocks = 0

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.u = nnx.Param(uniform(rngs.params(), (hidden,)))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        u = self.u[...]
        u = u + stop_gradient(jnp.clip(u, -1, 1) - u)
        return (relu(xw + u * state[0]),)
