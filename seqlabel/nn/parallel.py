"""A linear recurrence in logarithmic depth, by associative scan (Blelloch, 1990)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from seqlabel.cells.base import LinearCell, State
from seqlabel.nn.arrays import Outputs, Sequence, Update, materialize


def parallel_scan(
    cell: LinearCell, x: Sequence, update: Update, state: State, reverse: bool
) -> tuple[Outputs, State]:
    """What `scan` gives at the real tokens, for an `update` that is true or false for a whole text."""

    def compose(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return second[0] * first[0], second[0] * first[1] + second[1]

    xw = cell.project(materialize(x))
    a, b = cell.coefficients(xw)
    identity_at_padding = jnp.where(update, a, jnp.ones_like(b)), jnp.where(update, b, 0)
    a, b = jax.lax.associative_scan(compose, identity_at_padding, reverse=reverse)
    states = cell.emit(a * state[-1] + b, xw)

    lengths = update.sum(axis=0, keepdims=True)
    end = jnp.zeros_like(lengths) if reverse else jnp.maximum(lengths - 1, 0)
    last = (jnp.take_along_axis(entry, end, axis=0)[0] for entry in states)
    return states[0], tuple(jnp.where(lengths[0] > 0, new, old) for new, old in zip(last, state, strict=True))
