"""A series as a corpus holds it: the bytes of a float64 array [time, channels], with NaN where missing."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.limits import MAX_FIELD
from seqlabel.data.table import Table, batched, column_of, frame_of
from seqlabel.errors import InputError

log = logging.getLogger(__name__)

Series = Float[np.ndarray, "time channels"]

DTYPE = np.dtype("<f8")
MAX_CHANNELS = 10_000
LARGEST = 1e100  # its square, which scaling needs, is still finite


class Row(NamedTuple):
    place: int | None  # None for a blank line
    series: Series
    cells: Sequence[Any] = ()  # its labels, and then any other columns


def unpack(chunk: pl.Series, channels: int) -> list[Series]:
    return [np.frombuffer(data, DTYPE).reshape(-1, channels) for data in chunk.to_list()]


def series_table(
    name: str, rows: Iterable[Row], unit: str, settings: ReadingSettings, names: Sequence[str] = ("label",)
) -> Table:
    """Rows of one number of channels, as a table. `names` are those of their cells, the labels first."""
    table = Table(name, ["series", *names], iter(()), unit, fixed=True, label_columns=len(names))

    def checked() -> Iterator[tuple[int | None, int, list[Any]]]:
        first_gap, rows_with_gaps = "", 0
        for number, series, cells in rows:
            place = f"{name}, {unit} {number}"
            if number is not None:
                table.headings.setdefault("row_values", series.size)
                series = _checked(_in_steps(series, settings.channels, place), place)
                table.channels = table.channels or series.shape[1]
                if series.shape[1] != table.channels:
                    raise InputError(
                        f"{place} has {series.shape[1]:,} channel(s), and the rows before it have "
                        f"{table.channels:,}. Give every series the same channels."
                    )
            if (is_missing := np.isnan(series)).any():
                first_gap, rows_with_gaps = first_gap or _place_of(is_missing, place), rows_with_gaps + 1
            yield number, series.size, [series.astype(DTYPE).tobytes(), *cells]
        if rows_with_gaps:
            log.warning(f"{rows_with_gaps:,} series lack values, which are interpolated; first {first_gap}.")

    def frames() -> Iterator[pl.DataFrame]:
        for batch in batched(checked()):
            places, _, cells = zip(*batch, strict=True)
            series, *others = zip(*cells, strict=True)
            yield frame_of([pl.Series(series, dtype=pl.Binary), *map(column_of, others)], places)

    table.frames = frames()
    return table


def _in_steps(series: Series, channels: int | None, place: str) -> Series:
    """--channels divides a flat row of values into steps."""
    if not channels or series.shape[1] != 1:
        return series
    if len(series) % channels:
        raise InputError(
            f"{place} has {len(series):,} values, which don't divide into steps of {channels:,} channels. "
            "Check --channels and --label-column."
        )
    return series.reshape(-1, channels)


def _checked(series: Series, place: str) -> Series:
    """Without the steps at its end that have no value, since those are how a table pads a short series."""
    if not 1 <= series.shape[1] <= MAX_CHANNELS or series.size > MAX_FIELD:
        raise InputError(
            f"{place} has {len(series):,} steps of {series.shape[1]:,} channels. A series can have from 1 to "
            f"{MAX_CHANNELS:,} channels and up to {MAX_FIELD:,} values."
        )
    if (is_huge := abs(series) > LARGEST).any():
        raise InputError(
            f"{_place_of(is_huge, place)} is {series[is_huge][0]}, beyond the limit of ±{LARGEST:g}. "
            "Correct it, or write NaN if it is missing."
        )
    filled = np.flatnonzero(~np.isnan(series).all(axis=1))
    return series[: filled[-1] + 1 if len(filled) else 0]


def _place_of(marked: np.ndarray, place: str) -> str:
    step, channel = np.argwhere(marked)[0] + 1
    return f"{place}, step {step}" + (f", channel {channel}" if marked.shape[1] > 1 else "")
