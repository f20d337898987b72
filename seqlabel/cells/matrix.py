"""The protocol of a cell whose memory is a matrix S for each head, written at a key and read at a query."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import silu
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State, check_heads, fan_in_uniform

Memory = Float[Array, "*rows heads keys values"]
Read = Float[Array, "*rows heads values"]


class Terms(NamedTuple):
    """What one position does to the memory, in this order:

    S = exp(log_decay) S
    S = S + k vᵀ, or with `beta` the delta rule, S = S + β k (v - Sᵀk)ᵀ
    read = Sᵀq
    """

    q: Float[Array, "*rows heads keys"]
    k: Float[Array, "*rows heads keys"]
    v: Float[Array, "*rows heads values"]
    log_decay: Float[Array, "..."] | None = None  # at most 0; for each head, key or entry of S
    beta: Float[Array, "*rows heads"] | None = None


def write_and_read(memory: Memory, terms: Terms) -> tuple[Memory, Read]:
    q, k, v, log_decay, beta = terms
    if log_decay is not None:
        memory = memory * jnp.expand_dims(jnp.exp(log_decay), range(log_decay.ndim, memory.ndim))
    if beta is not None:
        v = beta[..., None] * (v - (k[..., None] * memory).sum(axis=-2))
    memory = memory + k[..., None] * v[..., None, :]
    return memory, (q[..., None] * memory).sum(axis=-2)


class MatrixCell(Cell):
    """A subclass writes `terms`, and its memory can then be run by step or by chunk.

    The first blocks of `xw` pass through a causal convolution over `conv` tokens, channel by channel, and
    SiLU. That lets a key depend on the token before its value. `conv=0` leaves both out.
    """

    blocks = 3
    head_gates: ClassVar[int] = 0  # after its blocks, xw has this many gates of one number for each head
    convolved_blocks: ClassVar[int] = 3
    recurrent_blocks = 0
    states = ("h", "window", "S")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs, heads: int = 1, conv: int = 4) -> None:
        check_heads(hidden, heads)
        if conv < 0:
            raise ValueError(f"conv must be 0 or more, not {conv}")
        self.heads, self.conv = heads, conv
        self.channels = self.convolved_blocks * hidden
        super().__init__(inputs, hidden, rngs)
        self.W = nnx.Param(fan_in_uniform(rngs.params(), (inputs, len(self.b))))
        if conv:
            self.conv_weights = nnx.Param(fan_in_uniform(rngs.params(), (conv, self.channels)))
            self.conv_bias = nnx.Param(jnp.zeros(self.channels))

    def terms(self, xw: Blocks) -> Terms:
        """The query, key, value and gates, from `xw` after the convolution."""
        raise NotImplementedError(f"{type(self).__name__} must define terms(self, xw).")

    def emit(self, read: Read, xw: Blocks) -> Float[Array, "*rows hidden"]:
        """The output. Override it to normalize or gate what was read."""
        return self.join_heads(read)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        _, window, memory = state
        recent = jnp.concatenate([window, xw[:, None, : self.channels]], axis=1)
        xw = self.convolve([recent[:, lag] for lag in range(self.conv)], xw)
        memory, read = write_and_read(memory, self.terms(xw))
        return self.emit(read, xw), recent[:, 1:], memory

    def convolve(self, recent: list[Blocks], xw: Blocks) -> Blocks:
        """`recent` holds the convolved channels of the last `conv` tokens, the oldest first."""
        if not self.conv:
            return xw
        total = sum(self.conv_weights[lag] * token for lag, token in enumerate(recent))
        return jnp.concatenate([silu(total + self.conv_bias[...]), xw[..., self.channels :]], axis=-1)

    def split(self, xw: Blocks) -> list[Array]:
        """Each block as [..., heads, hidden / heads], then each of the head gates as [..., heads]."""
        sizes = [self.hidden] * self.blocks + [self.heads] * self.head_gates
        parts = jax.lax.split(xw, sizes, axis=xw.ndim - 1)
        blocks = [part.reshape(*xw.shape[:-1], self.heads, -1) for part in parts[: self.blocks]]
        return [*blocks, *parts[self.blocks :]]

    def join_heads(self, x: Read) -> Float[Array, "*rows hidden"]:
        return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.zeros(self.blocks * self.hidden + self.head_gates * self.heads)

    def initial_state(self, batch: int) -> State:
        token = jnp.zeros((1, self.W.shape[0]))
        terms = jax.eval_shape(lambda cell: cell.terms(cell.project(token)), self)
        return (
            jnp.zeros((batch, self.hidden)),
            jnp.zeros((batch, max(self.conv - 1, 0), self.channels)),
            jnp.zeros((batch, *terms.k.shape[1:], terms.v.shape[-1])),
        )
