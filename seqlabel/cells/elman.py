"""The simple recurrent network."""

import jax.numpy as jnp
from jax.nn import relu

from seqlabel.cells.base import Blocks, Cell, State


class Elman(Cell):
    """O_i = tanh(X_i W + O_{i-1} W′ + b). Elman, 1990."""

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        return (jnp.tanh(xw + hw),)


class ElmanReLU(Cell):
    """O_i = max(0, X_i W + O_{i-1} W′ + b). Elman, 1990, with the rectifier of Le et al., 2015."""

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        return (relu(xw + hw),)
