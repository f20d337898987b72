"""What `fit` and `load` return."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from seqlabel.analysis import metrics
from seqlabel.analysis.metrics import Groups, Probabilities, Targets
from seqlabel.cells.base import Cell
from seqlabel.cells.registry import cell_name, find_cell
from seqlabel.config.fields import convert
from seqlabel.config.reading import ReadingSettings
from seqlabel.config.settings import Settings
from seqlabel.data.corpus import Corpus, class_name
from seqlabel.errors import InputError, did_you_mean, listing
from seqlabel.prediction.attribution import token_weights
from seqlabel.prediction.member import Member
from seqlabel.runs import claims
from seqlabel.runs.files import write_bytes, write_json
from seqlabel.runs.folder import NEW, RECORD, REPORT, RESULTS, TUNING, WEIGHTS, RunFolder
from seqlabel.runs.record import Record

log = logging.getLogger(__name__)

Explanation = list[tuple[str, float]]


class Classifier:
    """Texts in, labels out. Texts may be a list, an array, a pandas or polars column, or a `Corpus`."""

    def __init__(self, record: Record, members: list[Member], results: dict[str, Any] | None = None) -> None:
        self.record, self.members = record, members
        self.settings = record.resolved()
        self.results = results  # what the report shows; None for a run that has not finished

    def __repr__(self) -> str:
        model = self.settings.model
        kind = "bag" if model.network == "bag" else model.cell
        return f"Classifier({kind}, {len(self.classes)} classes, {self.parameters:,} parameters)"

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return list(self.record.label_values or self.record.classes)

    @property
    def parameters(self) -> int:
        """The trainable parameters of the network; with folds, of the first."""
        return self.members[0].blueprint.parameters

    @property
    def summary(self) -> dict[str, Any]:
        """What `seqlabel train --json` prints: the parameters, the best epoch and the scores."""
        results = self._finished_results()
        scores = {part: found["scores"] for part, found in results["parts"].items()}
        return {
            "parameters": self.parameters,
            "best_epoch": results["best_epochs"][0],
            "validation": scores.get("validation") or scores["out-of-fold"],
            "test": scores.get("test"),
            **{key: results[key] for key in ("best_epochs", "members", "seconds")},
        }

    def predict(self, texts: Any) -> list[Any]:
        """A label for each text, or a list of labels if the model is multi-label."""
        decisions, classes = metrics.decide(self.predict_proba(texts), self.thresholds()), self.classes
        if decisions.ndim == 1:
            return [classes[number] for number in decisions.tolist()]
        return [[classes[number] for number in np.flatnonzero(row)] for row in decisions]

    def predict_proba(self, texts: Any, member: str | None = None) -> Probabilities:
        """A row per text and a column per class. `member` picks "network" or "linear" of a blend."""
        found = self.all_probabilities(as_corpus(texts))
        if member is not None and member not in found:
            raise InputError(f"This model has no member {member!r}, only {', '.join(found)}.")
        return found[member or list(found)[-1]]

    def all_probabilities(self, texts: Corpus) -> dict[str, Probabilities]:
        by_fold = [member.probabilities(member.logits(texts)) for member in self.members]
        return {name: sum(fold[name] for fold in by_fold) / len(by_fold) for name in by_fold[-1]}  # type: ignore[misc]

    def thresholds(self, member: str | None = None) -> list[float] | None:
        """The probability from which each label is given, if the model is multi-label."""
        if not self.record.multi_label:
            return None
        name = member or ("blend" if self.members[-1].linear else "network")
        untuned = [0.5] * len(self.record.classes)
        return np.mean([one.tuning.thresholds.get(name, untuned) for one in self.members], axis=0).tolist()

    def evaluate(self, texts: Any, labels: Any = None, group_column: Sequence[str] = ()) -> dict[str, Any]:
        """Every score, as `seqlabel evaluate --json` prints them.

        A `Corpus` brings its own labels, and the columns that `group_column` or the training named.
        """
        corpus, reading = as_corpus(texts, labels, self.settings.reading), self.settings.reading
        check_labels(corpus, self.record, "The data")
        wanted = convert({"group_column": group_column}, ReadingSettings)["group_column"]
        for name in set(wanted) - set(corpus.columns.columns):
            raise InputError(
                f"The data has no column {name!r}. Keep it with seqlabel.read(group_column=...)."
            )
        return metrics.score(
            targets_of(corpus, self.record),
            self.predict_proba(corpus),
            self.record.classes,
            thresholds=self.thresholds(),
            groups=groups_of(corpus, wanted or reading.group_column),
        )

    def embed(self, texts: Any) -> Float[np.ndarray, "texts width"]:
        """The pooled vector of each text. Those of several folds stand side by side."""
        corpus = as_corpus(texts)
        return np.concatenate([member.outputs(corpus, pooled=True) for member in self.members], axis=1)

    def explain(self, texts: Any, label: Any = None) -> Any:
        """(token, weight) pairs: how far each token moved the network's log-odds of `label`.

        The label is the likeliest one unless given. One string gives one list, and several give a list each.
        """
        if isinstance(texts, str):
            return self.explain([texts], label)[0]
        corpus = as_corpus(texts)
        if label is None:
            targets = self.predict_proba(corpus).argmax(axis=1)
        else:
            targets = np.full(len(corpus), self.class_number(label))
        by_fold = []
        for one in self.members:
            encoded = one.tokenizer.encode(corpus.chunks())
            pushes = token_weights(one.blueprint, one.weights, encoded, targets, one.multi_label)
            tokens = map(one.tokenizer.tokens, corpus.texts)
            by_fold.append(
                [(t, push / one.tuning.temperature) for t, push in zip(tokens, pushes, strict=True)]
            )
        explanations: list[Explanation] = []
        for views in zip(
            *by_fold, strict=True
        ):  # folds that drop other words than the first can't be lined up
            mean = np.mean([pushes for tokens, pushes in views if tokens == views[0][0]], axis=0)
            explanations.append(list(zip(views[0][0], mean.tolist(), strict=True)))
        return explanations

    def class_number(self, label: Any) -> int:
        """The label's column in `predict_proba`."""
        name, names = class_name(label), self.record.classes
        if name not in names:
            raise InputError(f"The model has no class {label!r}.{did_you_mean(str(label), names)}")
        return names.index(name)

    def report(self) -> "Page":
        """The run's report as HTML, which a notebook displays."""
        from seqlabel.analysis.report import render

        return Page(render(self._finished_results()))

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write a run folder that `seqlabel.load` and the command line open."""
        self._finished_results()
        run = RunFolder(path)
        with claims.claimed(run, overwrite):
            new = claims.new_run(run)
            for number, member in enumerate(self.members, 1):
                member.save_text(new.model(number))
                member.save_trained(new.model(number))
            self.save_results(new)
            write_json(new.path / RECORD, self.record)
            claims.promote(run)

    def save_results(self, run: RunFolder) -> None:
        if self.settings.training.report:
            write_bytes(run.path / REPORT, self.report().encode())
        write_json(run.path / RESULTS, self.results)  # last, because it marks the run as finished

    @staticmethod
    def load(path: str | Path, cell: str | type[Cell] | None = None) -> "Classifier":
        run = RunFolder(path)
        record, results = run.read_record(), run.read_results()
        settings, kind = stored_settings(run, record, cell)
        folders = [run.model(number) for number in range(1, settings.training.folds + 1)]
        unfinished = [folder for folder in folders if not (folder / TUNING).exists()]
        if unfinished and results is not None:
            raise InputError(f"{unfinished[0] / TUNING} is missing. Restore it from a copy, or train again.")
        if unfinished:
            folders = [folder for folder in folders if folder not in unfinished] or folders[:1]
            if not (folders[0] / WEIGHTS).exists():
                raise InputError(f"No epoch of {run.path} has finished yet. Go on with `seqlabel resume`.")
            log.warning(f"{run.path} has not finished. Using the best that it has so far.")
        if run.has(NEW, RECORD):
            log.warning(
                f"Using the earlier run in {run.path}: the training that is to replace it has not finished. "
                f"Go on with `seqlabel resume`, or delete {run.path / NEW}."
            )
        return Classifier(record, [Member.load(folder, record, kind) for folder in folders], results)

    def _finished_results(self) -> dict[str, Any]:
        if self.results is None:
            raise InputError("This run has not finished. Go on with `seqlabel resume`.")
        return self.results


class Page(str):
    """HTML that a notebook shows in a frame of its own, where its style can't reach the notebook."""

    def _repr_html_(self) -> str:
        import html

        return (
            f'<iframe sandbox srcdoc="{html.escape(self)}" style="width:100%;height:800px;border:0"></iframe>'
        )


