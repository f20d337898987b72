"""Dropout in all its forms. Without `rngs`, which is how prediction calls them, they draw nothing."""

import copy
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, PRNGKeyArray

from seqlabel.cells.base import Cell
from seqlabel.nn.arrays import Lookup, Mask, Sequence, Update, materialize


def bernoulli(key: PRNGKeyArray, chance: float, shape: tuple[int, ...]) -> Bool[Array, "..."]:
    """Like `jax.random.bernoulli`, by hashing each element's position with two rounds of multiply and shift.

    On a CPU, JAX's generators can take as long over the masks as a small cell takes over the texts.
    """
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) * jnp.uint32(0x9E3779B9)
    for seed, multiplier in zip(jax.random.bits(key, (2,)), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits += seed
        bits = (bits ^ bits >> 16) * jnp.uint32(multiplier)
    return (bits ^ bits >> 16) >> 8 < round(chance * 2**24)


def dropout(x: Array, rate: float, rngs: nnx.Rngs | None, shape: tuple[int, ...] | None = None) -> Array:
    """Zero a share `rate` of `x` and scale up the rest. A smaller `shape` shares the mask along an axis."""
    if rngs is None or not rate:
        return x
    return x * (bernoulli(rngs.dropout(), 1 - rate, shape or x.shape) / (1 - rate))


def drop_channels(x: Sequence, rate: float, rngs: nnx.Rngs | None) -> Sequence:
    """Drop the same channels at every position of a sequence (Tompson et al., 2015)."""
    if rngs is None or not rate:
        return x
    x = materialize(x)
    return dropout(x, rate, rngs, x.shape[1:])


class InputDropout(NamedTuple):
    """The rates of the four kinds of dropout on embedded text."""

    words: float = 0.0  # whole vectors, by position
    vectors: float = 0.0  # their entries, by distinct word
    entries: float = 0.0  # their entries, by position
    channels: float = 0.0  # their entries, by text

    def __call__(self, words: Lookup, rngs: nnx.Rngs | None) -> Sequence:
        if rngs is None:
            return words
        table, ids = words.table, words.ids
        if self.words:  # word 0 stands for the padding and for a dropped word
            ids = jnp.where(bernoulli(rngs.dropout(), self.words, ids.shape), 0, ids)
            table = table.at[0].set(0)
        x: Sequence = Lookup(dropout(table, self.vectors, rngs), ids)
        if self.entries:
            x = dropout(materialize(x), self.entries, rngs)
        return drop_channels(x, self.channels, rngs)


def zoneout(mask: Mask, hidden: int, rate: float, rngs: nnx.Rngs | None) -> Update:
    """Let units keep their old state at random, and on average in prediction (Krueger et al., 2017)."""
    update = mask[..., None]
    if not rate:
        return update
    if rngs is None:
        return update * (1 - rate)
    return update & bernoulli(rngs.dropout(), 1 - rate, (*mask.shape, hidden))


def drop_weights(cell: Cell, rate: float, rngs: nnx.Rngs | None) -> Cell:
    """Weight drop (Merity et al., 2018): one mask on W′ for the whole batch, or on W if there is no W′."""
    if rngs is None or not rate:
        return cell
    cell = copy.copy(cell)
    for name, matrix in ({"W": cell.W} if cell.U is None else cell.recurrent_matrices()).items():
        setattr(cell, name, nnx.Param(dropout(matrix[...], rate, rngs)))
    return cell
