"""Cells that take one step, of size `dt`, of a differential equation."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import sigmoid
from jax.random import uniform

from seqlabel.cells.base import Blocks, Cell, State


def _draw_uniform(cell: Cell, bound: float, rngs: nnx.Rngs) -> None:
    for parameter in cell.W, cell.b, *cell.recurrent_matrices().values():
        parameter[...] = uniform(rngs.params(), parameter.shape, minval=-bound, maxval=bound)


class CoRNN(Cell):
    """The coupled oscillators of Rusch and Mishra, 2021. O is their position, and Z their velocity.

    Z_i = Z_{i-1} + dt (tanh(X_i W + O_{i-1} W′ + Z_{i-1} W′_z + b) - γ O_{i-1} - ε Z_{i-1})
    O_i = O_{i-1} + dt Z_i

    γ sets the frequency and ε the damping. The authors tune these and dt for each task, and the defaults
    are their values for IMDB.
    """

    states = ("h", "z")

    def __init__(
        self,
        inputs: int,
        hidden: int,
        rngs: nnx.Rngs,
        dt: float = 0.054,
        gamma: float = 4.9,
        epsilon: float = 4.8,
    ) -> None:
        if dt <= 0 or gamma < 0 or epsilon < 0:
            raise ValueError("dt must be above 0, and gamma and epsilon 0 or more")
        super().__init__(inputs, hidden, rngs)
        self.dt, self.gamma, self.epsilon = dt, gamma, epsilon
        self.U_z = nnx.Param(jnp.zeros((hidden, hidden)))
        _draw_uniform(self, (inputs + 2 * hidden) ** -0.5, rngs)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        h, z = state
        z = z + self.dt * (jnp.tanh(xw + hw + self.dot(z, self.U_z)) - self.gamma * h - self.epsilon * z)
        return h + self.dt * z, z


class LEM(Cell):
    """The long expressive memory of Rusch et al., 2022. Each unit learns its own two step sizes.

    a, c, n = X_i W + O_{i-1} W′ + b
    Z_i = (1 - dt σ(c)) Z_{i-1} + dt σ(c) tanh(n)
    O_i = (1 - dt σ(a)) O_{i-1} + dt σ(a) tanh(X_i W_o + Z_i W′_z + b_o)
    """

    blocks = 4
    recurrent_blocks = 3  # the fourth product has to wait for Z
    states = ("h", "z")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, dt: float = 1.0) -> None:
        if dt <= 0:
            raise ValueError("dt must be above 0")
        super().__init__(inputs, hidden, rngs)
        self.dt = dt
        self.U_z = nnx.Param(jnp.zeros((hidden, hidden)))
        _draw_uniform(self, hidden**-0.5, rngs)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        h, z = state
        xa, xc, xn, xo = jnp.split(xw, 4, axis=-1)
        ha, hc, hn = jnp.split(hw, 3, axis=-1)
        z = z + self.dt * sigmoid(xc + hc) * (jnp.tanh(xn + hn) - z)
        return h + self.dt * sigmoid(xa + ha) * (jnp.tanh(xo + self.dot(z, self.U_z)) - h), z
