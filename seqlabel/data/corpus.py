"""Texts with their labels: what every source is read into."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.labels import MARKS, ROW_OF_MARKS, Labeller, as_lists, class_name, flat, sorted_classes
from seqlabel.data.limits import MAX_FIELD, too_long
from seqlabel.data.spool import Block, Spool
from seqlabel.data.table import Table, cell, column_of, frame_of
from seqlabel.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Rows of text, with a label or a list of labels each, or with none. Large ones stay on disk."""

    _blocks: Sequence[Block]
    source_rows: np.ndarray  # each row's number in its source, from 1, as `predict` counts the rows
    _labels: pl.Series | None = None  # categories, or lists of them
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)  # the id and group columns, as text
    _declared: tuple[str, ...] = ()  # the classes, when 0/1 columns name them
    headings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # text_column and label_column

    @staticmethod
    def of(texts: Any, labels: Any = None, settings: ReadingSettings | None = None) -> "Corpus":
        """A corpus of data in memory. Of the settings, those about labels apply."""
        strings = _texts(texts)
        corpus = Corpus(Spool(in_memory=math.inf).store(strings), np.arange(1, len(strings) + 1))
        if labels is None:
            return corpus
        in_matrix = getattr(labels, "ndim", 1) == 2
        if in_matrix and labels.shape[1] == 1 and isinstance(labels, np.ndarray):
            labels, in_matrix = labels[:, 0], False
        values = [_label(value, row, in_matrix) for row, value in enumerate(_as_list(labels, "labels"))]
        if len(values) != len(strings):
            raise InputError(f"There are {len(strings):,} texts but {len(values):,} labels. Give one each.")
        table = Table("labels", ["label"], iter(()), unit="item", fixed=True)
        labeller = Labeller(settings or ReadingSettings())
        classes = labeller.label(table, frame_of([column_of(values)], np.arange(len(values))), (0,))
        labeller.finish("The data")
        corpus = replace(corpus, _labels=classes)
        return corpus.take(classes.is_not_null().arg_true().to_numpy()) if classes.has_nulls() else corpus

    @staticmethod
    def concat(corpora: Sequence["Corpus"]) -> "Corpus":
        """The rows of several corpora, in order."""
        if any(corpus.multi_label for corpus in corpora):
            corpora = [corpus.as_multi_label() for corpus in corpora]
        labels = [corpus._labels for corpus in corpora if corpus._labels is not None]
        if labels and len(labels) < len(corpora):
            raise InputError("Texts with labels can't be joined to texts without.")
        shared = [c for c in corpora[0].columns.columns if all(c in corpus.columns for corpus in corpora)]
        return Corpus(
            [block for corpus in corpora for block in corpus._blocks],
            np.concatenate([corpus.source_rows for corpus in corpora]),
            pl.concat(labels, rechunk=True) if labels else None,
            pl.concat(corpus.columns.select(shared) for corpus in corpora) if shared else pl.DataFrame(),
            tuple(dict.fromkeys(name for corpus in corpora for name in corpus._declared)),
        )

    def __len__(self) -> int:
        return len(self.source_rows)

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} rows, {len(self.classes):,} classes)"

    @cached_property
    def texts(self) -> list[str]:
        """Every text, in memory. `chunks` walks a large corpus without that cost."""
        return [text for chunk in self.chunks() for text in chunk.to_list()]

    @cached_property
    def labels(self) -> list[str] | list[list[str]] | None:
        return None if self._labels is None else self._labels.to_list()

    @property
    def multi_label(self) -> bool:
        return self._labels is not None and self._labels.dtype == pl.List

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The class names, sorted; those of 0/1 columns keep the order of the columns."""
        found = set() if self._labels is None else set(flat(self._labels).unique())
        return self._declared + sorted_classes(found.difference(self._declared))

    def label_counts(self) -> dict[str, int]:
        if not self.classes:
            return {}
        counts = np.bincount(self._ids(self.classes), minlength=len(self.classes))
        return {name: int(count) for name, count in zip(self.classes, counts, strict=True)}

    def targets(self, classes: Sequence[str]) -> np.ndarray:
        """Each row's index in `classes`, or -1; for several labels per row, a [rows, classes] mask."""
        ids = self._ids(classes)
        if not self.multi_label:
            return ids
        rows = np.repeat(np.arange(len(self)), self._labels_per_row())
        mask = np.zeros((len(self), len(classes)), bool)
        mask[rows[ids >= 0], ids[ids >= 0]] = True
        return mask

    def chunks(self) -> Iterator[pl.Series]:
        """The texts in order, about 8 MB at most at a time."""
        return (block.texts() for block in self._blocks)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Corpus":
        """A view of some rows, given in ascending order. No text is copied."""
        rows = np.asarray(rows, np.int64)
        if len(rows) and (rows[0] < 0 or rows[-1] >= len(self) or (np.diff(rows) <= 0).any()):
            raise ValueError(f"Rows must ascend, from 0 up to {len(self) - 1}.")
        starts = np.cumsum([0, *(len(block.rows) for block in self._blocks)])
        cuts = np.searchsorted(rows, starts)
        blocks = [
            Block(block.load, block.rows[rows[first:end] - start])
            for block, start, first, end in zip(self._blocks, starts, cuts, cuts[1:], strict=False)
            if end > first
        ]
        labels = None if self._labels is None else self._labels.gather(rows)
        columns = self.columns[rows] if self.columns.width else self.columns
        return replace(
            self, _blocks=blocks, source_rows=self.source_rows[rows], _labels=labels, columns=columns
        )

    def as_multi_label(self) -> "Corpus":
        """The same rows with a list of labels each, as a multi-label model needs them."""
        return self if self._labels is None else replace(self, _labels=as_lists(self._labels))

    def spread(self, count: int) -> "Corpus":
        """`count` rows: the first of each class, in proportion to its size, and at least one."""
        assert self._labels is not None
        pairs = as_lists(self._labels).to_frame("label").with_row_index().explode("label", empty_as_null=True)
        share = (pl.int_range(pl.len()) / pl.len()).over("label")  # of its class that comes before a row
        rows = pairs.with_columns(share=share).group_by("index").agg(pl.min("share")).sort("share", "index")
        return self.take(rows["index"].head(count).sort().to_numpy())

    def text_hashes(self) -> np.ndarray:
        """A uint64 per row, equal for equal texts. Don't save them: they vary with the polars version."""
        return np.concatenate([np.empty(0, np.uint64), *(chunk.hash().to_numpy() for chunk in self.chunks())])

    def fingerprint(self) -> str:
        """A digest of the texts and labels, in order, that depends on nothing else."""
        content, lengths = hashlib.sha256(), hashlib.sha256()
        for chunk in self.chunks():
            content.update(chunk.str.join("").cast(pl.Binary).item())
            lengths.update(chunk.str.len_bytes().to_numpy().astype("<i8").tobytes())
        digest = hashlib.sha256(content.digest() + lengths.digest() + json.dumps(self.classes).encode())
        if self._labels is not None:
            digest.update(self._ids(self.classes).astype("<i4").tobytes())
        if self.multi_label:
            digest.update(self._labels_per_row().astype("<i4").tobytes())
        return digest.hexdigest()

    def _ids(self, classes: Sequence[str]) -> np.ndarray:
        if self._labels is None:
            raise InputError("These texts have no labels.")
        ids = flat(self._labels).cast(pl.Enum(classes), strict=False).to_physical()
        return ids.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def _labels_per_row(self) -> np.ndarray:
        assert self._labels is not None
        return self._labels.list.len().to_numpy()


