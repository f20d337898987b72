"""Some texts as the padded arrays of one batch. XLA compiles for each shape, so shapes are few and fixed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Int

from seqlabel.errors import InputError
from seqlabel.nn.arrays import Tokens
from seqlabel.text.encoded import Encoded, numbered

Rows = Int[np.ndarray, " _"]


class Shape(NamedTuple):
    time: int
    batch: int
    words: int
    table_rows: int = 0  # the distinct embedding rows, where they are counted


class Packed(NamedTuple):
    rows: Rows  # the texts; the rest of the batch is filler of length 0
    tokens: Tokens
    table_rows: Rows | None  # if present, `tokens.words` points into this and not into the table


def round_up(number: float, multiple: int) -> int:
    return max(1, -int(-number // multiple)) * multiple


def check_ids(texts: Encoded, vocabulary: int) -> None:
    """JAX would clamp an id outside the table, and so give a wrong answer without a word."""
    ids = texts.ids if texts.pieces is None else texts.pieces
    if ids.size and not 0 <= ids.min() <= ids.max() < vocabulary:
        raise InputError(f"Token ids must be from 0 to {vocabulary - 1}, not {ids.min()} to {ids.max()}.")


def gather(texts: Encoded, rows: Rows, count_table_rows: bool) -> Packed:
    """The texts in arrays of just the size they need."""
    lengths = texts.lengths[rows]
    positions = np.arange(lengths.max())[:, None]
    real = positions < lengths
    distinct, places = numbered(texts.ids[(texts.offsets[rows] + positions)[real]])
    ids = np.zeros(real.shape, np.int32)
    ids[real] = places + 1
    distinct = np.concatenate([[0], distinct])
    words = distinct[:, None] if texts.pieces is None else texts.pieces[distinct]
    if not count_table_rows:
        return Packed(rows, Tokens(words, ids, lengths), None)
    table_rows, words = numbered(words)
    return Packed(rows, Tokens(words, ids, lengths), table_rows)


def shape_of(packed: Packed) -> Shape:
    time, batch = packed.tokens.ids.shape
    return Shape(
        time, batch, len(packed.tokens.words), 0 if packed.table_rows is None else len(packed.table_rows)
    )


def pack(texts: Encoded, rows: Rows, shapes: Sequence[Shape]) -> Iterator[Packed]:
    """The texts in the first shape that holds them. Unusually many distinct words make two batches."""
    tight = gather(texts, rows, count_table_rows=shapes[0].table_rows > 0)
    needed = shape_of(tight)
    shape = next((s for s in shapes if all(a <= b for a, b in zip(needed, s, strict=True))), None)
    if shape is None:
        for half in np.array_split(rows, 2):
            yield from pack(texts, half, shapes)
        return
    words, ids, lengths = tight.tokens
    tokens = Tokens(pad(words, shape.words), pad(ids, shape.time, shape.batch), pad(lengths, shape.batch))
    yield Packed(rows, tokens, None if tight.table_rows is None else pad(tight.table_rows, shape.table_rows))


def pad(array: np.ndarray | Array, *sizes: int, dtype: type = np.int32) -> np.ndarray:
    """`array` with zeros added until its first axes have these sizes."""
    padded: np.ndarray = np.zeros((*sizes, *array.shape[len(sizes) :]), dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
