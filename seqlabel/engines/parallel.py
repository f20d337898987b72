"""A linear recurrence in logarithmic depth, by associative scan (Blelloch, 1990)."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from seqlabel.cells.base import Cell, LinearCell, State
from seqlabel.engines.base import EVERY_PLATFORM, Direction, Job, Result, in_turn
from seqlabel.nn.arrays import Mask, Outputs


class Parallel:
    name = "parallel"
    platforms: tuple[str, ...] = EVERY_PLATFORM
    takes_projected = True

    def limitation(self, cell: Cell, job: Job) -> str | None:
        if not isinstance(cell, LinearCell):
            return "it needs a linear cell or a matrix memory, such as mingru or deltanet"
        return "it has neither zoneout nor recomputation" if job.zoneout or job.recompute else None

    def run(self, directions: tuple[Direction, ...], mask: Mask, recompute: bool) -> Result:
        return in_turn(functools.partial(_scan, mask), directions, mask)


def _scan(mask: Mask, direction: Direction, reverse: bool) -> tuple[Outputs, State]:
    def compose(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return second[0] * first[0], second[0] * first[1] + second[1]

    cell, state, xw = direction.cell, direction.state, direction.xw()
    assert isinstance(cell, LinearCell)
    a, b = cell.coefficients(xw)
    real = jnp.expand_dims(mask, range(2, state[-1].ndim + 1))
    a, b = jnp.broadcast_arrays(jnp.where(real, a, 1), jnp.where(real, b, 0))  # the identity at the padding
    a, b = jax.lax.associative_scan(compose, (a, b), reverse=reverse)
    states = cell.emit(a * state[-1] + b, xw)

    lengths = mask.sum(axis=0)
    end = jnp.zeros_like(lengths) if reverse else jnp.maximum(lengths - 1, 0)

    def last(entry: Array, first: Array) -> Array:
        is_empty = jnp.expand_dims(lengths == 0, range(1, first.ndim))
        return jnp.where(is_empty, first, entry[end, jnp.arange(len(end))])

    return states[0], tuple(map(last, states, state))
