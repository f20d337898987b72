"""From what a label column holds to the names of classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from seqlabel.config.inherited import is_inherited
from seqlabel.config.reading import ReadingSettings
from seqlabel.data.limits import MAX_CLASSES
from seqlabel.data.table import NUMBER, Table, as_numbers, cell, listed, shown
from seqlabel.errors import InputError

MISTAKEN = "A text column was probably mistaken for the label: check --label-column."
MARKS = {"0", "1", "true", "false"}
ROW_OF_MARKS = "is a row of 0s and 1s. List the names of the classes that it has."
YES_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def class_name(value: Any) -> str:
    """The class that a label stands for: 1, 1.0 and " 1 " are all "1", but "01" and "1.10" stay."""
    name = unicodedata.normalize("NFC", cell(value) or "").strip()
    return re.sub(r"\A([+-]?[0-9]+)\.0+\Z", r"\1", name)


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers in numeric order, then names in code point order."""
    return tuple(sorted(names, key=lambda n: (0, float(n), n) if re.fullmatch(NUMBER, n) else (1, 0, n)))


def flat(labels: pl.Series) -> pl.Series:
    """Every label of every row."""
    return labels.explode(empty_as_null=False, keep_nulls=False) if labels.dtype == pl.List else labels


def as_lists(labels: pl.Series) -> pl.Series:
    return labels if labels.dtype == pl.List else labels.reshape((-1, 1)).arr.to_list()


def _folded(name: str) -> str:
    """One spelling for labels that differ in case, a final period, width or invisible characters."""
    plain = re.sub("[\u200b\u200e\u200f\ufeff]", "", unicodedata.normalize("NFKC", name))
    return class_name(plain.lower().rstrip(".。")) or name


