"""The Python interface. Keyword arguments have the names of the flags."""

import contextlib
import logging
from typing import Any

import numpy as np

from seqlabel.cells.base import Cell
from seqlabel.cells.registry import is_users
from seqlabel.cells.spec import join_options, split_options
from seqlabel.config.fields import convert, flag
from seqlabel.config.settings import Settings
from seqlabel.config.training import ClusterSettings
from seqlabel.data.corpus import Corpus, class_name
from seqlabel.errors import InputError
from seqlabel.inference.classifier import Classifier, stored_settings
from seqlabel.model_spec import engine_name
from seqlabel.notices import notices
from seqlabel.request import (
    Request,
    Source,
    parts_in_memory,
    read_parts,
    refuse_reading_settings,
    shared_headings,
)
from seqlabel.runs import locking
from seqlabel.runs.folder import RunFolder
from seqlabel.runs.manifest import RunManifest, versions
from seqlabel.runs.sources import absolute, sources_to_resume
from seqlabel.training.cluster import failing_together
from seqlabel.training.devices import Devices
from seqlabel.training.session import Session
from seqlabel.training.splits import Splits, check_trainable, fingerprints_of, size_of

log = logging.getLogger(__name__)


def train(
    source: Source,
    out: Source | None = None,
    *,
    data: Source | None = None,
    validation: Source | None = None,
    test: Source | None = None,
    overwrite: bool = False,
    verbose: bool = True,
    **settings: Any,
) -> Classifier:
    """Train on a file, folder or named source, or by a .toml recipe, as `seqlabel train` does."""
    with notices(verbose):
        request = Request.of(source, {"train": data, "validation": validation, "test": test}, settings)
        return _train(request, None, out, overwrite)


def fit(
    texts: Any,
    labels: Any = None,
    *,
    validation: Any = None,
    test: Any = None,
    out: Source | None = None,
    overwrite: bool = False,
    verbose: bool = True,
    **settings: Any,
) -> Classifier:
    """Train on texts and labels, or on a `Corpus`. `validation` and `test` are such a pair, or a `Corpus`.

    With `out`, the run is saved there as it goes, and can be resumed.
    """
    with notices(verbose):
        refuse_reading_settings(texts, settings)
        request = Request.of(None, {}, settings)
        labels = list(labels) if hasattr(labels, "__next__") else labels
        parts = parts_in_memory(texts, labels, validation, test, Settings.of(request.given).reading)
        return _train(request, parts, out, overwrite, _label_values(labels, parts["train"]))


def resume(
    run: Source,
    texts: Any = None,
    labels: Any = None,
    *,
    data: Source | None = None,
    validation: Any = None,
    test: Any = None,
    cell: str | type[Cell] | None = None,
    verbose: bool = True,
    **cluster: Any,
) -> Classifier:
    """Go on with an unfinished run. Name its sources again if they moved; pass again what `fit` was given."""
    if (texts is None and labels is not None) or (texts is not None and data is not None):
        raise InputError("Give the texts with their labels, or their source as data=, or neither.")
    folder, devices = RunFolder(run), Devices(ClusterSettings(**convert(cluster, ClusterSettings)))
    with (
        notices(verbose),
        failing_together(),
        locking.reopened(folder) if devices.is_writer else contextlib.nullcontext(),
    ):
        devices.agree([0])  # the others wait until the writer has the folder
        current = locking.current(folder)
        record = current.read_record()
        settings, kind = stored_settings(current, record, cell)
        if isinstance(cell, str) and is_users(cell):  # the run lacks its folder, which resuming again needs
            record.settings["cell"] = join_options(split_options(cell)[0], dict(kind.options))
        if current is folder and folder.read_results() is not None:
            log.info(f"{run} has already finished.")
            return Classifier.load(run, cell)
        if texts is not None:
            parts = parts_in_memory(texts, labels, validation, test, settings.reading)
        else:
            moved = {"train": data, "validation": validation, "test": test}
            parts = read_parts(sources_to_resume(run, record, moved), settings.reading)
        _check_unchanged(run, record, parts)
        return Session(record, kind, devices, folder, started=True).train(parts)


def _train(
    request: Request,
    parts: Splits | None,
    out: Source | None,
    overwrite: bool = False,
    label_values: tuple[Any, ...] | None = None,
) -> Classifier:
    """Train as requested, on `parts` or else on the request's sources."""
    run = None if out is None else RunFolder(out)
    devices = Devices(request.cluster)
    if run is None and Settings.of(request.given).training.tensorboard:
        raise InputError("tensorboard writes into the run folder. Give one with out=.")
    with (
        failing_together(),
        locking.claimed(run, overwrite) if run and devices.is_writer else contextlib.nullcontext(),
    ):
        parts = parts or request.read()
        check_trainable(parts["train"])
        settings = Settings.of({**request.given, **shared_headings(parts)}, size_of(parts["train"]))
        _warn_of_idle_splits(request, settings, parts)
        record = RunManifest(
            settings=settings.flat(),
            classes=parts["train"].classes,
            label_values=label_values,
            multi_label=parts["train"].multi_label,
            sources={part: absolute(source) for part, source in request.sources.items()},
            fingerprints=fingerprints_of(parts),
            environment=versions() | devices.describe() | {"scan": engine_name(settings.model, request.cell)},
        )
        return Session(record, request.cell, devices, run, started=False).train(parts)


def _warn_of_idle_splits(request: Request, settings: Settings, parts: Splits) -> None:
    splits_anyway = settings.training.folds > 1 or settings.training.test_fraction
    for name in ["validation_fraction"] if splits_anyway else ["validation_fraction", "split_seed"]:
        if "validation" in parts and name in request.given:
            log.warning(f"There is a validation part, so {flag(name)} is not used.")


def _check_unchanged(run: Source, record: RunManifest, parts: Splits) -> None:
    fingerprints = fingerprints_of(parts)
    for part in sorted(fingerprints.keys() | record.fingerprints.keys()):
        if fingerprints.get(part) != record.fingerprints.get(part):
            raise InputError(
                f"The {part} data has changed since {run} began. Give the original with "
                f"--{part.replace('train', 'data')}, or train anew into another folder."
            )


def _label_values(labels: Any, corpus: Corpus) -> tuple[Any, ...] | None:
    """If the labels were numbers, the number for each class, so that predictions are numbers too."""
    values: set[Any] = set()
    for row in () if labels is None else labels:
        values.update(row if np.iterable(row) and not isinstance(row, str | bytes) else [row])
    if not all(isinstance(value, int | float | np.number | np.bool_) for value in values):
        return None
    numbers = {class_name(value): np.asarray(value).item() for value in values}
    if numbers.keys() == set(corpus.classes):
        return tuple(numbers[name] for name in corpus.classes)
    # A threshold or a map made the classes, and they may be whole numbers too.
    are_whole = all(name.isdecimal() and name == str(int(name)) for name in corpus.classes)
    return tuple(map(int, corpus.classes)) if values and are_whole else None
