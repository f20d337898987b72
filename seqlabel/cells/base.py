"""The protocol of a cell: O_i = f(X_i W + O_{i-1} W′). A cell states f; the engine does the rest."""

import copy
from typing import ClassVar, Self

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Inexact

from seqlabel.cells.product import product

State = tuple[Inexact[Array, "batch ..."], ...]  # the output, [batch, hidden], then entries of any shape
Blocks = Float[Array, "*rows _"]  # hidden-sized blocks side by side, one for each gate

glorot = nnx.initializers.glorot_uniform()
orthogonal = nnx.initializers.orthogonal()
fan_in_uniform = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's default
small_normal = nnx.initializers.variance_scaling(2 / 5, "fan_in", "normal")  # xLSTM's


def check_heads(hidden: int, heads: int) -> None:
    if heads < 1 or hidden % heads:
        raise ValueError(f"heads must be 1 or more and divide the hidden size, {hidden}, but is {heads}")


class Cell(nnx.Module):
    """Owns W, W′ (called `U` in code) and the bias. A subclass writes `step`.

    Further arguments of its `__init__` are its options. At a width it can't have, it raises `ValueError`.
    """

    blocks: ClassVar[int] = 1  # xw is this many hidden-sized blocks wide
    recurrent_blocks: ClassVar[int | None] = None  # so is hw, unless this says otherwise; 0: no W′
    states: ClassVar[tuple[str, ...]] = ("h",)  # the first is the output
    recurrent_mask: Float[Array, "batch hidden"] | None = None  # see `with_recurrent_mask`

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        self.hidden = hidden
        self.precision = "float32"
        self.W = nnx.Param(glorot(rngs.params(), (inputs, self.blocks * hidden)))
        self.b = nnx.Param(self.initial_bias())
        width = hidden * (self.blocks if self.recurrent_blocks is None else self.recurrent_blocks)
        self.U = nnx.Param(orthogonal(rngs.params(), (hidden, width))) if width else None

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        """The next state, from `xw` = X_i W + b and `hw` = O_{i-1} W′."""
        raise NotImplementedError(f"{type(self).__name__} must define step(self, state, xw, hw).")

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        """`xw`. Override it to hand `step` anything else that depends on this token alone."""
        return self.dot(x, self.W) + self.b[...]

    def recur(self, h: Float[Array, "*rows hidden"]) -> Blocks:
        """`hw`, which is empty for a cell without W′."""
        return h[..., :0] if self.U is None else self.dot(h, self.U)

    def dot(self, x: Float[Array, "*rows inputs"], weights: nnx.Param) -> Blocks:
        """`x @ weights` in the model's precision.

        Some cells multiply the state by a further matrix inside `step`. Recurrent dropout applies there too.
        """
        is_recurrent = any(weights is matrix for matrix in self.recurrent_matrices().values())
        if is_recurrent and self.recurrent_mask is not None and x.shape == self.recurrent_mask.shape:
            x = x * self.recurrent_mask
        return product(x, weights[...], self.precision)

    def recurrent_matrices(self) -> dict[str, nnx.Param]:
        """W′ and any further parameter whose name starts with U."""
        return {n: p for n, p in vars(self).items() if n.startswith("U") and isinstance(p, nnx.Param)}

    def with_recurrent_mask(self, mask: Float[Array, "batch hidden"] | None) -> Self:
        """A copy whose `step` applies recurrent dropout's mask in its own recurrent products."""
        masked = copy.copy(self)
        vars(masked)["recurrent_mask"] = mask
        return masked

    def initial_bias(self) -> Float[Array, " blocks"]:
        return jnp.zeros(self.blocks * self.hidden)

    def initial_state(self, batch: int) -> State:
        return tuple(jnp.zeros((batch, self.hidden)) for _ in self.states)


class LinearCell(Cell):
    """h_i = a_i h_{i-1} + b_i, where a and b depend on the token alone, so steps can run in parallel.

    `h` is the last entry of the state.
    """

    recurrent_blocks = 0

    def coefficients(self, xw: Blocks) -> tuple[Inexact[Array, "..."], Inexact[Array, "..."]]:
        """a_i and b_i."""
        raise NotImplementedError(f"{type(self).__name__} must define coefficients(self, xw).")

    def emit(self, h: Inexact[Array, "*rows hidden"], xw: Blocks) -> State:
        """The state that goes with `h`. Override it to put an output in front that is not `h`."""
        return (h,)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        a, b = self.coefficients(xw)
        return self.emit(a * state[-1] + b, xw)
