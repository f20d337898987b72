"""The .ts format of aeon and sktime: @ lines, and then a line `1,2,3:4,5,6:label` for each series."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.files import byte_blocks, line_blocks
from seqlabel.data.table import NUMBER, NoLabelColumnError, Table, listed, shown
from seqlabel.errors import InputError
from seqlabel.series.values import Row, Series, series_table

Header = dict[str, list[str]]  # the words after each @key


def ts_table(path: Path, settings: ReadingSettings, labelled: bool) -> Table:
    name = str(path)
    every_line = itertools.chain.from_iterable(line_blocks(name, byte_blocks(path), settings.encoding))
    stripped = ((number, line.strip()) for number, line in enumerate(every_line, 1))
    lines = ((number, line) for number, line in stripped if line and not line.startswith(("#", "%")))
    header = _header(name, lines)
    if _is_set(header, "timestamps"):
        raise InputError(f"{name} has time stamps. Resample it to even steps, and save it without them.")
    has_label = _is_set(header, "classlabel") or _is_set(header, "targetlabel")
    if labelled and not has_label:
        raise NoLabelColumnError(f"{name} has no labels: neither @classLabel nor @targetLabel is true.")
    if labelled and _is_set(header, "targetlabel") and not (settings.objective or settings.makes_classes):
        raise InputError(
            f"{name} has measurements for labels (@targetLabel true). Give --objective regression."
        )
    classes = header["classlabel"][1:] if _is_set(header, "classlabel") else []
    known = {label.casefold() for label in classes}

    def rows() -> Iterator[Row]:
        for number, line in lines:
            place, fields = f"{name}, line {number}", line.split(":")
            label = fields.pop().strip() if has_label else None
            if label is not None and ("," in label or not fields):
                raise InputError(f"{place} doesn't end in a colon and a label. Add one.")
            series = _series(fields, place)
            _check_declared(header, series, place)
            if labelled and known and label and label.casefold() not in known:
                raise InputError(
                    f"{place} has the label {shown(label)}, and @classLabel lists only "
                    f"{listed(classes, 10)}. Correct one of the two."
                )
            yield Row(number, series, [label])

    return series_table(name, rows(), "line", settings)


def _header(name: str, lines: Iterator[tuple[int, str]]) -> Header:
    header: Header = {}
    for number, line in lines:
        if not line.startswith("@"):
            raise InputError(
                f"{name}, line {number} is {shown(line)}, but only lines that start with @ or # can come "
                "before @data. If this is no .ts file, give its --format."
            )
        key, *words = line.split()
        if key.lower() == "@data":
            if words:
                raise InputError(f"{name}, line {number} goes on after @data. Begin a new line there.")
            return header
        header[key[1:].lower()] = words
    raise InputError(f"{name} has no @data line, and so no series. It may be cut short.")


def _is_set(header: Header, key: str) -> bool:
    return [word.lower() for word in header.get(key, [])[:1]] == ["true"]


def _series(fields: list[str], place: str) -> Series:
    channels = []
    for channel, field in enumerate(fields, 1):
        cells = ["nan" if cell.strip() == "?" else cell for cell in field.split(",")]
        try:
            channels.append(np.array(cells, np.float64))
        except ValueError:
            number = rf"(?i){NUMBER}|nan"
            step = next(step for step, cell in enumerate(cells) if not re.fullmatch(number, cell.strip()))
            raise InputError(
                f"{place}, step {step + 1}, channel {channel} is {shown(cells[step])}. "
                "Write numbers like 1234.5, and ? for a missing one."
            ) from None
    if len(lengths := sorted(set(map(len, channels)))) > 1:
        raise InputError(
            f"{place} has channels of {lengths[0]:,} to {lengths[-1]:,} steps. Fill the shorter ones with ?."
        )
    return np.stack(channels, axis=1)


def _check_declared(header: Header, series: Series, place: str) -> None:
    """A line that was cut, or joined to the next, no longer has the size that the header gives."""
    sizes = {"dimensions": (series.shape[1], "channel(s)")}
    if _is_set(header, "equallength"):
        sizes["serieslength"] = len(series), "steps"
    declared = header | {"dimensions": ["1"]} if _is_set(header, "univariate") else header
    for key, (size, unit) in sizes.items():
        if declared.get(key) and declared[key][0] != str(size):
            raise InputError(
                f"{place} has {size:,} {unit}, and the header says {shown(declared[key][0])}. "
                "Correct one of the two."
            )
