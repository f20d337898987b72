"""The files of a run. Each is replaced whole or not at all, and a damaged one is named."""

import contextlib
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from seqlabel.errors import InputError, SeqlabelError, StorageError

Content = TypeVar("Content")


@contextlib.contextmanager
def writing(path: Path, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (OSError, *failures) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0][:300]
        raise StorageError(
            f"Could not write {path}: {reason}. What was saved before is intact. "
            "Free some space or mend the folder's permissions, then resume or run again."
        ) from error


@contextlib.contextmanager
def reading(path: Path, remedy: str = "Restore it from a copy, or train again.") -> Iterator[None]:
    try:
        yield
    except SeqlabelError:
        raise
    except Exception as error:  # libraries report a damaged file in many ways
        reason = getattr(error, "strerror", None) or (str(error) or repr(error)).splitlines()[0][:200]
        raise InputError(f"{path} is missing or damaged ({reason}). {remedy}") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=1))


def read_json(path: Path, kind: type[Content]) -> Content:
    with reading(path):
        return msgspec.json.decode(path.read_bytes(), type=kind)


def checksum(arrays: Mapping[str, Any]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total


def write_weights(path: Path, weights: Mapping[str, Any], trained: bool) -> None:
    arrays = {name: np.asarray(value, order="C") for name, value in weights.items()}
    notes = {"crc32": str(checksum(arrays)), "trained": str(int(trained))}
    write_bytes(path, safetensors.numpy.save(arrays, notes))


def read_weights(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> tuple[dict[str, np.ndarray], bool]:
    """The weights, and whether an epoch has trained them."""
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        arrays, notes = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
        if notes["crc32"] != str(checksum(arrays)):
            raise ValueError("its checksum is wrong")
        trained = notes["trained"] == "1"
    found = {name: array.shape for name, array in arrays.items()}
    for name in sorted(found.keys() | shapes.keys()):
        if found.get(name) != shapes.get(name):
            raise InputError(
                f"{path} doesn't fit the run's settings and cell: {name} is {found.get(name, 'absent')} "
                f"there, and {shapes.get(name, 'absent')} in the model."
            )
    return arrays, trained
