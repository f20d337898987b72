"""Cells by name: the built-in ones, and a user's own as `file.py:Class` or `package.module:Class`."""

import functools
import pkgutil
import runpy
import traceback
from pathlib import Path

from seqlabel.cells import elman, gru, indrnn, light, lru, lstm, lstm_variants, minimal, sru
from seqlabel.cells.base import Cell
from seqlabel.errors import InputError, did_you_mean

CELLS: dict[str, type[Cell]] = {
    "elman": elman.Elman,
    "elman-relu": elman.ElmanReLU,
    "lstm": lstm.LSTM,
    "peephole-lstm": lstm_variants.PeepholeLSTM,
    "coupled-lstm": lstm_variants.CoupledLSTM,
    "layer-norm-lstm": lstm_variants.LayerNormLSTM,
    "slstm": lstm_variants.SLSTM,
    "gru": gru.GRU,
    "gru-before": gru.GRUResetBefore,
    "mgu": light.MGU,
    "ligru": light.LiGRU,
    "indrnn": indrnn.IndRNN,
    "sru": sru.SRU,
    "mingru": minimal.MinGRU,
    "minlstm": minimal.MinLSTM,
    "lru": lru.LRU,
    "rg-lru": lru.RGLRU,
}


def find_cell(cell: str | type[Cell]) -> type[Cell]:
    """The class that `cell` stands for. A name with a colon runs the user's code."""
    found: object = cell
    if isinstance(cell, str):
        found = _import_cell(cell) if ":" in cell else CELLS.get(cell.lower())
        if found is None:
            raise InputError(
                f"There is no cell {cell!r}.{did_you_mean(cell, CELLS)} "
                f"Choose from {', '.join(CELLS)}, or name your own as my.py:Mine."
            )
    if not (isinstance(found, type) and issubclass(found, Cell)):
        raise InputError(f"The cell must be a name or a subclass of seqlabel.Cell, and {cell!r} is neither.")
    return found


def cell_name(cell: str | type[Cell]) -> str:
    """How settings and run folders spell `cell`. Only a user's own cell has a colon."""
    if isinstance(cell, str) and ":" in cell:
        return cell
    found = find_cell(cell)
    built_in = {kind: name for name, kind in CELLS.items()}
    return built_in.get(found, f"{found.__module__}:{found.__name__}")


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
