"""The runs of a comparison. They share one split, and a tokenizer wherever their settings allow."""

import math
import time
from collections.abc import Callable

import msgspec
import numpy as np

from seqlabel.analysis import calibration, metrics
from seqlabel.analysis.lengths import accuracy_by_length
from seqlabel.analysis.metrics import Probabilities
from seqlabel.cells.spec import CellSpec
from seqlabel.config.settings import Settings
from seqlabel.config.text import TextSettings
from seqlabel.data.corpus import Corpus
from seqlabel.errors import DivergedError, InputError
from seqlabel.inference.fold_model import spec_of
from seqlabel.inference.forward import probabilities_of
from seqlabel.inference.scoring import check_labels, targets_of
from seqlabel.lab.cells import outside_embedding
from seqlabel.linear.model import LinearModel
from seqlabel.model_spec import ModelSpec
from seqlabel.runs.manifest import RunManifest
from seqlabel.text.tokenizer import Fitted, fit_tokenizer
from seqlabel.training.devices import Devices
from seqlabel.training.memory import check_memory
from seqlabel.training.session import Session
from seqlabel.training.splits import Splits, make_folds, warn_of_overlap, with_test_part

METRICS = ("accuracy", "macro_f1", "auc", "loss")


class Trial(msgspec.Struct, kw_only=True):
    """What one run gave. One that diverged has no scores."""

    parameters: int
    outside_embedding: int | None = None
    hidden: int | None = None
    diverged: str | None = None
    scores: dict[str, dict[str, float | None]] = {}  # by part
    by_length: dict[str, dict[str, list[float]]] = {}  # by part
    best_epoch: int | None = None
    history: list[dict[str, float]] = []
    seconds: float = 0.0  # all of it, compiling included


class Arena:
    """The rows that every run trains on and is scored on, split as `train` would split them."""

    def __init__(self, parts: Splits, settings: Settings, record: RunManifest, devices: Devices) -> None:
        self.record, self.devices = record, devices
        parts = with_test_part(parts, settings)
        for name in parts.keys() - {"train"}:
            check_labels(parts[name], record, f"The {name} part")
        warn_of_overlap(parts)
        (self.fold,) = make_folds(parts, settings.training)
        self.scored = {"validation": self.fold.validation} | (
            {"test": parts["test"]} if "test" in parts else {}
        )
        self.targets = {name: targets_of(corpus, record) for name, corpus in self.scored.items()}
        self._fitted: dict[TextSettings, Fitted] = {}
        tokenizer = self.fitted(settings.text).tokenizer
        self.lengths = {
            name: tokenizer.encode(part.chunks()).full_lengths for name, part in self.scored.items()
        }

    def fitted(self, text: TextSettings) -> Fitted:
        if text not in self._fitted:
            self._fitted[text] = fit_tokenizer(text, self.fold.train.chunks)
        return self._fitted[text]

    def spec(self, cell: CellSpec, settings: Settings) -> ModelSpec:
        return spec_of(self._record(settings), cell, self.fitted(settings.text).tokenizer.size)

    def check_fits(self, cell: CellSpec, settings: Settings) -> None:
        texts = self.fitted(settings.text).encoded
        check_memory(self.spec(cell, settings), texts, settings.training.batch_size, self.devices.all)

    def check_defined(self, metric: str) -> None:
        for name, targets in self.targets.items():
            undecided = np.full((len(targets), len(self.record.classes)), 0.5)
            if math.isnan(metrics.monitor(metric, targets, undecided)):
                raise InputError(f"The {name} rows leave {metric} undefined. Choose another --metric.")

    def run_network(self, cell: CellSpec, settings: Settings) -> Trial:
        spec, started = self.spec(cell, settings), time.perf_counter()
        trial = Trial(
            parameters=spec.parameters,
            outside_embedding=outside_embedding(spec),
            hidden=settings.model.hidden,
        )
        session = Session(self._record(settings), cell, self.devices, None, started=False)
        try:
            member = session.train_member(self.fold, self.fitted(settings.text))
            trial.history, trial.best_epoch = member.tuning.history, member.tuning.best_epoch
            self._score(
                trial,
                lambda part: member.probabilities(member.logits(part))["network"],
                member.tuning.thresholds.get("network"),
            )
        except DivergedError as error:
            trial.diverged, trial.scores, trial.by_length = str(error), {}, {}
        trial.seconds = time.perf_counter() - started
        return trial

    def run_linear(self, settings: Settings) -> Trial:
        started, record, targets = time.perf_counter(), self.record, self.targets["validation"]
        model = LinearModel.fit(
            self.fold.train.chunks, targets_of(self.fold.train, record), len(record.classes)
        )
        trial = Trial(parameters=model.parameters, seconds=time.perf_counter() - started)
        logits = model.logits(self.fold.validation.chunks())
        temperature = calibration.fit_temperature(logits, targets) if settings.training.calibrate else 1.0

        def predict(part: Corpus) -> Probabilities:
            return probabilities_of(model.logits(part.chunks()) / temperature, record.multi_label)

        thresholds = None
        if record.multi_label:
            thresholds = calibration.tune_thresholds(targets, predict(self.fold.validation)).tolist()
        self._score(trial, predict, thresholds)
        return trial

    def _record(self, settings: Settings) -> RunManifest:
        vectors = self.fitted(settings.text).vectors
        width = {"embedding": vectors.table.shape[1]} if vectors else {}
        return msgspec.structs.replace(self.record, settings=settings.flat() | width)

    def _score(
        self, trial: Trial, predict: Callable[[Corpus], Probabilities], thresholds: list[float] | None
    ) -> None:
        for name, part in self.scored.items():
            with np.errstate(invalid="ignore"):
                targets, probabilities = self.targets[name], predict(part)
            if not np.isfinite(probabilities).all():  # a state can overflow on longer texts
                raise DivergedError(f"The outputs on the {name} part aren't finite.")
            scores = metrics.score(targets, probabilities, self.record.classes, thresholds=thresholds)
            trial.scores[name] = {metric: scores[metric] for metric in METRICS}
            trial.by_length[name] = accuracy_by_length(targets, probabilities, self.lengths[name], thresholds)