def stored_settings(
    run: RunFolder, record: Record, cell: str | type[Cell] | None
) -> tuple[Settings, type[Cell]]:
    """A run's settings and cell. The code that a run names is run only if the caller names it too."""
    settings = record.resolved()
    stored = settings.model.cell
    if ":" in stored and cell is None:
        raise InputError(
            f"{run.path} was trained with the cell {stored!r}, and a run never runs code by itself. "
            "If you trust that code, name it with --cell (in Python, cell=)."
        )
    if cell is not None and cell_name(cell).rpartition(":")[2] != stored.rpartition(":")[2]:
        raise InputError(f"{run.path} was trained with the cell {stored!r}, not {cell_name(cell)!r}.")
    return settings, find_cell(cell or stored)


def as_corpus(texts: Any, labels: Any = None, reading: ReadingSettings | None = None) -> Corpus:
    if not isinstance(texts, Corpus):
        return Corpus.of(texts, labels, reading)
    if labels is not None:
        raise InputError("A Corpus brings its own labels. Pass it alone, or pass its .texts with the labels.")
    return texts


def targets_of(corpus: Corpus, record: Record) -> Targets:
    """The corpus's labels in the model's numbering."""
    return (corpus.as_multi_label() if record.multi_label else corpus).targets(record.classes)


def check_labels(corpus: Corpus, record: Record, name: str) -> None:
    """Name the labels that training never saw, and refuse data that can't be scored at all."""
    if not corpus.classes:
        raise InputError(f"{name} has no labelled rows.")
    if corpus.multi_label and not record.multi_label:
        raise InputError(f"{name} has several labels in a row, and the model gives one.")
    unseen = [label for label in corpus.classes if label not in record.classes]
    if len(unseen) == len(corpus.classes):
        raise InputError(
            f"{name} has only labels that the model lacks: {listing(unseen)}. "
            f"Turn them into {listing(record.classes)} with --label-map."
        )
    if unseen:
        fate = "They are not scored" if record.multi_label else "Their rows count as wrong"
        log.warning(f"{name} has labels that training never saw: {listing(unseen)}. {fate}.")


def groups_of(corpus: Corpus, names: Sequence[str]) -> Groups:
    return metrics.groups_from_columns({c.name: c.to_list() for c in corpus.columns if c.name in names})
