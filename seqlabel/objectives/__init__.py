"""One class for each kind of target. Each owns its loss, its output, its metrics and its calibration."""

from typing import TYPE_CHECKING

from seqlabel.objectives.base import Objective
from seqlabel.objectives.multi_label import MultiLabel
from seqlabel.objectives.regression import Regression
from seqlabel.objectives.single_label import Binary, Multiclass

if TYPE_CHECKING:
    from seqlabel.runs.manifest import RunManifest


def objective_of(manifest: "RunManifest") -> Objective:
    classes = len(manifest.classes)
    if manifest.target_means:
        return Regression(classes, means=manifest.target_means, deviations=manifest.target_deviations)
    if manifest.multi_label:
        return MultiLabel(classes)
    return Binary(classes) if classes == 2 else Multiclass(classes)