def as_corpus(texts: Any, labels: Any = None, reading: ReadingSettings | None = None) -> Corpus:
    if not isinstance(texts, Corpus):
        return Corpus.of(texts, labels, reading)
    if labels is not None:
        raise InputError("A Corpus brings its own labels. Pass it alone, or pass its .texts with the labels.")
    return texts


def _as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes):
        raise InputError(f"The {what} are one string. Give a list, even of one: [{values[:20]!r}].")
    unordered = isinstance(values, Mapping | set | frozenset)
    is_table = hasattr(values, "columns") and hasattr(values, "shape")
    if unordered or is_table or not np.iterable(values):
        raise InputError(f"The {what} must be a list, an array or one column, not a {type(values).__name__}.")
    # Not an array's own tolist, which would widen a float32 0.1 to 0.10000000149.
    return values.to_list() if isinstance(values, pl.Series) else list(values)


def _texts(texts: Any) -> pl.Series:
    if not (isinstance(texts, pl.Series) and texts.dtype == pl.String and not texts.has_nulls()):
        values = _as_list(texts, "texts")
        for row, text in enumerate(values):
            if not isinstance(text, str):
                raise InputError(f"texts, item {row} is {text!r:.40}, not a string. Remove or replace it.")
        texts = column_of(values)
    if texts.estimated_size() > MAX_FIELD and (long := texts.str.len_chars() > MAX_FIELD).any():
        raise too_long(f"texts, item {long.arg_true()[0]}")
    return texts


def _label(value: Any, row: int, in_matrix: bool) -> str | list[str | None] | None:
    if isinstance(value, str | bytes) or not np.iterable(value):
        return cell(value)
    labels = sorted(value, key=str) if isinstance(value, set | frozenset) else _as_list(value, "labels")
    names = [cell(label) for label in labels]
    if None in names:
        raise InputError(f"labels, item {row} holds a missing value. Remove it.")
    # A list [0, 1] may name two classes, but a row of a matrix doesn't.
    if in_matrix and {class_name(name) for name in names} <= MARKS:
        raise InputError(f"labels, item {row} {ROW_OF_MARKS}")
    return names
