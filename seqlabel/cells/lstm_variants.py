"""The LSTM with peepholes, coupled gates, layer norm, a projection or exponential gating."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import log_sigmoid, sigmoid
from jax.random import uniform
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State, check_heads, glorot, orthogonal, small_normal
from seqlabel.cells.lstm import LSTM
from seqlabel.cells.norm import normalize
from seqlabel.cells.product import product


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


class ProjectedLSTM(LSTM):
    """Sak et al., 2014, without peepholes. The gates and the memory are `expansion` times as wide as O.

    O_i = (σ(o) tanh(C_i)) P
    """

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, expansion: int = 2) -> None:
        if expansion < 1:
            raise ValueError(f"expansion must be 1 or more, not {expansion}")
        self.memory = expansion * hidden
        super().__init__(inputs, self.memory, rngs)
        self.hidden = hidden
        self.U = nnx.Param(orthogonal(rngs.params(), (hidden, 4 * self.memory)))
        self.P = nnx.Param(glorot(rngs.params(), (self.memory, hidden)))

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        h, c = super().step(state, xw, hw)
        return self.dot(h, self.P), c

    def initial_state(self, batch: int) -> State:
        return jnp.zeros((batch, self.hidden)), jnp.zeros((batch, self.memory))


class SLSTM(Cell):
    """The sLSTM of Beck et al., 2024, with a sigmoid forget gate.

    i, f, g, o = X_i W + O_{i-1} W′ + b
    C_i = σ(f) C_{i-1} + exp(i) tanh(g)
    N_i = σ(f) N_{i-1} + exp(i)
    O_i = σ(o) C_i / N_i

    C and N are kept divided by exp(M), which cancels in O and keeps exp(i) from overflowing.
    With several `heads`, a unit sees only the outputs of its own head, and W′ has that many rows.
    """

    blocks = 4
    states = ("h", "c", "n", "m")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, heads: int = 1) -> None:
        check_heads(hidden, heads)
        self.heads = heads
        super().__init__(inputs, hidden, rngs)
        self.W = nnx.Param(small_normal(rngs.params(), self.W.shape))
        self.U = nnx.Param(jnp.zeros((hidden // heads, 4 * hidden)))

    def recur(self, h: Float[Array, "*rows hidden"]) -> Blocks:
        if self.heads == 1:
            return super().recur(h)
        size = self.hidden // self.heads
        weights = self.recurrent_matrices()["U"][...].reshape(size, 4, self.heads, size)

        def one_head(h: Array, weights: Array) -> Array:
            return product(h, weights.reshape(size, -1), self.precision).reshape(-1, 4, size)

        hw = jax.vmap(one_head, in_axes=(1, 2), out_axes=2)(h.reshape(-1, self.heads, size), weights)
        return hw.reshape(*h.shape[:-1], 4 * self.hidden)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        _, c, n, m = state
        i, f, g, o = jnp.split(xw + hw, 4, axis=-1)
        f = log_sigmoid(f) + m
        m = jnp.maximum(f, i)
        f, i = jnp.exp(f - m), jnp.exp(i - m)
        c, n = f * c + i * jnp.tanh(g), f * n + i
        return sigmoid(o) * c / jnp.maximum(n, 1e-12), c, n, m  # N is 0 until the input gate first opens

    def initial_bias(self) -> Float[Array, " blocks"]:
        # In each head, a few units start with a long memory and most with a short one.
        forget = 5 - 12 * jnp.linspace(0.0, 1.0, self.hidden // self.heads) ** 0.3
        return jnp.pad(jnp.tile(forget, self.heads), (self.hidden, 2 * self.hidden))
