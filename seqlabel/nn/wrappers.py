"""Cells that stand in for another and change one of its products."""

from flax import nnx
from jaxtyping import Array, Float

from seqlabel.cells.base import Blocks, Cell, State


class _Wrapper(Cell):
    def __init__(self, cell: Cell, array: Array) -> None:
        self.cell, self.array, self.hidden = cell, nnx.Variable(array), cell.hidden

    def initial_state(self, batch: int) -> State:
        return self.cell.initial_state(batch)

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        return self.cell.project(x)

    def recur(self, h: Float[Array, "*rows hidden"]) -> Blocks:
        return self.cell.recur(h)

    def step(self, state: State, xw: Blocks, hw: Blocks) -> State:
        return self.cell.step(state, xw, hw)


class MaskedRecurrence(_Wrapper):
    """The cell, with its last output multiplied by a mask on the way into W′."""

    def recur(self, h: Float[Array, "*rows hidden"]) -> Blocks:
        return self.cell.recur(h * self.array[...])


class Projected(_Wrapper):
    """The cell, with the `xw` of one table of words worked out already. For the tuned scan only."""

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        return self.array[...]
