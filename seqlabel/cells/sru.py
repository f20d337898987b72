"""The simple recurrent unit."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import sigmoid
from jax.random import uniform
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State

lecun = nnx.initializers.lecun_uniform()


class SRU(Cell):
    """Lei et al., 2018. Each unit sees only its own past, so there is no W′.

    f = σ(X_i W_f + v_f C_{i-1} + b_f)
    r = σ(X_i W_r + v_r C_{i-1} + b_r)
    C_i = f C_{i-1} + (1 - f) X_i W_c
    O_i = r C_i + (1 - r) √3 X_i

    √3 is the paper's scaling correction, which keeps the variance of O near that of X. The last X_i is
    projected where its width is not the hidden size.
    """

    blocks = 3
    recurrent_blocks = 0
    states = ("h", "c")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        # Half of a gate's variance comes from X, and half from C.
        shares = jnp.repeat(jnp.array([0.5, 0.5, 1.0]), hidden)
        self.W = nnx.Param(lecun(rngs.params(), self.W.shape) * jnp.sqrt(shares))
        self.v = nnx.Param(uniform(rngs.params(), (2, hidden), minval=-1) * 1.5**0.5)
        self.W_skip = nnx.Param(lecun(rngs.params(), (inputs, hidden))) if inputs != hidden else None

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.zeros(2 * self.hidden)  # for the two gates only

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        skip = x if self.W_skip is None else self.dot(x, self.W_skip)
        return jnp.concatenate([self.dot(x, self.W) + jnp.pad(self.b[...], (0, self.hidden)), skip], axis=-1)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        xf, xr, xc, x = jnp.split(xw, 4, axis=-1)
        f, r = sigmoid(xf + self.v[0] * state[1]), sigmoid(xr + self.v[1] * state[1])
        c = f * state[1] + (1 - f) * xc
        return r * c + (1 - r) * 3**0.5 * x, c
