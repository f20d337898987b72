"""The Legendre memory unit."""

import functools

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State, glorot


@functools.cache
def legendre_system(order: int, theta: float) -> tuple[np.ndarray, np.ndarray]:
    """Āᵀ and B̄: one step of θ M′ = A M + B u, with u held constant during it."""
    from scipy.linalg import expm  # slow to import

    row, column = np.indices((order, order + 1))
    signs = np.where(row < column, -1.0, (-1.0) ** (row - column + 1))
    signs[:, -1] = (-1.0) ** row[:, -1]  # the last column is B
    step = expm(np.pad((2 * row + 1) * signs / theta, [(0, 1), (0, 0)])).astype(np.float32)
    return step[:-1, :-1].T, step[:-1, -1]


class LMU(Cell):
    """Voelker et al., 2019. M holds the last `theta` values of a signal u, as `order` Legendre coefficients.

    u = X_i e_x + O_{i-1} e_h + b_u
    M_i = Ā M_{i-1} + B̄ u
    O_i = tanh(X_i W + O_{i-1} W′ + M_i W_m + b)

    Ā and B̄ are fixed. e_x and e_h are the last columns of W and W′.
    """

    states = ("h", "m")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, order: int = 32, theta: float = 128) -> None:
        if order < 1 or theta <= 0:
            raise ValueError(f"order and theta must be above 0, not {order} and {theta}")
        super().__init__(inputs, hidden, rngs)
        self.order, self.theta = order, theta
        e_x, e_h = jnp.split(glorot(rngs.params(), (inputs + hidden, 1)), [inputs])
        W, W_m = jnp.split(glorot(rngs.params(), (inputs + order, hidden)), [inputs])
        assert self.U is not None
        self.W, self.U = nnx.Param(jnp.hstack([W, e_x])), nnx.Param(jnp.hstack([self.U[...], e_h]))
        self.W_m = nnx.Param(W_m)

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.zeros(self.hidden + 1)

    def initial_state(self, batch: int) -> State:
        return jnp.zeros((batch, self.hidden)), jnp.zeros((batch, self.order))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        a, u = jnp.split(xw + hw, [self.hidden], axis=-1)
        A, B = legendre_system(self.order, self.theta)
        m = jnp.dot(state[1], A, precision="highest") + u * B  # rounding would add up over the window
        return jnp.tanh(a + self.dot(m, self.W_m)), m
