"""Cells by name: the built-in ones, and a user's own as `file.py:Class` or `package.module:Class`."""

import functools
import pkgutil
import runpy
import traceback
from pathlib import Path

from seqlabel.cells import (
    deltanet,
    elman,
    gru,
    indrnn,
    light,
    linear_attention,
    lmu,
    lru,
    lstm,
    lstm_variants,
    mamba,
    minimal,
    oscillators,
    qrnn,
    sru,
)
from seqlabel.cells.base import Cell
from seqlabel.cells.spec import CellSpec, Option, join_options, split_options
from seqlabel.errors import InputError, did_you_mean

CELLS: dict[str, type[Cell]] = {
    "elman": elman.Elman,
    "elman-relu": elman.ElmanReLU,
    "lstm": lstm.LSTM,
    "peephole-lstm": lstm_variants.PeepholeLSTM,
    "coupled-lstm": lstm_variants.CoupledLSTM,
    "layer-norm-lstm": lstm_variants.LayerNormLSTM,
    "projected-lstm": lstm_variants.ProjectedLSTM,
    "slstm": lstm_variants.SLSTM,
    "gru": gru.GRU,
    "gru-before": gru.GRUResetBefore,
    "mgu": light.MGU,
    "ligru": light.LiGRU,
    "cornn": oscillators.CoRNN,
    "lem": oscillators.LEM,
    "lmu": lmu.LMU,
    "indrnn": indrnn.IndRNN,
    "sru": sru.SRU,
    "qrnn": qrnn.QRNN,
    "mingru": minimal.MinGRU,
    "minlstm": minimal.MinLSTM,
    "lru": lru.LRU,
    "rg-lru": lru.RGLRU,
    "mamba": mamba.Mamba,
    "gla": linear_attention.GLA,
    "mlstm": linear_attention.MLSTM,
    "deltanet": deltanet.DeltaNet,
    "gated-deltanet": deltanet.GatedDeltaNet,
}
CellLike = str | type[Cell] | CellSpec


def find_cell(cell: CellLike) -> CellSpec:
    """The cell that a class or a name such as "slstm,heads=4" stands for. A name with a colon runs code."""
    if isinstance(cell, CellSpec):
        return cell
    found: object = cell
    options: dict[str, Option] = {}
    if isinstance(cell, str):
        name, options = split_options(cell)
        found = _import_cell(name) if ":" in name else CELLS.get(name.lower())
        if found is None:
            raise InputError(
                f"There is no cell {name!r}.{did_you_mean(name, CELLS)} "
                f"Choose from {', '.join(CELLS)}, or name your own as my.py:Mine."
            )
    if not (isinstance(found, type) and issubclass(found, Cell)):
        raise InputError(f"The cell must be a name or a subclass of seqlabel.Cell, and {cell!r} is neither.")
    return CellSpec(found).with_options(**options)


def cell_name(cell: CellLike) -> str:
    """How settings and run folders spell `cell`, options included. Only a user's own cell has a colon."""
    if isinstance(cell, str) and is_users(cell):
        return join_options(*split_options(cell))
    found = find_cell(cell)
    built_in = {kind: name for name, kind in CELLS.items()}
    name = built_in.get(found.kind, f"{found.kind.__module__}:{found.kind.__name__}")
    return join_options(name, dict(found.options))


def is_users(name: str) -> bool:
    """Whether finding this cell would run a user's code."""
    return ":" in split_options(name)[0]


def bare_name(name: str) -> str:
    """The name without its file, module or options."""
    return split_options(name)[0].rpartition(":")[2]


def _import_cell(name: str) -> object:
    place, _, attribute = name.rpartition(":")
    try:
        if not place.endswith(".py"):
            return pkgutil.resolve_name(name)
        path = Path(place).resolve()
        defined = _run_file(path, path.stat().st_mtime_ns)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(place)]
        where = f" (line {lines[-1]})" if lines else ""
        raise InputError(f"Could not load the cell {name}{where}: {type(error).__name__}: {error}") from error
    if attribute not in defined:
        raise InputError(f"{place} defines no {attribute!r}.{did_you_mean(attribute, defined)}")
    return defined[attribute]


@functools.cache  # one class for each version of a file, so that compiled programs are found again
def _run_file(path: Path, modified: int) -> dict[str, object]:
    return runpy.run_path(str(path), run_name=path.stem)
