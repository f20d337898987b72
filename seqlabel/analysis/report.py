"""Boil a scored part down to a little plain data, and make one self-contained page from such data.

A run stores the data as JSON, so its page can be made again when the texts are gone.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from seqlabel.analysis import formatting, metrics, ranking
from seqlabel.analysis.formatting import Explanation
from seqlabel.analysis.metrics import Groups, Probabilities, Targets, Thresholds
from seqlabel.errors import InputError

Fetch = Callable[[Int[np.ndarray, " wanted"]], Sequence[str]]
Explain = Callable[[list[str]], Sequence[Explanation]]

CURVE_POINTS = 201
MATRIX_CLASSES = 100  # a larger confusion matrix is cut to the classes most often confused
CONFUSIONS = 10
MISTAKES = 10
MISTAKE_CHARACTERS = 500
MISTAKE_TOKENS = 90


def findings(
    targets: Targets,
    probabilities: Probabilities,
    classes: Sequence[str],
    *,
    thresholds: Thresholds = None,
    groups: Groups | None = None,
    fetch_texts: Fetch | None = None,
    explain: Explain | None = None,
) -> dict[str, Any]:
    """What the page shows of one part, as data for JSON. Its "scores" are those of `metrics.score`.

    `fetch_texts` gets ascending row numbers. `explain` gets the texts of the mistakes, and gives each
    token's push towards the prediction.
    """
    scores = metrics.score(targets, probabilities, classes, thresholds=thresholds, groups=groups)
    confidence, observed, _ = metrics.reliability(targets, probabilities)
    mistakes = _mistakes(targets, probabilities, classes, thresholds)
    if mistakes and fetch_texts:
        _add_texts(mistakes, fetch_texts, explain)
    found = {
        "curves": _curves(targets, probabilities) | {"reliability": np.round([confidence, observed], 4)},
        "confusion": scores["confusion"] and _confusion(np.array(scores["confusion"]), classes),
        "thresholds": None if thresholds is None else _mean_thresholds(thresholds, classes),
        "mistakes": mistakes,
    }
    if len(classes) > MATRIX_CLASSES:
        scores["confusion"] = None
    return {"scores": scores, **metrics.json_safe(found)}


def length_histogram(full_lengths: Sequence[int] | Int[np.ndarray, " rows"]) -> dict[str, list[int]]:
    """How many texts have each length that occurs, in tokens before any cut."""
    lengths, counts = np.unique(np.asarray(full_lengths, dtype=np.int64), return_counts=True)
    return {"lengths": lengths.tolist(), "counts": counts.tolist()}


def render(results: Mapping[str, Any]) -> str:
    """A run's page. Sections whose data is missing from `results` are left out."""
    import jinja2

    from seqlabel.analysis import plots

    try:
        return render_template("run.html", results=results, plots=plots)
    except (
        jinja2.UndefinedError,
        ArithmeticError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"The run's stored results are damaged ({error}). Train it again.") from error


def render_template(name: str, **context: Any) -> str:
    """Fill a template that extends base.html. Everything is escaped except the charts from `plots`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seqlabel.analysis"),
        autoescape=True,
        finalize=lambda value: formatting.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in "percent", "decimal", "count", "interval", "summary_rows", "weakest_first", "shares":
        environment.filters[function] = getattr(formatting, function)
    return environment.get_template(name).render(context)


def _mean_thresholds(thresholds: np.ndarray | Sequence[float], classes: Sequence[str]) -> dict[str, float]:
    """One for each class. Out-of-fold rows each have their own."""
    return dict(zip(classes, np.atleast_2d(thresholds).mean(axis=0), strict=True))


def _curves(targets: Targets, probabilities: Probabilities) -> dict[str, np.ndarray]:
    """ROC and precision-recall points as [xs, ys]. Classes are averaged at equal recall, so that the
    areas under the curves are the AUC and the average precision of the scores."""
    recalls = np.linspace(0, 1, CURVE_POINTS)
    per_class = [
        ranking.curves(truth, np.ascontiguousarray(scores), recalls)
        for truth, scores in zip(*metrics.one_against_rest(targets, probabilities), strict=True)
        if truth.any() and not truth.all()
    ]
    if not per_class:
        return {}
    alarms, precisions = np.mean(per_class, axis=0)
    return {
        "roc": np.round([[0, *alarms, 1], [0, *recalls, 1]], 4),
        "precision_recall": np.round([recalls, precisions], 4),
    }


def _confusion(matrix: Int[np.ndarray, "true predicted"], classes: Sequence[str]) -> dict[str, Any]:
    """The classes shown, each one's rows and [predicted, count] pairs, and the commonest confusions."""
    errors = matrix - np.diag(matrix.diagonal())
    shown = np.sort(np.argsort(-errors.sum(axis=0) - errors.sum(axis=1), kind="stable")[:MATRIX_CLASSES])
    pairs = np.argwhere(errors)[np.argsort(-errors[errors > 0], kind="stable")[:CONFUSIONS]]
    return {
        "classes": [classes[number] for number in shown],
        "rows": matrix[shown].sum(axis=1),
        "cells": [np.column_stack([np.flatnonzero(row), row[row > 0]]) for row in matrix[shown][:, shown]],
        "commonest": [[classes[true], classes[given], errors[true, given]] for true, given in pairs],
    }


def _mistakes(
    targets: Targets, probabilities: Probabilities, classes: Sequence[str], thresholds: Thresholds
) -> list[dict[str, Any]]:
    """The wrong rows of which the model was surest. A label it never saw is not counted against it here."""
    decisions = metrics.decisions_for(targets, probabilities, thresholds)
    if targets.ndim == 1:
        wrong, confidence = (decisions != targets) & (targets >= 0), probabilities.max(axis=1)
    else:
        wrong = ~metrics.is_right(targets, decisions)
        confidence = (abs(probabilities - targets) * (decisions != targets)).max(axis=1)

    def names(labels: np.ndarray) -> list[str]:
        numbers = np.flatnonzero(labels) if labels.ndim else labels.ravel()
        return [classes[number] for number in numbers.tolist()]

    rows = np.flatnonzero(wrong)
    return [
        {
            "row": row,
            "true": names(targets[row]),
            "predicted": names(decisions[row]),
            "confidence": confidence[row],
        }
        for row in rows[np.argsort(-confidence[rows], kind="stable")[:MISTAKES]]
    ]


def _add_texts(mistakes: list[dict[str, Any]], fetch_texts: Fetch, explain: Explain | None) -> None:
    in_order = sorted(mistakes, key=lambda mistake: mistake["row"])
    texts = list(fetch_texts(np.array([mistake["row"] for mistake in in_order])))
    for mistake, text in zip(in_order, texts, strict=True):
        mistake["text"] = formatting.shorten(" ".join(text.split()), MISTAKE_CHARACTERS)
    if explain:
        for mistake, tokens in zip(in_order, explain(texts), strict=True):
            mistake["tokens"] = _weightiest_passage(tokens)


def _weightiest_passage(tokens: Explanation) -> Explanation:
    tokens = [(formatting.shorten(token, 60), float(f"{weight:.3g}")) for token, weight in tokens]
    if len(tokens) <= MISTAKE_TOKENS:
        return tokens
    start = int(np.convolve([weight**2 for _, weight in tokens], np.ones(MISTAKE_TOKENS), "valid").argmax())
    end, gap = start + MISTAKE_TOKENS, [("…", 0.0)]
    return gap * (start > 0) + tokens[start:end] + gap * (end < len(tokens))
