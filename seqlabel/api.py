"""The Python interface. Keyword arguments have the names of the flags."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from seqlabel.cells.base import Cell
from seqlabel.cells.registry import cell_name, find_cell
from seqlabel.cells.shapes import check_shapes
from seqlabel.config import tasks
from seqlabel.config.fields import convert, fill, names
from seqlabel.config.reading import ReadingSettings
from seqlabel.config.settings import Settings, override, read_recipe
from seqlabel.config.training import ClusterSettings
from seqlabel.data import sources
from seqlabel.data.corpus import Corpus, class_name
from seqlabel.errors import InputError
from seqlabel.nn.engines import engine_name
from seqlabel.notices import notices
from seqlabel.prediction.classifier import Classifier, as_corpus, stored_settings
from seqlabel.runs import claims
from seqlabel.runs.folder import RunFolder
from seqlabel.runs.record import Record, versions
from seqlabel.runs.sources import absolute, sources_to_resume
from seqlabel.training.cluster import failing_together, join
from seqlabel.training.devices import Devices
from seqlabel.training.parts import Parts, check_trainable, size_of
from seqlabel.training.session import Session

log = logging.getLogger(__name__)

Source = str | Path
# The reading settings that mean something for texts and labels that are already in memory.
LABEL_SETTINGS = {"label_separator", "label_map", "threshold", "similar_labels"}


@dataclasses.dataclass
class Request:
    """What was asked for, checked as far as it can be without the data."""

    given: dict[str, Any]
    cell: type[Cell]
    cluster: ClusterSettings
    sources: dict[str, str]

    @staticmethod
    def of(
        source: Source | None, parts: Mapping[str, Source | None], keywords: Mapping[str, Any]
    ) -> "Request":
        """`source` is the training data or a recipe; `parts` names sources that override the recipe's."""
        flags, own = dict(keywords), names(ClusterSettings)
        cluster = ClusterSettings(
            **convert({name: flags.pop(name) for name in own if name in flags}, ClusterSettings)
        )
        join(cluster)
        cell = flags.get("cell")
        if "cell" in flags:
            flags["cell"] = cell_name(flags["cell"])
        recipe, found = dict[str, Any](), {} if source is None else {"train": str(source)}
        if str(source).lower().endswith(".toml"):
            recipe, found = read_recipe(Path(str(source)).expanduser())
        elif source is not None and parts.get("train") is not None:
            raise InputError(
                f"--data goes with a recipe, and {source} is not a .toml file. Give one of the two."
            )
        if parts.get("test") is not None:
            recipe.pop("test_fraction", None)
        found |= {part: str(source) for part, source in parts.items() if source is not None}
        is_task = tasks.is_task(found.get("train"))
        given = override(tasks.RECIPE | recipe if is_task else recipe, flags)
        if is_task:
            tasks.check_uncut(found["train"], Settings.of(given).text.max_length)
        model = Settings.of(given).model
        kind = find_cell(cell or model.cell)
        check_shapes(kind, model.embedding, model.hidden)
        engine_name(model, kind)
        return Request(
            given | {"cell": cell_name(cell or model.cell)} if "cell" in given else given,
            kind,
            cluster,
            found,
        )

    def read(self) -> dict[str, Corpus]:
        if "train" not in self.sources:
            raise InputError("The recipe names no data. Give it with --data.")
        return read_parts(self.sources, Settings.of(self.given).reading)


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
        return train_request(request, None, out, overwrite)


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
        return train_request(request, parts, out, overwrite, _label_values(labels, parts["train"]))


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
    folder, devices = RunFolder(run), Devices(fill(ClusterSettings, convert(cluster, ClusterSettings)))
    with (
        notices(verbose),
        failing_together(),
        claims.reopened(folder) if devices.is_writer else contextlib.nullcontext(),
    ):
        devices.agree([0])  # the others wait until the writer has the folder
        current = claims.current(folder)
        record = current.read_record()
        settings, kind = stored_settings(current, record, cell)
        if current is folder and folder.read_results() is not None:
            log.info(f"{run} has already finished.")
            return Classifier.load(run, cell)
        if texts is not None:
            parts = parts_in_memory(texts, labels, validation, test, settings.reading)
        else:
            moved = {"train": data, "validation": validation, "test": test}
            parts = read_parts(sources_to_resume(run, record, moved), settings.reading)
        fingerprints = _fingerprints(parts)
        for part in sorted(fingerprints.keys() | record.fingerprints.keys()):
            if fingerprints.get(part) != record.fingerprints.get(part):
                raise InputError(
                    f"The {part} data has changed since {run} began. Give the original with "
                    f"--{part.replace('train', 'data')}, or train anew into another folder."
                )
        return Session(record, kind, devices, folder, started=True).train(parts)


