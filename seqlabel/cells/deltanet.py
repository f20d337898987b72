"""The delta rule: each token replaces the value that the memory holds at its key."""

import jax.numpy as jnp
from flax import nnx
from jax.nn import sigmoid, silu, softplus
from jax.random import uniform
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks
from seqlabel.cells.mamba import step_size_bias
from seqlabel.cells.matrix import MatrixCell, Read, Terms
from seqlabel.cells.norm import l2_normalize, rms_normalize


class DeltaNet(MatrixCell):
    """Schlag et al., 2021, in the form of Yang et al., 2024. In each head, of width d:

    q, k, v = SiLU(conv(X W + b)), with q and k scaled to length 1
    β = σ(X_i w + b)
    S_i = (I - β k kᵀ) S_{i-1} + β k vᵀ
    O_i = α RMSNorm(S_iᵀ q / √d)

    I - β k kᵀ has the eigenvalue 1 - β. `negative_eigenvalues` doubles β, so that a token can reflect the
    memory and not only erase it (Grazzi et al., 2024).
    """

    head_gates = 1

    def __init__(
        self,
        inputs: int,
        hidden: int,
        rngs: nnx.Rngs,
        heads: int = 1,
        conv: int = 4,
        negative_eigenvalues: bool = False,
    ) -> None:
        super().__init__(inputs, hidden, rngs, heads, conv)
        self.largest_beta = 2 if negative_eigenvalues else 1
        self.gain = nnx.Param(jnp.ones(hidden // heads))

    def terms(self, xw: Blocks) -> Terms:
        parts = self.split(xw)
        q, k, v = parts[:3] if self.conv else map(silu, parts[:3])
        beta = self.largest_beta * sigmoid(parts[self.blocks])
        return Terms(l2_normalize(q) * q.shape[-1] ** -0.5, l2_normalize(k), v, beta=beta)

    def emit(self, read: Read, xw: Blocks) -> Float[Array, "*rows hidden"]:
        return self.join_heads(self.gain[...] * rms_normalize(read))


class GatedDeltaNet(DeltaNet):
    """Yang, Kautz and Hatamizadeh, 2024. DeltaNet with Mamba 2's decay, and a gate g on its output.

    S_i = exp(-A softplus(a)) (I - β k kᵀ) S_{i-1} + β k vᵀ
    O_i = α RMSNorm(S_iᵀ q / √d) SiLU(g)
    """

    blocks = 4
    head_gates = 2

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, **options: int) -> None:
        super().__init__(inputs, hidden, rngs, **options)  # type: ignore[arg-type]
        self.b = nnx.Param(self.b[...].at[-self.heads :].set(step_size_bias(rngs.params(), self.heads)))
        self.log_A = nnx.Param(jnp.log(uniform(rngs.params(), (self.heads,), minval=1e-4, maxval=16)))

    def terms(self, xw: Blocks) -> Terms:
        log_decay = -jnp.exp(self.log_A[...]) * softplus(self.split(xw)[-1])
        return super().terms(xw)._replace(log_decay=log_decay)

    def emit(self, read: Read, xw: Blocks) -> Float[Array, "*rows hidden"]:
        return super().emit(read, xw) * self.join_heads(silu(self.split(xw)[3]))
