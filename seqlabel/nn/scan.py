"""The recurrence, written to be read. Every faster way to run it is tested against this one."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from seqlabel.cells.base import Blocks, Cell, State
from seqlabel.nn.arrays import Outputs, Update

RecurrentMask = Float[Array, "batch hidden"] | None  # recurrent dropout's, the same at every position


def scan(
    cell: Cell,
    x: Float[Array, "time batch inputs"],
    update: Update,
    state: State,
    reverse: bool,
    recurrent_mask: RecurrentMask = None,
) -> tuple[Outputs, State]:
    """Run `cell` along `x` from `state`, and return the output at every position and the last state.

    `update` is false at the padding, which leaves the state as it is. So a run in reverse waits in its first
    state until it meets the last real token, and no sequence has to be turned around.

    Every position multiplies by the same W′. Differentiating the scan runs it the other way, from the last
    state to the first, and the gradient of W′ is the sum over positions of O_{i-1}ᵀ times that of `hw`.
    """

    def advance(state: State, position: tuple[Blocks, Array]) -> tuple[State, Array]:
        xw, update = position
        hw = recurrent_product(cell, state[0], recurrent_mask)
        state = masked_step(cell, state, xw, hw, update, recurrent_mask)
        return state, state[0]

    state, outputs = jax.lax.scan(advance, state, (cell.project(x), update), reverse=reverse)
    return outputs, state


def recurrent_product(cell: Cell, h: Float[Array, "*rows hidden"], recurrent_mask: RecurrentMask) -> Blocks:
    """`hw` = O_{i-1} W′."""
    return cell.recur(h if recurrent_mask is None else h * recurrent_mask)


def masked_step(
    cell: Cell,
    state: State,
    xw: Blocks,
    hw: Blocks,
    update: Shaped[Array, "batch _"],
    recurrent_mask: RecurrentMask = None,
) -> State:
    """One step of the cell, taken only where `update` is true. Under zoneout it may be a fraction."""

    def choose(new: Array, old: Array) -> Array:
        share = update if old.ndim == 2 else update.reshape(-1, *[1] * (old.ndim - 1))
        return jnp.where(share, new, old) if share.dtype == bool else share * new + (1 - share) * old

    new_state = cell.with_recurrent_mask(recurrent_mask).step(state, xw, hw)
    return tuple(map(choose, new_state, state))
