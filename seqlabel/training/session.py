"""A whole training: for each fold a tokenizer, a network and its tuning; then the scores."""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable

import numpy as np

from seqlabel.analysis import metrics
from seqlabel.analysis.report import length_histogram
from seqlabel.cells.spec import CellSpec
from seqlabel.data.corpus import Corpus
from seqlabel.errors import DivergedError, InputError
from seqlabel.inference.classifier import Classifier
from seqlabel.inference.fold_model import FoldModel, spec_of
from seqlabel.inference.forward import probabilities_of, run_network
from seqlabel.inference.scoring import check_labels, targets_of
from seqlabel.model_spec import Weights
from seqlabel.process import return_freed_memory
from seqlabel.runs.folder import INITIAL, TUNING, RunFolder
from seqlabel.runs.manifest import RunManifest
from seqlabel.text.encoded import Encoded
from seqlabel.text.tokenizer import Fitted, fit_tokenizer
from seqlabel.training import results, stopping
from seqlabel.training.calibration import tune
from seqlabel.training.checkpointer import Checkpointer, Signals, seconds_of
from seqlabel.training.devices import Devices
from seqlabel.training.display import Display
from seqlabel.training.initial import initial_weights
from seqlabel.training.loader import BatchLoader, class_weights, total_steps
from seqlabel.training.loop import train_epochs
from seqlabel.training.memory import check_memory
from seqlabel.training.splits import Fold, Splits, make_folds, warn_of_overlap, with_test_part
from seqlabel.training.step import Step
from seqlabel.training.trainer import Trainer, is_sparse
from seqlabel.training.writer import RunWriter

log = logging.getLogger(__name__)

Start = tuple[FoldModel, Encoded]  # an untrained model, and its training texts


