"""Where a corpus keeps its texts: the first blocks in memory, the rest in an anonymous temporary file."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import polars as pl

from seqlabel.data.limits import CHUNK
from seqlabel.errors import SeqlabelError

IN_MEMORY = 64_000_000  # bytes of text
ROW_BYTES = 16  # that polars spends on a row, beside its text


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a stored run of texts."""

    load: Callable[[], pl.Series]
    rows: np.ndarray

    def texts(self) -> pl.Series:
        stored = self.load()
        return stored if len(stored) == len(self.rows) else stored.gather(self.rows)


class Spool:
    """Turns texts into blocks of bounded size. Its file lives as long as any block needs it."""

    def __init__(self, in_memory: float | None = None) -> None:
        self._room = IN_MEMORY if in_memory is None else in_memory
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def store(self, texts: pl.Series) -> list[Block]:
        if (size := texts.estimated_size() + ROW_BYTES * len(texts)) <= min(CHUNK, self._room):  # one block
            self._room -= size
            return [Block(texts.alias("text").clone, np.arange(len(texts), dtype=np.uint32))] if size else []
        sizes = texts.cast(pl.Binary).bin.size().to_numpy().astype(np.int64) + ROW_BYTES
        _, starts, lengths = np.unique(sizes.cumsum() // (2 * CHUNK), return_index=True, return_counts=True)
        blocks = []
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            run = texts.slice(start, length).alias("text")
            self._room -= sizes[start : start + length].sum()
            load = run.clone if self._room >= 0 else self._write(run)
            blocks.append(Block(load, np.arange(length, dtype=np.uint32)))
        return blocks

    def _write(self, texts: pl.Series) -> Callable[[], pl.Series]:
        data = io.BytesIO()
        texts.to_frame().write_ipc_stream(data)
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, io.SEEK_END)
            size = self._file.write(data.getbuffer())
            self._file.flush()
        except OSError as error:
            raise SeqlabelError(
                f"The texts can't be kept in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for them."
            ) from error
        return partial(self._read, self._file, start, size)

    def _read(self, file: IO[bytes], start: int, size: int) -> pl.Series:
        # Read, not mapped: mapped pages would count as this process's memory.
        with self._lock:
            file.seek(start)
            data = file.read(size)
        return pl.read_ipc_stream(data).to_series()
