"""Checkpoints for resuming, by Orbax. One holds the best and the latest weights, so they never disagree."""

import re
import shutil
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint.experimental.v1 as ocp

from seqlabel.runs.files import checksum, reading, writing

Arrays = dict[str, dict[str, jax.Array]]

FOLDER = "checkpoints"
KEPT = 2  # the one before the newest is there in case the newest gets damaged


def save(model_folder: Path, position: tuple[int, int], arrays: Arrays, progress: dict[str, Any]) -> None:
    """Save what precedes the given epoch and batch. Every process calls this."""
    path = model_folder.absolute() / FOLDER / "epoch-{}-batch-{}".format(*position)
    notes = {"progress": progress, "crc32": _checksums(arrays)}
    with writing(path, ValueError, RuntimeError):  # TensorStore reports a full disk as a ValueError
        ocp.save_checkpointables(path, arrays, custom_metadata=notes)  # type: ignore[arg-type]
        if jax.process_index() == 0:
            prune(model_folder, KEPT)


def load_newest(model_folder: Path, like: Arrays) -> tuple[Arrays, dict[str, Any]] | None:
    """The arrays, placed as those in `like` are, and the progress. None if nothing was saved yet."""
    saved = _saved(model_folder)
    if not saved:
        return None
    path = saved[-1]
    remedy = f"Delete that folder to resume from {'the checkpoint before it' if saved[1:] else 'the start'}."
    abstract = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=a.sharding), like)
    with reading(path, remedy):
        notes: Any = ocp.checkpointables_metadata(path).custom_metadata
        arrays: Any = ocp.load_checkpointables(path, abstract)
        if notes["crc32"] != _checksums(arrays):
            raise ValueError("its checksum is wrong")
        return arrays, notes["progress"]


def prune(model_folder: Path, keep: int) -> None:
    """Remove all but the newest checkpoints, and what a killed save or removal left behind."""
    kept = _saved(model_folder)[-keep:]
    for path in sorted((model_folder.absolute() / FOLDER).glob("*"), reverse=True):
        if path not in kept:  # renamed first, so that half a checkpoint never has a checkpoint's name
            shutil.rmtree(path.rename(path.with_name(f"{path.name}.old")))


def _saved(model_folder: Path) -> list[Path]:
    """Oldest first. Orbax gives a checkpoint its final name only once it is complete."""
    paths = (model_folder.absolute() / FOLDER).glob("*")
    named = ((re.fullmatch(r"epoch-(\d+)-batch-(\d+)", path.name), path) for path in paths)
    return [path for _, path in sorted((tuple(map(int, m.groups())), path) for m, path in named if m)]


def _checksums(arrays: Arrays) -> dict[str, int]:
    return {name: checksum(group) for name, group in arrays.items()}
