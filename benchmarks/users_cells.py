"""Cells as a user would write them. No engine was tuned to them."""

import jax.numpy as jnp
from jax.nn import sigmoid

from seqlabel.cells.base import Blocks, Cell, State


class UGRNN(Cell):
    """The update gate RNN of Collins et al., 2017, as in docs/new-cell.md."""

    blocks = 2

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        g, c = jnp.split(xw + hw, 2, axis=-1)
        return (sigmoid(g) * state[0] + (1 - sigmoid(g)) * jnp.tanh(c),)
