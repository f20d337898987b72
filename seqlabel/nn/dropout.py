"""Dropout in all its forms. Without `rngs`, which is how prediction calls them, they draw nothing."""

import copy
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from seqlabel.cells.base import Cell
from seqlabel.nn.arrays import Lookup, Mask, Sequence, Update, materialize
from seqlabel.nn.masks import bernoulli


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