class Session:
    def __init__(
        self, record: RunManifest, cell: CellSpec, devices: Devices, run: RunFolder | None, started: bool
    ) -> None:
        """`started` says that `run` already holds this training, which is to be resumed."""
        self.record, self.cell, self.devices, self.started = record, cell, devices, started
        self.settings = record.resolved()
        self.store = RunWriter(run, record, devices) if run else None
        self.first: Start | None = None
        self.restored_seconds = 0.0

    def train(self, parts: Splits) -> Classifier:
        clock, store = time.perf_counter(), self.store
        self.devices.check_same("settings and data", [self.record.settings, self.record.fingerprints])
        parts = with_test_part(parts, self.settings)
        for name in parts.keys() - {"train"}:
            check_labels(parts[name], self.record, f"The {name} part")
        warn_of_overlap(parts)
        folds = make_folds(parts, self.settings.training)

        with (
            self._begun(folds),
            # Several processes can stop only at a moment that they agree on.
            Signals(store.how_to_resume if store else None, patient=self.devices.is_cluster) as signals,
        ):
            members = [self._member(number, fold, signals) for number, fold in enumerate(folds, 1)]
            model = Classifier(self.record, members)
            predicted = results.predict_parts(model, parts, folds)
            model.results = results.gather_results(model, predicted)
            model.results["seconds"] = time.perf_counter() - clock + self.restored_seconds
            if store:
                store.finish(model, results.out_of_fold_csv(model, predicted) if len(folds) > 1 else None)
        return model

    def train_member(self, fold: Fold, fitted: Fitted) -> FoldModel:
        """One model and no scores, for a caller that shares the fold and its tokenizer among trainings."""
        self.first = self._prepare(fold.train, fitted)
        return self._member(1, fold, Signals(None, patient=False))

    def _begun(self, folds: list[Fold]) -> contextlib.AbstractContextManager[None]:
        if self.started or not self.store:
            return contextlib.nullcontext()
        self.first = self._prepare(folds[0].train)
        others = (self._prepare(fold.train)[0] for fold in folds[1:])
        return self.store.begun(itertools.chain([self.first[0]], others))

    def _member(self, number: int, fold: Fold, signals: Signals) -> FoldModel:
        settings, store = self.settings.training, self.store
        if settings.folds > 1:
            log.info(f"Fold {number} of {settings.folds}")
        if store and (store.work.model(number) / TUNING).exists():
            member = FoldModel.load(store.work.model(number), self.record, self.cell)
            self.restored_seconds += seconds_of(member.tuning.history)
            store.tidy(number)
            return member
        member = self._train_network(number, fold, signals)
        tune(member, fold, self.record, settings)
        if store:
            store.save_member(member, number)
        return member

    def _prepare(self, corpus: Corpus, fitted: Fitted | None = None) -> Start:
        """Fit a tokenizer and draw the initial weights."""
        tokenizer, texts, vectors = fitted or fit_tokenizer(self.settings.text, corpus.chunks)
        return_freed_memory()
        if not texts.lengths.any():
            raise InputError("No training text has a token. Check --text-column and the rules for tokens.")
        if vectors:
            self.record.settings["embedding"] = width = vectors.table.shape[1]
            log.info(f"The vectors are {width} wide, and so --embedding is {width}.")
            self.settings = self.record.resolved()
        spec = spec_of(self.record, self.cell, tokenizer.size)
        check_memory(spec, texts, self.settings.training.batch_size, self.devices.all)
        weights = initial_weights(spec, texts, vectors, self.settings.training)
        return FoldModel(tokenizer, spec, weights, self.record.multi_label), texts

    def _start(self, number: int, corpus: Corpus) -> Start:
        if self.first:
            start, self.first = self.first, None
            return start
        if not self.store:
            return self._prepare(corpus)
        member = FoldModel.load(self.store.work.model(number), self.record, self.cell, INITIAL)
        texts = member.tokenizer.encode(corpus.chunks())
        check_memory(member.spec, texts, self.settings.training.batch_size, self.devices.all)
        return member, texts

    def _train_network(self, number: int, fold: Fold, signals: Signals) -> FoldModel:
        member, texts = self._start(number, fold.train)
        settings, store, targets = self.settings.training, self.store, targets_of(fold.train, self.record)
        step = Step(member.spec, self.settings.step, total_steps(len(texts), settings))
        weighting = class_weights(targets, self.record.classes, settings)
        feed = BatchLoader(texts, targets, weighting, settings, self.devices, is_sparse(step))
        validate = self._validator(member, fold.validation)
        log.info(
            f"Training {member.spec.parameters:,} parameters on {self.devices}: {len(texts):,} texts, "
            f"{len(fold.validation):,} more to validate; {texts.cut_share:.1%} of texts cut short, "
            f"{texts.unknown_share:.1%} of tokens unknown."
        )
        trainer = Trainer(step, self.devices.of_first(member.weights), settings.seed, self.devices)
        member.weights = {}  # the trainer has its own
        checkpointer = Checkpointer(store.work.model(number) if store else None, settings, signals)
        tensorboard = store.tensorboard(number) if store else None
        with signals.deferred(), Display(settings, int(texts.lengths.sum()), tensorboard) as display:
            history = train_epochs(trainer, feed, validate, settings, checkpointer, display)
        self.restored_seconds += checkpointer.restored_seconds
        member.weights = trainer.best_model
        member.tuning.history, member.tuning.best_epoch = history, stopping.best_epoch(history, settings)
        member.tuning.lengths = length_histogram(texts.full_lengths)
        return member

    def _validator(self, member: FoldModel, corpus: Corpus) -> Callable[[Weights], stopping.EpochMetrics]:
        texts, targets = member.tokenizer.encode(corpus.chunks()), targets_of(corpus, self.record)
        monitor = self.settings.training.monitor
        names = list(dict.fromkeys(["loss", "accuracy", monitor]))
        undecided = np.full((len(targets), len(self.record.classes)), 0.5)
        if math.isnan(metrics.monitor(monitor, targets, undecided)):
            raise InputError(f"The validation rows leave {monitor} undefined. Choose another --monitor.")

        def validate(weights: Weights) -> stopping.EpochMetrics:
            logits = run_network(member.spec, weights, texts)
            if not np.isfinite(logits).all():
                raise DivergedError(
                    "The last step of the epoch left outputs that aren't finite. Try a lower --learning-rate."
                )
            probabilities = probabilities_of(logits, member.multi_label)
            scores = self.devices.agree([metrics.monitor(name, targets, probabilities) for name in names])
            return {f"validation_{name}": score for name, score in zip(names, scores, strict=True)}

        return validate
