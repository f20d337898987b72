"""The LSTM with peepholes, with coupled gates, with layer norm and with exponential gating."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import log_sigmoid, sigmoid
from jax.random import uniform
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State
from seqlabel.cells.lstm import LSTM
from seqlabel.cells.norm import normalize


class PeepholeLSTM(LSTM):
    """Gers and Schmidhuber, 2000, in the form of Graves, 2013. The gates also see the memory.

    i, f, g, o = X_i W + O_{i-1} W′ + b
    C_i = σ(f + p_f C_{i-1}) C_{i-1} + σ(i + p_i C_{i-1}) tanh(g)
    O_i = σ(o + p_o C_i) tanh(C_i)
    """

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.p = nnx.Param(uniform(rngs.params(), (3, hidden), minval=-0.1, maxval=0.1))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        i, f, g, o = jnp.split(xw + hw, 4, axis=-1)
        c = state[1]
        c = sigmoid(f + self.p[1] * c) * c + sigmoid(i + self.p[0] * c) * jnp.tanh(g)
        return sigmoid(o + self.p[2] * c) * jnp.tanh(c), c


class CoupledLSTM(Cell):
    """The coupled input and forget gate of Greff et al., 2017, on the LSTM without peepholes.

    f, g, o = X_i W + O_{i-1} W′ + b
    C_i = σ(f) C_{i-1} + (1 - σ(f)) tanh(g)
    O_i = σ(o) tanh(C_i)
    """

    blocks = 3
    states = ("h", "c")

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        f, g, o = jnp.split(xw + hw, 3, axis=-1)
        c = sigmoid(f) * state[1] + (1 - sigmoid(f)) * jnp.tanh(g)
        return sigmoid(o) * jnp.tanh(c), c

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.repeat(jnp.array([1.0, 0.0, 0.0]), self.hidden)


class LayerNormLSTM(LSTM):
    """Ba et al., 2016. LN gives its argument zero mean and unit variance.

    i, f, g, o = α_x LN(X_i W) + α_h LN(O_{i-1} W′) + b
    C_i = σ(f) C_{i-1} + σ(i) tanh(g)
    O_i = σ(o) tanh(α_c LN(C_i) + β_c)

    The paper starts α_h at 1 and b at 0, and the gradient then explodes on long texts. Here α_h starts at
    1/4, and the bias of g is spread over [-1, 1] so that zero vectors don't hold C at 0, where LN is steep.
    """

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.gain_x = nnx.Param(jnp.ones(4 * hidden))
        self.gain_h = nnx.Param(jnp.ones(4 * hidden) / 4)
        self.gain_c = nnx.Param(jnp.ones(hidden))
        self.bias_c = nnx.Param(jnp.zeros(hidden))

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        return self.gain_x[...] * normalize(self.dot(x, self.W)) + self.b[...]

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        i, f, g, o = jnp.split(xw + self.gain_h[...] * normalize(hw), 4, axis=-1)
        c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
        return sigmoid(o) * jnp.tanh(self.gain_c[...] * normalize(c) + self.bias_c[...]), c

    def initial_bias(self) -> Float[Array, " blocks"]:
        spread = jnp.linspace(-1.0, 1.0, self.hidden)
        return super().initial_bias() + jnp.pad(spread, (2 * self.hidden, self.hidden))


class SLSTM(Cell):
    """The sLSTM of Beck et al., 2024, with one head and a sigmoid forget gate.

    i, f, g, o = X_i W + O_{i-1} W′ + b
    C_i = σ(f) C_{i-1} + exp(i) tanh(g)
    N_i = σ(f) N_{i-1} + exp(i)
    O_i = σ(o) C_i / N_i

    C and N are kept divided by exp(M), which cancels in O and keeps exp(i) from overflowing.
    """

    blocks = 4
    states = ("h", "c", "n", "m")

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        _, c, n, m = state
        i, f, g, o = jnp.split(xw + hw, 4, axis=-1)
        f = log_sigmoid(f) + m
        m = jnp.maximum(f, i)
        f, i = jnp.exp(f - m), jnp.exp(i - m)
        c, n = f * c + i * jnp.tanh(g), f * n + i
        return sigmoid(o) * c / jnp.maximum(n, 1e-12), c, n, m  # N is 0 until the input gate first opens

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.pad(jnp.linspace(3.0, 6.0, self.hidden), (self.hidden, 2 * self.hidden))  # of f
