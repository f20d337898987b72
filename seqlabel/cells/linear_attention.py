"""Linear attention with gates: each token adds its key and value to a memory that fades."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import log_sigmoid, sigmoid, silu
from jax.random import normal
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, small_normal
from seqlabel.cells.matrix import MatrixCell, Read, Terms
from seqlabel.cells.norm import normalize, rms_normalize

GATE_CAP = 15.0


class GLA(MatrixCell):
    """Gated linear attention, of Yang et al., 2024. In each head, of width d:

    q, k, v, a, g = X_i W + b
    S_i = diag(σ(a)^(1/16)) S_{i-1} + k vᵀ
    O_i = α RMSNorm(S_iᵀ q / √d) SiLU(g)
    """

    blocks = 5

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, heads: int = 1, conv: int = 0) -> None:
        super().__init__(inputs, hidden, rngs, heads, conv)
        self.gain = nnx.Param(jnp.ones(hidden // heads))

    def terms(self, xw: Blocks) -> Terms:
        q, k, v, a, _ = self.split(xw)
        return Terms(q * q.shape[-1] ** -0.5, k, v, log_decay=log_sigmoid(a) / 16)

    def emit(self, read: Read, xw: Blocks) -> Float[Array, "*rows hidden"]:
        return self.join_heads(self.gain[...] * rms_normalize(read) * silu(self.split(xw)[4]))


class MLSTM(MatrixCell):
    """The mLSTM of Beck et al., 2024. In each head, of width d, with i and f one number each:

    q, k, v, o, i, f = X_i W + b
    C_i = σ(f) C_{i-1} + exp(i) k vᵀ
    N_i = σ(f) N_{i-1} + exp(i) k
    O_i = σ(o) α LN(C_iᵀ q / max(|N_iᵀ q|, √d))

    N is the last column of S, whose value is always 1. As in the authors' large model, i and f are capped
    softly at ±15. So exp(i) can't overflow, and no stabilizer state is needed.
    """

    blocks = 4
    head_gates = 2

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, heads: int = 1, conv: int = 4) -> None:
        super().__init__(inputs, hidden, rngs, heads, conv)
        self.W = nnx.Param(
            jnp.pad(small_normal(rngs.params(), (inputs, 4 * hidden)), [(0, 0), (0, 2 * heads)])
        )
        gates = [0.1 * normal(rngs.params(), (heads,)), jnp.linspace(3.0, 6.0, heads)]
        self.b = nnx.Param(jnp.concatenate([jnp.zeros(4 * hidden), *gates]))
        self.gain = nnx.Param(jnp.ones(hidden))

    def terms(self, xw: Blocks) -> Terms:
        q, k, v, _, *gates = self.split(xw)
        i, f = (GATE_CAP * jnp.tanh(gate / GATE_CAP) for gate in gates)
        v = jnp.concatenate([v, jnp.ones_like(v[..., :1])], axis=-1)
        return Terms(q * q.shape[-1] ** -0.5, k * jnp.exp(i)[..., None], v, log_decay=log_sigmoid(f))

    def emit(self, read: Read, xw: Blocks) -> Float[Array, "*rows hidden"]:
        h = read[..., :-1] / jnp.maximum(jnp.abs(read[..., -1:]), 1)
        return self.gain[...] * self.join_heads(sigmoid(self.split(xw)[3]) * normalize(h, epsilon=1e-6))
