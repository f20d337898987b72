"""The plain scan as an engine."""

from typing import Any

from seqlabel.cells.base import Cell, State
from seqlabel.engines.base import EVERY_PLATFORM, Direction, Job, Result, in_turn
from seqlabel.nn.arrays import Mask, Outputs
from seqlabel.nn.scan import scan


class Plain:
    name = "plain"
    platforms: tuple[str, ...] = EVERY_PLATFORM
    takes_projected = False

    def limitation(self, cell: Cell, job: Job) -> str | None:
        return "it does not recompute" if job.recompute else None

    def run(self, directions: tuple[Direction, ...], mask: Mask, recompute: bool) -> Result:
        def run_one(one: Direction, reverse: bool) -> tuple[Outputs, State]:
            x: Any = one.x
            return scan(one.cell, x, one.update(mask), one.state, reverse, one.recurrent_mask)

        return in_turn(run_one, directions, mask)
