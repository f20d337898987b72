"""Which way to run the recurrence. All give the same numbers; they differ in speed and memory."""

import functools
from collections.abc import Callable

import jax

from seqlabel.cells.base import Cell, LinearCell, State
from seqlabel.config.model import ModelSettings
from seqlabel.errors import InputError
from seqlabel.nn.arrays import Outputs
from seqlabel.nn.parallel import parallel_scan
from seqlabel.nn.scan import scan
from seqlabel.nn.tuned import tuned_scan

Engine = Callable[..., tuple[Outputs, State]]


def engine_name(settings: ModelSettings, cell: type[Cell], platform: str | None = None) -> str:
    """`settings.scan`, with "auto" decided for the platform."""
    can_be_parallel = issubclass(cell, LinearCell) and not settings.zoneout
    if settings.scan == "parallel" and not can_be_parallel:
        raise InputError("--scan parallel needs a linear cell, such as mingru or lru, and no --zoneout.")
    if settings.scan != "auto":
        return settings.scan
    if settings.recompute or (platform or jax.default_backend()) == "cpu":
        return "tuned"
    return "parallel" if can_be_parallel else "plain"


def choose_engine(settings: ModelSettings, cell: type[Cell]) -> Engine:
    tuned = functools.partial(tuned_scan, recompute=settings.recompute)
    engines: dict[str, Engine] = {"plain": scan, "parallel": parallel_scan, "tuned": tuned}
    return engines[engine_name(settings, cell)]