class Labeller:
    """Labels the frames of one corpus, and watches the set of classes as it grows."""

    def __init__(self, settings: ReadingSettings) -> None:
        self.settings = settings
        self.may_be_classes = is_inherited(settings, "threshold")  # until the first frame has been seen
        self.seen: dict[str, str] = {}  # folded spelling -> class
        self.classes: set[str] = set()
        self.map: dict[str, str] = {}
        for label, name in settings.label_pairs:
            if self.map.setdefault(self._name(label), class_name(name)) != class_name(name):
                raise InputError(f"--label-map gives {label!r} two classes. Keep one.")
        # Labels that already are the classes pass through, unless the two could be confused: with 1=0 5=1,
        # a file of 0s and 1s must not turn into all 0s.
        same = {self._name(name): name for name in self.map.values() if name}
        if all(self.map.get(label, name) == name for label, name in same.items()):
            self.map |= same

    def label(self, table: Table, frame: pl.DataFrame, columns: tuple[int, ...]) -> pl.Series:
        """A class or a list of classes for each row; null where the label map drops the row."""
        if self.may_be_classes and self._are_classes([frame.to_series(column) for column in columns]):
            self.settings = replace(self.settings, threshold=None)
        self.may_be_classes = False
        if len(columns) > 1:
            marks = [
                pl.when(self._marks(table, frame, column)).then(pl.lit(class_name(table.names[column])))
                for column in columns
            ]
            labels = pl.select(pl.concat_list(marks).list.drop_nulls()).to_series()
        elif self.settings.threshold is not None:
            labels = self._marks(table, frame, columns[0]).cast(pl.UInt8).cast(pl.String)
        else:
            labels = self._classes(table, frame, columns[0])
        return labels.cast(pl.List(pl.Categorical) if labels.dtype == pl.List else pl.Categorical)

    def _are_classes(self, columns: list[pl.Series]) -> bool:
        """Whether these are no scores, as the training's labels were, but what its threshold made of them."""
        threshold = self.settings.threshold
        if threshold is None or any(column.dtype == pl.List for column in columns):
            return True
        return not 0 < threshold <= 1 and set(as_numbers(pl.concat(columns)).unique()) == {0, 1}

    def _name(self, label: str) -> str:
        return _folded(class_name(label)) if self.settings.similar_labels == "merge" else class_name(label)

    def _marks(self, table: Table, frame: pl.DataFrame, column: int) -> pl.Series:
        """Whether each row's score reaches the threshold, or its 0/1 column is set."""
        values = table.strings(frame, column).str.strip_chars()
        _require_labels(table, frame, column, values == "")
        if self.settings.threshold is not None:
            return table.numbers(frame, column, "--threshold") >= self.settings.threshold
        numbers = as_numbers(values.str.to_lowercase().replace(YES_NO))
        if (bad := ~numbers.is_in([0.0, 1.0]).fill_null(False)).any():
            raise InputError(
                f"{table.place(frame, bad)}: each of several label columns must hold 0 or 1, but "
                f"{table.names[column]!r} holds {shown(values.filter(bad)[0])}. For scores, give --threshold."
            )
        return numbers == 1

    def _classes(self, table: Table, frame: pl.DataFrame, column: int) -> pl.Series:
        labels = frame.to_series(column)
        if self.settings.label_separator and labels.dtype != pl.List:
            # pandas writes a list into a CSV file as ['a', 'b'].
            printed = labels.str.extract(r"^\s*\[(.*)\]\s*$").str.replace_all("['\"]", "")
            labels = printed.fill_null(labels).fill_null("").str.split(self.settings.label_separator)
        spellings = flat(labels).drop_nulls().unique(maintain_order=True).to_list()
        names = {spelling: self._name(spelling) for spelling in spellings}
        if labels.dtype == pl.List:
            _require_labels(table, frame, column, labels.is_null())
            if set(names.values()) <= MARKS and (marks := labels.list.len() > 2).any():
                raise InputError(f"{table.place(frame, marks)} {ROW_OF_MARKS}")
        else:
            blank = [spelling for spelling, name in names.items() if not name]
            _require_labels(table, frame, column, labels.is_in(blank).fill_null(True))

        classes = {}
        for spelling, name in names.items():
            if name and (problem := self._admit(name)):
                place = table.place(frame, as_lists(labels).list.contains(spelling))
                raise InputError(f"{place}: {problem}")
            classes[spelling] = self.map.get(name, name) or None
        if labels.dtype != pl.List:
            return labels.replace_strict(classes, return_dtype=pl.String)
        mapped = labels.list.eval(pl.element().replace(classes).drop_nulls()).list.unique(maintain_order=True)
        dropped = [spelling for spelling, name in names.items() if name and not classes[spelling]]
        lost_all = (mapped.list.len() == 0) & labels.list.eval(pl.element().is_in(dropped)).list.any()
        return pl.select(pl.when(~lost_all).then(mapped)).to_series()

    def _admit(self, name: str) -> str | None:
        """Count a label among the classes, or say what is wrong with it."""
        if name in self.map:
            return None
        if self.map:
            return (
                f"--label-map doesn't say what the label {shown(name)} becomes. "
                f"Add {shown(name + '=CLASS')}, or {shown(name + '=')} to drop its rows."
            )
        self.classes.add(name)
        if len(self.classes) > MAX_CLASSES:
            return (
                f"the labels pass the limit of {MAX_CLASSES:,} classes. {MISTAKEN} "
                "If they are scores, give --threshold."
            )
        twin = self.seen.setdefault(_folded(name), name)
        if twin != name and self.settings.similar_labels == "refuse":
            return (
                f"the labels {shown(twin)} and {shown(name)} differ only in case, width or a final period. "
                "Give --similar-labels merge to make them one class, or --similar-labels keep."
            )
        return None

    def refuse_joined(self, name: str) -> None:
        """Read as they stand, joined labels would make a class of every combination."""
        if self.settings.label_separator is None and (found := _joined(self.classes)):
            separator, labels = found
            raise InputError(
                f"{name} has labels that look like lists: {listed(labels, 3)}. Give --label-separator "
                f"{separator!r} to split them, or --label-separator '' to keep each as one class."
            )


def _joined(classes: Collection[str]) -> tuple[str, list[str]] | None:
    for separator in ",;|":
        labels = [
            name
            for name in classes
            if separator in name
            and (name[0] + name[-1] == "[]" or all(part.strip() in classes for part in name.split(separator)))
        ]
        if labels:
            return separator, sorted(labels)
    return None


def _require_labels(table: Table, frame: pl.DataFrame, column: int, missing: pl.Series) -> None:
    if missing.any():
        skip = "" if table.fixed else f", or leave such rows out with --where \"{table.names[column]} != ''\""
        raise InputError(f"{table.place(frame, missing)} has no label. Give it one{skip}.")
