"""Dropout in all its forms. Without `rngs`, which is how prediction calls them, they draw nothing."""

import copy

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from seqlabel.cells.base import Cell
from seqlabel.config.model import ModelSettings
from seqlabel.nn.arrays import Lookup, Mask, Sequence, Update, materialize
from seqlabel.nn.masks import bernoulli
from seqlabel.nn.wrappers import MaskedRecurrence


def dropout(x: Array, rate: float, rngs: nnx.Rngs | None, shape: tuple[int, ...] | None = None) -> Array:
    """Zero a share `rate` of `x` and scale up the rest. A smaller `shape` shares the mask along an axis."""
    if rngs is None or not rate:
        return x
    return x * (bernoulli(rngs.dropout(), 1 - rate, shape or x.shape) / (1 - rate))


def drop_channels(x: Sequence, rate: float, rngs: nnx.Rngs | None) -> Sequence:
    """Drop the same channels at every position of a text (Tompson et al., 2015)."""
    if rngs is None or not rate:
        return x
    x = materialize(x)
    return dropout(x, rate, rngs, x.shape[1:])


def drop_inputs(words: Lookup, settings: ModelSettings, rngs: nnx.Rngs | None) -> Sequence:
    """The four kinds of dropout on embedded text."""
    if rngs is None:
        return words
    table, ids = words
    if settings.word_dropout:  # word 0 stands for the padding and for a dropped word
        ids = jnp.where(bernoulli(rngs.dropout(), settings.word_dropout, ids.shape), 0, ids)
        table = table.at[0].set(0)
    x: Sequence = Lookup(dropout(table, settings.vector_dropout, rngs), ids)
    if settings.embedding_dropout:
        x = dropout(materialize(x), settings.embedding_dropout, rngs)
    return drop_channels(x, settings.channel_dropout, rngs)


def zoneout(mask: Mask, hidden: int, rate: float, rngs: nnx.Rngs | None) -> Update:
    """Let units keep their old state at random, and on average in prediction (Krueger et al., 2017)."""
    update = mask[..., None]
    if not rate:
        return update
    if rngs is None:
        return update * (1 - rate)
    return update & bernoulli(rngs.dropout(), 1 - rate, (*mask.shape, hidden))


def drop_recurrence(
    cell: Cell, x: Sequence, batch: int, settings: ModelSettings, rngs: nnx.Rngs | None
) -> tuple[Cell, Sequence]:
    """Weight drop (Merity et al., 2018) and recurrent dropout (Gal and Ghahramani, 2016).

    Both act on the product O_{i-1} W′ with one mask for all steps. A cell without W′ takes them on X_i W.
    """
    if rngs is None:
        return cell, x
    if settings.weight_drop:
        cell = copy.copy(cell)
        for name in ["W"] if cell.U is None else [name for name in vars(cell) if name.startswith("U")]:
            setattr(cell, name, nnx.Param(dropout(getattr(cell, name)[...], settings.weight_drop, rngs)))
    if cell.U is None:
        return cell, drop_channels(x, settings.recurrent_dropout, rngs)
    if settings.recurrent_dropout:
        cell = MaskedRecurrence(
            cell, dropout(jnp.ones((batch, cell.hidden)), settings.recurrent_dropout, rngs)
        )
    return cell, x
