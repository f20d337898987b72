"""The files of a run. Each is replaced whole or not at all, and a damaged one is named."""

import contextlib
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Annotated, Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from seqlabel.errors import InputError, SeqlabelError, StorageError, reason

Content = TypeVar("Content")

CHECKSUMS = "checksums.json"
RESTORE = "Restore it from a copy, or train again."


class _Seal(msgspec.Struct):
    files: Annotated[dict[str, int], msgspec.Meta(min_length=1)]  # the CRC-32 of each


@contextlib.contextmanager
def writing(path: Path, *failures: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (OSError, *failures)
    try:
        yield
    except caught as error:
        raise StorageError(
            f"Could not write {path}: {reason(error)}. What was saved before is intact. "
            "Free some space or fix the folder's permissions, then resume or run again."
        ) from error


@contextlib.contextmanager
def reading(path: Path, remedy: str = RESTORE) -> Iterator[None]:
    try:
        yield
    except SeqlabelError:
        raise
    except Exception as error:  # libraries report a damaged file in many ways
        raise InputError(f"{path} is missing or damaged ({reason(error)}). {remedy}") from error


def draft_of(path: Path) -> Path:
    """Where `path` is written before it gets its name."""
    return path.with_name(f".{path.name}.draft")


def remove(path: Path) -> None:
    """Remove a file or folder, if there is one. A link is never followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    draft = draft_of(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(draft)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def sealing(folder: Path) -> Iterator[Path]:
    """A place to make a folder. Once complete, it gets a checksum for each file and the name `folder`."""
    draft = draft_of(folder)
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        remove(draft)
        try:
            yield draft
            files = _files_in(draft)
            for path in files.values():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            write_json(draft / CHECKSUMS, _Seal({name: _file_checksum(path) for name, path in files.items()}))
            remove(folder)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def check_seal(folder: Path, remedy: str = RESTORE) -> None:
    """Name the first file of a sealed folder that is not as it was written."""
    files = _files_in(folder)
    for name, expected in read_json(folder / CHECKSUMS, _Seal, remedy).files.items():
        with reading(folder / name, remedy):
            if name not in files:
                raise ValueError("there is no such file")
            if _file_checksum(files[name]) != expected:
                raise ValueError("its checksum is wrong")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=1))


def read_json(path: Path, kind: type[Content], remedy: str = RESTORE) -> Content:
    with reading(path, remedy):
        return msgspec.json.decode(path.read_bytes(), type=kind)


def write_weights(path: Path, weights: Mapping[str, Any]) -> None:
    arrays = {name: np.asarray(value, order="C") for name, value in weights.items()}
    write_bytes(path, safetensors.numpy.save(arrays, {"crc32": _array_checksum(arrays)}))


def read_weights(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if file.metadata() != {"crc32": _array_checksum(arrays)}:
            raise ValueError("its checksum is wrong")
    found = {name: array.shape for name, array in arrays.items()}
    for name in sorted(found.keys() | shapes.keys()):
        if found.get(name) != shapes.get(name):
            raise InputError(
                f"{path} doesn't fit the run's settings and cell: {name} is {found.get(name, 'absent')} "
                f"there, and {shapes.get(name, 'absent')} in the model."
            )
    return arrays


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _file_checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            total = zlib.crc32(block, total)
    return total


def _array_checksum(arrays: Mapping[str, np.ndarray]) -> str:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].dtype.str.encode(), total)
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return str(total)
