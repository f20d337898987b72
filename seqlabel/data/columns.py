"""Which column is the text and which the label."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.labels import MISTAKEN
from seqlabel.data.limits import MAX_FIELD, too_long
from seqlabel.data.names import LABEL_NAMES, TEXT_NAMES, key
from seqlabel.data.table import Table, as_numbers, listed, shown
from seqlabel.errors import InputError, did_you_mean

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """Positions in a table. `kept` holds the id and group columns, under the names that were asked for."""

    table: Table
    text: tuple[int, ...]
    label: tuple[int, ...]
    kept: dict[str, int]

    def texts(self, frame: pl.DataFrame) -> pl.Series:
        texts, *others = (self.table.strings(frame, column) for column in self.text)
        for other in others:
            gap = pl.when((texts != "") & (other != "")).then(pl.lit(" ")).otherwise(pl.lit(""))
            texts = pl.select(pl.concat_str(texts, gap, other)).to_series()
        if (texts.str.len_bytes() > MAX_FIELD).any() and (long := texts.str.len_chars() > MAX_FIELD).any():
            raise too_long(self.table.place(frame, long))
        return texts

    def others(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({name: self.table.strings(frame, column) for name, column in self.kept.items()})


def matches(table: Table, name: str) -> list[int]:
    """The columns of that name; failing that, those of nearly that name."""
    exact = [i for i, other in enumerate(table.names) if other == name]
    return exact or [i for i, other in enumerate(table.names) if key(other) == key(name)]


def find(table: Table, name: str, flag: str) -> int:
    """The position of a column given by name, or by number from 1."""
    found = matches(table, name)
    if len(found) > 1:
        numbers = " or ".join(str(column + 1) for column in found)
        raise InputError(f"{table.name} has several columns named {name!r}. Give {flag} {numbers}.")
    if found:
        return found[0]
    if name.isdecimal() and 1 <= int(name) <= len(table.names):
        return int(name) - 1
    raise InputError(
        f"{table.name} has no column {name!r} ({flag}). Its columns are {listed(table.names)}."
        + did_you_mean(name, table.names)
    )


def choose(table: Table, sample: pl.DataFrame, settings: ReadingSettings, labelled: bool) -> Columns:
    """The columns that the settings name, and for the rest the only sensible choice."""
    wanted = {name: "--id-column" for name in settings.id_column}
    wanted |= {name: "--group-column" for name in settings.group_column if labelled}
    if table.fixed:
        return _fixed(table, settings, wanted, labelled)
    kept = {name: find(table, name, flag) for name, flag in wanted.items()}
    text = tuple(find(table, name, "--text-column") for name in settings.text_column)
    label = tuple(find(table, name, "--label-column") for name in settings.label_column if labelled)
    if len({*text, *label}) < len(text) + len(label):
        raise InputError(f"{table.name}: --text-column and --label-column name one column twice.")

    sample = sample.head(2000)
    values = [table.strings(sample, column).str.strip_chars() for column in range(len(table.names))]
    free = [column for column in range(len(values)) if column not in (*text, *label)]
    if not text:
        prose = [column for column in free if _is_prose(values[column])]
        unclaimed = [c for c in free if key(table.names[c]) not in LABEL_NAMES and c not in kept.values()]
        named = _named(table, free, "text", TEXT_NAMES)
        # A column of ratings may be called "review".
        named = [c for c in named if not prose or key(table.names[c]) == "text" or not _is_number(values[c])]
        text = (_only(table, "text", named or prose or [c for c in unclaimed if not _is_number(values[c])]),)
    if labelled and not label:
        free = [column for column in free if column not in (*text, *kept.values())]
        free = [c for c in free if not _is_id(table.names[c]) and (values[c] != "").any()] or _named(
            table, free, "label", LABEL_NAMES
        )
        repeating = [column for column in free if 1 < values[column].n_unique() <= len(sample) / 2]
        short = [column for column in free if not _is_prose(values[column])]
        label = (_only(table, "label", _named(table, free, "label", LABEL_NAMES) or repeating or short),)

    if (
        len(label) == 1
        and len(sample) >= 50
        and not (settings.label_separator or sample.dtypes[label[0]] == pl.List)
    ):
        labels = values[label[0]]
        if _is_prose(labels) and labels.n_unique() > 0.9 * len(labels):
            raise InputError(
                f"{table.name}: nearly every row has a label of its own in column "
                f"{shown(table.names[label[0]])}, such as {shown(labels[0])}. {MISTAKEN}"
            )
    described = f"text from column {_names(table, text)}"
    log.info(f"{table.name}: {described}" + (f", label from {_names(table, label)}." if label else "."))
    return Columns(table, text, label, kept)


def _fixed(table: Table, settings: ReadingSettings, wanted: dict[str, str], labelled: bool) -> Columns:
    """A run's column names belong to its own file, and mustn't stop it from reading folders or lines."""
    if labelled and len(table.names) == 1:
        raise InputError(f"{table.name} is read as plain lines, which have no labels. Check --format.")
    asked = (*settings.text_column, *settings.label_column[: None if labelled else 0], *wanted)
    if unused := [name for name in asked if not matches(table, name)]:
        log.info(f"{table.name} has no columns to choose from, so {listed(unused)} is not looked for.")
    kept = {name: find(table, name, flag) for name, flag in wanted.items() if name not in unused}
    return Columns(table, (0,), (1,) if labelled else (), kept)


def _names(table: Table, columns: Sequence[int]) -> str:
    return listed([table.names[column] for column in columns])


def _named(table: Table, free: list[int], best: str, good: set[str]) -> list[int]:
    keys = {column: key(table.names[column]) for column in free}
    return [c for c in free if keys[c] == best] or [c for c in free if keys[c] in good]


def _only(table: Table, role: str, candidates: list[int]) -> int:
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(
            f"{table.name} has no column that looks like the {role}. Its columns are {listed(table.names)}. "
            f"Name one with --{role}-column, or check --separator and --format."
        )
    several = "joined" if role == "text" else "read as 0/1 columns"
    raise InputError(
        f"{table.name}: the {role} could be in any of the columns {_names(table, candidates)}. "
        f"Choose with --{role}-column; several are {several}."
    )


def _is_id(name: str) -> bool:
    return key(name) in ("id", "idx", "index") or name.endswith(("_id", "Id", "ID", " id"))


def _is_number(values: pl.Series) -> bool:
    return as_numbers(values.filter(values != "")).null_count() == 0


def _is_prose(values: pl.Series) -> bool:
    """Mostly different values, with spaces between letters or in a script that needs none."""
    values = values.filter(values != "")
    wordy = values.str.contains(r"\p{L}\S*\s+\S*\p{L}|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{4}")
    return wordy.sum() > len(values) / 2 and values.n_unique() > len(values) / 2