def train_request(
    request: Request,
    parts: Parts | None,
    out: Source | None,
    overwrite: bool = False,
    label_values: tuple[Any, ...] | None = None,
) -> Classifier:
    """Train as requested, on `parts` or else on the request's sources."""
    run, devices = None if out is None else RunFolder(out), Devices(request.cluster)
    early = Settings.of(request.given)
    if run is None and early.training.tensorboard:
        raise InputError("tensorboard writes into the run folder. Give one with out=.")
    with (
        failing_together(),
        claims.claimed(run, overwrite) if run and devices.is_writer else contextlib.nullcontext(),
    ):
        parts = parts or request.read()
        check_trainable(parts["train"])
        if "validation" in parts and "validation_fraction" in request.given:
            log.warning("There is a validation part, so --validation-fraction is not used.")
        settings = Settings.of(request.given, size_of(parts["train"]))
        record = Record(
            settings=settings.flat(),
            classes=parts["train"].classes,
            label_values=label_values,
            multi_label=parts["train"].multi_label,
            sources={part: absolute(source) for part, source in request.sources.items()},
            fingerprints=_fingerprints(parts),
            environment=versions() | devices.describe() | {"scan": engine_name(settings.model, request.cell)},
        )
        return Session(record, request.cell, devices, run, started=False).train(parts)


def read_parts(named: Mapping[str, str], reading: ReadingSettings) -> dict[str, Corpus]:
    """The training source's own parts, and in their place those that were named apart."""
    parts = sources.read_parts(named["train"], reading)
    if "train" not in parts:
        raise InputError(
            f"{named['train']} has no train part, only {', '.join(parts)}. Name the one to train on."
        )
    for part in named.keys() - {"train"}:
        parts[part] = sources.read(
            named[part], dataclasses.replace(reading, pool_parts=False, limit=None), part=part
        )
    return parts


def refuse_reading_settings(texts: Any, settings: Mapping[str, Any]) -> None:
    """Most of them could do nothing to data that is already in memory."""
    usable = set() if isinstance(texts, Corpus) else LABEL_SETTINGS
    for name in settings.keys() & set(names(ReadingSettings)) - usable - {"group_column"}:
        raise InputError(f"{name} is about reading a source. Pass it to seqlabel.read or seqlabel.train.")


def parts_in_memory(
    texts: Any, labels: Any, validation: Any, test: Any, reading: ReadingSettings
) -> dict[str, Corpus]:
    parts = {"train": as_corpus(texts, labels, reading)}
    for name, part in ("validation", validation), ("test", test):
        if isinstance(part, Corpus):
            parts[name] = part
        elif isinstance(part, tuple | list) and len(part) == 2:
            parts[name] = Corpus.of(part[0], part[1], reading)
        elif part is not None:
            raise InputError(f"{name} must be a pair (texts, labels) or a Corpus from seqlabel.read.")
    return parts


def _label_values(labels: Any, corpus: Corpus) -> tuple[Any, ...] | None:
    """If the labels were numbers, the number for each class, so that predictions are numbers too."""
    rows = () if labels is None else labels
    values = {
        value for row in rows for value in (row if np.iterable(row) and not isinstance(row, str) else [row])
    }
    numbers = {
        class_name(v): np.asarray(v).item()
        for v in values
        if isinstance(v, int | float | np.number | np.bool_)
    }
    if len(numbers) < len(values) or numbers.keys() != set(corpus.classes):
        return None
    return tuple(numbers[name] for name in corpus.classes)


def _fingerprints(parts: Parts) -> dict[str, str]:
    return {part: corpus.fingerprint() for part, corpus in parts.items()}
