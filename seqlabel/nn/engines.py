"""Which way to run the recurrence. All give the same numbers; they differ in speed and memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from seqlabel.cells.base import Cell, LinearCell, State
from seqlabel.config.model import ModelSettings
from seqlabel.errors import InputError
from seqlabel.nn.arrays import Lookup, Outputs, Sequence, Update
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
    tuned: Engine = functools.partial(tuned_scan, recompute=settings.recompute)
    # A recurrent dropout mask has a row for each text, but travels inside the cell, which is not split.
    if jax.sharding.get_abstract_mesh().auto_axes and not settings.recurrent_dropout:
        tuned = functools.partial(_on_each_device, tuned)
    engines: dict[str, Engine] = {"plain": scan, "parallel": parallel_scan, "tuned": tuned}
    return engines[engine_name(settings, cell)]


def _on_each_device(
    engine: Engine, cell: Cell, x: Sequence, update: Update, state: State, reverse: bool
) -> tuple[Outputs, State]:
    """Each device scans its own texts. Left to XLA, they would sum their gradients at every time step."""
    whole, by_text, by_text_in_time = jax.P(), jax.P("batch"), jax.P(None, "batch")
    x_parts: Any = by_text_in_time
    if isinstance(x, Lookup):  # each projects its share of the words, and then gets the others'
        x_parts = Lookup(by_text, by_text_in_time)  # type: ignore[arg-type]
        engine = functools.partial(engine, complete=lambda xw: jax.lax.all_gather(xw, "batch", tiled=True))
    return jax.shard_map(
        functools.partial(engine, reverse=reverse),
        in_specs=(whole, x_parts, by_text_in_time, by_text),
        out_specs=(by_text_in_time, by_text),
        check_vma=False,
    )(cell, x, update, state)
