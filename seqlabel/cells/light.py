"""The GRU cut down to one gate."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import relu, sigmoid
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State, fan_in_uniform, orthogonal
from seqlabel.cells.norm import normalize


class MGU(Cell):
    """The minimal gated unit of Zhou et al., 2016.

    f = σ(X_i W_f + O_{i-1} W′_f + b_f)
    N = tanh(X_i W_n + (f O_{i-1}) W′_n + b_n)
    O_i = (1 - f) O_{i-1} + f N
    """

    blocks = 2
    recurrent_blocks = 1  # the second product has to wait for f

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.U_n = nnx.Param(orthogonal(rngs.params(), (hidden, hidden)))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        xf, xn = jnp.split(xw, 2, axis=-1)
        f = sigmoid(xf + hw)
        return ((1 - f) * state[0] + f * jnp.tanh(xn + self.dot(f * state[0], self.U_n)),)


class LiGRU(Cell):
    """The light GRU of Ravanelli et al., 2018, as stabilized by Moumen and Parcollet, 2023.

    z, n = α LN(X_i W) + b + LN(O_{i-1} W′)
    O_i = σ(z) O_{i-1} + (1 - σ(z)) max(0, n)

    Both papers put batch norm on X_i W. That would make a text depend on its batch mates, so layer norm
    takes its place.
    """

    blocks = 2

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.W = nnx.Param(fan_in_uniform(rngs.params(), self.W.shape))
        self.gain = nnx.Param(jnp.ones(2 * hidden))

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        return self.gain[...] * normalize(self.dot(x, self.W)) + self.b[...]

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        z, n = jnp.split(xw + normalize(hw), 2, axis=-1)
        return (sigmoid(z) * state[0] + (1 - sigmoid(z)) * relu(n),)
