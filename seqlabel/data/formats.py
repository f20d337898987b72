"""One file to a table, whatever its format."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.binary import excel_table, parquet_table
from seqlabel.data.delimited import delimited_table, is_table
from seqlabel.data.files import byte_blocks, line_blocks, suffix_of
from seqlabel.data.json_rows import json_lines_table, json_table
from seqlabel.data.table import PLACE, Table, frame_of, shown
from seqlabel.errors import InputError
from seqlabel.series.ts import ts_table

log = logging.getLogger(__name__)

FORMATS = {
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"},
    **{".parquet": "parquet", ".pq": "parquet", ".ts": "ts", ".npz": "npz"},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
}
DELIMITED = ("auto", "csv", "tsv")
APPLIES_TO = {
    "separator": DELIMITED,
    "quoting": DELIMITED,
    "header": (*DELIMITED, "excel"),
    "sheet": ("excel",),
}
ARCHIVES = (".tar", ".tgz", ".7z", ".rar", ".zst")
HEAD_BLOCKS = 1  # a megabyte, from which the format and the dialect are worked out
LABEL = r"__label__\S*"


def file_table(path: Path, settings: ReadingSettings, labelled: bool) -> Table:
    name, suffix = str(path), suffix_of(path)
    format = FORMATS.get(suffix, "auto") if settings.format == "auto" else settings.format
    if suffix in ARCHIVES:
        raise InputError(f"{name} is an archive. Unpack it, and name the file or folder inside.")
    for option, formats in APPLIES_TO.items():
        if getattr(settings, option) is not None and format not in formats:
            log.warning(f"--{option} does not apply to {name}.")
    if format == "ts":
        return ts_table(path, settings, labelled)
    if format == "npz":
        raise InputError(f"{name} is an .npz file among others. Name it by itself.")
    if format == "parquet":
        return parquet_table(path)
    if format == "excel":
        return excel_table(path, settings)
    if format in ("json", "jsonl"):
        return json_table(path, settings)

    blocks = line_blocks(name, byte_blocks(path), settings.encoding)
    first = list(itertools.islice(blocks, HEAD_BLOCKS))
    head = list(itertools.chain.from_iterable(first))
    if format == "auto":
        format = _format_of(head, settings, labelled)
    if format in ("csv", "tsv"):
        rest = itertools.chain.from_iterable(blocks)
        return delimited_table(name, head, rest, settings, "," if format == "csv" else "\t", labelled)
    blocks = itertools.chain(first, blocks)
    if format == "lines":
        return lines_table(name, blocks)
    if format == "fasttext":
        frames = (_fasttext_frame(name, lines, settings, labelled) for lines in _line_frames(blocks))
        return Table(name, ["text", "label"], frames, fixed=True, lone_labels_are_single=True)
    return json_lines_table(name, itertools.chain.from_iterable(blocks))


def lines_table(name: str, blocks: Iterable[list[str]]) -> Table:
    """A text per line, blank ones too."""
    return Table(name, ["text"], _line_frames(blocks), fixed=True)


def _format_of(head: list[str], settings: ReadingSettings, labelled: bool) -> str:
    lines = [line for line in head if line.strip()]
    has_label = [re.search(rf"(^|\s){LABEL}", line) is not None for line in lines[:10]]
    # Lines to predict on may mention a label without being fastText.
    if any(has_label) and (labelled or all(has_label) or lines[0].startswith("__label__")):
        return "fasttext"
    if lines and re.match(r'\s*\{\s*"[^"]*"\s*:.*\}\s*$', lines[0]):
        return "jsonl"
    return "csv" if labelled or is_table(head, settings) else "lines"


def _line_frames(blocks: Iterable[list[str]]) -> Iterator[pl.DataFrame]:
    start = 1
    for lines in blocks:
        texts = pl.Series(lines, dtype=pl.String).str.strip_chars_end("\r\n")
        yield frame_of([texts], np.arange(start, start + len(lines)))
        start += len(lines)


def _fasttext_frame(
    name: str, lines: pl.DataFrame, settings: ReadingSettings, labelled: bool
) -> pl.DataFrame:
    """Labels usually lead a line, but fastText takes them from anywhere in it."""
    lines = lines.with_columns(pl.when(pl.col("0").str.contains(r"\S")).then(PLACE).alias(PLACE))
    lines = lines.with_columns(pl.col("0").str.replace(r"^\u{feff}__label__", "__label__"))
    found = lines["0"].str.extract_all(rf"(?:^|\s){LABEL}")
    if labelled and settings.label_separator is None and not settings.literal_labels:
        glued = lines.filter(found.list.join("").str.contains(r"[,;|]\S"))
        if len(glued):
            line, place, *_ = glued.row(0)
            raise InputError(
                f"{name}, line {place}: a label runs on past a separator in {shown(line)}. Put a space "
                "after each label, or give --literal-labels if all of that is the class's name."
            )
    labels = found.list.eval(pl.element().str.strip_chars_start().str.strip_prefix("__label__"))
    labels = pl.select(pl.when(labels.list.join("") != "").then(labels)).to_series()
    texts = lines["0"].str.replace(rf"^\s*(?:{LABEL}\s+)*{LABEL}\s?", "")
    if texts.str.contains("__label__", literal=True).any():
        texts = texts.str.replace_all(rf"\s{LABEL}", "")
    return frame_of([texts, labels], lines[PLACE])
