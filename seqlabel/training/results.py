"""The scores of a finished training, and the rest of what its report shows."""

import io
import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqlabel.analysis import metrics, report
from seqlabel.analysis.lengths import accuracy_by_length
from seqlabel.analysis.metrics import Probabilities, Thresholds
from seqlabel.analysis.predictions import write_predictions
from seqlabel.config.tasks import is_task
from seqlabel.data.corpus import Corpus
from seqlabel.inference.classifier import Classifier
from seqlabel.inference.scoring import groups_of, targets_of
from seqlabel.model_spec import ModelSpec
from seqlabel.runs.paths import shareable_settings
from seqlabel.training.splits import Fold, Splits


class Answers(NamedTuple):
    probabilities: Probabilities
    thresholds: Thresholds


ByMember = dict[str, Answers]  # of "network", and perhaps "linear" and "blend"; the last is the answer
Predicted = dict[str, tuple[Corpus, ByMember]]  # by part


def predict_parts(model: Classifier, parts: Splits, folds: list[Fold]) -> Predicted:
    if len(folds) == 1:
        predicted = {"validation": (folds[0].validation, _answers(model, folds[0].validation))}
    else:
        predicted = {"out-of-fold": (parts["train"], _out_of_fold(model, parts["train"], folds))}
    if "test" in parts:
        predicted["test"] = parts["test"], _answers(model, parts["test"])
    return predicted


def gather_results(model: Classifier, predicted: Predicted) -> dict[str, Any]:
    record, settings = model.record, model.settings
    found: dict[str, Any] = {}
    members: dict[str, dict[str, Any]] = {}
    for part, (corpus, by_member) in predicted.items():
        targets, groups = targets_of(corpus, record), groups_of(corpus, settings.reading.group_column)
        *_, (answer, thresholds) = by_member.values()
        found[part] = report.findings(
            targets,
            answer,
            record.classes,
            thresholds=thresholds,
            groups=groups,
        )
        if is_task(record.sources.get("train")):
            lengths = model.members[0].tokenizer.encode(corpus.chunks()).full_lengths
            found[part]["by_length"] = accuracy_by_length(targets, answer, lengths)
        if settings.training.blend:
            for name, own in by_member.items():
                scores = metrics.score(targets, own.probabilities, record.classes, thresholds=own.thresholds)
                members.setdefault(name, {})[part] = scores | {"confusion": None}
    tunings = [member.tuning for member in model.members]
    return {
        "title": record.sources.get("train", "seqlabel").rstrip("/").rpartition("/")[2],
        "classes": list(record.classes),
        "parts": found,
        "members": members,
        "histories": [tuning.history for tuning in tunings],
        "best_epochs": [tuning.best_epoch for tuning in tunings],
        "lengths": tunings[0].lengths,
        "max_length": settings.text.max_length,
        "layers": _layers(model.members[0].spec),
        "settings": shareable_settings(record.settings),
        "environment": record.environment,
    }


def out_of_fold_csv(model: Classifier, predicted: Predicted) -> bytes:
    """Each training row's number from 1, its id columns, its true label and its prediction."""
    corpus, by_member = predicted["out-of-fold"]
    labels = [label if isinstance(label, str) else ";".join(label) for label in corpus.labels or []]
    own = pl.DataFrame({"row": np.arange(1, len(corpus) + 1).astype(str), "true_label": labels})
    ids = own.hstack([column for column in corpus.columns if column.name not in own.columns])
    *_, (answer, thresholds) = by_member.values()
    stream = io.BytesIO()
    write_predictions(stream, [(answer, ids)], model.record.classes, format="csv", thresholds=thresholds)
    return stream.getvalue()


def _answers(model: Classifier, texts: Corpus) -> ByMember:
    found = model.all_probabilities(texts)
    return {name: Answers(found[name], model.thresholds(name)) for name in found}


def _out_of_fold(model: Classifier, train: Corpus, folds: list[Fold]) -> ByMember:
    """Each row's probabilities and thresholds from the fold that didn't see it."""
    held_out = [fold.held_out for fold in folds if fold.held_out is not None]
    by_fold = [
        _answers(Classifier(model.record, [member]), train.take(rows))
        for member, rows in zip(model.members, held_out, strict=True)
    ]
    order, sizes = np.argsort(np.concatenate(held_out)), [len(rows) for rows in held_out]

    def merged(name: str) -> Answers:
        probabilities, thresholds = zip(*(answers[name] for answers in by_fold), strict=True)
        by_row = np.repeat(thresholds, sizes, axis=0)[order] if model.record.multi_label else None
        return Answers(np.concatenate(probabilities)[order], by_row)

    return {name: merged(name) for name in by_fold[0]}


def _layers(spec: ModelSpec) -> list[dict[str, Any]]:
    order = ["embedding", "encoder", "convolution", "pooling", "head"]
    names = sorted(spec.shapes, key=lambda name: order.index(name.partition(".")[0]))
    return [
        {
            "name": name,
            "shape": list(spec.shapes[name]),
            "parameters": math.prod(spec.shapes[name]),
            "trainable": name not in spec.frozen,
        }
        for name in names
    ]
