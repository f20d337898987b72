"""What is settled after the last epoch: the linear model, temperatures, the blend and thresholds."""

import logging

from seqlabel.analysis import calibration
from seqlabel.config.training import TrainingSettings
from seqlabel.linear.model import LinearModel
from seqlabel.prediction.member import Member
from seqlabel.prediction.scoring import targets_of
from seqlabel.runs.record import Record
from seqlabel.training.parts import Fold

log = logging.getLogger(__name__)


def tune(member: Member, fold: Fold, record: Record, settings: TrainingSettings) -> None:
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
