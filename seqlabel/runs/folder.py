"""The run folder: its layout, its record, and who may write to it. docs/runs.md describes the format."""

import contextlib
import importlib.metadata
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from seqlabel.errors import InputError
from seqlabel.runs.files import read_json, write_json, writing

FORMAT = 1
RECORD, RESULTS, REPORT, OUT_OF_FOLD = "run.json", "results.json", "report.html", "out_of_fold.csv"
MODELS, TENSORBOARD, LOCK = "models", "tensorboard", ".lock"
WEIGHTS, TUNING, LINEAR = "weights.safetensors", "model.json", "linear"  # in each model's folder
PACKAGES = ("seqlabel", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "polars")


class Record(msgspec.Struct, kw_only=True):
    """What is known before the first step."""

    format: int = FORMAT
    settings: dict[str, Any]
    classes: tuple[str, ...]
    label_values: tuple[bool | int | float, ...] | None = None  # where Python's numbers were the labels
    multi_label: bool
    sources: dict[str, str]  # by part; empty for data that was passed in memory
    fingerprints: dict[str, str]
    environment: dict[str, str]


class _Version(msgspec.Struct):
    format: int


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def model(self, number: int) -> Path:
        """The folder of one fold's model, from 1. A run without folds has only the first."""
        return self.path / MODELS / str(number)

    def read_record(self) -> Record:
        if not (self.path / RECORD).is_file():
            raise InputError(f"{self.path} is not a run: it has no {RECORD}. Give the --out of a training.")
        root = self.path.resolve()
        for entry in root.rglob("*"):
            if entry.is_symlink() and not entry.resolve().is_relative_to(root):
                raise InputError(f"{entry} links to a place outside the run. Copy the file itself there.")
        version = read_json(self.path / RECORD, _Version).format
        if version != FORMAT:
            raise InputError(
                f"{self.path} has run format {version}, and this seqlabel reads format {FORMAT}. Upgrade it."
            )
        return read_json(self.path / RECORD, Record)

    def read_results(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        return read_json(self.path / RESULTS, dict[str, Any]) if (self.path / RESULTS).exists() else None

    @contextlib.contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        """Hold the folder for a new run. A place where that would destroy something unasked is refused."""
        self._check_free(overwrite)
        is_new = not self.path.exists()
        with self.locked():
            self._check_free(overwrite)
            try:
                yield
            finally:
                if is_new and not any(self.path.glob("[!.]*")):  # refused before it began
                    shutil.rmtree(self.path, ignore_errors=True)

    def _check_free(self, overwrite: bool) -> None:
        with writing(self.path):
            if (self.path / RECORD).exists():
                if not overwrite:
                    raise InputError(
                        f"{self.path} already holds a run. Choose another --out, go on with "
                        "`seqlabel resume`, or replace it with --overwrite."
                    )
            elif self.path.is_file() or any(self.path.glob("[!.]*")):
                raise InputError(f"{self.path} is neither empty nor a run. Choose a new folder for --out.")

    def start(self, record: Record) -> None:
        """Begin a run here. Of an earlier one, only seqlabel's own files are removed."""
        with writing(self.path):
            for name in RESULTS, REPORT, OUT_OF_FOLD:
                (self.path / name).unlink(missing_ok=True)
            for name in MODELS, TENSORBOARD:
                if (self.path / name).exists():
                    shutil.rmtree(self.path / name)
        write_json(self.path / RECORD, record)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system releases the lock when this one dies."""
        import filelock

        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        with writing(self.path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(
                    f"Another process is writing to {self.path}. Wait, or use another --out."
                ) from None
        try:
            yield
        finally:
            lock.release()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in PACKAGES
    }
