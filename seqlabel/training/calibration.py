"""What is settled after the last epoch: the linear model, temperatures, the blend and thresholds."""

import logging

from seqlabel.analysis import calibration
from seqlabel.config.training import TrainingSettings
from seqlabel.inference.fold_model import FoldModel
from seqlabel.inference.scoring import targets_of
from seqlabel.linear.model import LinearModel
from seqlabel.runs.manifest import RunManifest
from seqlabel.training.splits import Fold

log = logging.getLogger(__name__)


def tune(member: FoldModel, fold: Fold, record: RunManifest, settings: TrainingSettings) -> None:
    if not (settings.blend or settings.calibrate or record.multi_label):
        return
    if settings.blend:
        log.info("Fitting the linear model.")
        labels = targets_of(fold.train, record)
        member.linear = LinearModel.fit(fold.train.chunks, labels, len(record.classes))
    tuning = member.tuning
    targets, logits = targets_of(fold.validation, record), member.logits(fold.validation)
    if settings.calibrate:
        tuning.temperature = calibration.fit_temperature(logits["network"], targets)
    if settings.blend:
        tuning.linear_temperature = calibration.fit_temperature(logits["linear"], targets)
        tuning.network_weight = calibration.blend_weight(targets, *member.probabilities(logits).values())
        log.info(f"The blend gives the network a weight of {tuning.network_weight:.2f}.")
    if record.multi_label:
        for name, probabilities in member.probabilities(logits).items():
            tuning.thresholds[name] = calibration.tune_thresholds(targets, probabilities).tolist()
