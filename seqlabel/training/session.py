"""A whole training: for each fold a tokenizer, a network and its tuning; then the scores."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable

import numpy as np

from seqlabel.analysis import metrics
from seqlabel.analysis.metrics import Targets
from seqlabel.analysis.report import length_histogram
from seqlabel.cells.base import Cell
from seqlabel.config.settings import Settings
from seqlabel.errors import DivergedError, InputError
from seqlabel.nn.blueprint import TABLE, Blueprint, Weights
from seqlabel.nn.compiling import random_key
from seqlabel.prediction.classifier import Classifier, check_labels, targets_of
from seqlabel.prediction.inference import probabilities_of, run_network
from seqlabel.prediction.member import Member, count_outputs
from seqlabel.runs.files import write_bytes
from seqlabel.runs.folder import OUT_OF_FOLD, TENSORBOARD, TUNING, WEIGHTS, Record, RunFolder
from seqlabel.text.encoded import Encoded
from seqlabel.text.tokenizer import fit_tokenizer
from seqlabel.text.vectors import Vectors
from seqlabel.training import results, stopping
from seqlabel.training.devices import Devices
from seqlabel.training.display import Display
from seqlabel.training.feed import Feed, class_weights, total_steps
from seqlabel.training.keeper import Keeper
from seqlabel.training.learner import Learner, is_sparse
from seqlabel.training.loop import train_epochs
from seqlabel.training.memory import check_memory
from seqlabel.training.parts import Fold, Parts, make_folds, warn_of_overlap, with_test_part
from seqlabel.training.step import Step
from seqlabel.training.tuning import tune

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Session:
    record: Record
    cell: type[Cell]
    devices: Devices
    run: RunFolder | None
    started: bool  # whether the run folder is this training's yet; until then nothing in it is touched

    @property
    def settings(self) -> Settings:
        return Settings.of(self.record.settings)

    def train(self, parts: Parts) -> Classifier:
        clock, settings = time.perf_counter(), self.settings
        parts = with_test_part(parts, settings)
        for name in parts.keys() - {"train"}:
            check_labels(parts[name], self.record, f"The {name} part")
        warn_of_overlap(parts)
        folds, members, tuning_seconds = make_folds(parts, settings.training), [], 0.0
        for number, fold in enumerate(folds, 1):
            if len(folds) > 1:
                log.info(f"Fold {number} of {len(folds)}")
            if self.run and self.started and (self.run.model(number) / TUNING).exists():
                members.append(self._load(number))
                continue
            member = self._train_network(number, fold)
            tuning_seconds -= time.perf_counter()
            tune(member, fold, self.record, settings.training)
            tuning_seconds += time.perf_counter()
            if self.run and self.devices.is_writer:
                self._finish(member, number)
            members.append(member)

        model = Classifier(self.record, members)
        predicted = results.predict_parts(model, parts, folds)
        model.results = results.gather_results(model, predicted)
        seconds = time.perf_counter() - clock
        model.results |= {
            "seconds": seconds,
            "network_seconds": seconds - tuning_seconds * settings.training.blend,
        }
        if self.run and self.devices.is_writer:
            if len(folds) > 1:
                write_bytes(self.run.path / OUT_OF_FOLD, results.out_of_fold_csv(model, predicted))
            model.save_results(self.run)
        return model

    def _train_network(self, number: int, fold: Fold) -> Member:
        resumed = self.run is not None and self.started and (self.run.model(number) / WEIGHTS).exists()
        if self.devices.agree([not resumed])[0]:
            tokenizer, texts, vectors = fit_tokenizer(self.settings.text, fold.train.chunks)
            member = Member(tokenizer, self._blueprint(tokenizer.size, vectors), {}, self.record.multi_label)
        else:
            member, vectors = self._load(number), None
            texts = member.tokenizer.encode(fold.train.chunks())
        settings, targets = self.settings.training, targets_of(fold.train, self.record)
        if not texts.lengths.any():
            raise InputError("No training text has a token. Check --text-column and the rules for tokens.")
        step = Step(member.blueprint, self.settings.step, total_steps(len(texts), settings))
        weighting = class_weights(targets, self.record.classes, settings)
        feed = Feed(texts, targets, weighting, settings, self.devices, is_sparse(step))
        check_memory(member.blueprint, feed.shapes[-1], self.devices.all)
        validate = self._validator(
            member,
            member.tokenizer.encode(fold.validation.chunks()),
            targets_of(fold.validation, self.record),
        )
        log.info(
            f"Training {member.blueprint.parameters:,} parameters on {self.devices}: {len(texts):,} texts, "
            f"{len(fold.validation):,} more to validate; {texts.cut_share:.1%} of texts cut short, "
            f"{texts.unknown_share:.1%} of tokens unknown."
        )
        if not member.weights:
            member.weights = _initial_weights(member.blueprint, settings.seed, vectors)
            self._start(member, number)

        learner = Learner(step, member.weights, settings.seed, self.devices)
        member.weights = {}  # the learner has its own
        logs = (
            self.run
            and settings.tensorboard
            and self.devices.is_writer
            and self.run.path / TENSORBOARD / str(number)
        )
        with (
            Keeper(self.run and self.run.model(number), settings.checkpoint_seconds) as keeper,
            Display(settings, int(texts.lengths.sum()), logs or None) as display,
        ):
            history = train_epochs(learner, feed, validate, settings, keeper, display)
        member.weights = learner.best_model
        member.tuning.history, member.tuning.best_epoch = history, stopping.best_epoch(history, settings)
        member.tuning.lengths = length_histogram(texts.full_lengths)
        return member

    def _blueprint(self, vocabulary: int, vectors: Vectors | None) -> Blueprint:
        if vectors:
            self.record.settings["embedding"] = vectors.table.shape[1]
        outputs = count_outputs(len(self.record.classes), self.record.multi_label)
        return Blueprint(self.settings.model, self.cell, vocabulary, outputs)

    def _validator(
        self, member: Member, texts: Encoded, targets: Targets
    ) -> Callable[[Weights], stopping.Record]:
        monitor = self.settings.training.monitor
        names = list(dict.fromkeys(["loss", "accuracy", monitor]))
        undecided = np.full((len(targets), len(self.record.classes)), 0.5)
        if math.isnan(metrics.monitor(monitor, targets, undecided)):
            raise InputError(f"The validation rows leave {monitor} undefined. Choose another --monitor.")

        def validate(weights: Weights) -> stopping.Record:
            logits = run_network(member.blueprint, weights, texts)
            if not np.isfinite(logits).all():
                raise DivergedError(
                    "The last step of the epoch left outputs that aren't finite. Try a lower --learning-rate."
                )
            probabilities = probabilities_of(logits, member.multi_label)
            scores = self.devices.agree([metrics.monitor(name, targets, probabilities) for name in names])
            return {f"validation_{name}": score for name, score in zip(names, scores, strict=True)}

        return validate

    def _start(self, member: Member, number: int) -> None:
        if self.run and self.devices.is_writer:
            if not self.started:
                self.run.start(self.record)
            member.save_start(self.run.model(number), trained=False)
        self.started = True
        self.devices.agree([0])  # no process looks for checkpoints until an overwritten run's are gone

    def _finish(self, member: Member, number: int) -> None:
        from seqlabel.runs import checkpoints

        assert self.run
        member.save_finish(self.run.model(number))
        checkpoints.prune(self.run.model(number), keep=1)

    def _load(self, number: int) -> Member:
        assert self.run
        classes, multi_label = len(self.record.classes), self.record.multi_label
        return Member.load(
            self.run.model(number), self.settings.model, self.cell, classes, multi_label, untrained=True
        )


def _initial_weights(blueprint: Blueprint, seed: int, vectors: Vectors | None) -> Weights:
    weights = blueprint.initial_weights(random_key(seed))
    if vectors:  # a word without a vector starts at random or, if it could never learn one, at zero
        others = 0 if blueprint.settings.freeze_vectors else weights[TABLE]
        weights[TABLE] = np.where(vectors.found[:, None], vectors.table, others)  # type: ignore[assignment]
    return weights
