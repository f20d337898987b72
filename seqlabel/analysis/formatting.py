"""How figures and users' text are written, the same in the terminal and on a page."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Scores = Mapping[str, Any]
Explanation = Sequence[tuple[str, float]]

UNDEFINED = "–"
# Control characters, halves of surrogate pairs, and the marks that reverse the text after them.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with each character that could steer a terminal or a page escaped, as in \\x1b."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def percent(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:.1%}" if not 0.9995 <= value < 1 else ">99.9%"  # only what is perfect reads as 100%


def decimal(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"


def figure(value: float | None, sign: str = "") -> str:
    """A number in the user's own units, which may be of any size."""
    if value is None:
        return UNDEFINED
    return f"{value:{sign},.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:{sign}#.4g}"


def count(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:,.0f}"


def interval(ends: Sequence[float] | None) -> str:
    return UNDEFINED if ends is None else " to ".join(map(percent, ends))


SUMMARY: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rows": ("Rows", count),
    "unseen_rows": ("Rows of unknown labels", count),
    "accuracy": ("Accuracy", percent),
    "accuracy_interval": ("95% interval", interval),
    "majority_rate": ("Majority rate", percent),
    "macro_f1": ("Macro F1", decimal),
    "micro_f1": ("Micro F1", decimal),
    "auc": ("ROC AUC", decimal),
    "average_precision": ("Average precision", decimal),
    "loss": ("Loss", decimal),
    "calibration_error": ("Calibration error", decimal),
}
REGRESSION_SUMMARY: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rows": ("Rows", count),
    "rmse": ("RMSE", figure),
    "baseline_rmse": ("RMSE of the training mean", figure),
    "mae": ("MAE", figure),
    "baseline_mae": ("MAE of the training mean", figure),
    "r2": ("R²", decimal),
    "spearman": ("Rank correlation", decimal),
}
METRIC_NAMES = {key: name for key, (name, _) in (SUMMARY | REGRESSION_SUMMARY).items()} | {"mse": "MSE"}


def is_regression(scores: Scores) -> bool:
    return "per_target" in scores


def summary_rows(parts: Sequence[Scores]) -> list[list[str]]:
    """A metric's name, then its value in each part. Rows that would say nothing are left out."""
    rows = REGRESSION_SUMMARY if is_regression(parts[0]) else _rows_about_classes(parts)
    return [[name, *(show(scores[key]) for scores in parts)] for key, (name, show) in rows.items()]


def target_rows(scores: Scores) -> list[list[str]]:
    """Headings, and then a row for each target of a regression."""
    columns = {key: column for key, column in REGRESSION_SUMMARY.items() if key != "rows"}
    return [["Target", *(name for name, _ in columns.values())]] + [
        [target, *(show(own[key]) for key, (_, show) in columns.items())]
        for target, own in scores["per_target"].items()
    ]


def _rows_about_classes(parts: Sequence[Scores]) -> dict[str, tuple[str, Callable[[Any], str]]]:
    rows = dict(SUMMARY)
    if any(scores["multi_label"] for scores in parts):
        rows["accuracy"] = ("Accuracy (all labels right)", percent)
    else:
        del rows["micro_f1"]  # it equals the accuracy
    if not any(scores["unseen_rows"] for scores in parts):
        del rows["unseen_rows"]
    return rows


def weakest_first(scores: Scores) -> list[str]:
    """Class names by rising F1, those without a true row last."""
    table = scores["per_class"]
    return sorted(table, key=lambda name: (not table[name]["support"], table[name]["f1"] or 0))


def shares(explanation: Explanation) -> list[float]:
    """Each token's weight as a share of the largest, from -1 to 1."""
    weights = [weight or 0.0 for _, weight in explanation]
    largest = max(map(abs, weights), default=0.0) or 1.0
    return [weight / largest for weight in weights]
