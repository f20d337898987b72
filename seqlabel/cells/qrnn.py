"""The quasi-recurrent network."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import sigmoid
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State, fan_in_uniform


class QRNN(Cell):
    """Bradbury et al., 2017, with a convolution over two tokens and fo-pooling.

    z, f, o = X_i W_1 + X_{i-1} W_2 + b
    C_i = σ(f) C_{i-1} + (1 - σ(f)) tanh(z)
    O_i = σ(o) C_i

    W holds W_1 and W_2, and the state carries the three blocks of X_i W_2 to the next step.
    """

    blocks = 6
    recurrent_blocks = 0
    states = ("h", "c", "z", "f", "o")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.W = nnx.Param(fan_in_uniform(rngs.params(), self.W.shape) / 2**0.5)  # two tokens fan in

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.zeros(3 * self.hidden)

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        return self.dot(x, self.W) + jnp.pad(self.b[...], (0, 3 * self.hidden))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        blocks = jnp.split(xw, 6, axis=-1)
        z, f, o = (now + before for now, before in zip(blocks[:3], state[2:], strict=True))
        c = sigmoid(f) * state[1] + (1 - sigmoid(f)) * jnp.tanh(z)
        return sigmoid(o) * c, c, *blocks[3:]
