"""The recurrence, written to be read. Every faster way to run it is tested against this one."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Shaped

from seqlabel.cells.base import Blocks, Cell, State
from seqlabel.nn.arrays import Outputs, Sequence, Update, materialize


def scan(cell: Cell, x: Sequence, update: Update, state: State, reverse: bool) -> tuple[Outputs, State]:
    """Run `cell` along `x` from `state`, and return the output at every position and the last state.

    Padding leaves the state as it is. So a run in reverse waits in its first state until it meets the
    last real token, and no text has to be turned around.
    """

    def advance(state: State, position: tuple[Blocks, Array]) -> tuple[State, Array]:
        xw, update = position
        state = masked_step(cell, state, xw, cell.recur(state[0]), update)
        return state, state[0]

    state, outputs = jax.lax.scan(advance, state, (cell.project(materialize(x)), update), reverse=reverse)
    return outputs, state


def masked_step(cell: Cell, state: State, xw: Blocks, hw: Blocks, update: Shaped[Array, "batch _"]) -> State:
    """One step of the cell, taken only where `update` says so."""
    pairs = zip(cell.step(state, xw, hw), state, strict=True)
    if update.dtype == bool:
        return tuple(jnp.where(update, new, old) for new, old in pairs)
    return tuple(update * new + (1 - update) * old for new, old in pairs)
